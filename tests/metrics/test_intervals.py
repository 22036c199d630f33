import numpy as np
import pytest

from attnjax.metrics import intervals
from attnjax.metrics.classification import mean


def accuracy(right, groups, labels=None):
    labels = np.zeros(len(right), int) if labels is None else labels
    return intervals.estimate(lambda w: {"accuracy": mean(right, w)}, labels, groups)["accuracy"]


def coverage(count, *, grouped, trials=400):
    """Patients of ten images, each patient with an accuracy of their own around 0.75."""
    random, groups, covered = np.random.default_rng(0), np.repeat(np.arange(count), 10), 0
    for _ in range(trials):
        right = random.random(len(groups)) < random.beta(1.5, 0.5, count)[groups]
        found = accuracy(right.astype(float), groups if grouped else np.arange(len(groups)))
        covered += found["low"] <= 0.75 <= found["high"]
    return covered / trials


@pytest.mark.parametrize("count", [10, 40])
def test_intervals_over_groups_cover_the_truth(count):
    assert 0.91 <= coverage(count, grouped=True) <= 0.98


def test_intervals_over_images_would_not():
    assert coverage(40, grouped=False, trials=100) < 0.8


def test_a_resample_that_loses_a_class_is_drawn_again():
    draws = intervals.draw_groups(np.array([1] + [0] * 29), np.arange(30), seed=0)
    assert draws.shape == (1000, 30)
    assert draws[:, 0].all()


def test_few_groups_are_warned_of():
    right = np.arange(12) % 3 / 2
    assert "only 6 groups" in accuracy(right, np.arange(12) // 2)["reason"]
    alone = accuracy(right, np.zeros(12))
    assert (alone["value"], alone["low"], alone["high"]) == (0.5, None, None)


def test_an_undefined_metric_is_null_with_its_reason():
    found = accuracy(np.full(30, np.nan), np.arange(30))
    assert found == {"value": None, "low": None, "high": None, "reason": "there are no images"}
