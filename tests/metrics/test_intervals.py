import interval_coverage as simulation
import numpy as np
import pytest
from scipy.stats import binomtest

from attnjax.metrics import intervals, small_samples
from attnjax.metrics.classification import mean, share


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
    assert 0.91 <= coverage(count, grouped=True) <= 0.99


def test_intervals_over_images_would_not():
    assert coverage(40, grouped=False, trials=100) < 0.8


def test_a_resample_that_loses_a_class_is_drawn_again():
    draws = intervals.draw_groups(np.array([1] + [0] * 29), np.arange(30), seed=0)
    assert draws.shape == (1000, 30)
    assert draws[:, 0].all()


def test_too_few_groups_get_no_interval():
    right = np.arange(12) % 3 / 2
    found = accuracy(right, np.arange(12) // 2)
    assert (found["low"], found["reason"]) == (None, "only 6 groups, too few for an interval")
    alone = accuracy(right, np.zeros(12))
    assert (alone["value"], alone["low"], alone["high"]) == (0.5, None, None)


def test_an_undefined_metric_is_null_with_its_reason():
    found = accuracy(np.full(30, np.nan), np.arange(30))
    assert found == {"value": None, "low": None, "high": None, "reason": "there are no images"}


def proportion(right, count):
    outcomes, ids = (np.arange(count) < right).astype(float), np.arange(count)
    return intervals.estimate(lambda w: {"": share(outcomes, w)}, 0 * ids, ids)[""]


@pytest.mark.parametrize(("right", "count"), [(12, 12), (0, 10), (7, 10), (150, 190)])
def test_a_proportion_of_independent_images_has_scipys_exact_interval(right, count):
    found = proportion(right, count)
    assert (found["low"], found["high"]) == pytest.approx(binomtest(right, count).proportion_ci())


@pytest.mark.parametrize("truth", [0.8, 0.98])
@pytest.mark.parametrize(("design", "widest"), [((10, 1, 0), 0.55), ((30, 5, 0.5), 0.22)])
def test_small_and_grouped_samples_are_covered(design, widest, truth):
    for bounds in (
        simulation.proportions(design, truth, 1000),
        simulation.aucs(design, truth, 100),
    ):
        covered, width = simulation.coverage(bounds, truth)
        assert covered >= 0.93
        assert width < widest


def test_predictive_values_at_a_prevalence():
    found = intervals.at_prevalence(proportion(90, 100), proportion(200, 200), 0.02)
    assert found["npv_at_prevalence"]["value"] == pytest.approx(0.98 / (0.98 + 0.02 * 0.1))
    ppv = found["ppv_at_prevalence"]
    assert (ppv["value"], ppv["high"]) == (1, 1)
    assert ppv["low"] == pytest.approx(0.018 / (0.018 + 0.98 * (1 - 0.025 ** (1 / 200))))


@pytest.mark.parametrize("cells", [(0.9, 0.05, 0.02, 0.03), (0.4, 0.25, 0.1, 0.25)])
def test_a_paired_difference_is_covered_and_two_who_always_agree_leave_doubt(cells):
    """The cells are the chances that both are right, only the first, only the second, or none."""
    draws = np.random.default_rng(0).choice(4, (200, 40), p=cells)
    groups = np.arange(40)
    found = [small_samples.difference(1.0 * (d < 2), 1.0 * (d % 2 == 0), groups) for d in draws]
    assert np.mean([low <= cells[1] - cells[2] <= high for low, high in found]) >= 0.95
    low, high = small_samples.difference(np.ones(40), np.ones(40), groups)
    assert -low == high == pytest.approx(1 - 0.025 ** (1 / 40))
