"""The threshold for a finding, and the confidence below which a decision is a close call."""

import numpy as np

from attnjax.decisions.calibration import FEWEST_CASES
from attnjax.decisions.held_out import Fitted, HeldOut, folds, is_clear_gain
from attnjax.decisions.rule import candidates
from attnjax.metrics.classification import NO_NEGATIVE_CLASS, operating_points

NEVER = 2.0  # A threshold that no probability reaches.
_FEWEST_ON_EACH_SIDE = 5
_EVIDENCE = 2.0  # The gain in accuracy that must be shown to move a threshold, in standard errors.


def fit_threshold(scores: HeldOut, sensitivity: float) -> Fitted:
    """The most accurate one, or the highest that reaches a wanted sensitivity.

    Most of several findings are rare, and never naming one would be accurate. So each one's
    threshold is its prevalence, at which sensitivity and specificity count alike.
    """
    if not scores.labels.negative_classes:
        return Fitted(0.5, NO_NEGATIVE_CLASS)
    positive = scores.labels.is_finding[scores.truth]
    # A stated target is worth aiming at even with few groups.
    groups = np.arange(len(scores)) if sensitivity else scores.groups
    is_supported = supports_threshold(positive, groups)
    if scores.labels.kind == "presence" and not (sensitivity and is_supported):
        prevalence = float((positive.sum() + 1) / (len(positive) + 2))
        lacking = f"its prevalence: the target sensitivity needs {needs(scores.unit)}"
        return Fitted(prevalence, lacking if sensitivity else "")
    if not is_supported:
        return Fitted(0.5, f"not fitted: it needs {needs(scores.unit)}")
    return Fitted(_best_cut(scores, sensitivity))


def move_threshold(scores: HeldOut, sensitivity: float, prior: float) -> Fitted:
    """A threshold from another site stays, unless these scores show a better one."""
    if not scores.labels.negative_classes:
        return Fitted(prior, NO_NEGATIVE_CLASS)
    positive = scores.labels.is_finding[scores.truth]
    if not supports_threshold(positive, scores.groups):
        return Fitted(prior, f"another needs {needs(scores.unit)}")

    def fit(cases: HeldOut) -> float:
        # On a few cases, the most accurate threshold is mostly noise, and can halve sensitivity.
        return _best_cut(cases, sensitivity, slack=len(cases) ** 0.5 / 2, near=prior)

    finding_score = scores.labels.finding_score(scores.probabilities)
    flagged = finding_score >= prior
    if sensitivity:
        target = f"the target sensitivity of {sensitivity:g} on the site's labels"
        if flagged[positive].mean() >= sensitivity:
            return Fitted(prior, f"it meets {target}")
        return Fitted(fit(scores), f"the old one misses {target}")
    out_of_fold = np.zeros(len(scores))
    for held in folds(scores.truth, scores.groups):
        out_of_fold[held] = fit(scores.rows(~held))
    gains = ((finding_score >= out_of_fold) == positive).astype(float) - (flagged == positive)
    if is_clear_gain(gains * _weights(scores), scores.groups, _EVIDENCE):
        return Fitted(fit(scores), "that is clearly more accurate on the site's labels")
    return Fitted(prior, f"the site's labels do not show that {fit(scores):.3f} is better")


def supports_threshold(positive: np.ndarray, groups: np.ndarray) -> bool:
    """A thousand frames of three videos would fit the threshold to those three."""
    fewest = min(len(set(groups[side])) for side in (positive, ~positive))
    return len(positive) >= FEWEST_CASES and fewest >= _FEWEST_ON_EACH_SIDE


def needs(unit: str) -> str:
    return (
        f"{FEWEST_CASES} labelled {unit}, from {_FEWEST_ON_EACH_SIDE} groups with a finding and "
        f"{_FEWEST_ON_EACH_SIDE} without"
    )


def fit_review_band(scores: HeldOut, threshold: float, tolerated_error: float) -> Fitted:
    """The lowest confidence above which no more than this share of the decisions is wrong."""
    if not tolerated_error:
        return Fitted(0.0)
    if len(scores) < FEWEST_CASES:
        return Fitted(0.0, f"not fitted: it needs {FEWEST_CASES} held-out {scores.unit}")
    _, chosen, confidence = candidates(scores.labels, threshold, scores.probabilities)
    cuts, _, errors = review_curve(chosen != scores.truth, confidence)
    tolerable = errors <= tolerated_error
    if not tolerable.any():
        return Fitted(NEVER, "even the surest decisions were wrong too often")
    return Fitted(float(cuts[tolerable].min()))


def review_curve(
    is_wrong: np.ndarray, confidence: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Falling cuts in confidence, the share of cases below each, and the error of the rest."""
    levels, (wrong,), (right,) = operating_points(is_wrong, confidence, np.ones((1, len(is_wrong))))
    kept = (wrong + right)[1:]
    cuts = np.r_[(levels[1:-1] + levels[2:]) / 2, 0]
    return cuts, 1 - kept / len(is_wrong), wrong[1:] / kept


def _best_cut(scores: HeldOut, sensitivity: float, *, slack: float = 0, near: float = 0.5) -> float:
    """Of thresholds within `slack` errors of the most accurate, it takes the nearest to `near`."""
    levels, (true,), (false,) = operating_points(
        scores.labels.is_finding[scores.truth],
        scores.labels.finding_score(scores.probabilities),
        _weights(scores)[None],
    )
    # Halfway to the next score, so that rounding cannot move a held-out case across it.
    cuts = (np.minimum(levels, 1) + np.r_[levels[1:], 0]) / 2
    if sensitivity:
        return float(cuts[np.argmax(true / max(true[-1], 1) >= sensitivity - 1e-12)])
    best = cuts[true - false >= (true - false).max() - slack]
    return float(best[np.abs(best - near).argmin()])


def _weights(scores: HeldOut) -> np.ndarray:
    """What an error on each case costs."""
    if scores.labels.kind != "presence":
        return np.ones(len(scores))
    return len(scores) / 2 / np.bincount(scores.truth)[scores.truth]
