"""The ops that neither paper has."""

import jax
import numpy as np
import pytest
import scipy.ndimage
import scipy.stats

from attnjax import ops
from attnjax.ops.localization import localization_divergence
from attnjax.ops.soft import smooth


@pytest.mark.parametrize("shape", [(5, 7), (1, 2)])
def test_smoothing_matches_scipy(shape):
    scores = np.random.default_rng(0).normal(size=shape)
    expected = scipy.ndimage.convolve(scores, np.outer([1, 2, 1], [1, 2, 1]) / 16, mode="nearest")
    np.testing.assert_allclose(jax.jit(smooth)(scores), expected, atol=1e-6)


def test_the_divergence_matches_scipy():
    attention, mask = np.random.default_rng(0).random((2, 5, 7))
    mask[:2] = 0
    expected = scipy.stats.entropy(mask.ravel(), attention.ravel())
    assert jax.jit(localization_divergence)(attention, mask) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("attention", [np.zeros((3, 3)), np.eye(3)])
def test_an_empty_mask_costs_nothing(attention):
    loss, gradient = jax.jit(jax.value_and_grad(localization_divergence))(attention, 0 * attention)
    assert loss == 0
    assert not gradient.any()


def test_only_the_divergence_pulls_on_a_map_that_peaks_in_the_wrong_place():
    scores, mask = np.float32([[20, 0, 0]]), np.float32([[0, 0, 1]])

    def pull(loss):
        return jax.jit(jax.grad(lambda scores: loss(jax.nn.softmax(scores), mask)))(scores)

    np.testing.assert_allclose(pull(localization_divergence), [[1, 0, -1]], atol=1e-5)
    np.testing.assert_allclose(pull(ops.localization_loss), 0, atol=1e-5)
