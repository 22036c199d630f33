"""How large an image's pixels are in the body, where a table or the file itself says so."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from attnjax.data.images import decode, dicom
from attnjax.errors import InputError

COLUMN = "pixel_mm"
_NUMBER = r"(\d+(?:[.,]\d*)?(?:e-?\d+)?|[.,]\d+)"
_WRITTEN = re.compile(
    rf"{_NUMBER}(?: ?(?:mm)? ?([x×\\]) ?{_NUMBER})? ?(mm|cm|[µμu]m)?", re.IGNORECASE
)
_MILLIMETRES = {"": 1, "mm": 1, "cm": 10}
_SMALLEST_PIXEL, _LARGEST_IMAGE = 1e-5, 2500  # In mm: past any light microscope, and any patient.


class Grid(NamedTuple):
    """The upright image in its file's own pixels, which masks and diameters are given in."""

    size: decode.Size
    pixel_mm: tuple[float, float] | None = None  # A pixel's width and height.


def grid(file: Path | None, shown: decode.Size, cells: Mapping[str, str]) -> Grid:
    """The table's cell comes first. A DICOM header that cannot be right says nothing."""
    size, spacing = dicom.grid(file) if file and decode.is_dicom(file) else (shown, None)
    if not (text := cells.get(COLUMN, "").strip()):
        return Grid(size, spacing if spacing and _is_possible(spacing, size) else None)
    if not _is_possible(spacing := parsed(text, file), size):
        raise InputError(
            f"{file}: with a pixel size of {text}, the image would be {size[0] * spacing[0]:g} mm "
            "wide, which cannot be right. Give one pixel's size in millimetres, such as 0.08."
        )
    return Grid(size, spacing)


def parsed(text: str, source: object) -> tuple[float, float]:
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


def _is_possible(spacing: tuple[float, float], size: decode.Size) -> bool:
    pairs = zip(spacing, size, strict=True)
    return all(_SMALLEST_PIXEL <= side <= _LARGEST_IMAGE / count for side, count in pairs)
