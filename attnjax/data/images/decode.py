"""The one decoder: any supported file or array to upright 8-bit RGB, stretched to a square."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageOps, ImageSequence

from attnjax.data.images import formats, levels, limits
from attnjax.data.images.dicom import Dicom
from attnjax.data.images.limits import ClipError, UnreadableError
from attnjax.errors import InputError, require

VERSION = levels.VERSION
_ORIENTATION = 0x0112
_SUBFILE_TYPE = 0x00FE
_REDUCED_OR_MASK = 0b101
_ANIMATED = ("GIF", "PNG", "WEBP", "AVIF", "FLI")  # In other formats, more frames are previews.
_USUAL_FRAME_MS = 100

Size = tuple[int, int]  # width, height


class Pixels(NamedTuple):
    """An image as a model takes it."""

    square: np.ndarray  # uint8 [size, size, 3]: the whole image, stretched.
    # For a second look: gives [h, w, 3] in more detail, perhaps stretched too. Else `square` does.
    detail: Callable[[], np.ndarray] | None = None
    aspect: float = 1.0  # The original's width over its height.

    @classmethod
    def of(cls, picture: Image.Image, original: Size, size: int) -> "Pixels":
        return cls(square(picture, size), lambda: np.asarray(picture), original[0] / original[1])


def working_side(size: int) -> int:
    """Large images are first shrunk to this, so that one cached copy serves every usual size."""
    return 512 if size <= 512 else 1024


def decode(file: Path, side: int, version: int = VERSION) -> tuple[Image.Image, Size]:
    """The picture, at most `side` pixels in each direction, and its full upright size."""
    image, size = decode_grey_or_rgb(file, side, version)
    return image.convert("RGB"), size


def decode_grey_or_rgb(file: Path, side: int, version: int) -> tuple[Image.Image, Size]:
    """The same, but plain grey stays in one channel, which is resized in a third of the time."""
    image, size = open_upright(file, side, version)
    is_plain = not (image.has_transparency_data or image.info.get("icc_profile"))
    if not (is_plain and image.mode in ("L", "RGB")):
        image = levels.to_rgb(image, version)
    return shrink(image, side), size


def shrink(image: Image.Image, side: int) -> Image.Image:
    size = min(image.width, side), min(image.height, side)
    return image if size == image.size else image.resize(size, Image.Resampling.BILINEAR)


def square(image: Image.Image, size: int, mode: str = "RGB") -> np.ndarray:
    return np.asarray(image.resize((size, size), Image.Resampling.BILINEAR).convert(mode))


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
        if is_dicom(file):
            picture = Dicom(file).picture(version)
            return picture, picture.size
        with _opened(file) as image:
            _seek_picture(image)
            if image.format not in ("JPEG", "MPO"):
                is_deep = image.mode in ("RGB", "RGBA") and ";16" in str(image.tile[:1])
                upright = ImageOps.exif_transpose(image)
                if is_deep:
                    upright = _deep_colour(file, image.tell(), upright, version)
                return upright, upright.size
            size = _upright_size(image)
            if side:
                image.draft(None, (side, side))  # JPEG decodes at 1/2 to 1/8 scale for far less.
            return ImageOps.exif_transpose(image), size


def stored_size(file: Path) -> Size:
    """The upright size in the file's own pixels, which users' boxes and masks count in."""
    with _decoding(file):
        if is_dicom(file):
            return Dicom(file).sizes()[0]
        with _opened(file) as image:
            _seek_picture(image)
            return _upright_size(image)


def pixel_stretch(file: Path) -> tuple[float, float]:
    """The factors from stored pixels to shown ones: 1, unless a DICOM file's are not square."""
    if is_dicom(file):
        with contextlib.suppress(UnreadableError), _decoding(file):  # Decoding it reports that.
            stored, shown = Dicom(file).sizes()
            return shown[0] / stored[0], shown[1] / stored[1]
    return 1, 1


def is_clip(file: Path) -> bool:
    """Whether it is a cine loop or an animation. A file that cannot be opened is neither."""
    try:
        with _decoding(file):
            if is_dicom(file):
                return Dicom(file).frame_count > 1
            with _opened(file) as image:
                return _is_animated(image)
    except InputError:
        return False


def frames(file: Path, version: int = VERSION) -> Iterator[tuple[float, Image.Image]]:
    """Seconds from the start of a cine loop or an animation, and each frame."""
    with _decoding(file):
        if is_dicom(file):
            for time, picture in Dicom(file).frames(version):
                yield time, picture.convert("RGB")
            return
        with _opened(file) as image:
            milliseconds = 0
            for frame in ImageSequence.Iterator(image):
                yield milliseconds / 1000, from_array(frame, version)
                milliseconds += frame.info.get("duration") or _USUAL_FRAME_MS


@contextlib.contextmanager
def _decoding(file: Path) -> Iterator[None]:
    limits.check_file_size(file)
    try:
        yield
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise UnreadableError(f"it is over the limit of {limits.MAX_PIXELS:,} pixels") from None
    except Image.UnidentifiedImageError:
        raise UnreadableError("it is no image in a format that attnjax reads") from None
    except Exception as error:  # Codecs report a damaged file in every possible way.
        raise UnreadableError(" ".join(str(error).split()) or type(error).__name__) from error


def is_dicom(file: Path) -> bool:
    return formats.is_dicom(formats.head(file))


def _opened(file: Path) -> Any:
    if formats.is_heif(formats.head(file)):
        require("pillow_heif", "Reading HEIC").register_heif_opener()
        return Image.open(file, formats=["HEIF"])
    return Image.open(file, formats=formats.pillow_formats())


def _is_animated(image: Any) -> bool:
    return image.format in _ANIMATED and image.is_animated


def _upright_size(image: Any) -> Size:
    # Pillow has turned a TIFF's size already.
    is_turned = image.format != "TIFF" and image.getexif().get(_ORIENTATION) in (5, 6, 7, 8)
    return (image.height, image.width) if is_turned else image.size


def _seek_picture(image: Any) -> None:
    """Goes to the file's one picture, or raises if it has several."""
    if image.format == "TIFF" and image.n_frames > 1:
        image.seek(_full_page(image))
    limits.check_pixels(*image.size)
    if _is_animated(image):
        raise ClipError(image.n_frames)


def _full_page(image: Any) -> int:
    """Smaller pages are previews, wherever they stand and whether or not they are tagged so."""
    ranks = []
    for number in range(image.n_frames):
        image.seek(number)
        is_full = not image.tag_v2.get(_SUBFILE_TYPE, 0) & _REDUCED_OR_MASK
        ranks.append((is_full, image.width * image.height))
    if ranks.count(max(ranks)) > 1:
        raise UnreadableError("it is a stack of pages; save the one to use by itself")
    return ranks.index(max(ranks))


def _deep_colour(file: Path, page: int, high_bytes: Image.Image, version: int) -> Image.Image:
    """Of 16-bit colour Pillow keeps the high bytes, which are nearly black if 12 bits are used."""
    flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH  # With these OpenCV turns it upright too.
    _, pages = cv2.imdecodemulti(np.fromfile(file, np.uint8), flags, range=(page, page + 1))
    values = pages[0] if pages else None
    if values is None or values.dtype != np.uint16 or levels.white(values, version) == 65535:
        return high_bytes
    image = Image.fromarray(levels.to_8_bits(values[..., ::-1], version))
    image.info = high_bytes.info
    return image
