import jax
import numpy as np
from scipy import ndimage

from attnjax.nn import decoder, zoom
from attnjax.solving import outlines


def test_the_decoder_learns_what_its_linear_locator_cannot():
    """The first channel is hot on two cells, and only another tells which is the lesion."""
    random, count = np.random.default_rng(0), 80
    projected = random.normal(0, 0.05, (count, 4, 4, 8)).astype(np.float32)
    truth = np.zeros((count, 4, 4), np.float32)
    for row in range(count):
        lesion, decoy = (np.unravel_index(n, (4, 4)) for n in random.permutation(16)[:2])
        projected[row][lesion] = truth[row][lesion] = 1
        projected[row][decoy] = 1, *[-1] * 7
    shares, guides = truth.repeat(4, 1).repeat(4, 2), np.zeros((count, 16, 16, 3), np.float32)
    seen = projected[:60], guides[:60], shares[:60]
    weights = outlines.train(*seen, np.full(60, 1 / 60), width=8, steps=60)
    decode = jax.jit(jax.vmap(decoder.decode, (None, 0, 0)))

    def dice(weights):
        found = decode(weights, projected[60:], guides[60:]) > 0
        return 2 * (found * shares[60:]).sum() / (found + shares[60:]).sum()

    assert dice(weights | {"output": 0 * weights["output"]}) < 0.7 < 0.9 < dice(weights)


def test_a_crops_values_are_pasted_where_the_crop_was_cut():
    values = np.random.default_rng(0).normal(size=(4, 4)).astype(np.float32)
    region = np.float32([[0.25, 0.5], [0.5, 0.25]])
    found, reach = zoom.pasted(values, region, 32)
    expected = np.zeros((32, 32))
    expected[8:24, 16:24] = 1
    np.testing.assert_array_equal(reach, expected)
    enlarged = ndimage.zoom(values, (4, 2), order=1, mode="nearest", grid_mode=True)
    np.testing.assert_allclose(found[8:24, 16:24], enlarged, atol=1e-5)
