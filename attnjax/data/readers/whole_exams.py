"""Among the images that a program hands over, those that are a volume, a series or a clip."""

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from attnjax.data import volumes
from attnjax.data.files import given
from attnjax.data.images import decode
from attnjax.data.images.limits import UnreadableError
from attnjax.data.volumes import reading
from attnjax.data.volumes.limits import check_voxels
from attnjax.errors import some

_CHANNELS = (1, 3, 4)


def file_of(path: Path) -> Path | None:
    """The file that stands for a volume, a series' folder or a clip. None for a single image."""
    if not path.is_dir():
        return path if holds_several(path) else None
    found = given.gather([str(path)])
    if len(found.files) > 1 or not found.exams:
        names = some(found.exams.get(file, file.name) for file in found.files)
        raise UnreadableError(
            f"a folder must hold just one DICOM series, and this one holds {names}; "
            "list the files instead, and say in `exams` which belong together"
        )
    return found.files[0]


def holds_several(file: Path) -> bool:
    return volumes.is_volume_file(file) or given.is_clip(file)


def series_of(images: Sequence[Any]) -> Path | None:
    """The first file of the DICOM series that these are all the files of."""
    if not all(isinstance(image, str | os.PathLike) for image in images):
        return None
    files = list(map(absolute, images))
    if len(files) > 1 and decode.is_dicom(files[0]):
        with contextlib.suppress(UnreadableError):
            series = volumes.series_of(files[0])
            return series.files[0] if sorted(series.files) == sorted(files) else None
    return None


def absolute(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.abspath(Path(path).expanduser()))


def is_stack(image: Any) -> bool:
    """Whether it is an array of [slices, h, w] or of [slices, h, w, channels]."""
    shape: tuple[int, ...] = getattr(image, "shape", ())
    return len(shape) == 4 or (len(shape) == 3 and shape[-1] > max(_CHANNELS))


def slices(stack: Any, window: Sequence[float], version: int = decode.VERSION) -> np.ndarray:
    """In 8 bits and on one scale, as those of a volume's file with the same values."""
    values = np.asarray(stack)
    shape = values.shape
    if values.ndim == 3 and (shape[0] == 3 or shape[0] == shape[1] != shape[2]):
        other = "an image with its colours first" if shape[0] == 3 else "[h, w, slices]"
        raise UnreadableError(
            f"the shape {shape} could be [slices, h, w] or {other}; "
            "give a volume as [slices, h, w, 1], and an image as [h, w, 3]"
        )
    has_channels = values.ndim == 3 or shape[3] in _CHANNELS
    if not has_channels or not values.size or values.dtype.kind not in "buif":
        raise UnreadableError(
            f"expected numbers of shape [slices, h, w] or [slices, h, w, 3], not {shape}"
        )
    check_voxels(shape)
    if shape[3:] in ((), (1,)):
        own_window = (window[0], window[1]) if window else None
        return reading.to_8_bits(values.reshape(shape[:3]), own_window, is_inverted=False)
    one_above_another = decode.from_array(np.concatenate(list(values)), version)
    return np.asarray(one_above_another).reshape(*shape[:3], 3)
