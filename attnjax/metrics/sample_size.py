"""How many independent cases make a 95% interval no wider than a given width.

They are for the intervals of `small_samples`, which the results of that test would carry.
"""

import bisect
from collections.abc import Callable

import numpy as np

from attnjax.metrics import small_samples

_MOST_CASES = 10**9


def for_a_proportion(value: float, share: float, width: float) -> int:
    """`share` is that of the cases which count toward it: for a sensitivity, the prevalence."""
    return _fewest(lambda cases: small_samples.clopper_pearson(value, cases * share), width)


def for_an_auc(value: float, prevalences: np.ndarray, width: float) -> int:
    """For the mean AUC of rankings, each of which has its own share of positives."""
    shares = np.c_[prevalences, 1 - prevalences]
    return _fewest(lambda cases: small_samples.newcombe(value, cases * shares), width)


def _fewest(interval: Callable[[int], small_samples.Bounds], width: float) -> int:
    def is_enough(cases: int) -> bool:
        low, high = interval(cases)
        return high - low <= width

    return bisect.bisect_left(range(_MOST_CASES), True, lo=2, key=is_enough)
