"""Overlays, boxes and sheets. Each is built from bare pixels, so no EXIF or DICOM tag survives."""

import base64
import functools
import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from attnjax.data.records import Box, Record
from attnjax.runtime import storage

TILE = 256
_MARK = (0, 255, 200)  # Far from both tissue and the colour map.
PREDICTED = (255, 255, 255)


def bare(picture: Image.Image) -> Image.Image:
    return Image.fromarray(np.asarray(picture))


def tile(picture: Image.Image, size: tuple[int, int]) -> Image.Image:
    """The picture in the proportions of `size`, with its longer side a tile long."""
    width, height = (max(1, round(side * TILE / max(size))) for side in size)
    return bare(picture.resize((width, height), Image.Resampling.BICUBIC))


def heat(values: np.ndarray, size: tuple[int, int]) -> Image.Image:
    """Values from 0 to 1 in inferno, a perceptually uniform map whose top is its brightest."""
    levels = cv2.resize(np.asarray(values, np.float32), size, interpolation=cv2.INTER_LINEAR)
    return Image.fromarray(_palette()[(255 * levels.clip(0, 1)).astype(np.uint8)])


def overlay(picture: Image.Image, attention: np.ndarray) -> Image.Image:
    # On grey, or red tissue would pass for heat.
    grey = bare(picture).convert("L").convert("RGB")
    return Image.blend(grey, heat(attention / max(attention.max(), 1e-12), picture.size), 0.55)


def with_boxes(
    picture: Image.Image, boxes: Iterable[Box], size: tuple[int, int], colour: Any = _MARK
) -> Image.Image:
    """`size` is that of the image on which the boxes were drawn."""
    picture = bare(picture)
    draw = ImageDraw.Draw(picture)
    scale = np.tile(np.divide(picture.size, size), 2)
    for box in boxes:
        left, top, right, bottom = np.multiply(box, scale).tolist()
        corners = left, top, max(left, right - 1), max(top, bottom - 1)
        draw.rectangle(corners, outline=colour, width=max(2, max(picture.size) // 300))
    return picture


def marked(picture: Image.Image, record: Record, mask: np.ndarray | None) -> Image.Image:
    """The picture with the outline of its record's mask, or else with its boxes."""
    if mask is None:
        return with_boxes(picture, record.boxes, (record.width, record.height))
    return with_outline(picture, mask, _MARK)


def with_outline(picture: Image.Image, mask: np.ndarray, colour: tuple[int, ...]) -> Image.Image:
    """The mask covers the whole picture, at any size."""
    pixels = np.array(picture)
    width = max(2, max(picture.size) // 300)
    inside = cv2.resize((mask > 0) * np.uint8(255), picture.size) > 127
    contours, _ = cv2.findContours(inside.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    cv2.drawContours(pixels, contours, -1, colour, width, cv2.LINE_AA)
    return Image.fromarray(pixels)


def with_grid(picture: Image.Image, grid: np.ndarray) -> Image.Image:
    """Seventeen lines each way of a [n, n, 2] sampling grid."""
    pixels = np.array(picture)
    points = (16 * grid * np.subtract(picture.size, 1)).astype(np.int32)
    chosen = np.linspace(0, len(grid) - 1, 17).round().astype(int)
    lines = [
        np.ascontiguousarray(line) for line in (*points[chosen], *points.swapaxes(0, 1)[chosen])
    ]
    cv2.polylines(pixels, lines, False, (255, 255, 255), 1, cv2.LINE_AA, shift=4)
    return Image.fromarray(pixels)


def zoomed(picture: Image.Image, grid: np.ndarray) -> Image.Image:
    source = cv2.resize(grid.astype(np.float32), picture.size) * np.float32(
        np.subtract(picture.size, 1)
    )
    return Image.fromarray(
        cv2.remap(np.asarray(picture), source[..., 0], source[..., 1], cv2.INTER_LINEAR)
    )


def sheet(tiles: Sequence[tuple[Image.Image, str]], columns: int) -> Image.Image:
    """Tiles in rows, each above a caption of up to two lines."""
    width = TILE + 8
    height = max(picture.height for picture, _ in tiles) + 46
    columns = min(columns, len(tiles))
    page = Image.new("RGB", (columns * width + 8, -(-len(tiles) // columns) * height + 8), "white")
    import matplotlib  # For its font. A prediction draws no sheet, and need not wait for it.

    font = ImageFont.truetype(f"{matplotlib.get_data_path()}/fonts/ttf/DejaVuSans.ttf", 13)
    for index, (picture, caption) in enumerate(tiles):
        left = 8 + index % columns * width
        top = 8 + index // columns * height
        page.paste(picture, (left, top))
        lines = [
            line if len(line) <= 30 else f"{line[:10]}…{line[-19:]}"
            for line in caption.split("\n")[:2]
        ]
        text = "\n".join(lines).encode(errors="replace").decode()
        ImageDraw.Draw(page).text((left, top + picture.height + 3), text, "black", font)
    return page


def data_uri(picture: Image.Image) -> str:
    content = io.BytesIO()
    bare(picture).save(content, "JPEG", quality=88, subsampling=0)
    return f"data:image/jpeg;base64,{base64.b64encode(content.getvalue()).decode()}"


@functools.cache
def _palette() -> np.ndarray:
    return cv2.applyColorMap(np.arange(256, dtype=np.uint8), cv2.COLORMAP_INFERNO).reshape(256, 3)[
        :, ::-1
    ]


def save(picture: Image.Image, file: Path) -> None:
    with storage.whole(file) as partial:
        picture.save(partial, compress_level=1)  # The usual level takes thrice as long.
