"""Solves several models at once: usually one from all images, and one without each fold.

Each is fitted from nothing, its locator included. So the labels and boxes of a fold reach nothing
that scores it.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from attnjax.decisions import familiarity
from attnjax.decisions.familiarity import Familiarity
from attnjax.model import batching
from attnjax.nn.solved import SITE_AXES, Solved, head_name
from attnjax.runtime import console
from attnjax.solving import describing, locator
from attnjax.solving.examples import Examples, Features
from attnjax.solving.stacking import fit_head


class Solution(NamedTuple):
    rows: np.ndarray  # The examples that it learned from.
    weights: dict[str, Any]  # All of the network's but the backbone's and the decoder's.
    familiarity: Familiarity | None
    # For the main class and then each target: [rows, class] probabilities, each with its group held
    # out of the heads. They are NaN where a target is unknown.
    held_out: list[np.ndarray]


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
    locators = locator.fit_locators(network, examples, features, learns_from, seed)
    described = describing.describe(network, features, examples.aspects, locators)
    traits = network.traits(described.of_images["whole"], described.of_images["spread"])
    uses = learns_from[:, examples.folds]
    vectors = traits | {"sharpness": examples.sharpness}
    summaries = familiarity.summarise(vectors, examples.inner_folds, uses)
    unfitted = network.unfitted()

    def solution(number: int) -> Solution:
        rows = np.flatnonzero(uses[number])
        descriptors = described.of_model(number)
        questions = [(examples.truth, network.classes, balanced)]
        questions += [(t, n, False) for t, n in zip(examples.targets, network.targets, strict=True)]
        heads = dict(unfitted["heads"])
        held_out = [np.full((len(rows), classes), np.nan) for _, classes, _ in questions]
        for place, (truth, classes, is_balanced) in enumerate(questions):
            is_known = truth[rows] >= 0
            if is_known.any():
                own = rows[is_known]
                head, held_out[place][is_known] = fit_head(
                    descriptors,
                    own,
                    truth[own],
                    examples.groups[own],
                    classes,
                    balanced=is_balanced,
                )
                heads[head_name(place)] = head._asdict()
        known = summaries[number]
        weights = {
            "locator": locators[number],
            "heads": heads,
            "site": _site(known) if known else unfitted["site"],  # With zeros, all is home.
            "patches_bias": unfitted["patches_bias"],
        }
        return Solution(rows, weights, known, held_out)

    # Each model has a core. BLAS's own threads would spin, waiting for one that is busy.
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(batching.lanes()) as threads:
        solutions = threads.map(solution, range(len(learns_from)))
        return list(console.track(solutions, len(learns_from), "Solving"))


def _site(known: Familiarity) -> dict[str, np.ndarray]:
    """The cloud of the training site's textures, in units of its limit."""
    limit = np.maximum(known.limits["elsewhere"], 1e-9)
    axes = known.axes["texture"]
    return {
        "centre": known.centres["texture"][0],
        "scale": known.scales["texture"] / limit**2,
        "axes": np.pad(axes / limit, [(0, 0), (0, SITE_AXES - axes.shape[1])]),
    }
