"""How large a DICOM frame's pixels are in the body (PS3.3, 10.7.1 and C.8.5.5)."""

import math
from typing import Any, NamedTuple

import numpy as np

AT_THE_DETECTOR = "at the detector"
_PROJECTIONS = ("CR", "DX", "MG", "XA", "RF", "RG", "IO", "PX")
_CENTIMETRES = 3
_ROUNDING = 1e-3
_OVERHANG = 1.05  # Scanners let a region end a few pixels past the image.
_CONTACT_VIEW = 1.2  # A magnification.
_MOST_MAGNIFIED = 5

Sides = tuple[float, float]  # A pixel's width and height.


class Spacing(NamedTuple):
    pixel_mm: Sides | None = None
    note: str = ""  # Where the size holds if not in the body, or why there is none.


def spacing(header: Any) -> Spacing:
    regions = header.get("SequenceOfUltrasoundRegions") or []
    right = max((region.get("RegionLocationMaxX1") or 0 for region in regions), default=0)
    bottom = max((region.get("RegionLocationMaxY1") or 0 for region in regions), default=0)
    if right > _OVERHANG * header.Columns or bottom > _OVERHANG * header.Rows:
        return Spacing(
            note=f"its ultrasound region of {right + 1}×{bottom + 1} does not fit the image of "
            f"{header.Columns}×{header.Rows}, which was resized or cropped"
        )
    deltas = {
        (10 * abs(region.PhysicalDeltaX), 10 * abs(region.PhysicalDeltaY))
        for region in regions
        if all(region.get(f"PhysicalUnits{axis}Direction") == _CENTIMETRES for axis in "XY")
        and all(region.get(f"PhysicalDelta{axis}") for axis in "XY")
    }
    if len(deltas) > 1:
        return Spacing(note="its ultrasound regions have different scales")
    return Spacing(deltas.pop()) if deltas else _by_tags(header)


def sides(header: Any, tag: str) -> Sides | None:
    """From a tag that gives a pixel's height, and then its width."""
    values = np.ravel(header.get(tag) or []).tolist()
    if len(values) == 2 and all(isinstance(v, int | float) and 0 < v < math.inf for v in values):
        return float(values[1]), float(values[0])
    return None


def _by_tags(header: Any) -> Spacing:
    stated = sides(header, "PixelSpacing")
    at_detector = sides(header, "ImagerPixelSpacing")
    on_paper = sides(header, "NominalScannedPixelSpacing")
    is_volume = header.get("Modality") in ("CT", "MR", "PT", "NM")
    if (stated or at_detector) == (1, 1) and not is_volume:
        return Spacing(note="its spacing of 1 mm is what programs write for want of a size")
    if stated and header.get("PixelSpacingCalibrationType"):
        return Spacing(stated)
    # A PixelSpacing that only repeats one of the other two was not calibrated.
    if at_detector and np.allclose(stated or at_detector, at_detector, rtol=_ROUNDING):
        if factor := _magnification(header):
            return Spacing((at_detector[0] / factor, at_detector[1] / factor))
        return Spacing(at_detector, AT_THE_DETECTOR)
    if on_paper and np.allclose(stated or on_paper, on_paper, rtol=_ROUNDING):
        return Spacing(note="its spacing is a size on the scanned paper or film")
    if stated and not (at_detector or on_paper) and header.get("Modality") in _PROJECTIONS:
        if (_magnification(header) or 1) > _CONTACT_VIEW:
            return Spacing(note="it is magnified, and does not say if its spacing allows for that")
        return Spacing(stated, f"perhaps {AT_THE_DETECTOR}")
    return Spacing(stated)


def _magnification(header: Any) -> float | None:
    """None for a factor of 1 too: that is the detector's own plane, and no estimate."""

    def number(tag: str) -> float:
        value = header.get(tag)
        return float(value) if isinstance(value, int | float) and value > 0 else math.nan

    estimated = number("EstimatedRadiographicMagnificationFactor")
    by_distances = number("DistanceSourceToDetector") / number("DistanceSourceToPatient")
    return next((each for each in (estimated, by_distances) if 1 < each <= _MOST_MAGNIFIED), None)
