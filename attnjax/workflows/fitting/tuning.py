"""Tunes the copies of `tuned`. Each starts from a model that was solved on its own images."""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import cv2
import jax
import numpy as np

from attnjax.config.settings import Settings
from attnjax.data.images import marks
from attnjax.data.records import Record, exams
from attnjax.data.splitting.folds import Folds
from attnjax.decisions.labels import UNKNOWN, Labels
from attnjax.nn import decoder
from attnjax.nn.descriptors import MEAN
from attnjax.nn.encoder import restored
from attnjax.nn.solved import Head, Solved
from attnjax.nn.tuned import Tuning, with_copy
from attnjax.nn.weights import Variables
from attnjax.runtime import console, hosts
from attnjax.solving import solver
from attnjax.solving.examples import Examples
from attnjax.training.pipeline import Pipeline, augmented_examples
from attnjax.training.tuning import Tuner
from attnjax.workflows.fitting import outlining
from attnjax.workflows.fitting.copies import Copies
from attnjax.workflows.fitting.stored_features import StoredFeatures

# The descriptors whose regressions a copy's head takes over, each as a sum of the two vectors that
# the head reads: the attended patch, and the mean one.
_TAKEN_OVER = {"inside": (1, 0), "contrast": (1, -1), "whole": (0, 1), f"{MEAN}whole": (0, 1)}
_SHARPNESS = 1.25  # With it, the softmax of a solved locator's scores covers about the lesion.
_IMAGES_FOR_THE_CENTRE = 64


def tune(
    settings: Settings,
    network: Solved,
    variables: Variables,
    labels: Labels,
    examples: Examples,
    features: StoredFeatures,
    folds: Folds,
    workdir: Path,
) -> Copies:
    """Every process must call it, and all get the result. It resumes from `workdir`."""
    training = settings.training
    learns_from = ~Copies.left_out_by(folds)
    uses = learns_from[:, examples.folds]
    parts = [list(itertools.compress(features.records, own)) for own in uses]
    has_outlines = bool((uses & examples.is_marked).any(axis=1).all())
    tuning = Tuning(settings.architecture.tuned, len(parts), has_outlines)
    tuned = network.clone(tuning=tuning).tuned()
    blank = tuned.unfitted(variables["params"]["backbone"])

    truths = _truths(labels, examples, features.records)
    example = augmented_examples(
        features.images,
        lambda record: truths[record.name],
        _Outlines(features.records, examples.is_marked, network).of,
        settings.data.augmentation,
        settings.data.field_of_view,
    )
    # Equally long epochs let all copies share one compiled step.
    per_epoch = round(np.mean(list(map(len, parts))))
    pipelines = [Pipeline(part, example, training, per_epoch) for part in parts]
    tuner = Tuner(tuned, training, pipelines[0].steps_per_epoch)
    with closing(pipelines[0].batches(0, 1, jax.process_index(), jax.process_count())) as batches:
        seconds = tuner.seconds_per_step(with_copy(variables, blank), next(batches))
    minutes = seconds * len(parts) * training.epochs * pipelines[0].steps_per_epoch / 60
    console.say(
        f"Tuning {len(parts)} copies of the last {tuning.layers} layers takes about "
        f"{math.ceil(minutes)} min here. If it is stopped, the same command resumes it."
    )

    starts = [blank] * len(parts)
    if hosts.is_leader():
        solutions = _solved(network, examples, features, learns_from, settings)
        for number, (solution, part) in enumerate(zip(solutions, parts, strict=True)):
            starts[number] = blank | _started(solution, network, features, part, has_outlines)
    params = {}
    for number, start in enumerate(hosts.arrays_from_leader(starts)):
        console.say(f"Copy {number + 1} of {len(parts)}, on {len(parts[number])} images:")
        folder = workdir / "tuning" / f"{'by-column' if folds.column else 'copy'}-{number + 1}"
        params[str(number)] = tuner.run(with_copy(variables, start), pipelines[number], folder)
    return Copies(tuning, params, folds)


def _truths(labels: Labels, examples: Examples, records: Sequence[Record]) -> dict[str, np.ndarray]:
    """Each image's answer to each question, by its name.

    Where some slices of an exam are marked, the others are not taught the exam's label.
    """
    main = np.full_like(examples.truth, UNKNOWN) if labels.findings else examples.truth.copy()
    answers = np.stack([main, *examples.targets], axis=1)
    marked = {exam[0].exam_name for exam in exams(records) if any(r.is_localized for r in exam)}
    is_empty = np.array([r.exam_name in marked and not r.is_localized for r in records])
    answers[is_empty, : 1 + len(labels.findings)] = UNKNOWN
    if labels.negative_classes and not labels.findings:
        answers[is_empty & examples.is_finding, 0] = labels.is_finding.argmin()
    return {record.name: row for record, row in zip(records, answers, strict=True)}


class _Outlines:
    """The marks at the decoder's size, drawn once and not for every epoch."""

    def __init__(self, records: Sequence[Record], is_marked: np.ndarray, network: Solved) -> None:
        side = decoder.FINER * network.cells
        marked = itertools.compress(records, is_marked)
        self._known = {r.name: (255 * marks.shares(r, side)).astype(np.uint8) for r in marked}
        self._none = np.zeros((side, side), np.uint8)
        self._size = network.image_size

    def of(self, record: Record) -> np.ndarray:
        return cv2.resize(self._known.get(record.name, self._none), (self._size, self._size))


def _solved(
    network: Solved,
    examples: Examples,
    features: StoredFeatures,
    learns_from: np.ndarray,
    settings: Settings,
) -> list[solver.Solution]:
    names = tuple(name for name in network.widths if name in _TAKEN_OVER)
    lean = network.clone(descriptors=dataclasses.replace(network.descriptors, names=names))
    seed = settings.training.seed
    return solver.solve(lean, examples, features, learns_from, seed=seed, balanced=False)


def _started(
    solution: solver.Solution,
    network: Solved,
    features: StoredFeatures,
    records: Sequence[Record],
    has_outlines: bool,
) -> dict[str, Any]:
    """A copy's locator, head and decoder, from these records alone."""
    some = dataclasses.replace(features, records=records[:_IMAGES_FOR_THE_CENTRE])
    patches = some.patches(range(len(some.records)))
    means = [np.tensordot(network.in_view, restored(each)) for each in patches]
    centre = np.tile(np.mean(means, axis=0), 2)
    heads = [Head(**head) for _, head in sorted(solution.weights["heads"].items())]
    kernel = np.hstack([_kernel(head) for head in heads])
    bias = np.hstack([head.weights[0] @ head.biases + head.offsets[0] for head in heads])
    start = {
        "locator": _SHARPNESS * solution.weights["locator"],
        "head": {"centre": centre, "kernel": kernel, "bias": bias + centre @ kernel},
    }
    if has_outlines:
        start["decoder"] = outlining.decoder_of(network, features, records)
    return jax.tree.map(lambda each: np.asarray(each, np.float32), start)


def _kernel(head: Head) -> np.ndarray:
    """[2 width, class]: the stack at the training site, as one matrix."""
    weights = dict(zip(sorted(head.kernels), head.weights[0], strict=True))
    parts = [np.kron(np.vstack(_TAKEN_OVER[name]), head.kernels[name]) for name in weights]
    return np.tensordot(list(weights.values()), parts, 1)
