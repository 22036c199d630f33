"""From an outline's logits to masks in the original image, and to the lesions' sizes."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from attnjax.data.images.decode import Size
from attnjax.data.images.pixel_size import Grid

MARGIN = 2.0  # An outline holds at least the logits this near to the peak, so it is never empty.
_SURE = 4.0  # The logit that a further lesion must reach.
_SMALLEST = 0.05  # Of the main lesion's area. Anything smaller is a speck.
_WORKING_SIDE = 256
_LEVELS_PER_LOGIT = 16


class Diameter(NamedTuple):
    """The longest one of any of an image's lesions."""

    pixels: float
    millimetres: float | None


def mask(logits: np.ndarray, size: Size) -> np.ndarray:
    """[h, w], true on the main lesion, and on each other that the model is sure of."""
    fine = cv2.resize(
        logits.astype(np.float32), (_WORKING_SIDE,) * 2, interpolation=cv2.INTER_CUBIC
    )
    fine -= min(fine.max() - MARGIN, 0)
    found = []
    for edge in each(fine > 0):
        inside = cv2.fillPoly(np.zeros(fine.shape, np.uint8), [edge], (1,)).view(bool)
        found.append((fine[inside].clip(0).sum(), inside))
    _, main = max(found, key=lambda lesion: lesion[0])
    sure = (m for _, m in found if fine[m].max() >= _SURE and m.sum() >= _SMALLEST * main.sum())
    kept = np.any([main, *sure], axis=0)
    # Holes close, and what is not kept sinks. As bytes, 12 megapixels then take milliseconds.
    fine = np.where(kept == (fine > 0), fine, np.where(kept, 1, -1))
    return cv2.resize((128 + _LEVELS_PER_LOGIT * fine).clip(0, 255).astype(np.uint8), size) >= 128


def each(lesions: np.ndarray) -> Iterator[np.ndarray]:
    """The [points, 2] pixels along the outer edge of each lesion in a mask."""
    contours, _ = cv2.findContours(
        lesions.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )
    return (contour[:, 0] for contour in contours)


def boxes(lesions: np.ndarray) -> np.ndarray:
    """[h, w], true in the box around each lesion."""
    filled = np.zeros_like(lesions)
    for left, top, width, height in map(cv2.boundingRect, each(lesions)):
        filled[top : top + height, left : left + width] = True
    return filled


def diameter(lesions: np.ndarray, grid: Grid) -> Diameter:
    """Between the two pixels of one lesion that lie farthest apart, both included."""
    hulls = [cv2.convexHull(points)[:, 0] for points in each(lesions)]

    def longest(pixel: tuple[float, float]) -> float:
        lengths = [0.0]
        for hull in hulls:
            gaps = np.subtract(*hull[np.array(np.triu_indices(len(hull), 1))])
            steps = np.hypot(*gaps.T)
            spans = np.hypot(*(gaps * pixel).T)
            # One more pixel, as long as a pixel is in that direction.
            lengths.append((spans * (1 + 1 / steps)).max() if len(steps) else max(pixel))
        return float(max(lengths))

    return Diameter(longest((1, 1)), longest(grid.pixel_mm) if grid.pixel_mm else None)
