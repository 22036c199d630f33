import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import recall_score

from attnjax.decisions import thresholds
from attnjax.decisions.held_out import HeldOut
from attnjax.decisions.labels import Labels
from attnjax.decisions.policy import Goals, Policy, fit_policy
from attnjax.decisions.rule import Doubts, decide

LABELS = Labels(("normal", "lesion"), ("normal",))
PRIOR = 0.6


def held_out(truth, scores, group_size=1):
    groups = np.arange(len(truth)) // group_size
    return HeldOut(LABELS, np.array(truth), np.c_[1 - np.array(scores), scores], groups)


def site(count, best, *, group_size=2, seed=0):
    """Scores whose most accurate threshold is `best`."""
    truth = np.arange(count) % 2
    logits = np.random.default_rng(seed).normal(size=count) + 3 * (truth - 0.5)
    return held_out(truth, expit(logits + np.log(best / (1 - best))), group_size)


def test_the_decision_lies_on_the_thresholds_side():
    labels = Labels(("a", "b", "normal"), ("normal",))
    cuts = Policy(threshold=0.3, review_below=0.2).cuts
    p = np.array([[0.1, 0.25, 0.65], [0.1, 0.1, 0.8], [0.17, 0.15, 0.68], [0.9, 0, 0.1]])
    doubts = Doubts(unfamiliar=np.array([False, False, False, True]))
    assert decide(labels, cuts, p, doubts).decision.tolist() == [1, 2, -1, -1]
    assert decide(Labels(("a", "b", "c")), Policy().cuts, p).decision.tolist() == [2, 2, 2, 0]


@pytest.mark.parametrize("seed", range(5))
def test_thresholds_match_a_search(seed):
    truth = np.arange(60) % 2
    scores = (0.3 * truth + 0.7 * np.random.default_rng(seed).random(60)).round(1)
    best = thresholds.fit_threshold(held_out(truth, scores), 0).value
    assert ((scores >= best) == truth).mean() == max(
        ((scores >= t) == truth).mean() for t in scores
    )
    wanted = thresholds.fit_threshold(held_out(truth, scores), 0.9).value
    highest = max(t for t in scores if (scores[truth == 1] >= t).mean() >= 0.9)
    np.testing.assert_array_equal(scores >= wanted, scores >= highest)


def test_too_little_validation_data_leaves_the_defaults():
    policy = fit_policy(held_out([0, 1, 1], [0.6, 0.7, 0.8]), Goals())
    assert (policy.temperature, policy.threshold) == (1, 0.5)
    assert all("needs 30" in policy.reasons[name] for name in ("temperature", "threshold"))


@pytest.mark.parametrize("seed", range(3))
def test_the_band_is_the_narrowest_that_keeps_the_tolerated_error(seed):
    random = np.random.default_rng(seed)
    risks = random.random(400)
    scores = held_out((random.random(400) < risks).astype(int), risks)

    def error(band):
        decisions = decide(LABELS, Policy(review_below=band).cuts, scores.probabilities).decision
        return (decisions != scores.truth)[decisions >= 0].mean()

    band = thresholds.fit_review_band(scores, 0.5, 0.1).value
    assert error(band) <= 0.1
    confidences = scores.probabilities.max(axis=1)
    assert all(error(lower - 1e-9) > 0.1 for lower in confidences if lower < band)


@pytest.mark.parametrize(("count", "group_size"), [(10, 1), (28, 1), (200, 50)])
def test_too_few_images_or_groups_keep_another_sites_threshold(count, group_size):
    moved = thresholds.move_threshold(site(count, best=0.1, group_size=group_size), 0, PRIOR)
    assert moved.value == PRIOR
    assert "needs 30 labelled images" in moved.reason


def test_noise_does_not_move_a_threshold_that_is_right():
    sites = (site(60, best=PRIOR, seed=seed) for seed in range(20))
    assert {thresholds.move_threshold(each, 0, PRIOR).value for each in sites} == {PRIOR}


def test_a_clearly_better_one_is_taken():
    assert 0.05 < thresholds.move_threshold(site(200, best=0.1), 0, PRIOR).value < 0.3


def test_one_image_does_not_move_a_sites_threshold_far():
    scores = held_out(
        np.r_[[0] * 20, 0, 1, 0, 0, [1] * 20], np.r_[[0.1] * 20, 0.4, 0.6, 0.8, 0.85, [0.95] * 20]
    )
    assert thresholds.fit_threshold(scores, 0).value == pytest.approx(0.9)
    # Every image is flagged at the prior, so it must move, but no further than it has to.
    assert thresholds.move_threshold(scores, 0, prior=0.05).value < 0.6


def test_a_target_sensitivity_moves_it_only_when_it_is_missed():
    assert thresholds.move_threshold(site(100, best=0.9), 0.9, PRIOR).value == PRIOR
    scores = site(100, best=0.2)
    moved = thresholds.move_threshold(scores, 0.9, PRIOR).value
    assert recall_score(scores.truth, scores.probabilities[:, 1] >= PRIOR) < 0.9
    assert recall_score(scores.truth, scores.probabilities[:, 1] >= moved) == 0.9
