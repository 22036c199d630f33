"""Pictures for the browser. Each is made from bare pixels, so no EXIF or DICOM tag survives."""

import base64
import io
from pathlib import Path

import cv2
import matplotlib
import numpy as np
from PIL import Image

from attnjax.data.images import decode
from attnjax.report.pictures import bare

LONGEST_SIDE = 4096  # The page stretches a picture to its original's size.


def original(file: Path, decoding: int, side: int = LONGEST_SIDE) -> bytes:
    return jpeg(decode.decode(file, side, decoding)[0])


def jpeg(picture: Image.Image) -> bytes:
    bare(picture).save(content := io.BytesIO(), "JPEG", quality=95, subsampling=0)
    return content.getvalue()


def heat(attention: np.ndarray) -> str:
    """In viridis, which colour-blind eyes can rank and no tissue resembles. Cold is clear."""
    levels = attention / max(float(attention.max()), 1e-12)
    pixels = matplotlib.colormaps["viridis"](levels, bytes=True)
    pixels[..., 3] = 255 * np.clip(2.5 * levels, 0, 1)
    return _png(pixels)


def outline(mask: np.ndarray) -> str:
    edge = cv2.morphologyEx(mask, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8))
    return _png(np.dstack([np.full((*mask.shape, 3), 255, np.uint8), edge]))


def _png(pixels: np.ndarray) -> str:
    Image.fromarray(pixels).save(content := io.BytesIO(), "PNG", compress_level=1)
    return f"data:image/png;base64,{base64.b64encode(content.getvalue()).decode()}"
