"""What people marked on an image, as pixels at any size."""

import cv2
import numpy as np
from PIL import Image

from attnjax.data.images import limits, masks, polygons
from attnjax.data.images.decode import Size
from attnjax.data.records import Record

_FINER = 4  # Shapes are drawn this much larger, so that each pixel gets its share of them.


def shares(record: Record, side: int) -> np.ndarray:
    """[side, side]: how much of each pixel is lesion. A box stands for the ellipse within it."""
    fine = (side * _FINER,) * 2
    if record.masks:
        resized = [cv2.resize(each, fine, interpolation=cv2.INTER_AREA) for each in _masks(record)]
        lesion = np.max(resized, axis=0)
    elif record.outlines:
        lesion = outlined(record, fine).astype(np.float32)
    else:
        lesion = _ellipses(record, fine[0]).astype(np.float32)
    return cv2.resize(lesion, (side, side), interpolation=cv2.INTER_AREA)


def outlined(record: Record, size: Size) -> np.ndarray:
    """[h, w], true in its masks or its outlines."""
    if record.masks:
        return np.any([cv2.resize(each, size) >= 0.5 for each in _masks(record)], axis=0)
    scale = np.divide(size, (record.width, record.height))
    scaled = (
        tuple(tuple((np.reshape(ring, (-1, 2)) * scale).ravel()) for ring in outline)
        for outline in record.outlines
    )
    return polygons.drawn(scaled, size)


def boxed(record: Record, size: Size) -> np.ndarray:
    """[h, w], true on each pixel that a box touches."""
    mask = np.zeros(size[::-1], bool)
    for start, end in _corners(record, size):
        left, top = np.floor(start).astype(int)
        right, bottom = np.ceil(end).astype(int)
        mask[top:bottom, left:right] = True
    return mask


def touched(record: Record, size: Size) -> np.ndarray:
    """[h, w], true on each pixel that a mask touches."""
    resized = (Image.fromarray(each).resize(size, Image.Resampling.BOX) for each in _masks(record))
    return np.any([np.asarray(each) > 0 for each in resized], axis=0)


def _corners(record: Record, size: Size) -> np.ndarray:
    return np.reshape(record.boxes, (-1, 2, 2)) * size / (record.width, record.height)


def _masks(record: Record) -> list[np.ndarray]:
    found = []
    for file in record.masks:
        with limits.naming(file):
            found.append(masks.decode_mask(file).astype(np.float32))
    return found


def _ellipses(record: Record, side: int) -> np.ndarray:
    corners = _corners(record, (side, side))
    centres = corners.mean(axis=1)
    radii = np.maximum((corners[:, 1] - corners[:, 0]) / 2, 1)
    x, y = (((np.arange(side) + 0.5 - centres[:, [k]]) / radii[:, [k]]) ** 2 for k in (0, 1))
    return (y[:, :, None] + x[:, None] <= 1).any(axis=0)
