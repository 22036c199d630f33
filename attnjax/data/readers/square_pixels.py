"""Where a DICOM's pixels are not square, users count stored pixels and records shown ones."""

import functools
import math
from dataclasses import replace

from attnjax.data.images import decode
from attnjax.data.readers.reading import Reading
from attnjax.data.records import Annotation, Box, Record


def with_shown_boxes(reading: Reading) -> Reading:
    stretch = functools.cache(decode.pixel_stretch)
    rows = (
        _shown(row, *stretch(row.image)) if _is_stored(row) else row for row in reading.annotations
    )
    return replace(reading, annotations=tuple(rows))


def stored_boxes(record: Record) -> list[Box]:
    """A record's boxes, as a manifest must give them."""
    if not record.boxes or record.frame is not None or decode.pixel_stretch(record.path) == (1, 1):
        return list(record.boxes)
    width, height = decode.stored_size(record.path)
    return [_scaled(box, width / record.width, height / record.height) for box in record.boxes]


def _is_stored(row: Annotation) -> bool:
    """A box on a numbered slice or frame is in the pixels that attnjax shows."""
    return bool(row.box) and not row.in_fractions and row.frame is None


def _shown(row: Annotation, x: float, y: float) -> Annotation:
    if x == y or row.box is None:
        return row
    if not (row.declared_size and all(row.declared_size)):
        return replace(row, box=_scaled(row.box, x, y))
    width, height = row.declared_size
    stored = decode.stored_size(row.image)
    if not math.isclose(width * stored[1], height * stored[0], rel_tol=0.01):
        return row  # It was drawn on the image as a viewer shows it.
    return replace(row, box=_scaled(row.box, x, y), declared_size=(width * x, height * y))


def _scaled(box: Box, x: float, y: float) -> Box:
    return box[0] * x, box[1] * y, box[2] * x, box[3] * y
