import cv2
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


@pytest.mark.parametrize("radius", [1, 2, 40, 200])
def test_a_simplified_ring_has_few_corners_and_stays_within_a_pixel(radius):
    (ring,) = polygons.traced(np.hypot(*np.mgrid[-210:210, -210:210]) < radius)
    corners = np.reshape(polygons.simplified(ring), (-1, 2)).astype(np.float32)
    points = np.reshape(ring, (-1, 2)).tolist()
    assert 4 <= len(corners) <= max(len(points) / 8, 16)
    assert max(abs(cv2.pointPolygonTest(corners, point, True)) for point in points) <= 1
