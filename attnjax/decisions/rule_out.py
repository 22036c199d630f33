"""The severe probability below which a case may be decided as something milder."""

import math

import numpy as np
import scipy

from attnjax.decisions.held_out import Fitted, HeldOut
from attnjax.decisions.thresholds import NEVER

_RISK = 0.05  # That the true share of misses exceeds the tolerated one.
BELOW = 0.999  # So that rounding cannot clear the very case that set the threshold.


def cases_needed(tolerated: float) -> int:
    """With fewer independent severe cases, even a threshold below them all promises nothing."""
    return math.ceil(math.log(_RISK) / math.log(1 - tolerated))


def caution(cases: int, needed: int) -> str:
    return (
        f"set cautiously, and promises nothing: a promise needs {needed} independent severe cases "
        f"held out, and there were {cases}"
    )


def fit_rule_out(scores: HeldOut, tolerated: float) -> Fitted:
    """The highest threshold that misses at most the tolerated share, with 95% confidence.

    It is an order statistic of the severe cases' scores. Each group counts as one case.
    """
    if not (scores.labels.severe_classes and tolerated):
        return Fitted(NEVER)
    severe = scores.rows(scores.labels.is_severe[scores.truth])
    severe_score = scores.labels.severe_score(severe.probabilities)
    _, members, sizes = np.unique(severe.groups, return_inverse=True, return_counts=True)
    cases = len(sizes)
    needed = cases_needed(tolerated)
    if cases < needed:
        # This keeps the same confidence as long as scores grow no denser toward zero.
        lowered = BELOW * float(severe_score.min()) * cases / needed if cases else tolerated
        return Fitted(lowered, caution(cases, needed))
    order = np.argsort(severe_score)
    missed = (1 / sizes[members])[order].cumsum()
    allowed = (scipy.special.bdtr(np.arange(cases), cases, tolerated) <= _RISK).sum() - 1
    return Fitted(BELOW * float(severe_score[order][np.searchsorted(missed, allowed + 1e-9)]))


def move_rule_out(scores: HeldOut, tolerated: float, prior: float) -> Fitted:
    """A threshold from another site is loosened only by enough severe cases."""
    fitted = fit_rule_out(scores, tolerated)
    if not fitted.reason:
        return fitted
    severe = scores.labels.is_severe[scores.truth]
    missed = scores.labels.severe_score(scores.probabilities[severe]) < prior
    misses_too_many = missed.sum() > tolerated * len(missed)
    return Fitted(min(fitted.value, prior) if misses_too_many else prior, fitted.reason)
