import numpy as np
import pytest
from scipy.special import log_softmax
from sklearn.linear_model import LogisticRegression

from attnjax.solving import adaptation
from attnjax.solving.adaptation import Level, Site
from attnjax.solving.regression import regress


def site(count=60, seed=0, bias=(0, 0, 0), sharper=1, hidden=0):
    """A calibrated model, but for the given faults. `hidden` is a cue in its vectors alone."""
    random = np.random.default_rng(seed)
    labels = np.arange(count) % 3
    logits = 2 * (random.normal(size=(count, 3)) + 2 * np.eye(3)[labels])
    vectors = random.normal(size=(count, 3)) + hidden * np.eye(3)[labels]
    return Site(log_softmax(sharper * logits + bias, 1), vectors, labels, np.arange(count) // 2)


def accuracy(refit, other):
    return (refit.log_probabilities(other).argmax(axis=1) == other.labels).mean()


def test_without_logits_the_regression_is_scikit_learns():
    given = site(hidden=1)
    inputs = np.c_[np.ones(60), given.vectors]
    reference = LogisticRegression(C=2, fit_intercept=False, tol=1e-8).fit(inputs, given.labels)
    _, bias, matrix = regress(0 * given.logits, given.vectors, given.labels, 0.5, (1, 1))
    found = log_softmax(bias + given.vectors @ matrix, 1)
    np.testing.assert_allclose(found, reference.predict_log_proba(inputs), atol=1e-3)


@pytest.mark.parametrize(
    ("count", "fault", "levels"),
    [
        (12, {"bias": (7, 0, 0)}, {Level.BIASES}),
        (27, {"sharper": 0.2}, {Level.CALIBRATION}),
        (90, {"sharper": 0, "hidden": 3}, {Level.CLASSIFIER}),
        (3, {"bias": (7, 0, 0)}, {Level.NOTHING}),
    ],
)
def test_it_refits_what_is_wrong_and_what_the_labels_support(count, fault, levels):
    refit = adaptation.adapt(site(count, **fault))
    assert refit.level in levels
    assert count < 4 or accuracy(refit, site(900, seed=1, **fault)) > 0.75


def test_a_model_that_is_right_is_mostly_left_alone():
    levels = [adaptation.adapt(site(seed=seed)).level for seed in range(12)]
    assert levels.count(Level.NOTHING) >= 8


@pytest.mark.parametrize("groups", [np.zeros(60), np.arange(60) % 3])
def test_nothing_is_refitted_where_no_group_can_be_held_out(groups):
    given = site(bias=(7, 0, 0))
    given = Site(given.logits, given.vectors, given.labels, groups)
    assert adaptation.adapt(given).level == Level.NOTHING
    np.testing.assert_allclose(adaptation.out_of_fold(given), np.exp(given.logits))


def test_a_class_that_the_images_lack_stays_predictable():
    given, other = site(120, bias=(3, 0, 0), hidden=1), site(900, 1, bias=(3, 0, 0), hidden=1)
    refit = adaptation.adapt(given.rows(given.labels < 2))
    assert refit.level > Level.NOTHING
    assert accuracy(refit, other.rows(other.labels == 2)) > 0.5


def test_no_groups_labels_shape_its_own_out_of_fold_scores():
    given = site(sharper=0, hidden=0)
    # Each group is two copies of one image, which a leak would recognise.
    vectors = np.random.default_rng(0).normal(size=(30, 200)).repeat(2, axis=0)
    given = Site(given.logits, vectors, (np.arange(30) % 3).repeat(2), given.groups)
    assert accuracy(adaptation.fit(given, Level.CLASSIFIER), given) == 1
    assert (adaptation.out_of_fold(given).argmax(axis=1) == given.labels).mean() < 0.5
