import numpy as np
import pytest
from matplotlib.path import Path

from attnjax.data.images import polygons


@pytest.mark.parametrize("seed", range(5))
def test_a_polygon_covers_the_centres_that_matplotlib_finds_in_it(seed):
    random = np.random.default_rng(seed)
    turns = np.sort(random.uniform(0, 2 * np.pi, 9))
    points = 20 + random.uniform(5, 30, (9, 1)) * np.c_[np.cos(turns), np.sin(turns)]
    centres = np.dstack(np.meshgrid(np.arange(45), np.arange(33))).reshape(-1, 2) + 0.5
    expected = Path(points).contains_points(centres).reshape(33, 45)
    np.testing.assert_array_equal(polygons.drawn([(tuple(points.ravel()),)], (45, 33)), expected)


@pytest.mark.parametrize("seed", range(10))
def test_any_mask_is_traced_exactly(seed):
    mask = np.random.default_rng(seed).random((13, 17)) < 0.1 + seed / 11
    np.testing.assert_array_equal(polygons.drawn([polygons.traced(mask)], (17, 13)), mask)
