import chex
import flax.linen as nn
import jax
import numpy as np
import pytest

from attnjax.nn import convolution


def value_and_gradients(function, *arrays):
    value, pull = jax.vjp(function, *arrays)
    return value, pull(jax.numpy.cos(value * 0 + np.arange(value.size).reshape(value.shape) % 7))


@pytest.mark.parametrize(
    ("side", "size", "inputs", "outputs", "stride"),
    [
        (9, 3, 3, 24, 1),  # By patches.
        (9, 3, 48, 12, 1),  # Narrow.
        (9, 3, 20, 24, 1),  # Winograd, with partial tiles.
        (1, 3, 20, 24, 1),
        (44, 3, 20, 18, 1),  # Too large for Winograd.
        (9, 3, 20, 24, 2),
        (9, 1, 20, 24, 2),
    ],
)
def test_each_form_matches_lax_with_its_gradients(side, size, inputs, outputs, stride):
    random = np.random.default_rng(0)
    arrays = (
        random.standard_normal((2, side, side + 3, inputs)),
        random.standard_normal((size, size, inputs, outputs)),
    )
    with jax.enable_x64():
        ours, reference = (
            jax.jit(value_and_gradients, static_argnums=0)(
                lambda x, k, form=form: form(x, k, stride), *arrays
            )
            for form in (convolution.convolve, convolution.reference)
        )
        chex.assert_trees_all_close(ours, reference, atol=1e-9)


def test_convolution_works_under_vmap():
    random = np.random.default_rng(0)
    images = random.standard_normal((3, 1, 6, 5, 20), np.float32)
    kernel = random.standard_normal((3, 3, 20, 20), np.float32)
    found = jax.jit(jax.vmap(convolution.convolve, (0, None)))(images, kernel)
    np.testing.assert_allclose(found[:, 0], convolution.reference(images[:, 0], kernel), atol=1e-3)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [(convolution.max_pool, nn.max_pool), (convolution.average_pool, nn.avg_pool)],
)
def test_pooling_matches_flax_on_odd_sizes(ours, theirs):
    images = np.random.default_rng(0).standard_normal((2, 7, 10, 3), np.float32)
    expected = value_and_gradients(lambda x: theirs(x, (2, 2), (2, 2)), images)
    chex.assert_trees_all_close(value_and_gradients(ours, images), expected, atol=1e-6)
