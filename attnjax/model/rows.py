"""From files to the rows of predictions.csv: one for each image, frame or failure."""

import functools
import itertools
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from PIL import Image

from attnjax.data.files import given
from attnjax.data.images import decode, pixel_size
from attnjax.data.records import Box
from attnjax.decisions.labels import Labels
from attnjax.errors import InputError
from attnjax.model import lesions
from attnjax.model.core import Answer, Model
from attnjax.model.scorer import Scorer

_PEAK_COLUMNS = ("peak_xmin", "peak_ymin", "peak_xmax", "peak_ymax")

Row = dict[str, Any]


class Outlined(NamedTuple):
    label: str | None  # None, with an empty mask, where the decision is no finding.
    mask: np.ndarray  # [h, w], at the grid's size.
    grid: pixel_size.Grid

    @classmethod
    def of(cls, labels: Labels, answer: Answer, grid: pixel_size.Grid) -> "Outlined":
        if not answer.decisions.has_lesion:
            return cls(None, np.zeros(grid.size[::-1], bool), grid)
        label = labels.likeliest_finding(answer.decisions.probabilities)
        return cls(label, lesions.mask(answer.reading.outline, grid.size), grid)

    @property
    def diameter(self) -> tuple[float | None, float | None]:
        """In pixels and in millimetres."""
        return lesions.diameter(self.mask, self.grid) if self.label else (None, None)

    @property
    def size_note(self) -> str:
        return self.grid.note if self.label else ""


class Item(NamedTuple):
    """An image, a frame, or a failure to read one."""

    file: Path
    picture: Image.Image | None = None
    size: decode.Size = (0, 0)
    frame: int | None = None
    time: float | None = None
    error: str = ""
    outlined: Outlined | None = None  # Once it is scored.


def header(model: Model, *, clips: bool, overlays: bool = False, masks: bool = False) -> list[str]:
    def of_classes(labels: Labels, prefix: str = "") -> list[str]:
        return [f"{prefix}predicted", *(f"{prefix}p_{name}" for name in labels.classes)]

    of_targets = (of_classes(labels, f"{name}/") for name, labels in model.target_labels.items())
    return [
        "image",
        *(["frame", "time"] if clips else []),
        *("group", "decision", "reason"),
        *of_classes(model.labels),
        "severe_score",
        *(["finding_score", "finding"] if model.labels.negative_classes else []),
        *("unfamiliar", "other_site"),
        *itertools.chain(*of_targets),
        *("diameter_px", "diameter_mm", "size_note"),
        *_PEAK_COLUMNS,
        *(["overlay"] if overlays else []),
        *(["mask"] if masks else []),
        "error",
    ]


def scored_rows(scorer: Scorer, sources: given.GivenFiles) -> Iterator[tuple[Item, Answer, Row]]:
    """In order. For an item with no picture, only the row means anything."""
    model = scorer.model
    stream = scorer.score(_squares(sources, model), lambda item: sources.cells.get(item.file, {}))

    @functools.lru_cache(1)  # A clip's header is read once.
    def grids(file: Path, size: decode.Size) -> list[pixel_size.Grid]:
        return pixel_size.grids(file, size, sources.cells.get(file, {}))

    for item, answer in stream:
        row: Row = {"image": str(item.file), "frame": item.frame, "time": item.time}
        if item.picture is None:
            yield item, answer, row | {"error": item.error}
            continue
        of_frames = grids(item.file, item.size)
        grid = of_frames[min(item.frame or 0, len(of_frames) - 1)]
        outlined = Outlined.of(model.labels, answer, grid)
        row |= model.cells(answer.decisions, answer.targets)
        row |= dict(zip(_PEAK_COLUMNS, peak_box(answer.reading.attention, item.size), strict=True))
        row["diameter_px"], row["diameter_mm"] = outlined.diameter
        row["size_note"] = outlined.size_note
        yield item._replace(outlined=outlined), answer, row


def peak_box(attention: np.ndarray, size: decode.Size) -> Box:
    """In the image's pixels, the box of the region around the peak that is at least half as hot."""
    _, regions, extents, _ = cv2.connectedComponentsWithStats(
        (attention >= attention.max() / 2).astype(np.uint8)
    )
    left, top, width, height = extents[regions.flat[attention.argmax()], :4].tolist()
    x = size[0] / attention.shape[1]
    y = size[1] / attention.shape[0]
    return (
        math.floor(left * x),
        math.floor(top * y),
        min(math.ceil((left + width) * x), size[0]),
        min(math.ceil((top + height) * y), size[1]),
    )


def _squares(sources: given.GivenFiles, model: Model) -> Iterator[tuple[Item, decode.Pixels]]:
    size = model.image_size
    clips = set(sources.clips)
    side = decode.working_side(size)
    for file in sources.files:
        try:
            if file not in clips:
                picture, full_size = decode.decode(file, side, model.decoding)
                yield Item(file, picture, full_size), decode.Pixels.of(picture, full_size, size)
                continue
            for frame, (time, picture) in enumerate(given.frames(file, model.decoding)):
                pixels = decode.Pixels.of(decode.shrink(picture, side), picture.size, size)
                yield Item(file, picture, picture.size, frame, time), pixels
        except InputError as error:  # A blank keeps the failure's place in the order.
            yield Item(file, error=str(error)), decode.Pixels(np.zeros((size, size, 3), np.uint8))
