"""Pictures for the browser. Each is made from bare pixels, so no EXIF or DICOM tag survives."""

import base64
import io
from pathlib import Path

import cv2
import matplotlib
import numpy as np
from PIL import Image

from attnjax.data.images import decode
from attnjax.data.records import Outline
from attnjax.model import lesions
from attnjax.report.pictures import bare

LONGEST_SIDE = 4096  # The page stretches a picture to its original's size.
_TRACED = 768  # The side at which an outline is traced.


def original(file: Path, decoding: int, side: int = LONGEST_SIDE) -> bytes:
    return jpeg(decode.decode(file, side, decoding)[0])


def jpeg(picture: Image.Image) -> bytes:
    content = io.BytesIO()
    bare(picture).save(content, "JPEG", quality=95, subsampling=0)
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


def rings(mask: np.ndarray, size: decode.Size) -> list[Outline]:
    """A polygon for each lesion in a mask of any size, in the pixels of an image of `size`."""
    small = cv2.resize(mask.view(np.uint8) * np.uint8(255), (_TRACED,) * 2) > 127
    edges = (cv2.approxPolyDP(edge, 0.7, True)[:, 0] for edge in lesions.each(small))
    scaled = (((edge + 0.5) * size / _TRACED).round(1) for edge in edges if len(edge) > 2)
    return [(tuple(edge.ravel().tolist()),) for edge in scaled]


def _png(pixels: np.ndarray) -> str:
    content = io.BytesIO()
    Image.fromarray(pixels).save(content, "PNG", compress_level=1)
    return f"data:image/png;base64,{base64.b64encode(content.getvalue()).decode()}"
