"""The one decoder: any supported file or array to upright 8-bit RGB, stretched to a square."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from attnjax.data.images.dicom import read_dicom
from attnjax.data.images.levels import to_8_bits, to_rgb
from attnjax.data.images.limits import MAX_PIXELS, UnreadableError, check_file_size, check_pixels
from attnjax.errors import InputError, require

VERSION = 1  # Of how files become pixels. A model keeps the one that it was trained with.
_HEIF = (".heic", ".heif")
_DICOM = (".dcm", ".dicom")
_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".webp", *_HEIF, *_DICOM)
_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP")
_ORIENTATION = 0x0112

Size = tuple[int, int]  # width, height


def is_image(file: Path) -> bool:
    suffix = file.suffix.lower()
    if suffix in _SUFFIXES:
        return True
    # Scanners often name DICOM files IM0001 or 1.2.840.1.
    bare = (not suffix or suffix[1:].isdigit()) and file.name != "DICOMDIR"
    return bare and file.is_file() and _head(file)[128:] == b"DICM"


def working_side(size: int) -> int:
    """Large images are first shrunk to this, so that one cached copy serves every usual size."""
    return 512 if size <= 512 else 1024


def decode(file: Path, side: int) -> tuple[Image.Image, Size]:
    """The picture, at most `side` pixels in each direction, and its full upright size."""
    image, size = _open(file, side)
    return shrink(to_rgb(image), side), size


def shrink(image: Image.Image, side: int) -> Image.Image:
    return image.resize(
        (min(image.width, side), min(image.height, side)), Image.Resampling.BILINEAR
    )


def square(image: Image.Image, size: int) -> np.ndarray:
    return np.asarray(image.resize((size, size), Image.Resampling.BILINEAR))


def from_array(array: Any) -> Image.Image:
    """[h, w] or [h, w, 1, 3 or 4]: integers, or floats from 0 to 1 or from 0 to 255."""
    if isinstance(array, Image.Image):
        return to_rgb(ImageOps.exif_transpose(array))
    array = np.asarray(array)
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    shaped = array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (3, 4))
    if not shaped or not array.size or array.dtype.kind not in "buif":
        raise UnreadableError(f"expected numbers of shape [h, w] or [h, w, 3], not {array.shape}")
    if not (np.isfinite(array).all() and 0 <= array.min() <= array.max() < 2**16):
        raise UnreadableError("expected plain pixel values, with no normalisation and no NaN")
    return to_rgb(Image.fromarray(to_8_bits(array)))


def decode_mask(file: Path) -> np.ndarray:
    """[h, w], true on the lesion."""
    image, _ = _open(file, None)
    if image.mode == "P" and not any((image.getpalette() or [0])[:3]):
        return np.asarray(image) > 0  # The indices are the labels, whatever their colours.
    values = np.asarray(image.convert("RGBA") if image.mode in ("P", "LA", "CMYK") else image)
    if values.ndim == 3:
        cut_out = values.shape[2] == 4 and values[..., 3].min() == 0
        values = values[..., 3] if cut_out else values[..., :3].max(axis=2)
    # Lossy compression leaves faint noise around the shape.
    lossy = file.suffix.lower() in (".jpg", ".jpeg", ".webp")
    return values > (values.max() // 2 if lossy else 0)


def _head(file: Path) -> bytes:
    with file.open("rb") as stream:
        return stream.read(132)


def _open(file: Path, side: int | None) -> tuple[Image.Image, Size]:
    check_file_size(file)
    try:
        head = _head(file)
        if head[128:] == b"DICM" or file.suffix.lower() in _DICOM:
            image = Image.fromarray(read_dicom(file))
            return image, image.size
        if head[4:8] == b"ftyp" and head[8:10] in (b"he", b"mi"):
            require("pillow_heif", "Reading HEIC").register_heif_opener()
            return _open_with_pillow(file, side, ("HEIF",))
        return _open_with_pillow(file, side, _FORMATS)
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise UnreadableError(f"it is over the limit of {MAX_PIXELS:,} pixels") from None
    except Image.UnidentifiedImageError:
        raise UnreadableError("it is no JPEG, PNG, TIFF, BMP, WebP, HEIC or DICOM image") from None
    except Exception as error:  # Codecs report a damaged file in every possible way.
        raise UnreadableError(" ".join(str(error).split()) or type(error).__name__) from error


def _open_with_pillow(
    file: Path, side: int | None, formats: tuple[str, ...]
) -> tuple[Image.Image, Size]:
    with Image.open(file, formats=formats) as image:
        width, height = image.size
        check_pixels(width, height)
        if image.format == "TIFF" and getattr(image, "n_frames", 1) > 1:
            image.seek(1)
            if image.size == (width, height):  # A smaller page is only a preview.
                raise UnreadableError("it is a stack of pages; save the one to use by itself")
            image.seek(0)
        if image.format not in ("JPEG", "MPO"):
            upright = ImageOps.exif_transpose(image)
            return upright, upright.size
        turned = image.getexif().get(_ORIENTATION) in (5, 6, 7, 8)
        if side:
            image.draft(None, (side, side))  # JPEG decodes at 1/2 to 1/8 scale for far less.
        return ImageOps.exif_transpose(image), (height, width) if turned else (width, height)
