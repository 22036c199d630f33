"""Pictures for the browser. Each is made from bare pixels, so no EXIF or DICOM tag survives."""

import base64
import io
from collections.abc import Iterable
from pathlib import Path

import cv2
import matplotlib
import numpy as np
from PIL import Image

from attnjax.data.images import decode, marks
from attnjax.data.records import Outline, Record
from attnjax.model import lesions
from attnjax.model.core import FINDING
from attnjax.model.forward import Reading
from attnjax.report.pictures import bare

LONGEST_SIDE = 4096  # The page stretches a picture to its original's size.
_TRACED = 768  # The side at which an outline is traced.

Heat = dict[str, str]  # Each of several findings has a map. The shared one has no name.


def original(file: Path, decoding: int, side: int = LONGEST_SIDE) -> bytes:
    return jpeg(decode.decode(file, side, decoding)[0])


def jpeg(picture: Image.Image) -> bytes:
    content = io.BytesIO()
    bare(picture).save(content, "JPEG", quality=95, subsampling=0)
    return content.getvalue()


def heat(reading: Reading) -> Heat:
    of_findings = {
        name.removeprefix(FINDING): _coloured(
            cv2.resize(seen.astype(np.float32), reading.attention.shape)
        )
        for name, seen in reading.maps.items()
        if name.startswith(FINDING)
    }
    return {"": _coloured(reading.attention)} | of_findings


def marked(record: Record) -> list[Outline]:
    """The edges of the mask or the outlines that an image came with, those of holes too."""
    if not record.is_outlined:
        return []
    mask = marks.outlined(record, (_TRACED,) * 2).astype(np.uint8)
    edges, _ = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    return _polygons((edge[:, 0] for edge in edges), (record.width, record.height))


def predicted(reading: Reading, size: decode.Size) -> list[Outline]:
    return rings(lesions.mask(reading.outline, (_TRACED,) * 2), size)


def rings(mask: np.ndarray, size: decode.Size) -> list[Outline]:
    """A polygon for each lesion in a mask of any size, in the pixels of an image of `size`."""
    small = cv2.resize(mask.view(np.uint8) * np.uint8(255), (_TRACED,) * 2) > 127
    return _polygons(lesions.each(small), size)


def _polygons(traced: Iterable[np.ndarray], size: decode.Size) -> list[Outline]:
    edges = (cv2.approxPolyDP(edge, 0.7, True)[:, 0] for edge in traced)
    scaled = (((edge + 0.5) * size / _TRACED).round(1) for edge in edges if len(edge) > 2)
    return [(tuple(edge.ravel().tolist()),) for edge in scaled]


def _coloured(attention: np.ndarray) -> str:
    """In viridis, which colour-blind eyes can rank and no tissue resembles. Cold is clear."""
    levels = attention / max(float(attention.max()), 1e-12)
    pixels = matplotlib.colormaps["viridis"](levels, bytes=True)
    pixels[..., 3] = 255 * np.clip(2.5 * levels, 0, 1)
    content = io.BytesIO()
    Image.fromarray(pixels).save(content, "PNG", compress_level=1)
    return f"data:image/png;base64,{base64.b64encode(content.getvalue()).decode()}"
