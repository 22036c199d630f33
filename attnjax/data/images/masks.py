"""A mask's pixels, however it was drawn and saved."""

import hashlib
import io
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from attnjax.data.images import decode, formats
from attnjax.data.images.limits import UnreadableError
from attnjax.errors import InputError
from attnjax.runtime import cache, storage

# Arrays, volumes and outlines: none says surely how its axes lie on a picture.
FOREIGN_SUFFIXES = (".nii", ".nrrd", ".mha", ".mhd", ".npy", ".npz", ".mat", ".h5", ".roi")
COPIES = "lesion-masks"  # The name of a folder of masks that attnjax wrote.
_LOSSY = (".jpg", ".jpeg", ".jfif", ".webp", ".avif", ".heic")
_NOISE = 32  # Grey levels by which lossy compression may miss.
_MOST_COLOURS = 6
_WHOLE_BORDER = 0.98


class Look(NamedTuple):
    is_drawn: bool  # Made of flat regions, as a mask is.
    is_solid: bool


class Marks(NamedTuple):
    """The shares of a mask, and of its border, that are marked."""

    area: float
    border: float

    @classmethod
    def of(cls, marked: np.ndarray) -> "Marks":
        return cls(float(marked.mean()), float(_border(marked).mean()))

    @property
    def is_inverted(self) -> bool:
        """A lesion that fills the frame leaves gaps at the border. This leaves them inside."""
        return self.border >= _WHOLE_BORDER and self.border > self.area


def decode_mask(file: Path) -> np.ndarray:
    """[h, w], true on the lesion."""
    marked = marked_pixels(file)
    return ~marked if Marks.of(marked).is_inverted and not is_copy(file) else marked


def marked_pixels(file: Path) -> np.ndarray:
    """[h, w], true where it is not black, whether that is the lesion or the background."""
    if is_foreign(file):
        raise UnreadableError("attnjax reads no masks in this format; convert it to PNG")
    values = _values(decode.open_upright(file, None, decode.VERSION)[0])
    if values.ndim == 2 and not np.count_nonzero((values != 0) & (values != 255)):
        return values > 0  # Most masks are so plain, and need none of the slower checks.
    if _has_many_shades(values) and not _is_drawn(values):
        raise UnreadableError("it has the many shades of a picture, and no plain background")
    if values.ndim == 3:
        values = _from_background(values)
    if _is_lossy(file) or _is_speckled(values) or _is_soft(values):
        return values > values.max() / 2
    if 0 < values.min() < values.max():  # With no black, the border tells the background.
        background = _background(values)
        return values == background if background == 255 else values != background
    return values > 0


def write_copy(lesion: np.ndarray, within: Path | None = None) -> Path:
    """A file below this folder or in the cache, which `decode_mask` reads as these pixels."""
    content = io.BytesIO()
    Image.fromarray(lesion).save(content, "PNG")
    folder = within / COPIES if within else cache.folder(COPIES)
    storage.make_folder(folder)
    file = folder / f"{hashlib.sha256(content.getvalue()).hexdigest()[:32]}.png"
    if not file.is_file():
        storage.write_bytes(file, content.getvalue())
    return file


def is_copy(file: Path) -> bool:
    return file.parent.name == COPIES


def is_foreign(file: Path) -> bool:
    is_array = file.name.lower().removesuffix(".gz").endswith(FOREIGN_SUFFIXES)
    return is_array or formats.is_dicom_segmentation(file)


def is_empty(file: Path) -> bool:
    """A file that cannot be read is not known to be."""
    try:
        return not marked_pixels(file).any()
    except InputError:
        return False


def look(file: Path) -> Look | None:
    """None for a file that cannot be read."""
    try:
        image, _ = decode.open_upright(file, 512, decode.VERSION)
    except InputError:
        return None
    # A photograph may be cut out too, so what shows counts, and not the transparency.
    values = _values(decode.from_array(image) if image.has_transparency_data else image)
    return Look(_is_drawn(values), bool((values == values[0, 0]).all()))


def is_photograph(file: Path) -> bool:
    """Whether it can be read, and has shades that no mask has."""
    found = look(file)
    return found is not None and not (found.is_drawn or found.is_solid)


def _values(image: Image.Image) -> np.ndarray:
    """[h, w] labels or [h, w, 3] colours."""
    if image.mode == "P" and not any((image.getpalette() or [0])[:3]):
        return np.asarray(image)  # The indices are the labels, whatever their colours.
    if image.mode == "1":
        return np.asarray(image.convert("L"))
    values = np.asarray(image.convert("RGBA") if image.mode in ("P", "LA", "CMYK") else image)
    if values.ndim == 2:
        return np.nan_to_num(values)
    is_cut_out = values.shape[2] == 4 and values[..., 3].min() == 0
    return values[..., 3] if is_cut_out else values[..., :3]


def _is_drawn(values: np.ndarray) -> bool:
    """Whether it is blank, of two colours, or made of flat patches on black."""
    if values.dtype == np.uint8 and _is_black_and_bright(values):
        return True
    labels = _labels(values)
    low = labels.min()
    high = labels.max()
    if low == high:
        return low == 0 or values.min() == 255
    if ((labels == low) | (labels == high)).all():
        return True
    inner = labels[:-1, :-1]
    is_flat = (inner == labels[1:, :-1]) | (inner == labels[:-1, 1:])
    shades, counts = np.unique(labels[::2, ::2], return_counts=True)
    is_on_black = shades[counts.argmax()] == 0 or (low == 0 and len(shades) <= _MOST_COLOURS)
    return bool(is_on_black and is_flat[inner != 0].sum() > 0.8 * np.count_nonzero(inner))


def _is_black_and_bright(values: np.ndarray) -> bool:
    """Whether other shades are no more than a soft edge or a JPEG would leave."""
    channels = np.atleast_3d(values)
    between = ((channels > _NOISE) & (channels < 255 - _NOISE)).any(axis=2)
    dark = channels.max(axis=2) <= _NOISE
    return 2 * between.sum() < min(dark.sum(), (~dark & ~between).sum())


def _has_many_shades(values: np.ndarray) -> bool:
    sample = values[:: 1 + len(values) // 64, :: 1 + values.shape[1] // 64]
    coarse = sample // 8 if sample.dtype == np.uint8 else sample
    counts = np.unique(_labels(coarse), return_counts=True)[1]
    return bool(np.sort(counts)[-_MOST_COLOURS:].sum() < 0.5 * counts.sum())


def _labels(values: np.ndarray) -> np.ndarray:
    """One number for each colour."""
    return values if values.ndim == 2 else values @ np.array([2**16, 2**8, 1], np.int32)


def _border(values: np.ndarray) -> np.ndarray:
    return np.concatenate([values[0], values[-1], values[:, 0], values[:, -1]])


def _background(values: np.ndarray) -> np.ndarray:
    border = np.sort(_border(values), axis=0)
    return border[len(border) // 2]


def _from_background(colours: np.ndarray) -> np.ndarray:
    """How far each pixel is from black or, under a colour map, from the colour of the border."""
    brightness = colours.max(axis=2)
    background = _background(colours).astype(np.int16)
    if background.min() >= 255 - _NOISE and brightness.min() > _NOISE:  # Colour on white.
        return colours.min(axis=2)
    # Some colour maps start a hair from black. A light grey is no colour map's start.
    is_dark = background.max() <= _NOISE
    is_grey = np.ptp(background) <= (0 if is_dark else _NOISE // 4)
    if is_grey or (not is_dark and np.mean(brightness == 0) > 0.01):
        return brightness
    distance = np.abs(colours - background).max(axis=2)
    return (distance if distance.max() > _NOISE else np.zeros_like(distance)).astype(np.uint8)


def _is_lossy(file: Path) -> bool:
    return file.suffix.lower() in _LOSSY and formats.head(file)[12:16] != b"VP8L"


def _is_soft(values: np.ndarray) -> bool:
    """Whether it holds probabilities, and not labels."""
    return values.dtype.kind == "f" and bool((values != values.round()).any())


def _is_speckled(values: np.ndarray) -> bool:
    """Whether its faint pixels are what a JPEG left behind: each shade strewn in many specks.

    A low label forms patches, and an instance's number only one.
    """
    if values.dtype != np.uint8 or values.max() < 2 * _NOISE:
        return False
    inner = values[:-1, :-1]
    faint = (inner > 0) & (inner < _NOISE)
    flat = (inner == values[1:, :-1]) & (inner == values[:-1, 1:])
    shades = np.unique(inner[faint])
    if len(shades) <= 2 or flat[faint].mean() >= 0.5:
        return False
    specks = [(values == shade).view(np.uint8) for shade in shades[:3]]
    return sum(cv2.connectedComponents(each)[0] - 1 for each in specks) > 6
