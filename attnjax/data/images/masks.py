"""A mask's pixels, however it was drawn and saved."""

from pathlib import Path

import numpy as np
from PIL import Image

from attnjax.data.images import decode
from attnjax.errors import InputError

_LOSSY = (".jpg", ".jpeg", ".jfif", ".webp", ".avif", ".heic")
_NOISE = 32  # Grey levels by which lossy compression may miss.
_MOST_COLOURS = 6


def decode_mask(file: Path) -> np.ndarray:
    """[h, w], true on the lesion."""
    image, _ = decode.open_upright(file, None, decode.VERSION)
    if image.mode == "P" and not any((image.getpalette() or [0])[:3]):
        return np.asarray(image) > 0  # The indices are the labels, whatever their colours.
    values = np.asarray(image.convert("RGBA") if image.mode in ("P", "LA", "CMYK") else image)
    if values.ndim == 3:
        cut_out = values.shape[2] == 4 and values[..., 3].min() == 0
        values = values[..., 3] if cut_out else _from_background(values[..., :3])
    is_noisy = file.suffix.lower() in _LOSSY or _is_speckled(values)
    return values > (values.max() // 2 if is_noisy else 0)


def is_photograph(file: Path) -> bool:
    """Whether it has too many shades to be a mask."""
    try:
        image, _ = decode.open_upright(file, 256, decode.VERSION)
    except InputError:
        return False
    sample = np.asarray(decode.from_array(image).resize((64, 64), Image.Resampling.NEAREST))
    counts = np.unique(sample.reshape(-1, 3) // 8, axis=0, return_counts=True)[1]
    return bool(np.sort(counts)[-_MOST_COLOURS:].sum() < 0.8 * counts.sum())


def _from_background(colours: np.ndarray) -> np.ndarray:
    """How far each pixel is from black or, under a colour map, from the colour of the border."""
    brightness = colours.max(axis=2)
    border = np.concatenate([colours[0], colours[-1], colours[:, 0], colours[:, -1]])
    background = np.sort(border, axis=0)[len(border) // 2].astype(np.int16)
    # Some colour maps start a hair from black. A light grey is no colour map's start.
    is_dark = background.max() <= _NOISE
    is_grey = np.ptp(background) <= (0 if is_dark else _NOISE // 4)
    if is_grey or (not is_dark and np.mean(brightness == 0) > 0.01):
        return brightness
    distance = np.abs(colours - background).max(axis=2)
    return distance if distance.max() > _NOISE else np.zeros_like(distance)


def _is_speckled(values: np.ndarray) -> bool:
    """Whether its faint pixels are what a JPEG left behind. Those of a low label form patches."""
    if values.max() < 2 * _NOISE:
        return False
    inner = values[:-1, :-1]
    faint = (inner > 0) & (inner < _NOISE)
    flat = (inner == values[1:, :-1]) & (inner == values[:-1, 1:])
    return len(np.unique(inner[faint])) > 2 and flat[faint].mean() < 0.5
