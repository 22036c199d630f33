"""Each goal of a policy holds on cases that it was not fitted on. All scores are simulated."""

import numpy as np
import pytest
from scipy import special, stats

from attnjax.decisions.held_out import HeldOut
from attnjax.decisions.labels import Labels
from attnjax.decisions.policy import Goals, Policy, fit_policy
from attnjax.decisions.rule import decide
from attnjax.decisions.rule_out import fit_rule_out

MAIN = Labels(("normal", "cancer"), ("normal",), ("cancer",))
TARGET = Labels(("no", "yes"), ("no",))


def with_scores(scores, groups=None):
    groups = np.arange(len(scores)) if groups is None else groups
    return HeldOut(MAIN, np.ones(len(scores), int), np.c_[1 - scores, scores], groups)


def drawn(labels, count, seed, overconfidence=1):
    """The logits are the true ones, times the overconfidence."""
    truth = np.arange(count) % 2
    logits = 2 * np.random.default_rng([seed, count]).normal(2 * truth - 1)
    scores = special.expit(overconfidence * logits)
    return HeldOut(labels, truth, np.c_[1 - scores, scores], np.arange(count))


def test_for_every_count_more_than_is_tolerated_is_seldom_missed():
    """The scores are uniform, so a threshold is its own true share of misses.

    A threshold is a fixed multiple of one order statistic, whose law is a beta distribution.
    """
    for cases in range(5, 201):
        places = np.arange(1, cases + 1) / (cases + 1)
        fitted = fit_rule_out(with_scores(places), 0.05)
        assert ("promises nothing" in fitted.reason) == (cases < 59)
        rank = 1 if fitted.reason else round(fitted.value * (cases + 1))
        factor = fitted.value / places[rank - 1]
        assert stats.beta.sf(0.05 / factor, rank, cases + 1 - rank) <= 0.06, cases


def test_in_simulation_no_count_misses_too_many_in_over_six_draws_of_a_hundred():
    random = np.random.default_rng(0)
    exceeded = np.array(
        [
            [fit_rule_out(with_scores(random.random(n)), 0.05).value > 0.05 for _ in range(150)]
            for n in range(5, 201)
        ]
    )
    # Neighbouring counts are pooled, or the simulation's own noise would exceed the margin.
    assert exceeded.reshape(-1, 14 * 150).mean(axis=1).max() <= 0.06


def test_one_more_severe_case_never_makes_a_cautious_threshold_leap():
    scores = np.linspace(0.1, 0.9, 59)
    limits = [fit_rule_out(with_scores(scores[:count]), 0.05).value for count in range(1, 60)]
    assert limits == sorted(limits)
    assert limits[-1] < scores[0]


def test_the_threshold_is_the_binomial_order_statistic_and_copies_count_once():
    scores = np.linspace(0.1, 0.9, 200)
    allowed = max(k for k in range(200) if stats.binom.cdf(k, 200, 0.05) <= 0.05)
    for copies in (1, 3):
        held_out = with_scores(scores.repeat(copies), np.arange(200).repeat(copies))
        assert fit_rule_out(held_out, 0.05).value == pytest.approx(scores[allowed], rel=2e-3)


@pytest.mark.parametrize("labels", [MAIN, TARGET])
@pytest.mark.parametrize("prior", [None, Policy(threshold=0.9, rule_out=0.9)])
def test_each_goal_holds_on_new_cases(labels, prior):
    goals = Goals(target_sensitivity=0.95, tolerated_error=0.1, tolerated_miss=0.05)
    new = drawn(labels, 20_000, 0)
    positive = new.truth == 1
    found = []
    for seed in range(40):
        policy = fit_policy(drawn(labels, 600, seed), goals, temperature=1, prior=prior)
        made = decide(labels, policy.cuts, new.probabilities)
        is_sure = made.probabilities[np.arange(len(new)), made.candidate] >= policy.review_below
        error = (made.candidate != new.truth)[is_sure].mean()
        found.append((made.finding[positive].mean(), error, made.cleared(labels)[positive].mean()))
    sensitivity, error, missed = np.transpose(found)
    assert sensitivity.mean() == pytest.approx(0.95, abs=0.01)
    assert error.mean() < 0.11
    assert not labels.severe_classes or (missed > 0.05).mean() <= 0.1


def test_the_temperature_undoes_overconfidence():
    policy = fit_policy(drawn(TARGET, 4000, 0, overconfidence=3), Goals())
    assert policy.temperature == pytest.approx(3, rel=0.1)


def test_a_few_severe_cases_at_a_site_never_loosen_the_rule_out():
    prior = Policy(rule_out=0.02)
    assert fit_policy(with_scores(np.full(58, 0.9)), Goals(), prior=prior).rule_out == 0.02
    assert fit_policy(with_scores(np.full(59, 0.9)), Goals(), prior=prior).rule_out > 0.8
    assert fit_policy(with_scores(np.array([0.01, 0.9])), Goals(), prior=prior).rule_out < 0.01
