"""DICOM pixels as a viewer shows them (PS3.3, C.11)."""

import io
import itertools
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from attnjax.data.images import dicom_codecs, dicom_spacing, formats
from attnjax.data.images.levels import stretch, value_range, white
from attnjax.data.images.limits import ClipError, UnreadableError, check_pixels
from attnjax.errors import require

_USUAL_FRAME_RATE = 25
# Each gives a pixel's proportions. Viewers take the first that is there.
_SPACINGS = ("PixelSpacing", "ImagerPixelSpacing", "NominalScannedPixelSpacing", "PixelAspectRatio")
_SQUARE = 0.01  # Sides that differ by less were only rounded differently.
_DISPLAY_GROUPS = (
    "PixelValueTransformationSequence",
    "FrameVOILUTSequence",
    "PixelMeasuresSequence",
    "FramePixelDataPropertiesSequence",
    "XRayGeometrySequence",
)
_PIXEL_DATA = 0x7FE00000
_NEARLY_FLAT = 0.25  # Of the grey levels.
_FAR_BELOW_AIR = -2000  # A lowest value beyond this may be padding that no tag declares.


class Dicom:
    """A file with an image. Large pixel data is read only when it is asked for."""

    def __init__(self, file: Path) -> None:
        header = _parsed(file, defer_size="1 MB")
        if "Rows" not in header:
            raise UnreadableError("it is no DICOM file with an image")
        check_pixels(header.Columns, header.Rows)
        if "TransferSyntaxUID" not in header.file_meta:  # It is stated only beside the preamble.
            header.file_meta.TransferSyntaxUID = {
                (True, True): _pydicom().uid.ImplicitVRLittleEndian,
                (False, True): _pydicom().uid.ExplicitVRLittleEndian,
                (False, False): _pydicom().uid.ExplicitVRBigEndian,
            }[header.original_encoding]
        self._header = header
        self.frame_count = int(header.get("NumberOfFrames") or 1)

    def picture(self, version: int) -> Image.Image:
        if self.frame_count > 1:
            raise ClipError(self.frame_count)
        return next(self._pictures(version))

    def frames(self, version: int) -> Iterator[tuple[float, Image.Image]]:
        """Seconds from the start of a cine loop, and each frame."""
        return zip(self._times(), self._pictures(version), strict=False)

    def sizes(self) -> tuple[tuple[int, int], tuple[int, int]]:
        """Width and height as stored, and as shown."""
        header = self._of_frame(0)
        return (header.Columns, header.Rows), _shown_size(header)

    def frame_headers(self) -> list[Any]:
        """One for each frame if the frames may differ, and else one for all."""
        count = len(self._header.get("PerFrameFunctionalGroupsSequence") or []) or 1
        return list(map(self._of_frame, range(count)))

    def _pictures(self, version: int) -> Iterator[Image.Image]:
        pixels = _pydicom().pixels
        syntax = self._header.file_meta.TransferSyntaxUID
        try:
            decoder = pixels.get_decoder(syntax)
        except NotImplementedError:
            message = f"it is stored as {syntax.name}; export it uncompressed"
            raise UnreadableError(message) from None
        plugin = dicom_codecs.plugin_for(decoder, self._header)
        for number, values in enumerate(pixels.iter_pixels(self._header, decoding_plugin=plugin)):
            header = self._of_frame(number)
            picture = Image.fromarray(_shown(values, header, version))
            yield picture.resize(_shown_size(header), Image.Resampling.BILINEAR)

    def _times(self) -> Iterator[float]:
        tag = self._header.get
        steps = np.ravel(tag("FrameTimeVector") or []).astype(float) / 1000
        if len(steps) == self.frame_count and (steps[1:] > 0).all():
            return iter((steps.cumsum() - steps[0]).tolist())
        rate = tag("CineRate") or tag("RecommendedDisplayFrameRate") or _USUAL_FRAME_RATE
        step = float(tag("FrameTime") or 0) / 1000 or 1 / float(rate)
        return (number * step for number in itertools.count())

    def _of_frame(self, number: int) -> Any:
        """Its header. Enhanced DICOM says in functional groups how to show a frame (C.7.6.16)."""
        shared = self._header.get("SharedFunctionalGroupsSequence") or []
        own = self._header.get("PerFrameFunctionalGroupsSequence") or []
        merged = self._header[:_PIXEL_DATA]
        merged.file_meta = self._header.file_meta
        for groups in (*shared[:1], *own[number : number + 1]):
            for name in _DISPLAY_GROUPS:
                for item in (groups.get(name) or [])[:1]:
                    merged.update(item)
        return merged


def patient_id(file: Path) -> str:
    """Even of a file whose pixels are damaged, so that its patient is not cleared without it."""
    header = _parsed(file, stop_before_pixels=True, specific_tags=["PatientID"])
    return str(header.get("PatientID") or "").strip()


def _pydicom() -> Any:
    return require("pydicom", "Reading DICOM")


def _parsed(file: Path, **options: Any) -> Any:
    lost_preamble = formats.head(file).startswith(b"DICM")
    source = io.BytesIO(bytes(128) + file.read_bytes()) if lost_preamble else file
    return _pydicom().dcmread(source, force=True, **options)


def _shown_size(header: Any) -> tuple[int, int]:
    """With square pixels. One side grows, so that no detail is lost."""
    spacings = (dicom_spacing.sides(header, tag) for tag in _SPACINGS)
    width, height = next(filter(None, spacings), (1, 1))
    if math.isclose(height, width, rel_tol=_SQUARE):
        return header.Columns, header.Rows
    unit = min(height, width)
    size = round(header.Columns * width / unit), round(header.Rows * height / unit)
    check_pixels(*size)
    return size


def _shown(values: np.ndarray, header: Any, version: int) -> np.ndarray:
    kind = header.PhotometricInterpretation
    if kind == "PALETTE COLOR":
        values = _pydicom().pixels.apply_color_lut(values, header)[..., :3]
        return stretch(values, 0, 255 if values.max() < 256 else 65535)
    if values.ndim == 3:
        is_deep = header.BitsStored == 16  # Programs say so of whatever they store in 16 bits.
        return stretch(values, 0, white(values, version) if is_deep else 2**header.BitsStored - 1)
    rescaled = _pydicom().pixels.apply_modality_lut(values, header)
    # Some programs add a rescaling that changes nothing, and 8 bits must stay as they are.
    is_plain = version > 1 and np.array_equal(rescaled, values)
    padding = _padding(values, header, version)
    grey = _windowed(values if is_plain else rescaled, ~padding, header, version)
    return np.where(padding, 0, 255 - grey if kind == "MONOCHROME1" else grey)


def _padding(values: np.ndarray, header: Any, version: int) -> np.ndarray:
    """True on the pixels that only fill the frame (C.7.5.1.1.2)."""
    tags = (header.get("PixelPaddingValue"), header.get("PixelPaddingRangeLimit"))
    # Some programs write a negative value as an unsigned one, and the cast undoes that.
    limits = np.array([tag for tag in tags if isinstance(tag, int)]).astype(values.dtype)
    is_declared = len(limits) > 0
    if not is_declared:
        limits = np.array([min(values.min(), _FAR_BELOW_AIR)])
    padding = (limits.min() <= values) & (values <= limits.max())
    tissue = values[~padding]
    if not padding.any() or not tissue.size:
        return np.zeros_like(padding)
    span = float(tissue.max()) - float(tissue.min())
    is_faint = 0 < span < _NEARLY_FLAT * (float(values.max()) - float(values.min()))
    has_window = header.get("WindowWidth") or header.get("VOILUTSequence")
    is_flattened = is_faint and not has_window and values.dtype != np.uint8
    # A value amid the tissue's, such as a CT's 0 for water, was declared by mistake.
    is_apart = limits.max() < tissue.min() or limits.min() > tissue.max()
    return padding & (is_apart and (is_flattened or (is_declared and version > 3)))


def _windowed(values: np.ndarray, is_tissue: np.ndarray, header: Any, version: int) -> np.ndarray:
    if header.get("WindowCenter") is not None and header.get("WindowWidth"):
        # Of several windows, viewers open the first.
        centre = float(np.ravel(header.WindowCenter)[0])
        width = float(np.ravel(header.WindowWidth)[0])
        function = header.get("VOILUTFunction")
        if function == "SIGMOID":
            return stretch(np.tanh(2 * (values - centre) / width), -1, 1)
        top = centre + width / 2 - (function != "LINEAR_EXACT")
        return stretch(values, centre - width / 2, top)
    if header.get("VOILUTSequence"):
        return _through_lut(values, header)
    if values.dtype == np.uint8:
        return values
    return stretch(values, *value_range(values[is_tissue], version))


def _through_lut(values: np.ndarray, header: Any) -> np.ndarray:
    """Many a LUT declares 16 bits and fills 8 or 12, so its entries have the last word."""
    apply = _pydicom().pixels.apply_voi
    count, first, declared = header.VOILUTSequence[0].LUTDescriptor
    entries = apply(first + np.arange(count or 2**16, dtype=np.int32), header)
    used = (int(entries.max()) - 1).bit_length()
    bits = declared if used == declared - 1 else used
    return stretch(apply(values.astype(np.int32), header), 0, 2**bits - 1)
