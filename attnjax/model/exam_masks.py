"""The outlines of an exam's images, joined and measured for `Prediction`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from attnjax.data import volumes
from attnjax.model.rows import Item


class ExamMask(NamedTuple):
    mask: np.ndarray | list[np.ndarray]
    diameter_px: float | None
    diameter_mm: float | None
    volume_ml: float | None
    size_note: str


def joined(items: Sequence[Item], key: int, *, stacked: bool) -> ExamMask:
    """A single image's mask has no first axis, unless it is to be `stacked`."""
    outlines = [item.outlined for item in items if item.outlined]
    masks = [each.mask for each in outlines]
    diameters = [each.diameter for each in outlines]
    pixels = max((each for each, _ in diameters if each is not None), default=None)
    millimetres = max((each for _, each in diameters if each is not None), default=None)
    millilitres = None
    if lesions := _lesions(items, items[key]):
        millimetres = max(lesion.diameter_mm for lesion in lesions)
        millilitres = sum(lesion.volume_ml for lesion in lesions)
    note = next((each.size_note for each in outlines if each.size_note), "")
    measured = ExamMask(masks, pixels, millimetres, millilitres, note)
    if not stacked and items[0].frame is None:
        return measured._replace(mask=masks[0])
    is_one_size = len({mask.shape for mask in masks}) == 1
    return measured._replace(mask=np.stack(masks)) if is_one_size else measured


def _lesions(items: Sequence[Item], key: Item) -> list[volumes.Lesion]:
    """In the key image's volume. An exam's other volumes would show the same lesions again."""
    if not key.geometry:
        return []
    mask = np.zeros(key.geometry.shape, bool)
    for item in items:
        if item.geometry is key.geometry and item.outlined:
            mask[item.frame] = item.outlined.mask
    return volumes.lesions(mask, key.geometry)
