"""Solves several models at once: usually one from all images, and one without each fold.

Each is fitted from nothing, its locator included. So the labels and boxes of a fold reach nothing
that scores it.
"""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from attnjax.decisions import exam_pooling, familiarity
from attnjax.decisions.exam_pooling import ExamPooling
from attnjax.decisions.familiarity import Familiarity
from attnjax.model import batching
from attnjax.nn.solved import SITE_AXES, Solved, head_name
from attnjax.runtime import console, cores
from attnjax.solving import describing, locator
from attnjax.solving.examples import Examples, Features
from attnjax.solving.stacking import Question, fit_heads

_MOST_SLICES = 4000


class Solution(NamedTuple):
    rows: np.ndarray  # The first image of each exam that it learned from.
    weights: dict[str, Any]  # All of the network's but the backbone's and the decoder's.
    familiarity: Familiarity | None
    exam_pooling: ExamPooling | None
    # For the main class and each further question: [rows, class] probabilities, each with its
    # group held out of the heads. They are NaN where the answer is unknown.
    held_out: list[np.ndarray]
    described: dict[str, np.ndarray]  # name -> [exams, n]: every exam, under its locator.
    questions: list[Question]  # With the answers of all images.


def solve(
    network: Solved,
    examples: Examples,
    features: Features,
    learns_from: np.ndarray,
    *,
    seed: int,
    balanced: bool,
) -> list[Solution]:
    """One for each row of `learns_from`, which is a [model, fold] mask."""
    locators, of_findings = locator.fit_locators(network, examples, features, learns_from, seed)
    uses = learns_from[:, examples.folds]
    poolings, weights = _exam_poolings(network, examples, features, locators, uses)
    described = describing.describe(network, features, examples, locators, weights)
    summaries = _summaries(network, examples, described, uses)
    firsts = examples.firsts
    unfitted = network.unfitted()
    # Several findings are asked one by one, and leave the first head nothing to learn.
    main = np.full_like(examples.truth, -1) if network.findings else examples.truth
    questions = [Question(main, network.classes, balanced, examples.are_grades)]
    questions += map(Question, examples.targets, network.class_counts[1:])

    def solution(number: int) -> Solution:
        rows = firsts[uses[number, firsts]]
        own = [question._replace(truth=question.truth[rows]) for question in questions]
        exams = examples.exams[rows]
        vectors = described.of_model(number)
        answers = fit_heads(
            {name: vectors[name] for name in network.widths}, exams, own, examples.groups[rows]
        )
        held_out = [probabilities for _, probabilities in answers]
        heads = unfitted["heads"] | {
            head_name(place): head._asdict() for place, (head, _) in enumerate(answers) if head
        }
        known = summaries[number]
        fitted = {
            "locator": locators[number],
            "heads": heads,
            "site": _site(known) if known else unfitted["site"],  # With zeros, all is home.
            "patches_bias": unfitted["patches_bias"],
        }
        if network.findings:
            fitted["finding_locators"] = of_findings[number]
        read = {name: vectors[name] for name in network.widths}
        return Solution(rows, fitted, known, poolings[number], held_out, read, questions)

    solutions = cores.mapped(solution, range(len(learns_from)))
    return list(console.track(solutions, len(learns_from), "Solving"))


def _exam_poolings(
    network: Solved, examples: Examples, features: Features, locators: np.ndarray, uses: np.ndarray
) -> tuple[list[ExamPooling | None], np.ndarray]:
    """Each model's, and the [model, images] weights that it gives the images within each exam."""
    if not network.descriptors.pools_exams:
        return [None] * len(uses), np.ones(uses.shape, np.float32)
    firsts = examples.firsts
    sizes = np.bincount(examples.exams)
    has_marks = np.bincount(examples.exams, examples.is_marked)[examples.exams] > 0
    # Where some slices of an exam are marked, its others are taken to show nothing.
    is_empty = (
        ~examples.is_finding if not examples.is_finding.all() else has_marks & ~examples.is_marked
    )
    strengths = describing.strengths(network, features, len(examples.exams), locators)
    poolings: list[ExamPooling | None] = []
    weights = []
    for strength, own in zip(strengths, uses, strict=True):
        pooling = exam_pooling.for_sizes(sizes[own[firsts]], examples.truth[firsts[own[firsts]]])
        level = exam_pooling.level_above(strength[own & is_empty if is_empty[own].any() else own])
        poolings.append(dataclasses.replace(pooling, level=level))
        weights.append(np.concatenate(list(map(pooling.weights, np.split(strength, firsts[1:])))))
    return poolings, np.array(weights, np.float32)


def _summaries(
    network: Solved, examples: Examples, described: describing.Described, uses: np.ndarray
) -> list[Familiarity | None]:
    # Neighbouring slices are alike, so some of them tell as much as all.
    step = 1 + len(examples.exams) // _MOST_SLICES if network.descriptors.pools_exams else 1
    traits = network.traits(described.of_images["whole"], described.of_images["spread"])
    vectors = batching.rows(traits | {"sharpness": examples.sharpness}, slice(None, None, step))
    return familiarity.summarise(vectors, examples.inner_folds[::step], uses[:, ::step])


def _site(known: Familiarity) -> dict[str, np.ndarray]:
    """The cloud of the training site's textures, in units of its limit."""
    limit = np.maximum(known.limits["elsewhere"], 1e-9)
    axes = known.axes["texture"]
    return {
        "centre": known.centres["texture"][0],
        "scale": known.scales["texture"] / limit**2,
        "axes": np.pad(axes / limit, [(0, 0), (0, SITE_AXES - axes.shape[1])]),
    }
