"""From pixel values of any depth, mode and colour profile to 8-bit sRGB."""

import functools
import io
import itertools

import numpy as np
from PIL import Image, ImageCms

# Of how files become pixels. A model keeps the one that it was trained with: an older version gets
# only those corrections without which its picture is plainly wrong.
VERSION = 4
_DEPTHS = (255, 4095, 65535)
_STRAY_SHARE = 0.001  # Of the pixels: hot ones and burned-in marks, which say nothing of the scale.
_SURE_SHARE = 0.02
_ROUNDING = 2  # Levels by which the many profiles for sRGB differ.


def to_rgb(image: Image.Image, version: int) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion clips these at 255.
        return Image.fromarray(to_8_bits(np.asarray(image), version)).convert("RGB")
    profile = image.info.get("icc_profile")
    if image.has_transparency_data:
        black = Image.new("RGBA", image.size, "black")
        image = Image.alpha_composite(black, image.convert("RGBA")).convert("RGB")
    if image.mode != "CMYK" and (image.mode != "L" or version == 1):
        image = image.convert("RGB")
    transform = _to_srgb(profile, image.mode) if isinstance(profile, bytes) else None
    return transform.apply(image) if transform else image.convert("RGB")


def to_8_bits(values: np.ndarray, version: int) -> np.ndarray:
    """Scales by the bit depth that the values use, so that like images stay alike."""
    if values.dtype == np.uint8:
        return values
    whole = values.dtype.kind in "ui"
    values = np.nan_to_num(values.astype(np.float32))
    if values.min() < 0 or values.max() > _DEPTHS[-1]:
        low, high = value_range(values, version)
        return stretch(values, min(low, 0), high)
    return stretch(values, 0, 1 if not whole and values.max() <= 1 else white(values, version))


def white(values: np.ndarray, version: int) -> float:
    """The top of the 8, 12 or 16 bits that the values use."""
    peaks = values.max(axis=2) if values.ndim == 3 else values
    strays = max(1, _STRAY_SHARE * peaks.size)
    top = float(_DEPTHS[0])
    for shallow, deep in itertools.pairwise(_DEPTHS):
        beyond = np.count_nonzero(peaks > shallow) - strays
        if beyond <= 0:
            break
        # A ramp, because on any step there is a picture that one more pixel tips over.
        sureness = 1 if version == 1 else min(beyond / (_SURE_SHARE * peaks.size), 1)
        top = deep if sureness == 1 else top * (deep / top) ** sureness
    return top


def value_range(values: np.ndarray, version: int) -> tuple[float, float]:
    """The least and the greatest value, less a few that lie far from all others."""
    low, high = np.quantile(values, [_STRAY_SHARE, 1 - _STRAY_SHARE], method="nearest").tolist()
    if margin := (high - low) * (2 if version == 1 else 0.25):
        values = values[(values >= low - margin) & (values <= high + margin)]
    return float(values.min()), float(values.max())


def stretch(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """`low` to 0 and `high` to 255."""
    scaled = (values.astype(np.float32) - low) * (255 / max(high - low, 1e-6))
    return np.clip(scaled, 0, 255).round().astype(np.uint8)


@functools.lru_cache(16)
def _to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None for sRGB itself and, as in a viewer, for a profile that is broken or does not fit."""
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        shared_by_threads = ImageCms.Flags.NOCACHE
        srgb = ImageCms.createProfile("sRGB")
        transform = ImageCms.buildTransform(source, srgb, mode, "RGB", flags=shared_by_threads)
    except (OSError, ImageCms.PyCMSError):
        return None
    # A profile's name may say sRGB and its numbers otherwise, so some colours are tried.
    colours = np.array([list(itertools.product(range(15, 256, 48), repeat=3))], np.uint8)
    probe = Image.fromarray(colours).convert(mode)
    change = np.asarray(transform.apply(probe), int) - np.asarray(probe.convert("RGB"))
    return transform if np.abs(change).max() > _ROUNDING else None
