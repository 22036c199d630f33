"""95% intervals for proportions and AUCs, on an effective sample size.

A bootstrap cannot show what a small sample lacks: twelve right out of twelve resample to twelve.
These ask instead which true values could have given the sample.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
import scipy

Bounds = tuple[float, float]
Ranking = tuple[np.ndarray, np.ndarray]  # Which images are positive, and their scores.

_Z = float(scipy.special.ndtri(0.975))


def proportion(outcomes: np.ndarray, groups: np.ndarray) -> Bounds:
    """For the mean of outcomes that are 0, 1, or NaN where an image does not count.

    This is Korn and Graubard's interval, with a more careful effective size for rare outcomes.
    """
    counted = np.isfinite(outcomes)
    values = outcomes[counted]
    groups = np.unique(groups[counted], return_inverse=True)[1]
    share = values.mean()
    sizes = np.bincount(groups)
    residuals = np.bincount(groups, values - share)
    inflation = (residuals**2).sum() / max(len(values) * share * (1 - share), 1e-12)
    inflation *= _for_few(len(sizes))
    informative_groups = len(set(groups[values == (share < 0.5)]))
    count = len(values) / _design_effect(inflation, _mean_size(groups), informative_groups)
    return 1 - _highest(1 - share, count), _highest(share, count)


def auc(value: float, variance: float, rankings: Sequence[Ranking], groups: np.ndarray) -> Bounds:
    """For the mean AUC of these rankings, given its variance in a bootstrap over groups."""

    # An image whose score is NaN does not count.
    known = [[each[np.isfinite(s)] for each in (p, s, groups)] for p, s in rankings]

    def usual_variance(truth: np.ndarray | float) -> np.ndarray:
        """Hanley and McNeil's, in Newcombe's symmetric form."""
        counts = np.array([(p.sum(), (~p).sum()) for p, _, _ in known], float)
        shape = (1 - truth) / (2 - truth) + truth / (1 + truth)
        each = (1 + np.multiply.outer(shape, counts.mean(axis=1) - 1)) / counts.prod(axis=1)
        # Each class's curve shares its errors with one other's, and no more.
        return truth * (1 - truth) * each.mean(axis=-1) * min(1, 2 / len(rankings))

    rarest, scores, groups = min(known, key=lambda each: min(each[0].sum(), (~each[0]).sum()))
    if rarest.mean() > 0.5:
        rarest = ~rarest
        scores = -scores
    inflation = variance / max(float(usual_variance(value)), 1e-12)
    informative_groups = len(set(groups[rarest & (scores <= scores[~rarest].max())]))
    widened = inflation * _for_few(len(set(groups[rarest])))
    effect = max(inflation, _design_effect(widened, _mean_size(groups[rarest]), informative_groups))
    truths = np.linspace(0, 1, 10_001)
    plausible = truths[(truths - value) ** 2 <= _Z**2 * effect * usual_variance(truths)]
    return float(plausible.min(initial=value)), float(plausible.max(initial=value))


def combined(
    function: Callable[[np.ndarray], float], values: Sequence[float], bounds: Sequence[Bounds]
) -> Bounds:
    """For a rising function of independent shares: Zou and Donner's sum of squared distances."""
    centre = function(np.array(values))

    def distance(side: int) -> float:
        moved = np.where(np.eye(len(values)), np.array(bounds)[:, side], values)
        return math.hypot(*(function(row) - centre for row in moved))

    return max(centre - distance(0), 0), min(centre + distance(1), 1)


def _highest(share: float, count: float) -> float:
    """Clopper and Pearson's upper bound. Wilson's covers as little as 91% in small samples."""
    if share == 1:
        return 1.0
    return float(scipy.special.betaincinv(share * count + 1, (1 - share) * count, 0.975))


def _design_effect(inflation: float, mean_size: float, informative_groups: int) -> float:
    """How many images count as one.

    Only groups with the rarer outcome show how alike a group's images are. With few such
    groups, the images are taken to be nearly copies.
    """
    doubt = (1 + informative_groups) ** -1.5
    return (1 - doubt) * float(np.clip(inflation, 1, mean_size)) + doubt * mean_size


def _mean_size(groups: np.ndarray) -> float:
    """Of the group that a random image is in."""
    return float((np.bincount(groups) ** 2).sum() / len(groups))


def _for_few(groups: int) -> float:
    """The factor on a variance that was itself estimated from this many groups."""
    few = max(groups, 2)
    return float(few / (few - 1) * (scipy.special.stdtrit(few - 1, 0.975) / _Z) ** 2)
