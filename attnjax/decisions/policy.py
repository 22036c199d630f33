"""How probabilities become a decision: the thresholds' one home, and the one way to fit them."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from attnjax.decisions import calibration, rule_out, thresholds
from attnjax.decisions.held_out import Fitted, HeldOut
from attnjax.decisions.rule import Cuts


class Goals(NamedTuple):
    """What a policy is fitted for. Zero means no such goal."""

    target_sensitivity: float = 0.0
    tolerated_error: float = 0.0
    tolerated_miss: float = 0.05


@dataclass(frozen=True)
class Policy:
    temperature: float = 1.0
    threshold: float = 0.5  # The finding score from which a case has a finding.
    review_below: float = 0.0  # A decision that is less probable than this is a close call.
    rule_out: float = thresholds.NEVER  # A milder class is decided only below this severe score.
    # Cancers score lower at a site that the model has not seen, by how much nobody can know.
    stricter_elsewhere: float = 0.75
    # By a field's name: why it is not simply what held-out scores showed to be best.
    reasons: Mapping[str, str] = field(default_factory=dict)

    @property
    def cuts(self) -> Cuts:
        return Cuts(self.threshold, self.review_below, self.rule_out, self.stricter_elsewhere)

    @property
    def rules_out(self) -> bool:
        return self.rule_out <= 1

    def with_values(self, **fitted: Fitted) -> Self:
        reasons = {**self.reasons, **{name: each.reason for name, each in fitted.items()}}
        return dataclasses.replace(
            self,
            reasons={name: reason for name, reason in reasons.items() if reason},
            **{name: each.value for name, each in fitted.items()},
        )

    def no_looser_than(self, limit: float) -> Self:
        """With a threshold for ruling out of at most `limit`, if it rules out at all."""
        if not self.rules_out:
            return self
        return dataclasses.replace(self, rule_out=min(self.rule_out, limit))


def fit_policy(
    scores: HeldOut, goals: Goals, *, temperature: float | None = None, prior: Policy | None = None
) -> Policy:
    """The policy that meets the goals on held-out scores.

    Args:
        scores: Their probabilities are at a temperature of 1, unless there is a `prior`.
        goals: What the thresholds are for.
        temperature: Keeps this temperature, and fits none.
        prior: A policy from another site, under whose temperature the scores were made. Each of
            its thresholds stays, unless the scores show that it must move.
    """
    if prior:
        return _moved(prior, scores, goals)
    if temperature is None:
        fitted = calibration.fit_temperature(scores.truth, scores.probabilities)
    else:
        fitted = Fitted(temperature)
    softened = calibration.soften(scores.probabilities, fitted.value)
    scores = dataclasses.replace(scores, probabilities=softened)
    threshold = thresholds.fit_threshold(scores, goals.target_sensitivity)
    return Policy().with_values(
        temperature=fitted,
        threshold=threshold,
        review_below=thresholds.fit_review_band(scores, threshold.value, goals.tolerated_error),
        rule_out=rule_out.fit_rule_out(scores, goals.tolerated_miss),
    )


def _moved(prior: Policy, scores: HeldOut, goals: Goals) -> Policy:
    threshold = thresholds.move_threshold(scores, goals.target_sensitivity, prior.threshold)
    policy = prior.with_values(threshold=threshold)
    band = thresholds.fit_review_band(scores, threshold.value, goals.tolerated_error)
    if band.value > prior.review_below:  # A few cases may add to the doubt, and never lessen it.
        policy = policy.with_values(review_below=band)
    if prior.rules_out:
        limit = rule_out.move_rule_out(scores, goals.tolerated_miss, prior.rule_out)
        policy = policy.with_values(rule_out=limit)
    return policy
