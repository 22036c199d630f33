"""The outlines of an exam's images, joined into lesions and measured."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from attnjax.data import volumes
from attnjax.model.rows import Item


class VolumeSizes(NamedTuple):
    """As exams.csv names them."""

    lesions: int
    diameter_mm: float | None  # The largest of any lesion.
    volume_ml: float | None  # Of all lesions.


class VolumeMask:
    """Filled slice by slice."""

    def __init__(self, geometry: volumes.Geometry) -> None:
        self.geometry = geometry
        self.voxels = np.zeros(geometry.shape, bool)
        self.label = ""  # Empty where there is no lesion.

    def sizes(self) -> VolumeSizes:
        lesions = volumes.lesions(self.voxels, self.geometry)
        if not lesions:
            return VolumeSizes(0, None, None)
        diameter = max(lesion.diameter_mm for lesion in lesions)
        return VolumeSizes(len(lesions), diameter, sum(lesion.volume_ml for lesion in lesions))


class VolumeMasks(dict[Path, VolumeMask]):
    """One for each of an exam's volumes.

    The exam's sizes are those in its key image's volume. The others show the same lesions again.
    """

    def add(self, item: Item) -> None:
        """Passes over all but a volume's slices."""
        if not (item.geometry and item.outlined):
            return
        if item.file not in self:
            self[item.file] = VolumeMask(item.geometry)
        mask = self[item.file]
        mask.voxels[item.frame] = item.outlined.mask
        mask.label = item.outlined.label or mask.label


class ExamMask(NamedTuple):
    mask: np.ndarray | list[np.ndarray]
    diameter_px: float | None
    diameter_mm: float | None
    volume_ml: float | None
    size_note: str


def joined(items: Sequence[Item], key: int, *, stacked: bool) -> ExamMask:
    """For `Prediction`. A single image's mask has no first axis, unless it is to be `stacked`."""
    outlines = [item.outlined for item in items if item.outlined]
    masks = [each.mask for each in outlines]
    diameters = [each.diameter for each in outlines]
    pixels = _largest(each for each, _ in diameters)
    millimetres = _largest(each for _, each in diameters)
    millilitres = None
    of_volumes = VolumeMasks()
    for item in items:
        if item.file == items[key].file:
            of_volumes.add(item)
    if of_volumes:
        _, millimetres, millilitres = of_volumes[items[key].file].sizes()
    note = next((each.size_note for each in outlines if each.size_note), "")
    measured = ExamMask(masks, pixels, millimetres, millilitres, note)
    if not stacked and items[0].frame is None:
        return measured._replace(mask=masks[0])
    is_one_size = len({mask.shape for mask in masks}) == 1
    return measured._replace(mask=np.stack(masks)) if is_one_size else measured


def _largest(lengths: Iterable[float | None]) -> float | None:
    return max((each for each in lengths if each is not None), default=None)
