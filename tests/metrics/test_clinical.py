import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from attnjax.decisions import calibration
from attnjax.decisions.rule import decide
from attnjax.metrics import clinical
from attnjax.metrics.classification import Task, classification

TASK = Task(("normal", "lesion"), ("normal",))


def binary(risks):
    return np.stack([1 - risks, risks], axis=1)


@pytest.mark.parametrize(("slope", "shift"), [(1, 0), (0.2, 2), (2, -3)])
def test_the_calibration_line_is_a_logistic_regression(slope, shift):
    random = np.random.default_rng(0)
    logits, weights = random.normal(0, 3, 300), random.integers(3, size=300).astype(float)
    labels = (random.random(300) < expit(slope * logits + shift)).astype(int)
    found = clinical.calibration_line(labels, binary(expit(logits)), weights[None], TASK)
    free = LogisticRegression(C=1e12, tol=1e-10).fit(logits[:, None], labels, weights)
    fixed = brentq(lambda a: weights @ (labels - expit(logits + a)), -20, 20)
    assert found["calibration_slope"].values[0] == pytest.approx(free.coef_[0, 0], rel=1e-4)
    assert found["calibration_intercept"].values[0] == pytest.approx(fixed, abs=1e-5)


@pytest.mark.parametrize("risks", [(0.1, 0.2, 0.8, 0.9), (0.3,) * 4])
def test_scores_that_part_perfectly_or_not_at_all_have_no_slope(risks):
    labels, weights = np.array([0, 0, 1, 1]), np.ones((1, 4))
    found = clinical.calibration_line(labels, binary(np.array(risks)), weights, TASK)
    assert np.isnan(found["calibration_slope"].values[0])


def test_npv_and_net_benefit_by_hand():
    labels, risks = np.array([1, 1, 0, 0, 0]), np.array([0.9, 0.1, 0.6, 0.3, 0.1])
    npv = classification(labels, binary(risks), np.ones((1, 5)), TASK)["npv"]
    assert npv.values[0] == pytest.approx(2 / 3)
    benefit = clinical.net_benefit(labels == 1, risks, np.array([0.2, 0.5]))
    assert benefit == pytest.approx([1 / 5 - 2 / 5 / 4, 0])


def test_the_decision_lies_on_the_thresholds_side():
    task = Task(("a", "b", "normal"), ("normal",), threshold=0.3, review_below=0.2)
    p = np.array([[0.1, 0.25, 0.65], [0.1, 0.1, 0.8], [0.17, 0.15, 0.68], [0.9, 0, 0.1]])
    assert decide(task, p, np.array([False, False, False, True])).decision.tolist() == [
        1,
        2,
        -1,
        -1,
    ]
    assert decide(Task(("a", "b", "c"), threshold=0.5), p).decision.tolist() == [2, 2, 2, 0]


def test_with_slack_one_image_does_not_move_the_threshold_far():
    risks = np.r_[[0.1] * 20, 0.4, 0.6, 0.8, 0.85, [0.95] * 20]
    labels = np.r_[[0] * 20, 0, 1, 0, 0, [1] * 20]
    fits = (calibration.best_cut(labels == 1, risks, slack=s) for s in (0, 1))
    assert list(fits) == pytest.approx([0.9, 0.5])


@pytest.mark.parametrize("seed", range(3))
def test_the_band_is_the_narrowest_that_keeps_the_tolerated_error(seed):
    random = np.random.default_rng(seed)
    risks = random.random(400)
    labels, p = (random.random(400) < risks).astype(int), binary(risks)

    def error(band):
        decisions = decide(TASK._replace(review_below=band), p, False).decision
        return (decisions != labels)[decisions >= 0].mean()

    band = calibration.fit_review_band(labels, p, TASK, 0.1).value
    assert error(band) <= 0.1
    assert all(error(lower - 1e-9) > 0.1 for lower in p.max(axis=1) if lower < band)
