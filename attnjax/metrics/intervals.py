"""95% intervals from a bootstrap over groups. Images of one patient are not independent."""

from collections.abc import Callable
from typing import NotRequired, TypedDict

import numpy as np
from scipy import special

from attnjax.metrics.classification import Metric

FEW_GROUPS = 20
_RESAMPLES = 1000
_MOST_DRAWS = 50 * _RESAMPLES


class Estimate(TypedDict):
    value: float | None
    low: float | None
    high: float | None
    reason: NotRequired[str]


def exact(value: float | None, reason: str | None = None) -> Estimate:
    estimate = Estimate(value=value, low=None, high=None)
    if reason:
        estimate["reason"] = reason
    return estimate


def estimate(
    measure: Callable[[np.ndarray], dict[str, Metric]],
    labels: np.ndarray,
    groups: np.ndarray,
    seed: int = 0,
) -> dict[str, Estimate]:
    """Each metric that `measure` computes from [resamples, images] weights, with its interval."""
    groups = np.unique(groups, return_inverse=True)[1]
    count = groups.max() + 1
    draws = draw_groups(labels, groups, seed)
    parts = np.array_split(draws, 1 + len(draws) * len(labels) // 2_000_000) if len(draws) else []
    resampled = [measure(part[:, groups].astype(float)) for part in parts]
    # Plain percentiles are too narrow with few groups. These widen as Student's t does.
    few = max(count, 2)
    tail = special.ndtr(special.stdtrit(few - 1, 0.025) * np.sqrt(few / (few - 1)))

    estimates = {}
    for key, metric in measure(np.ones((1, len(labels)))).items():
        value = float(metric.values[0])
        values = np.concatenate([[], *(part[key].values for part in resampled)])
        values = values[np.isfinite(values)]
        if np.isnan(value):
            estimates[key] = exact(None, metric.if_undefined)
        elif len(values) < _RESAMPLES / 2:
            estimates[key] = exact(value, "too few groups for an interval")
        else:
            low, high = np.quantile(values, [tail, 1 - tail]).tolist()
            estimates[key] = Estimate(value=value, low=min(low, value), high=max(high, value))
            if count < FEW_GROUPS:
                estimates[key]["reason"] = f"only {count} groups, so the interval may be too narrow"
            elif high - low < 1e-12:
                estimates[key]["reason"] = "all resamples agree, so the interval is too narrow"
    return estimates


def draw_groups(labels: np.ndarray, groups: np.ndarray, seed: int) -> np.ndarray:
    """[resamples, groups]: how often each is drawn. A draw that loses a class is made again."""
    count = groups.max() + 1
    holds = np.zeros((count, labels.max() + 1), np.float32)
    holds[groups, labels] = 1
    holds = holds[:, holds.any(axis=0)]
    random, kept = np.random.default_rng(seed), np.zeros((0, count), np.float32)
    if (count <= max(2, holds.shape[1]) and holds.sum() == count) or count < 3:
        return kept  # Every valid draw would be the sample itself, or one half of it.
    for _ in range(_MOST_DRAWS // _RESAMPLES):
        draws = random.multinomial(count, np.full(count, 1 / count), _RESAMPLES).astype(np.float32)
        kept = np.concatenate([kept, draws[(draws @ holds).all(axis=1)]])[:_RESAMPLES]
        if len(kept) == _RESAMPLES:
            break
    return kept
