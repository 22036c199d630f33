"""Each metric with its 95% interval. Images of one patient are not independent."""

from collections.abc import Callable
from typing import Any, NotRequired, TypedDict

import numpy as np
import scipy

from attnjax.metrics import small_samples
from attnjax.metrics.classification import Metric
from attnjax.runtime import cores

# With few groups a bootstrap is too narrow, so it is widened. With the fewest it says nothing.
FEW_GROUPS = 20
_FEWEST_GROUPS = 8
_RESAMPLES = 1000
_MOST_DRAWS = 50 * _RESAMPLES
_WEIGHTS_AT_ONCE = 150_000  # On each core.
_TOO_FEW = "too few groups for an interval"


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
    draws = draw_groups(labels, groups, seed)
    count = min(len(draws), 1 + len(draws) * len(labels) // _WEIGHTS_AT_ONCE)
    parts = np.array_split(draws, count) if count else []
    resampled = list(cores.mapped(lambda part: measure(part[:, groups].astype(float)), parts))
    estimates = {}
    for key, metric in measure(np.ones((1, len(labels)))).items():
        values = np.concatenate([[], *(part[key].values for part in resampled)])
        estimates[key] = _estimate(metric, values[np.isfinite(values)], groups)
    return estimates


def at_prevalence(
    sensitivity: Estimate, specificity: Estimate, prevalence: float
) -> dict[str, Estimate]:
    """The predictive values where this share of the images has a finding."""

    def predictive(odds: float, first: Estimate, second: Estimate) -> Estimate:
        def bayes(shares: np.ndarray) -> float:
            return float(odds * shares[0] / max(odds * shares[0] + (1 - shares[1]), 1e-12))

        parts: Any = (first, second)
        if undefined := [part for part in parts if part["value"] is None]:
            return undefined[0]
        values = [part["value"] for part in parts]
        value = bayes(np.array(values))
        if any(part["low"] is None for part in parts):
            return exact(value, _TOO_FEW)
        low, high = small_samples.combined(bayes, values, [(p["low"], p["high"]) for p in parts])
        return Estimate(value=value, low=low, high=high)

    odds = prevalence / (1 - prevalence)
    return {
        "prevalence": exact(prevalence),
        "ppv_at_prevalence": predictive(odds, sensitivity, specificity),
        "npv_at_prevalence": predictive(1 / odds, specificity, sensitivity),
    }


def _estimate(metric: Metric, resampled: np.ndarray, groups: np.ndarray) -> Estimate:
    value = float(metric.values[0])
    count = groups.max() + 1
    if np.isnan(value):
        return exact(None, metric.if_undefined)
    if metric.shares and count > 2:
        bounds = [small_samples.proportion(outcomes, groups) for outcomes in metric.shares]
        means = [float(np.nanmean(outcomes)) for outcomes in metric.shares]
        low, high = small_samples.combined(lambda each: float(each.mean()), means, bounds)
    elif metric.paired and count > 2:
        low, high = small_samples.difference(metric.paired[0], metric.paired[1], groups)
    elif len(resampled) < _RESAMPLES / 2:
        return exact(value, _TOO_FEW)
    elif metric.rankings:
        low, high = small_samples.auc(value, resampled.var(), metric.rankings, groups)
    elif count < _FEWEST_GROUPS:
        return exact(value, f"only {count} groups, too few for an interval")
    else:
        # Plain percentiles are too narrow with few groups. These widen as Student's t does.
        level = 0.01 if count < FEW_GROUPS else 0.025
        tail = scipy.special.ndtr(
            scipy.special.stdtrit(count - 1, level) * np.sqrt(count / (count - 1))
        )
        low, high = np.quantile(resampled, [tail, 1 - tail]).tolist()
        if high - low < 1e-12:
            return exact(value, "no interval: all resamples agree")
    return Estimate(value=value, low=min(low, value), high=max(high, value))


def draw_groups(labels: np.ndarray, groups: np.ndarray, seed: int) -> np.ndarray:
    """[resamples, groups]: how often each is drawn. A draw that loses a class is made again."""
    count = groups.max() + 1
    holds = np.zeros((count, labels.max() + 1), np.float32)
    holds[groups, labels] = 1
    holds = holds[:, holds.any(axis=0)]
    random = np.random.default_rng(seed)
    kept = np.zeros((0, count), np.float32)
    if (count <= max(2, holds.shape[1]) and holds.sum() == count) or count < 3:
        return kept  # Every valid draw would be the sample itself, or one half of it.
    for _ in range(_MOST_DRAWS // _RESAMPLES):
        draws = random.multinomial(count, np.full(count, 1 / count), _RESAMPLES).astype(np.float32)
        kept = np.concatenate([kept, draws[(draws @ holds).all(axis=1)]])[:_RESAMPLES]
        if len(kept) == _RESAMPLES:
            break
    return kept
