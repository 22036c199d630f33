"""The temperature, the threshold and the band of close calls, fitted on held-out images."""

from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from attnjax.decisions.rule import decide
from attnjax.metrics.classification import NEVER, NO_NEGATIVE_CLASS, Task, operating_points

_FEWEST_IMAGES = 30
_FEWEST_ON_EACH_SIDE = 5
FOR_A_THRESHOLD = (
    f"{_FEWEST_IMAGES} labelled images, from {_FEWEST_ON_EACH_SIDE} groups with a finding and "
    f"{_FEWEST_ON_EACH_SIDE} without"
)


class Fit(NamedTuple):
    value: float
    reason: str | None = None  # Why it was left at its default.


def soften(probabilities: Any, temperature: float, offsets: Any = 0, xp: ModuleType = np) -> Any:
    """softmax((log(p) + offsets) / T). The temperature never changes the predicted class."""
    wide = probabilities.astype(np.float64 if xp is np else np.float32)
    logits = (xp.log(xp.maximum(wide, 1e-37)) + offsets) / temperature
    powers = xp.exp(logits - logits.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def fit_temperature(labels: np.ndarray, probabilities: np.ndarray) -> Fit:
    """The temperature from 0.25 to 10 with the least cross entropy."""
    from scipy.optimize import minimize_scalar

    if len(labels) < _FEWEST_IMAGES or len(set(labels)) < 2:
        return Fit(1.0, f"not fitted: it needs {_FEWEST_IMAGES} validation images, of two classes")
    if (probabilities.argmax(axis=1) == labels).all():
        return Fit(1.0, "not fitted: with no validation error, it would only inflate confidence")

    def loss(temperature: float) -> float:
        right = soften(probabilities, temperature)[np.arange(len(labels)), labels]
        return -np.log(right).mean()

    return Fit(float(minimize_scalar(loss, bounds=(0.25, 10), method="bounded").x))


def fit_threshold(
    labels: np.ndarray, probabilities: np.ndarray, task: Task, sensitivity: float = 0
) -> Fit:
    """The `best_cut`, or 0.5 where the images are too few."""
    if not task.negative_classes:
        return Fit(0.5, NO_NEGATIVE_CLASS)
    positive = task.is_finding[labels]
    if (
        len(labels) < _FEWEST_IMAGES
        or min(positive.sum(), (~positive).sum()) < _FEWEST_ON_EACH_SIDE
    ):
        return Fit(
            0.5,
            f"not fitted: it needs {_FEWEST_IMAGES} validation images, {_FEWEST_ON_EACH_SIDE} with "
            f"a finding and {_FEWEST_ON_EACH_SIDE} without",
        )
    return Fit(best_cut(positive, task.finding_score(probabilities), sensitivity))


def best_cut(
    positive: np.ndarray,
    scores: np.ndarray,
    sensitivity: float = 0,
    *,
    slack: float = 0,
    near: float = 0.5,
) -> float:
    """The most accurate threshold, or the highest one that reaches a wanted sensitivity.

    Of thresholds within `slack` errors of the most accurate, it takes the nearest to `near`.
    """
    scores, (true,), (false,) = operating_points(positive, scores, np.ones((1, len(scores))))
    # Halfway to the next score, so that rounding cannot move a validation image across it.
    cuts = (np.minimum(scores, 1) + np.r_[scores[1:], 0]) / 2
    if sensitivity:
        return float(cuts[np.argmax(true / max(true[-1], 1) >= sensitivity)])
    best = cuts[true - false >= (true - false).max() - slack]
    return float(best[np.abs(best - near).argmin()])


def supports_threshold(positive: np.ndarray, groups: np.ndarray) -> bool:
    """A thousand frames of three videos would fit the threshold to those three."""
    fewest = min(len(set(groups[side])) for side in (positive, ~positive))
    return len(positive) >= _FEWEST_IMAGES and fewest >= _FEWEST_ON_EACH_SIDE


def unless_few_groups(threshold: Fit, positive: np.ndarray, groups: np.ndarray) -> Fit:
    if supports_threshold(positive, groups):
        return threshold
    count = _FEWEST_ON_EACH_SIDE
    return Fit(0.5, f"not fitted: it needs {count} groups with a finding and {count} without")


def fit_review_band(
    labels: np.ndarray, probabilities: np.ndarray, task: Task, tolerated_error: float
) -> Fit:
    """The lowest confidence above which no more than this share of the decisions is wrong."""
    if not tolerated_error:
        return Fit(0.0)
    if len(labels) < _FEWEST_IMAGES:
        return Fit(task.review_below, f"not fitted: it needs {_FEWEST_IMAGES} held-out images")
    cuts, _, errors = review_curve(labels, probabilities, task)
    if not (tolerable := errors <= tolerated_error).any():
        return Fit(NEVER, "even the surest decisions were wrong too often")
    return Fit(float(cuts[tolerable].min()))


def review_curve(
    labels: np.ndarray, probabilities: np.ndarray, task: Task
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Falling cuts in confidence, the share of images below each, and the error of the rest."""
    _, _, chosen, confidence, *_ = decide(task, probabilities)
    levels, (wrong,), (right,) = operating_points(
        chosen != labels, confidence, np.ones((1, len(labels)))
    )
    kept = (wrong + right)[1:]
    cuts = np.r_[(levels[1:-1] + levels[2:]) / 2, 0]
    return cuts, 1 - kept / len(labels), wrong[1:] / kept
