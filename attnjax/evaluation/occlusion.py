"""Does the decision rest on where the map points?"""

from collections.abc import Iterator

import cv2
import numpy as np

from attnjax.config.settings import Architecture
from attnjax.data.images.decode import Pixels
from attnjax.evaluation import summary
from attnjax.evaluation.scores import Scores
from attnjax.metrics import intervals
from attnjax.metrics.classification import Metric, mean
from attnjax.metrics.intervals import Estimate
from attnjax.model.scorer import Scorer
from attnjax.runtime import console

_MOST_IMAGES = 200
_MOST_IN_A_SHORT_RUN = 40  # On stored features, 200 would take a fifth of the whole run.
_PATCH = 0.25  # Of the side.


def most_occluded(architecture: Architecture) -> int:
    return _MOST_IN_A_SHORT_RUN if architecture.is_solved else _MOST_IMAGES


def figures(scores: Scores, scorer: Scorer, share: float = _PATCH) -> dict[str, Estimate]:
    """The test's part of metrics.json."""
    falls = _drops(scores, scorer, share)

    def measured(weights: np.ndarray) -> dict[str, Metric]:
        return {key: mean(values, weights) for key, values in falls.items()}

    return intervals.estimate(measured, summary.strata(scores), scores.groups)


def _drops(scores: Scores, scorer: Scorer, share: float) -> dict[str, np.ndarray]:
    """How far confidence falls with the map's peak hidden, and with a random patch hidden."""
    store = scorer.images
    side = round(share * store.size)
    # The records are in the order of their hashes, so the first ones are a fair sample.
    sample = scores.records[: most_occluded(scorer.model.architecture)]

    def hidden() -> Iterator[tuple[tuple[int, int], Pixels]]:
        for row, record in enumerate(sample):
            random = np.random.default_rng(int(record.digest, 16))
            corners = scores.peaks[row] - side // 2, random.integers(store.size - side + 1, size=2)
            for kind, corner in enumerate(corners):
                start = np.clip(corner, 0, store.size - side) / store.size
                yield (kind, row), _occluded(store.pixels(record), start, share)

    falls = np.full((2, len(scores.records)), np.nan)
    stream = console.track(
        scorer.score(hidden(), lambda tag: sample[tag[1]].metadata),
        2 * len(sample),
        "Hiding patches",
    )
    for (kind, row), answer in stream:
        before = scores.probabilities[row]
        falls[kind, row] = before.max() - answer.decisions.probabilities[before.argmax()]
    return {
        "drop_peak_hidden": falls[0],
        "drop_random_hidden": falls[1],
        "drop_difference": falls[0] - falls[1],
    }


def _occluded(pixels: Pixels, start: np.ndarray, share: float) -> Pixels:
    """The detailed picture is decoded only if the model takes a second look."""
    square, detail, aspect = pixels
    hidden = (lambda: _with_patch(detail(), start, share)) if detail else None
    return Pixels(_with_patch(square, start, share), hidden, aspect)


def _with_patch(image: np.ndarray, start: np.ndarray, share: float) -> np.ndarray:
    """With a patch of its mean colour, whose top and left are given as fractions."""
    box = np.r_[start, share, share] * (image.shape[:2] * 2)
    top, left, height, width = np.rint(box).astype(int)
    hidden = image.copy()
    hidden[top : top + height, left : left + width] = cv2.mean(image)[:3]
    return hidden
