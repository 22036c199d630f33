import jax
import numpy as np
import pytest

from attnjax import ops

each_grid = pytest.mark.parametrize("grid", [ops.gaussian_grid, ops.inverse_cumulative_grid])


@each_grid
@pytest.mark.parametrize("level", [0.0, 1.0])
def test_a_flat_marginal_gives_the_identity(grid, level):
    np.testing.assert_allclose(jax.jit(grid)(np.full(33, level)), np.linspace(0, 1, 33), atol=2e-6)


@each_grid
def test_grids_never_fold_and_keep_their_ends(grid):
    random = np.random.default_rng(0)
    spiky = random.random((500, 32)) * (random.random((500, 32)) < random.random((500, 1)))
    positions = np.asarray(jax.jit(jax.vmap(grid))(spiky))
    assert (np.diff(positions) >= 0).all()
    np.testing.assert_allclose(positions[:, [0, -1]], [[0, 1]] * 500, atol=1e-5)


@pytest.mark.parametrize("zoom", [ops.amplify, ops.saliency_sample])
def test_flat_features_give_a_flat_map_that_deforms_nothing(zoom):
    attention = ops.third_order_attention(np.tile(np.float32([0.3, 1.7, 0.9]), (4, 6, 1)))
    features = np.random.default_rng(0).random((12, 9, 2), np.float32)
    assert not attention.any()
    np.testing.assert_allclose(jax.jit(zoom)(features, attention), features, atol=1e-5)


@pytest.mark.parametrize("zoom", [ops.amplify, ops.saliency_sample])
def test_a_lesion_grows(zoom):
    for top, left in np.random.default_rng(0).integers(4, 24, (10, 2)):
        lesion = np.zeros((32, 36), np.float32)
        lesion[top : top + 4, left : left + 4] = 1
        assert (np.asarray(jax.jit(zoom)(lesion[..., None], lesion)) > 0.5).sum() > 2 * 16


def test_sampling_at_the_cells_returns_them():
    features = np.arange(24, dtype=np.float32).reshape(3, 4, 2)
    sampled = ops.resample(features, np.linspace(0, 1, 3), np.linspace(0, 1, 4))
    np.testing.assert_allclose(sampled, features, atol=1e-5)


def test_a_box_mask_is_the_union_with_exclusive_maxima():
    boxes = np.array([[1, 0, 3, 2], [2.5, 1.5, 4.2, 3], [0, 0, 0, 0]])
    expected = np.zeros((4, 6))
    expected[0:2, 1:3] = expected[1:3, 2:5] = 1
    found = jax.jit(jax.vmap(lambda boxes: ops.box_mask(boxes, (4, 6))))(boxes[None])
    np.testing.assert_array_equal(found[0], expected)


def test_a_mask_is_reduced_by_area():
    mask = np.random.default_rng(0).random((10, 14))
    area = np.kron(mask, np.ones((3, 4))).reshape(3, 10, 4, 14).mean(axis=(1, 3))
    found = jax.jit(jax.vmap(lambda mask: ops.reduce_mask(mask, (3, 4))))(mask[None])
    np.testing.assert_allclose(found[0], area / area.max(), rtol=1e-5)


def test_a_lesion_smaller_than_a_cell_still_peaks_at_one():
    mask = np.zeros((64, 64))
    assert not ops.reduce_mask(mask, (2, 2)).any()
    mask[40, 3] = 1
    assert ops.reduce_mask(mask, (2, 2)).tolist() == [[0, 0], [1, 0]]
