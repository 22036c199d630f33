"""From polygons to pixels and back. Pixel (x, y) covers the square from there to x + 1."""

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
            x, y = start[edges].T
            across, down = (end - start)[edges].T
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


def simplified(ring: tuple[float, ...]) -> tuple[float, ...]:
    """Few of its corners, within a pixel of all, so that a person can edit it. A speck stays."""
    points = np.reshape(ring + ring[:2], (-1, 2))
    kept = [0]
    spans = [(0, len(points) - 1)]
    # Douglas and Peucker's way. OpenCV's own strays further than it is told.
    while spans:
        first, last = spans.pop()
        offsets = points[first:last] - points[first]
        chord = points[last] - points[first]
        along = (offsets @ chord / max(chord @ chord, 1)).clip(0, 1)
        distances = np.linalg.norm(offsets - np.outer(along, chord), axis=1)
        if distances.max() > 1:
            farthest = first + int(distances.argmax())
            kept.append(farthest)
            spans += [(first, farthest), (farthest, last)]
    return tuple(points[sorted(kept)].ravel().tolist()) if len(kept) > 3 else ring
