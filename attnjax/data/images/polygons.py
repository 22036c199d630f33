"""From polygons to pixels and back, exactly. Pixel (x, y) covers the square from there to x + 1."""

from collections.abc import Iterable

import cv2
import numpy as np

from attnjax.data.records import Outline


def drawn(outlines: Iterable[Outline], size: tuple[int, int]) -> np.ndarray:
    """[h, w], true on each pixel whose centre lies in an outline. A ring in a ring is a hole."""
    width, height = size
    joined = np.zeros((height, width), bool)
    for outline in outlines:
        crossings = np.zeros((height, width + 1), np.uint8)
        for ring in outline:
            start = np.reshape(ring, (-1, 2)) - 0.5
            end = np.roll(start, -1, axis=0)
            first, last = np.ceil(np.sort([start[:, 1], end[:, 1]], axis=0)).clip(0, height)
            counts = (last - first).astype(int)
            edges = np.repeat(np.arange(len(start)), counts)
            rows = first[edges] + np.arange(len(edges)) - (counts.cumsum() - counts)[edges]
            (x, y), (across, down) = start[edges].T, (end - start)[edges].T
            columns = np.ceil(x + (rows - y) * across / down).clip(0, width)
            np.bitwise_xor.at(crossings, (rows.astype(int), columns.astype(int)), 1)
        joined |= np.bitwise_xor.accumulate(crossings, axis=1)[:, :-1] > 0
    return joined


def traced(mask: np.ndarray) -> Outline:
    """The rings along the edges of a mask's pixels, from which `drawn` gives the mask again."""
    left, top, width, height = cv2.boundingRect(mask.astype(np.uint8))
    # OpenCV follows pixels' centres. In a mask of twice the size, those round to the corners.
    doubled = mask[top : top + height, left : left + width].repeat(2, axis=0).repeat(2, axis=1)
    contours, _ = cv2.findContours(doubled.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    rings = ((contour[:, 0] + 1) // 2 + (left, top) for contour in contours)
    return tuple(tuple(r[(r != np.roll(r, 1, axis=0)).any(axis=1)].ravel().tolist()) for r in rings)
