"""The one decoder: any supported file or array to upright 8-bit RGB, stretched to a square."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageOps, ImageSequence

from attnjax.data.images import dicom, formats, levels
from attnjax.data.images.limits import (
    MAX_PIXELS,
    ClipError,
    UnreadableError,
    check_file_size,
    check_pixels,
)
from attnjax.errors import InputError, require

VERSION = levels.VERSION
_ORIENTATION = 0x0112
_ANIMATED = ("GIF", "PNG", "WEBP", "AVIF", "FLI")  # In other formats, more frames are previews.
_USUAL_FRAME_MS = 100

Size = tuple[int, int]  # width, height


def working_side(size: int) -> int:
    """Large images are first shrunk to this, so that one cached copy serves every usual size."""
    return 512 if size <= 512 else 1024


def decode(file: Path, side: int, version: int = VERSION) -> tuple[Image.Image, Size]:
    """The picture, at most `side` pixels in each direction, and its full upright size."""
    image, size = open_upright(file, side, version)
    return shrink(levels.to_rgb(image, version), side), size


def shrink(image: Image.Image, side: int) -> Image.Image:
    return image.resize(
        (min(image.width, side), min(image.height, side)), Image.Resampling.BILINEAR
    )


def square(image: Image.Image, size: int) -> np.ndarray:
    return np.asarray(image.resize((size, size), Image.Resampling.BILINEAR))


def from_array(array: Any, version: int = VERSION) -> Image.Image:
    """[h, w] or [h, w, 1, 3 or 4]: integers, or floats from 0 to 1 or from 0 to 255."""
    if isinstance(array, Image.Image):
        return levels.to_rgb(ImageOps.exif_transpose(array), version)
    array = np.asarray(array)
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    shaped = array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (3, 4))
    if not shaped or not array.size or array.dtype.kind not in "buif":
        raise UnreadableError(f"expected numbers of shape [h, w] or [h, w, 3], not {array.shape}")
    if not (np.isfinite(array).all() and 0 <= array.min() <= array.max() < 2**16):
        raise UnreadableError("expected plain pixel values, with no normalisation and no NaN")
    return levels.to_rgb(Image.fromarray(levels.to_8_bits(array, version)), version)


def open_upright(file: Path, side: int | None, version: int) -> tuple[Image.Image, Size]:
    """The picture in its own mode, with at least `side` pixels a side, and its full size."""
    with _decoding(file):
        if _is_dicom(file):
            picture = Image.fromarray(dicom.read_dicom(file, version))
            return picture, picture.size
        with _opened(file) as image:
            _check_single(image)
            if image.format not in ("JPEG", "MPO"):
                is_deep = image.mode in ("RGB", "RGBA") and ";16" in str(image.tile[:1])
                upright = ImageOps.exif_transpose(image)
                return _deep_colour(file, upright, version) if is_deep else upright, upright.size
            width, height = image.size
            turned = image.getexif().get(_ORIENTATION) in (5, 6, 7, 8)
            if side:
                image.draft(None, (side, side))  # JPEG decodes at 1/2 to 1/8 scale for far less.
            return ImageOps.exif_transpose(image), (height, width) if turned else (width, height)


def is_clip(file: Path) -> bool:
    """Whether it is a cine loop or an animation. A file that cannot be opened is neither."""
    try:
        with _decoding(file):
            if _is_dicom(file):
                return dicom.frame_count(file) > 1
            with _opened(file) as image:
                return _is_animated(image)
    except InputError:
        return False


def frames(file: Path, version: int = VERSION) -> Iterator[tuple[float, Image.Image]]:
    """Seconds from the start of a cine loop or an animation, and each frame."""
    with _decoding(file):
        if _is_dicom(file):
            for time, pixels in dicom.frames(file, version):
                yield time, Image.fromarray(pixels).convert("RGB")
            return
        with _opened(file) as image:
            milliseconds = 0
            for frame in ImageSequence.Iterator(image):
                yield milliseconds / 1000, from_array(frame, version)
                milliseconds += frame.info.get("duration") or _USUAL_FRAME_MS


@contextlib.contextmanager
def _decoding(file: Path) -> Iterator[None]:
    check_file_size(file)
    try:
        yield
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise UnreadableError(f"it is over the limit of {MAX_PIXELS:,} pixels") from None
    except Image.UnidentifiedImageError:
        raise UnreadableError("it is no image in a format that attnjax reads") from None
    except Exception as error:  # Codecs report a damaged file in every possible way.
        raise UnreadableError(" ".join(str(error).split()) or type(error).__name__) from error


def _is_dicom(file: Path) -> bool:
    return formats.is_dicom(formats.head(file))


def _opened(file: Path) -> Any:
    if formats.is_heif(formats.head(file)):
        require("pillow_heif", "Reading HEIC").register_heif_opener()
        return Image.open(file, formats=["HEIF"])
    return Image.open(file, formats=formats.pillow_formats())


def _is_animated(image: Any) -> bool:
    return image.format in _ANIMATED and image.is_animated


def _check_single(image: Any) -> None:
    check_pixels(*(size := image.size))
    if _is_animated(image):
        raise ClipError(image.n_frames)
    if image.format == "TIFF" and image.n_frames > 1:
        image.seek(1)
        if image.size == size:  # A smaller page is only a preview.
            raise UnreadableError("it is a stack of pages; save the one to use by itself")
        image.seek(0)


def _deep_colour(file: Path, high_bytes: Image.Image, version: int) -> Image.Image:
    """Of 16-bit colour Pillow keeps the high bytes, which are nearly black if 12 bits are used."""
    flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH  # With these OpenCV turns it upright too.
    values = cv2.imdecode(np.fromfile(file, np.uint8), flags)
    if values is None or values.dtype != np.uint16 or levels.white(values, version) == 65535:
        return high_bytes
    image = Image.fromarray(levels.to_8_bits(values[..., ::-1], version))
    image.info = high_bytes.info
    return image
