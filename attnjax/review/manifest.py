"""Records with their corrections, as a manifest that `train` and `adapt` read."""

import dataclasses
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from attnjax.data.columns import headers
from attnjax.data.images import masks, polygons
from attnjax.data.readers.square_pixels import stored_boxes
from attnjax.data.records import Record, Split, bounding_box
from attnjax.review.corrections import UNTOUCHED, Correction, Verdict
from attnjax.runtime.cache import digest

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_OWN = ("image", "label", "group", "split", "annotator", "mask", *_CORNERS)


def corrected(record: Record, verdict: Verdict, negative: Collection[str]) -> Record:
    """An outline stays until other marks take its place, or there is no lesion after all."""
    is_cleared = verdict.label != record.label and verdict.label in negative
    if is_cleared or verdict.outlines or verdict.boxes != record.boxes:
        record = dataclasses.replace(record, masks=(), outlines=verdict.outlines)
    around = (bounding_box(list(ring[::2]), list(ring[1::2])) for ring, *_ in verdict.outlines)
    boxes = (*verdict.boxes, *around)
    identity = digest(ascii((record.identity, verdict)))
    return dataclasses.replace(record, label=verdict.label, boxes=boxes, identity=identity)


def rows(
    records: Iterable[Record],
    split: Split,
    corrections: Mapping[str, Correction],
    negative: Collection[str],
    mask_folder: Path,
) -> Iterator[dict[str, Any]]:
    """One for each box. Images that are left out, or still have no label, have none.

    A table has no cell for an outline, so each is written into `mask_folder` as a mask.
    """
    for record in records:
        verdict, reviewer, *_ = corrections.get(record.digest, UNTOUCHED)
        record = corrected(record, verdict, negative) if verdict else record
        if not record.label or (verdict and verdict.left_out):
            continue
        shared = dict.fromkeys(_OWN) | {
            "image": str(record.path.absolute()),
            "label": record.label,
            "group": record.group,
            "split": split.get(record.name),
            "annotator": reviewer if verdict else None,
        }
        shared |= {_free_name(name): value for name, value in record.metadata.items()}
        marks: list[dict[str, Any]] = [
            dict(zip(_CORNERS, b, strict=True)) for b in stored_boxes(record)
        ]
        marks += [{"mask": str(mask)} for mask in _mask_files(record, mask_folder)]
        yield from (shared | mark for mark in marks or [{}])


def _mask_files(record: Record, folder: Path) -> tuple[Path, ...]:
    if record.masks or not record.outlines:
        return record.masks
    lesion = polygons.drawn(record.outlines, (record.width, record.height))
    return (masks.write_copy(lesion, folder),)


def _free_name(name: str) -> str:
    return f"original {name}" if headers.key(name) in _OWN else name
