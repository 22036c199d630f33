"""From an image's annotations to its boxes and outlines: scaling, clipping and the vote."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from attnjax.data.columns.labels import by_annotator
from attnjax.data.images import polygons
from attnjax.data.records import Annotation, Box, Notice, Outline
from attnjax.errors import InputError


class BoxCleaner:
    """Fits boxes to their images, and counts what it had to change."""

    def __init__(self) -> None:
        self._total = 0
        self._far_off = 0
        self._fractional = 0
        self._clipped: list[str] = []
        self._dropped: list[str] = []

    def boxes(
        self, annotations: Sequence[Annotation], name: str, size: tuple[int, int]
    ) -> tuple[Box, ...]:
        drawn = [
            list(dict.fromkeys(filter(None, (self._clean(row, name, size) for row in rows))))
            for rows in by_annotator(annotations)
        ]
        union = tuple(dict.fromkeys(box for boxes in drawn for box in boxes))
        return union if len(drawn) == 1 or not union else _majority(drawn) or union

    def notices(self) -> list[Notice]:
        notices = []
        if self._total and self._fractional == self._total:
            message = "Every box lies within 0 to 1. Boxes must be in pixels, not in fractions."
            return [Notice("fractional_boxes", "error", message)]
        if self._far_off >= max(3, self._total / 4):
            message = (
                f"{self._far_off} of {self._total} boxes have no area or lie well outside their "
                "image. Check the order of the columns, and whether the images were resized."
            )
            images = tuple(dict.fromkeys(self._clipped + self._dropped))
            notices.append(Notice("bad_boxes", "error", message, images))
        changes = {
            "boxes_clipped": ("Boxes clipped to their image", self._clipped),
            "boxes_dropped": ("Boxes dropped for having no area", self._dropped),
        }
        return notices + [
            Notice(kind, "warning", f"{what}: {len(names)}.", tuple(dict.fromkeys(names)))
            for kind, (what, names) in changes.items()
            if names
        ]

    def _clean(self, annotation: Annotation, name: str, size: tuple[int, int]) -> Box | None:
        if annotation.box is None:
            return None
        box = [round(value, 3) for value in in_pixels(annotation, size).ravel().tolist()]
        fitted = [float(min(max(value, 0), size[at % 2])) for at, value in enumerate(box)]
        left, top, right, bottom = fitted
        self._total += 1
        self._fractional += not annotation.in_fractions and max(annotation.box) <= 1.01
        if right <= left or bottom <= top:
            self._dropped.append(name)
            self._far_off += 1
            return None
        excess = max(abs(a - b) for a, b in zip(box, fitted, strict=True))
        if excess > 0.01:
            self._clipped.append(name)
            self._far_off += excess > 1.5  # Tools that count from 1 are off by a pixel.
        return left, top, right, bottom


def outlines(annotations: Sequence[Annotation], size: tuple[int, int]) -> tuple[Outline, ...]:
    """In pixels, by the same vote as the boxes. If some lesion has only a box, there are none."""
    if any(row.box and not row.outlines for row in annotations):
        return ()

    def placed(row: Annotation) -> Iterator[Outline]:
        for outline in row.outlines:
            start, end = in_pixels(row, size)
            rings = (start + np.reshape(ring, (-1, 2)) * (end - start) for ring in outline)
            yield tuple(tuple(ring.round(2).ravel().tolist()) for ring in rings)

    drawn = [[each for row in rows for each in placed(row)] for rows in by_annotator(annotations)]
    union = tuple(dict.fromkeys(outline for own in drawn for outline in own))
    if len(drawn) == 1 or not union:
        return union
    agreed = 2 * sum(polygons.drawn(own, size).astype(np.int16) for own in drawn) > len(drawn)
    return (polygons.traced(np.asarray(agreed)),) if np.any(agreed) else union


def in_pixels(row: Annotation, size: tuple[int, int]) -> np.ndarray:
    """[2, 2]: the box's corners in the upright image."""
    scale = size if row.in_fractions else rescaling(row.declared_size, size, row.source)
    return np.array(row.box).reshape(2, 2) * scale


def rescaling(
    declared: tuple[float, float] | None, size: tuple[int, int], source: str
) -> tuple[float, float]:
    """The factors from the size that an annotation was made at to the upright image's."""
    if not declared or not all(declared):
        return 1, 1

    def proportional(width: float, height: float) -> bool:
        rounding = 1 / min(*declared, *size)
        return math.isclose(width * size[1], height * size[0], rel_tol=0.005 + rounding)

    if proportional(*declared):
        return size[0] / declared[0], size[1] / declared[1]
    cause = (
        "It was made without the image's EXIF rotation: redo it on the upright image."
        if proportional(*declared[::-1])
        else "The image was cropped or stretched since: use the one that was annotated."
    )
    raise InputError(
        f"{source}: the annotation is for {declared[0]:g}×{declared[1]:g} pixels, but the upright "
        f"image has {size[0]}×{size[1]}. {cause}"
    )


def _majority(drawn: list[list[Box]]) -> tuple[Box, ...]:
    """Rectangles that tile exactly the pixels which more than half of the annotators marked."""
    corners = np.array([box for boxes in drawn for box in boxes])
    xs = np.unique(corners[:, ::2])
    ys = np.unique(corners[:, 1::2])
    votes = np.zeros((len(drawn), len(ys) - 1, len(xs) - 1), bool)
    for marked, boxes in zip(votes, drawn, strict=True):
        for left, top, right, bottom in boxes:
            rows = slice(*ys.searchsorted((top, bottom)))
            marked[rows, slice(*xs.searchsorted((left, right)))] = True
    tiles: dict[tuple[float, float, float], float] = {}  # (left, right, bottom) -> top
    for row, agreed in enumerate(2 * votes.sum(axis=0) > len(drawn)):
        edges = xs[np.flatnonzero(np.diff(agreed, prepend=False, append=False))].tolist()
        for left, right in zip(edges[::2], edges[1::2], strict=True):
            top = tiles.pop((left, right, float(ys[row])), float(ys[row]))
            tiles[left, right, float(ys[row + 1])] = top
    return tuple((left, top, right, bottom) for (left, right, bottom), top in tiles.items())
