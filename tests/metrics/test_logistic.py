import numpy as np
import pytest
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from attnjax.metrics import logistic

RANDOM = np.random.default_rng(0)
INPUTS = RANDOM.normal(size=(200, 4))
LABELS = (INPUTS[:, :3] + RANDOM.normal(size=(200, 3))).argmax(axis=1)


def test_it_gives_scikit_learns_regression():
    weights = np.random.default_rng(1).integers(3, size=200).astype(float)
    no_scores = np.zeros((200, 3, 0))
    fitted = logistic.fit(
        no_scores, INPUTS, np.eye(3), LABELS, weights, prior=np.zeros(12), penalty=2 * np.eye(12)
    )
    plain = LogisticRegression(C=0.5, fit_intercept=False, tol=1e-10).fit(INPUTS, LABELS, weights)
    np.testing.assert_allclose(fitted.reshape(4, 3), plain.coef_.T, atol=1e-5)


@pytest.mark.parametrize(("bounds", "slope"), [((0, 0.5), 0.5), ((3, 5), 3)])
def test_at_a_bound_the_other_coefficients_are_the_best_for_it(bounds, slope):
    fitted = logistic.fit(
        INPUTS[:, :3, None],
        np.ones((200, 1)),
        np.eye(3)[1:],
        LABELS,
        np.ones(200),
        prior=np.zeros(3),
        penalty=np.zeros((3, 3)),
        bounds=([bounds[0], -np.inf, -np.inf], [bounds[1], np.inf, np.inf]),
    )
    assert fitted[0] == slope
    # Free biases make each class as frequent as it is.
    probabilities = softmax(slope * INPUTS[:, :3] + np.r_[0, fitted[1:]], axis=1)
    np.testing.assert_allclose(probabilities.sum(axis=0), np.bincount(LABELS))
