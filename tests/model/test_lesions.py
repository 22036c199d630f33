import numpy as np
import pytest

from attnjax.data.images.pixel_size import Grid
from attnjax.metrics import classification
from attnjax.model import lesions


def bump(x, y, radius, peak):
    down, across = (np.mgrid[:64, :64] + 0.5) / 64
    return peak * (1 - np.hypot(across - x, down - y) / radius)


@pytest.mark.parametrize("size", [(64, 64), (301, 97), (4000, 3000)])
def test_a_mask_lies_on_its_lesion_at_any_size(size):
    mask = lesions.mask(bump(0.3, 0.6, 0.2, 8), size)
    down, across = np.nonzero(mask)
    assert mask.shape == size[::-1]
    centre = (across.mean() + 0.5) / size[0], (down.mean() + 0.5) / size[1]
    assert (*centre, mask.mean()) == pytest.approx((0.3, 0.6, np.pi * 0.2**2), abs=0.004)


def test_sure_lesions_are_kept_and_a_doubtful_image_still_gets_one():
    bumps = [bump(0.2, 0.2, 0.15, 9), bump(0.7, 0.7, 0.1, 9), bump(0.2, 0.8, 0.1, 1)]
    assert len(list(lesions.each(lesions.mask(np.max(bumps, axis=0), (99, 99))))) == 2
    assert len(list(lesions.each(lesions.mask(bumps[0] - 30, (99, 99))))) == 1


def test_the_diameter_is_the_longest_of_one_lesion_and_allows_for_oblong_pixels():
    mask = np.zeros((60, 90), bool)
    mask[5, 10:50] = mask[20:50, 80] = True
    assert lesions.diameter(mask, Grid((90, 60))) == (40, None)
    assert lesions.diameter(mask, Grid((90, 60), (0.1, 0.3))) == pytest.approx((40, 9))


def test_a_weighted_median_is_that_of_the_repeated_values():
    random = np.random.default_rng(0)
    values, weights = np.r_[random.random(8), np.nan], random.integers(1, 4, (20, 9))
    expected = [np.nanmedian(np.repeat(values, each)) for each in weights]
    np.testing.assert_allclose(classification.median(values, weights, "").values, expected)
