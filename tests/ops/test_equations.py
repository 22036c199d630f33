import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads

from attnjax import ops
from tests.ops import equations

FEATURES, MAP = (5, 7, 6), (5, 7)
SHAPES = {
    "linear_scores": [FEATURES, (6,)],
    "tanh_scores": [FEATURES, (6,), (6,)],
    "dot_scores": [FEATURES, (6,)],
    "soft_attention": [FEATURES, MAP],
    "localization_loss": [MAP, MAP],
    "third_order_attention": [FEATURES],
    "channel_mean_attention": [FEATURES],
    "channel_max_attention": [FEATURES],
    "non_local_attention": [FEATURES, (6, 3), (6, 3), (6, 3), (3, 6)],
    "marginals": [MAP],
    "gaussian_grid": [(9,)],
    "inverse_cumulative_grid": [(9,)],
    "saliency_grid": [MAP],
    "resample": [FEATURES, (4,), (9,)],
    "amplify": [FEATURES, (3, 2)],
    "saliency_sample": [FEATURES, (3, 2)],
}
each_op = pytest.mark.parametrize("name", SHAPES)


def inputs(name, seed=0):
    random = np.random.default_rng(seed)
    return [random.random(shape) * (3 if shape == FEATURES else 1) for shape in SHAPES[name]]


def test_every_public_op_is_covered():
    assert set(ops.__all__) == {*SHAPES, "box_mask", "reduce_mask"}


@each_op
def test_matches_its_equation_under_jit_and_vmap(name):
    examples = [inputs(name, seed) for seed in range(3)]
    expected = [getattr(equations, name)(*example) for example in examples]
    stack = lambda *arrays: np.stack(arrays).astype(np.float32)  # noqa: E731
    found = jax.jit(jax.vmap(getattr(ops, name)))(*jax.tree.map(stack, *examples))
    chex.assert_trees_all_equal_shapes_and_dtypes(found, jax.tree.map(stack, *expected))
    chex.assert_trees_all_close(found, jax.tree.map(stack, *expected), rtol=1e-4, atol=2e-5)


@each_op
def test_gradient_matches_finite_differences(name):
    with jax.enable_x64():
        check_grads(jax.jit(getattr(ops, name)), inputs(name), 1, modes=["rev"], eps=1e-7)


@pytest.mark.parametrize("name", ["channel_mean_attention", "non_local_attention"])
def test_gradient_does_not_depend_on_how_the_compiler_rounds(name):
    # At this level, the maximum of a channel mean often equals none of its recomputed values.
    gradient = jax.grad(lambda *arrays: jnp.square(getattr(ops, name)(*arrays)).sum())
    unoptimised = jax.jit(gradient, compiler_options={"xla_backend_optimization_level": 0})
    for arrays in (inputs(name, seed) for seed in range(10)):
        expected = jax.jit(gradient)(*arrays)
        np.testing.assert_allclose(unoptimised(*arrays), expected, atol=1e-3, equal_nan=False)


@each_op
def test_a_black_frame_stays_finite(name):
    def total(*arrays):
        return sum(leaf.sum() for leaf in jax.tree.leaves(getattr(ops, name)(*arrays)))

    zeros = [np.zeros(shape, np.float32) for shape in SHAPES[name]]
    chex.assert_tree_all_finite(jax.jit(jax.value_and_grad(total, range(len(zeros))))(*zeros))


@each_op
def test_a_batch_in_place_of_an_example_is_refused(name):
    with pytest.raises(AssertionError, match="rank"):
        getattr(ops, name)(*(array[None] for array in inputs(name)))


@pytest.mark.parametrize("name", ["linear_scores", "soft_attention", "localization_loss"])
def test_mismatched_shapes_are_refused(name):
    first, second = inputs(name)
    with pytest.raises(AssertionError, match="shape"):
        getattr(ops, name)(first, second[:1])


def test_takes_integers_and_runs_without_jit():
    rows, columns = ops.marginals(np.array([[0, 2, 1], [3, 0, 0]], np.uint8))
    assert (rows.tolist(), columns.tolist(), rows.dtype) == ([2, 3], [3, 2, 1], jnp.float32)


def test_the_softmax_cancels_the_global_vector():
    features, query, weights = inputs("tanh_scores")
    with_query = equations.softmax(equations.linear_scores(features + query, weights))
    _, without = ops.soft_attention(features, ops.linear_scores(features, weights))
    np.testing.assert_allclose(without, with_query, rtol=1e-5)


def test_maps_and_grids_are_float32_for_bfloat16_features():
    features = jnp.asarray(inputs("amplify")[0], jnp.bfloat16)
    attention = ops.third_order_attention(features)
    expected = equations.third_order_attention(np.asarray(features, np.float64))
    np.testing.assert_allclose(attention, expected, atol=1e-5)
    assert jax.eval_shape(ops.amplify, features, attention).dtype == jnp.bfloat16
