"""From pixel values of any depth and mode to 8-bit RGB."""

import numpy as np
from PIL import Image


def to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion clips these at 255.
        return Image.fromarray(to_8_bits(np.asarray(image))).convert("RGB")
    if not image.has_transparency_data:
        return image.convert("RGB")
    image = image.convert("RGBA")
    return Image.alpha_composite(Image.new("RGBA", image.size, "black"), image).convert("RGB")


def to_8_bits(values: np.ndarray) -> np.ndarray:
    """Scales by the bit depth that the values use, so that like images stay alike."""
    if values.dtype == np.uint8:
        return values
    whole, values = values.dtype.kind in "ui", np.nan_to_num(values.astype(np.float32))
    low, high = min(values.min(), 0), values.max()
    tops = [top for top in (255 if whole else 1, 255, 4095, 65535) if high <= top and low == 0]
    return stretch(values, low, tops[0] if tops else high)


def stretch(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """`low` to 0 and `high` to 255."""
    scaled = (values.astype(np.float32) - low) * (255 / max(high - low, 1e-6))
    return np.clip(scaled, 0, 255).round().astype(np.uint8)
