import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from attnjax.metrics import clinical


@pytest.mark.parametrize(("slope", "shift"), [(1, 0), (0.2, 2), (2, -3)])
def test_the_calibration_line_is_a_logistic_regression(slope, shift):
    random = np.random.default_rng(0)
    logits, weights = random.normal(0, 3, 300), random.integers(3, size=300).astype(float)
    labels = (random.random(300) < expit(slope * logits + shift)).astype(int)
    found = clinical.calibration_line(labels, expit(logits), weights[None])
    free = LogisticRegression(C=1e12, tol=1e-10).fit(logits[:, None], labels, weights)
    fixed = brentq(lambda a: weights @ (labels - expit(logits + a)), -20, 20)
    assert found["calibration_slope"].values[0] == pytest.approx(free.coef_[0, 0], rel=1e-4)
    assert found["calibration_intercept"].values[0] == pytest.approx(fixed, abs=1e-5)


@pytest.mark.parametrize("deviation", [0.3, 3, 10])
def test_each_resample_of_a_few_cases_gets_its_own_line_or_none(deviation):
    random = np.random.default_rng(1)
    logits = random.normal(0, deviation, 16)
    labels = random.random(16) < expit(2 * logits / deviation)
    weights = random.multinomial(16, np.full(16, 1 / 16), 40).astype(float)
    slopes = clinical.calibration_line(labels, expit(logits), weights)["calibration_slope"].values
    assert 0 < np.isnan(slopes).sum() < 30
    for slope, own in zip(slopes, weights, strict=True):
        drawn = own > 0
        if roc_auc_score(labels[drawn], logits[drawn]) == 1:
            assert np.isnan(slope)
            continue
        free = LogisticRegression(C=1e12, tol=1e-12).fit(logits[:, None], labels, own)
        assert slope == pytest.approx(free.coef_[0, 0], rel=1e-3)


@pytest.mark.parametrize("risks", [(0.1, 0.2, 0.8, 0.9), (0.3,) * 4])
def test_scores_that_part_perfectly_or_not_at_all_have_no_slope(risks):
    labels, weights = np.array([0, 0, 1, 1]), np.ones((1, 4))
    found = clinical.calibration_line(labels, np.array(risks), weights)
    assert np.isnan(found["calibration_slope"].values[0])


def test_net_benefit_by_hand():
    labels, risks = np.array([1, 1, 0, 0, 0]), np.array([0.9, 0.1, 0.6, 0.3, 0.1])
    benefit = clinical.net_benefit(labels == 1, risks, np.array([0.2, 0.5]))
    assert benefit == pytest.approx([1 / 5 - 2 / 5 / 4, 0])
