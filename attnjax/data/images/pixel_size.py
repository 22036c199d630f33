"""How large an image's pixels are in the body, where a table or the file itself says so."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from attnjax.data.images import decode, dicom_spacing
from attnjax.data.images.dicom import Dicom
from attnjax.data.images.dicom_spacing import Sides
from attnjax.data.records import Notice, Record
from attnjax.errors import InputError

COLUMN = "pixel_mm"
_NUMBER = r"(\d+(?:[.,]\d*)?(?:e-?\d+)?|[.,]\d+)"
# A unit after the first side counts only if the second side is in millimetres too.
_WRITTEN = re.compile(
    rf"{_NUMBER}(?: ?(?:mm(?!.*[cµμu]m))? ?([x×\\]) ?{_NUMBER})? ?(mm|cm|[µμu]m)?", re.IGNORECASE
)
_MILLIMETRES = {"": 1, "mm": 1, "cm": 10}
# In millimetres. These are past any light microscope, and any patient.
_SMALLEST_PIXEL = 1e-5
_WIDEST_IMAGE = 1000
_LONGEST_IMAGE = 2500
# A scan whose pixels were given in centimetres seems this fine and this narrow.
_COARSEST_MICROSCOPE = 0.002
_FINEST_SCAN = 0.04
_NARROWEST_SCAN = 10


class Grid(NamedTuple):
    """The upright image in its file's own pixels, which masks and diameters are given in."""

    size: decode.Size
    pixel_mm: Sides | None = None
    note: str = ""  # Where the size holds if not in the body, or why it is withheld.

    @property
    def is_at_detector(self) -> bool:
        return self.note.endswith(dicom_spacing.AT_THE_DETECTOR)


def of_record(record: Record) -> Grid:
    size = record.width, record.height
    if record.pixel_mm is None:
        of_frames = grids(record.path, size, record.metadata)
        return of_frames[min(record.frame or 0, len(of_frames) - 1)]
    own = _if_possible(Grid(size, (record.pixel_mm, record.pixel_mm)))
    text = record.metadata.get(COLUMN, "").strip()
    return _of_cell(text, own, record.path) if text else own


def grid(file: Path | None, shown: decode.Size, cells: Mapping[str, str]) -> Grid:
    return grids(file, shown, cells)[0]


def grids(file: Path | None, shown: decode.Size, cells: Mapping[str, str]) -> list[Grid]:
    """One for each frame, or one for all. The table's cell comes first."""
    headers = Dicom(file).frame_headers() if file and decode.is_dicom(file) else []
    own = list(map(_of_header, headers)) or [Grid(shown)]
    text = cells.get(COLUMN, "").strip()
    return [_of_cell(text, own[0], file)] if text else own


def parsed(text: str, source: object) -> Sides:
    """From `0.08`, `0,08 mm`, `0.08x0.1` (width first), or DICOM's `0.1\\0.08` (height first)."""
    if not (found := _WRITTEN.fullmatch(text)):
        raise InputError(
            f"{source}: the pixel size is {text!r}. Write millimetres above zero, such as 0.08, "
            "or the width and the height, such as 0.08x0.1."
        )
    first, mark, second, unit = found.groups("")
    sides = [float(side.replace(",", ".")) for side in (first, second or first)]
    width, height = (side * _MILLIMETRES.get(unit.lower(), 1e-3) for side in sides)
    return (height, width) if mark == "\\" else (width, height)


def with_unit(text: str, unit: str) -> str:
    """A cell with its header's unit, unless it has its own. A bare number means millimetres."""
    return f"{text} {unit}" if _is_bare(text) and unit not in ("", "mm") else text


def unit_in_words(unit: str, at_detector: np.ndarray) -> str:
    """`px` or `mm`, and whether some images' millimetres are those at an X-ray's detector."""
    if unit != "mm" or not at_detector.any():
        return unit
    return "mm at the detector" if at_detector.all() else "mm, some at the detector"


def notices(grids: Mapping[str, Grid]) -> list[Notice]:
    """Says which of these images' sizes do not hold in the body, and why any is withheld."""
    at_detector = tuple(name for name, each in grids.items() if each.is_at_detector)
    withheld = {name: each.note for name, each in grids.items() if each.note and not each.pixel_mm}
    both = [
        Notice(
            "sizes_at_detector",
            "warning",
            f"X-rays whose sizes are, or may be, at the detector: {len(at_detector)}. "
            "A lesion is smaller in the body, by a magnification that the file does not give.",
            at_detector,
        ),
        Notice(
            "sizes_withheld",
            "warning",
            f"Images that get no size in millimetres: {len(withheld)}. "
            f"If you know the size of their pixels, give it in a table's column {COLUMN}.",
            tuple(withheld),
            tuple(f"{name}: {note}" for name, note in withheld.items()),
        ),
    ]
    return [notice for notice in both if notice.images]


def _of_header(header: Any) -> Grid:
    return _if_possible(Grid((header.Columns, header.Rows), *dicom_spacing.spacing(header)))


def _if_possible(own: Grid) -> Grid:
    size, pixel_mm, _ = own
    if pixel_mm and not _is_possible(pixel_mm, size):
        return Grid(size, note=f"its spacing would make it {size[0] * pixel_mm[0]:g} mm wide")
    return own


def _of_cell(text: str, own: Grid, file: Path | None) -> Grid:
    pixel_mm = parsed(text, file)
    width = own.size[0] * pixel_mm[0]
    claim = f"{file}: with a pixel size of {text}, the image would be {width:g} mm wide."
    if not _is_possible(pixel_mm, own.size):
        hint = f"The unit is likely {_likely_unit(text, width)}. " if width else ""
        raise InputError(f"{claim} {hint}Write one pixel's size with its unit, such as 0.08 mm.")
    if _is_bare(text) and _looks_like_centimetres(pixel_mm[0], own):
        raise InputError(
            f"{claim} The unit is likely centimetres. If so, write (cm) in the column's header. "
            f"If the size is right, write the unit in each cell, such as {text} mm."
        )
    return Grid(own.size, pixel_mm)


def _is_bare(text: str) -> bool:
    return bool(text) and not text[-1].isalpha()


def _is_possible(pixel_mm: Sides, size: decode.Size) -> bool:
    shorter, longer = sorted(np.multiply(pixel_mm, size))
    fits = shorter <= _WIDEST_IMAGE and longer <= _LONGEST_IMAGE
    return bool(fits and min(pixel_mm) >= _SMALLEST_PIXEL)


def _likely_unit(text: str, width: float) -> str:
    if width < _NARROWEST_SCAN:
        return "metres (m)" if _is_bare(text) else "millimetres (mm)"
    return "millimetres (mm)" if text.lower().endswith("cm") else "micrometres (µm)"


def _looks_like_centimetres(side: float, own: Grid) -> bool:
    if own.pixel_mm:
        return bool(np.isclose(10 * side, own.pixel_mm[0], rtol=0.3))
    return _COARSEST_MICROSCOPE < side < _FINEST_SCAN and side * own.size[0] < _NARROWEST_SCAN
