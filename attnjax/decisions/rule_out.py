"""The severe probability below which an image may be decided as something milder."""

import math

import numpy as np
import scipy

from attnjax.decisions.calibration import Fit
from attnjax.metrics.classification import NEVER, Task

_RISK = 0.05  # That the true share of misses exceeds the tolerated one.
_BELOW = 0.999  # So that rounding cannot clear the very case that set the threshold.


def fit_rule_out(
    labels: np.ndarray, probabilities: np.ndarray, groups: np.ndarray, task: Task, tolerated: float
) -> Fit:
    """The highest threshold that misses at most the tolerated share, with 95% confidence.

    It is an order statistic of the severe cases' held-out scores. Each group counts as one case.
    """
    if not (task.severe_classes and tolerated):
        return Fit(NEVER)
    severe = task.is_severe[labels]
    scores = task.severe_score(probabilities[severe])
    _, members, sizes = np.unique(groups[severe], return_inverse=True, return_counts=True)
    cases, needed = len(sizes), math.ceil(math.log(_RISK) / math.log(1 - tolerated))
    caution = (
        f"set cautiously: it needs {needed} independent severe cases held out, and had {cases}"
    )
    if not cases:
        return Fit(tolerated, caution)
    order = np.argsort(scores)
    missed = (1 / sizes[members])[order].cumsum()

    def lowest_but(allowed: float) -> float:
        return _BELOW * float(scores[order][np.searchsorted(missed, allowed + 1e-9)])

    if cases < needed:  # Even the lowest score gives no such confidence, so the threshold is lower.
        return Fit(lowest_but(cases * tolerated / 2) * math.sqrt(cases / needed), caution)
    return Fit(
        lowest_but((scipy.special.bdtr(np.arange(cases), cases, tolerated) <= _RISK).sum() - 1)
    )
