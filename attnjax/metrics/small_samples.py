"""95% intervals for proportions and AUCs, on an effective sample size.

A bootstrap cannot show what a small sample lacks: twelve right out of twelve resample to twelve.
These ask instead which true values could have given the sample.
"""

import math
import statistics
from collections.abc import Callable, Sequence

import numpy as np
import scipy

Bounds = tuple[float, float]
Ranking = tuple[np.ndarray, np.ndarray]  # Which images are positive, and their scores.

_Z = statistics.NormalDist().inv_cdf(0.975)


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
    return clopper_pearson(share, count)


def difference(first: np.ndarray, second: np.ndarray, groups: np.ndarray) -> Bounds:
    """Of two proportions on the same images, from each one's own interval, as Newcombe does."""
    counted = np.isfinite(first)
    ours, theirs = first[counted], second[counted]
    # Less half a case, so that two who never disagree in a sample are not taken to be the same.
    covariance = np.mean(ours * theirs) - ours.mean() * theirs.mean()
    covariance = max(covariance - 0.5 / len(ours), min(covariance, 0))
    correlation = covariance / max(ours.std() * theirs.std(), 1e-12)
    own, other = (np.abs(proportion(each, groups) - np.nanmean(each)) for each in (first, second))
    other = other[::-1]  # The difference is lowest where the second is highest.
    below, above = np.sqrt(own**2 + other**2 - 2 * correlation * own * other)
    value = ours.mean() - theirs.mean()
    return float(value - below), float(value + above)


def clopper_pearson(share: float, count: float) -> Bounds:
    """For a share of so many independent cases."""
    return 1 - _highest(1 - share, count), _highest(share, count)


def auc(value: float, variance: float, rankings: Sequence[Ranking], groups: np.ndarray) -> Bounds:
    """For the mean AUC of these rankings, given its variance in a bootstrap over groups."""
    # An image whose score is NaN does not count.
    known = [[each[np.isfinite(s)] for each in (p, s, groups)] for p, s in rankings]

    counts = np.array([(p.sum(), (~p).sum()) for p, _, _ in known], float)
    rarest, scores, groups = min(known, key=lambda each: min(each[0].sum(), (~each[0]).sum()))
    if rarest.mean() > 0.5:
        rarest = ~rarest
        scores = -scores
    inflation = variance / max(float(_usual_variance(value, counts)), 1e-12)
    informative_groups = len(set(groups[rarest & (scores <= scores[~rarest].max())]))
    widened = inflation * _for_few(len(set(groups[rarest])))
    effect = max(inflation, _design_effect(widened, _mean_size(groups[rarest]), informative_groups))
    return newcombe(value, counts, effect)


def newcombe(value: float, counts: np.ndarray, design_effect: float = 1) -> Bounds:
    """For the mean AUC of rankings that have these [ranking, 2] counts of positives and others."""
    truths = np.linspace(0, 1, 10_001)
    variances = design_effect * _usual_variance(truths, counts)
    plausible = truths[(truths - value) ** 2 <= _Z**2 * variances]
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


def _usual_variance(auc: np.ndarray | float, counts: np.ndarray) -> np.ndarray:
    """Hanley and McNeil's, in Newcombe's symmetric form."""
    shape = (1 - auc) / (2 - auc) + auc / (1 + auc)
    each = (1 + np.multiply.outer(shape, counts.mean(axis=1) - 1)) / counts.prod(axis=1)
    # Each class's curve shares its errors with one other's, and no more.
    return auc * (1 - auc) * each.mean(axis=-1) * min(1, 2 / len(counts))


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
