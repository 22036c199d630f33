import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from attnjax.metrics import agreement, sample_size


@pytest.mark.parametrize(("value", "share", "width"), [(0.9, 0.4, 0.1), (0.5, 1, 0.2)])
def test_a_proportion_needs_the_fewest_cases_whose_exact_interval_fits(value, share, width):
    def exact_width(count):
        hits = value * count
        return stats.beta.ppf(0.975, hits + 1, count - hits) - stats.beta.ppf(
            0.025, hits, count - hits + 1
        )

    cases = sample_size.for_a_proportion(value, share, width)
    assert exact_width(cases * share) <= width < exact_width((cases - 1) * share)


def test_the_aucs_of_simulated_tests_of_that_size_spread_as_widely_as_asked():
    cases = sample_size.for_an_auc(0.85, np.array([0.3]), 0.1)
    is_ill = np.arange(cases) < 0.3 * cases
    noise = np.random.default_rng(0).normal(size=(200, cases))
    scores = noise + 2**0.5 * stats.norm.ppf(0.85) * is_ill[None]
    spread = np.std([roc_auc_score(is_ill, each) for each in scores])
    assert 2 * 1.96 * spread == pytest.approx(0.1, rel=0.15)


def test_the_limits_of_agreement_leave_out_lesions_that_were_not_found():
    random = np.random.default_rng(0)
    true = random.uniform(10, 40, 30)
    found = (true + random.normal(1, 2, 30)) * (np.arange(30) > 3)
    sizes = {"true_px": true, "diameter_px": found, "dice": np.ones(30), "true_mm": true * np.nan}
    weights = random.integers(3, size=30)
    limits = agreement.limits(agreement.diameters(sizes), weights[None].astype(float))
    differences = np.repeat((found - true)[4:], weights[4:])
    expected = differences.mean() + np.array([0, -1.96, 1.96]) * differences.std(ddof=1)
    assert [limits[f"{key}_px"].values[0] for key in agreement.KEYS] == pytest.approx(expected)
