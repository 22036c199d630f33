"""DICOM pixels as a viewer shows them (PS3.3, C.11)."""

import io
import itertools
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from attnjax.data.images import dicom_codecs, formats
from attnjax.data.images.levels import stretch, value_range
from attnjax.data.images.limits import ClipError, UnreadableError, check_pixels
from attnjax.errors import require

_USUAL_FRAME_RATE = 25
# Each gives a pixel's height, and then its width. Viewers take the first that is there.
_SPACINGS = ("PixelSpacing", "ImagerPixelSpacing", "NominalScannedPixelSpacing", "PixelAspectRatio")
_SQUARE = 0.01  # Sides that differ by less were only rounded differently.
_DISPLAY_GROUPS = (
    "PixelValueTransformationSequence",
    "FrameVOILUTSequence",
    "PixelMeasuresSequence",
    "FramePixelDataPropertiesSequence",
)
_CENTIMETRES = 3
_PIXEL_DATA = 0x7FE00000


def read_dicom(file: Path, version: int) -> Image.Image:
    header = _read(file)
    if (count := _frame_count(header)) > 1:
        raise ClipError(count)
    return _picture(next(_stored_frames(header)), _of_frame(header, 0), version)


def sizes(file: Path) -> tuple[tuple[int, int], tuple[int, int]]:
    """Width and height as stored, and as shown."""
    header = _of_frame(_read(file), 0)
    return (header.Columns, header.Rows), _shown_size(header)


def grid(file: Path) -> tuple[tuple[int, int], tuple[float, float] | None]:
    """The stored width and height, and those of one pixel in millimetres if the file has them."""
    header = _of_frame(_read(file), 0)
    size = header.Columns, header.Rows
    # A scan that shows regions at several scales has no one size.
    deltas = {
        (10 * abs(region.PhysicalDeltaX), 10 * abs(region.PhysicalDeltaY))
        for region in header.get("SequenceOfUltrasoundRegions") or []
        if all(region.get(f"PhysicalUnits{axis}Direction") == _CENTIMETRES for axis in "XY")
        and all(region.get(f"PhysicalDelta{axis}") for axis in "XY")
    }
    if deltas:
        return size, deltas.pop() if len(deltas) == 1 else None
    spacings = (np.ravel(header.get(name) or []).tolist() for name in _SPACINGS[:-1])
    height, width = next(filter(_is_spacing, spacings), (0, 0))
    # Programs that wrap a picture in DICOM write 1 for want of a size.
    is_filler = (height, width) == (1, 1) and header.get("Modality") not in ("CT", "MR", "PT", "NM")
    return size, (float(width), float(height)) if width and not is_filler else None


def frame_count(file: Path) -> int:
    return _frame_count(_read(file))


def frames(file: Path, version: int) -> Iterator[tuple[float, Image.Image]]:
    """Seconds from the start of a cine loop, and each frame."""
    header = _read(file)
    timed = zip(_times(header), _stored_frames(header), strict=False)
    for number, (time, values) in enumerate(timed):
        yield time, _picture(values, _of_frame(header, number), version)


def _read(file: Path) -> Any:
    pydicom = require("pydicom", "Reading DICOM")
    lost_preamble = formats.head(file).startswith(b"DICM")
    source = io.BytesIO(bytes(128) + file.read_bytes()) if lost_preamble else file
    header = pydicom.dcmread(source, defer_size="1 MB", force=True)
    if "Rows" not in header:
        raise UnreadableError("it is no DICOM file with an image")
    check_pixels(header.Columns, header.Rows)
    if "TransferSyntaxUID" not in header.file_meta:  # It is stated only beside the preamble.
        header.file_meta.TransferSyntaxUID = {
            (True, True): pydicom.uid.ImplicitVRLittleEndian,
            (False, True): pydicom.uid.ExplicitVRLittleEndian,
            (False, False): pydicom.uid.ExplicitVRBigEndian,
        }[header.original_encoding]
    return header


def _frame_count(header: Any) -> int:
    return int(header.get("NumberOfFrames") or 1)


def _stored_frames(header: Any) -> Iterator[np.ndarray]:
    pixels, syntax = require("pydicom.pixels", "Reading DICOM"), header.file_meta.TransferSyntaxUID
    try:
        decoder = pixels.get_decoder(syntax)
    except NotImplementedError:
        raise UnreadableError(f"it is stored as {syntax.name}; export it uncompressed") from None
    return pixels.iter_pixels(header, decoding_plugin=dicom_codecs.plugin_for(decoder, header))


def _times(header: Any) -> Iterator[float]:
    steps = np.ravel(header.get("FrameTimeVector") or []).astype(float) / 1000
    if len(steps) == _frame_count(header) and (steps[1:] > 0).all():
        return iter((steps.cumsum() - steps[0]).tolist())
    rate = header.get("CineRate") or header.get("RecommendedDisplayFrameRate") or _USUAL_FRAME_RATE
    step = float(header.get("FrameTime") or 0) / 1000 or 1 / float(rate)
    return (number * step for number in itertools.count())


def _of_frame(header: Any, number: int) -> Any:
    """One frame's header. Enhanced DICOM says in functional groups how to show it (C.7.6.16)."""
    shared = header.get("SharedFunctionalGroupsSequence") or []
    own = header.get("PerFrameFunctionalGroupsSequence") or []
    merged = header[:_PIXEL_DATA]
    merged.file_meta = header.file_meta
    for groups in (*shared[:1], *own[number : number + 1]):
        for name in _DISPLAY_GROUPS:
            for item in (groups.get(name) or [])[:1]:
                merged.update(item)
    return merged


def _shown_size(header: Any) -> tuple[int, int]:
    """With square pixels. One side grows, so that no detail is lost."""
    spacings = (np.ravel(header.get(name) or []).tolist() for name in _SPACINGS)
    height, width = next((pair for pair in spacings if _is_spacing(pair)), (1, 1))
    if math.isclose(height, width, rel_tol=_SQUARE):
        return header.Columns, header.Rows
    unit = min(height, width)
    size = round(header.Columns * width / unit), round(header.Rows * height / unit)
    check_pixels(*size)
    return size


def _is_spacing(sides: list[Any]) -> bool:
    return len(sides) == 2 and all(isinstance(s, int | float) and 0 < s < math.inf for s in sides)


def _picture(values: np.ndarray, header: Any, version: int) -> Image.Image:
    picture = Image.fromarray(_shown(values, header, version))
    return picture.resize(_shown_size(header), Image.Resampling.BILINEAR)


def _shown(values: np.ndarray, header: Any, version: int) -> np.ndarray:
    pixels, kind = require("pydicom.pixels", "Reading DICOM"), header.PhotometricInterpretation
    if kind == "PALETTE COLOR":
        values = pixels.apply_color_lut(values, header)[..., :3]
        return stretch(values, 0, 255 if values.max() < 256 else 65535)
    if values.ndim == 3:
        return stretch(values, 0, 2**header.BitsStored - 1)
    rescaled = pixels.apply_modality_lut(values, header)
    # Some programs add a rescaling that changes nothing, and 8 bits must stay as they are.
    is_plain = version > 1 and np.array_equal(rescaled, values)
    grey = _windowed(values if is_plain else rescaled, header, pixels, version)
    return 255 - grey if kind == "MONOCHROME1" else grey


def _windowed(values: np.ndarray, header: Any, pixels: Any, version: int) -> np.ndarray:
    if header.get("WindowCenter") is not None and header.get("WindowWidth"):
        # Of several windows, viewers open the first.
        centre, width = (
            float(np.ravel(header[k].value)[0]) for k in ("WindowCenter", "WindowWidth")
        )
        function = header.get("VOILUTFunction")
        if function == "SIGMOID":
            return stretch(np.tanh(2 * (values - centre) / width), -1, 1)
        top = centre + width / 2 - (function != "LINEAR_EXACT")
        return stretch(values, centre - width / 2, top)
    if header.get("VOILUTSequence"):
        bits = header.VOILUTSequence[0].LUTDescriptor[2]
        return stretch(pixels.apply_voi(values.astype(np.int32), header), 0, 2**bits - 1)
    if values.dtype == np.uint8:
        return values
    return stretch(values, *value_range(values, version))
