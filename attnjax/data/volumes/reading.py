"""From a volume in any format to 8-bit slices, all on one scale."""

import dataclasses
import hashlib
import math
from pathlib import Path
from typing import Any

import numpy as np

from attnjax.data.images import levels
from attnjax.data.images.dicom import _shown
from attnjax.data.images.limits import UnreadableError
from attnjax.data.volumes import itk_files, series
from attnjax.data.volumes.geometry import Geometry
from attnjax.data.volumes.limits import check_voxels, decoding
from attnjax.errors import require

Window = tuple[float, float]  # The centre and the width.

_SAMPLE = 4_000_000  # Voxels, which are enough to find the range.
_BELOW_AIR = -1100  # HU. A lowest value beyond this, and far from the next, is padding.
_FAR = 200
_STRAY_SHARE = 0.001
_MARGIN = 0.25


@dataclasses.dataclass(frozen=True, eq=False)
class Volume:
    slices: np.ndarray  # uint8 [slices, rows, columns], or with a last axis of 3 for colour.
    geometry: Geometry
    notes: tuple[str, ...]
    digest: str  # Of the slices, so the same for copies in other formats.

    @property
    def pixel_mm(self) -> tuple[float, float]:
        return self.geometry.pixel_mm

    @property
    def slice_mm(self) -> np.ndarray:
        return self.geometry.slice_mm

    @property
    def files(self) -> tuple[Path, ...]:
        """Each slice's own file. None has one in a single file, or in a series that is cut anew."""
        files = tuple(file for file, _ in self.geometry.frames)
        if len(set(files)) < 2 or self.geometry.axes[0] != 0:
            return ()
        return files[::-1] if 0 in self.geometry.flips else files


def read(source: Path | series.Series, window: Window | None = None) -> Volume:
    """Reads a volume file, a multi-frame DICOM file, a series, or the series of a DICOM file."""
    is_inverted = False
    with decoding(source if isinstance(source, Path) else source.files[0]):
        if isinstance(source, Path) and itk_files.is_volume_file(source):
            values, planes = itk_files.read(source)
            geometry = Geometry.of(planes)
        else:
            frames, planes = series.stack(source)
            check_voxels(planes.shape[::-1])
            geometry = Geometry.of(planes, tuple((frame.file, frame.number) for frame in frames))
            values, header, own_window = _dicom_values(frames)
            is_inverted = header.PhotometricInterpretation == "MONOCHROME1"
            if header.get("Modality") == "CT":
                window = window or own_window
            elif header.get("Modality") in ("MR", "PT", "NM"):  # They have no Hounsfield units.
                window = None
    slices = to_8_bits(geometry.shown(values), window, is_inverted)
    digest = hashlib.sha256(str(slices.shape).encode())
    digest.update(slices.data)
    return Volume(slices, geometry, tuple(planes.notes()), digest.hexdigest()[:32])


def _dicom_values(frames: list[series.Frame]) -> tuple[np.ndarray, Any, Window | None]:
    """The slices' values, one of their headers, and the series' own window."""
    places = {(frame.file, frame.number): index for index, frame in enumerate(frames)}
    values = np.empty(0)
    windows = []
    for file in dict.fromkeys(frame.file for frame in frames):
        try:
            with decoding(file):
                for header, number, stored in series.stored_frames(file):
                    plane = _rescaled(stored, header, number)
                    if not values.size:
                        values = np.empty((len(frames), *plane.shape), plane.dtype)
                    values[places[file, number]] = plane
                    display = series.in_group(header, number, "FrameVOILUTSequence")
                    if display.get("WindowCenter") is not None and display.get("WindowWidth"):
                        tags = (display.WindowCenter, display.WindowWidth)
                        windows.append([float(np.ravel(tag)[0]) for tag in tags])
        except UnreadableError as error:
            raise UnreadableError(f"its file {file.name} cannot be read: {error}") from error
    return values, header, tuple(np.median(windows, axis=0).tolist()) if windows else None


def _rescaled(stored: np.ndarray, header: Any, number: int) -> np.ndarray:
    """Grey values in the scanner's units, with NaN for padding, or else 8-bit colours."""
    if not header.PhotometricInterpretation.startswith("MONOCHROME"):
        return _shown(stored, header, levels.VERSION)
    scale = series.in_group(header, number, "PixelValueTransformationSequence")
    pixels = require("pydicom.pixels", "Reading DICOM")
    values = pixels.apply_modality_lut(stored, scale).astype(np.float32)
    values[_declared_padding(stored, header)] = np.nan
    return values


def _declared_padding(stored: np.ndarray, header: Any) -> np.ndarray:
    tags = (header.get("PixelPaddingValue"), header.get("PixelPaddingRangeLimit"))
    # Some programs write a negative value as an unsigned one, and the cast undoes that.
    limits = np.array([tag for tag in tags if isinstance(tag, int)]).astype(stored.dtype)
    # A value amid the tissue's, such as a CT's 0 for water, was declared by mistake.
    if not limits.size or (stored.min() < limits.min() and limits.max() < stored.max()):
        return np.zeros(stored.shape, bool)
    return (limits.min() <= stored) & (stored <= limits.max())


def to_8_bits(values: np.ndarray, window: Window | None, is_inverted: bool) -> np.ndarray:
    if values.ndim == 4:
        return np.ascontiguousarray(values[..., :3])
    if window:
        centre, width = window
        low = centre - width / 2
        high = low + width - 1  # As in PS3.3, C.11.2.1.2.
    else:
        low, high = _tissue_range(values)
    slices = np.empty(values.shape, np.uint8)
    for index, plane in enumerate(values):
        grey = levels.stretch(np.nan_to_num(plane, nan=low, posinf=high, neginf=low), low, high)
        slices[index] = np.where(np.isnan(plane), 0, 255 - grey) if is_inverted else grey
    return slices


def _tissue_range(values: np.ndarray) -> tuple[float, float]:
    stride = math.ceil(math.sqrt(values.size / _SAMPLE))
    sample = values[:, ::stride, ::stride].astype(np.float32)
    sample = sample[np.isfinite(sample)]
    if not sample.size:
        raise UnreadableError("it holds nothing but padding")
    lowest = sample.min()
    others = sample[sample > lowest]
    if lowest < _BELOW_AIR and others.size and others.min() > lowest + _FAR:
        sample = others  # NIfTI keeps a CT's padding, and has no tag to declare it.
    low, high = np.quantile(sample, [_STRAY_SHARE, 1 - _STRAY_SHARE], method="nearest").tolist()
    # A small lesion may be among the strays, and the margin keeps it apart from all other tissue.
    margin = _MARGIN * (high - low) or math.inf
    return max(float(sample.min()), low - margin), min(float(sample.max()), high + margin)
