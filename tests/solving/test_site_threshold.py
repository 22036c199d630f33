import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import recall_score

from attnjax.metrics.classification import Task
from attnjax.solving import site_threshold
from attnjax.solving.adaptation import Site

TASK = Task(("normal", "lesion"), ("normal",), threshold=0.6)


def choose(count, best, *, sensitivity=0, group_size=2, seed=0):
    """For scores whose most accurate threshold is `best`. Also returns the labels and scores."""
    labels = np.arange(count) % 2
    logits = np.random.default_rng(seed).normal(size=count) + 3 * (labels - 0.5)
    scores = expit(logits + np.log(best / (1 - best)))
    probabilities = np.c_[1 - scores, scores]
    site = Site(np.log(probabilities), np.zeros((count, 0)), labels, np.arange(count) // group_size)
    return site_threshold.choose(site, probabilities, TASK, sensitivity), labels, scores


@pytest.mark.parametrize(("count", "group_size"), [(10, 1), (28, 1), (200, 50)])
def test_too_few_images_or_groups_keep_it(count, group_size):
    choice, *_ = choose(count, best=0.1, group_size=group_size)
    assert (choice.threshold, choice.out_of_fold) == (0.6, None)
    assert "needs 30 labelled images" in choice.reason


def test_noise_does_not_move_a_threshold_that_is_right():
    assert {choose(60, best=0.6, seed=seed)[0].threshold for seed in range(20)} == {0.6}


def test_a_clearly_better_one_is_taken_and_judged_out_of_fold():
    choice, *_ = choose(200, best=0.1)
    assert 0.05 < choice.threshold < 0.3
    assert len(set(choice.out_of_fold)) > 1


def test_a_target_sensitivity_moves_it_only_when_it_is_missed():
    assert choose(100, best=0.9, sensitivity=0.9)[0].threshold == 0.6
    choice, labels, scores = choose(100, best=0.2, sensitivity=0.9)
    assert (
        recall_score(labels, scores >= 0.6)
        < 0.9
        == recall_score(labels, scores >= choice.threshold)
    )
