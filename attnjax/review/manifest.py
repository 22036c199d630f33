"""Records with their corrections, as a manifest that `train` and `adapt` read."""

import dataclasses
import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from attnjax.data import volumes
from attnjax.data.columns import headers
from attnjax.data.images import decode, limits, marks, masks, polygons
from attnjax.data.readers.square_pixels import stored_boxes
from attnjax.data.records import Record, Split, bounding_box, exams
from attnjax.review.corrections import Correction, Verdict, of_exam
from attnjax.runtime import storage
from attnjax.runtime.cache import digest

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_OWN = ("image", "label", "group", "split", "annotator", "mask", *_CORNERS)


def corrected(exam: Sequence[Record], verdict: Verdict, negative: Collection[str]) -> list[Record]:
    """Every image gets the label. With a finding, those that were not edited keep their marks."""
    if len(exam) == 1:
        return [_corrected(exam[0], verdict, negative)]
    edited = {each.place: each for each in verdict.images}
    found = []
    for record in exam:
        own = Verdict(verdict.label, record.boxes)
        if verdict.label in negative:
            own = Verdict(verdict.label)
        elif new := edited.get(record.place):
            record = record.unmarked()
            own = Verdict(verdict.label, new.boxes, outlines=new.outlines)
        found.append(_corrected(record, own, negative))
    return found


def _corrected(record: Record, verdict: Verdict, negative: Collection[str]) -> Record:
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
    """One for each box. Exams that are left out, or still have no label, have none.

    A table has no cell for an outline, so each is written into `mask_folder` as a mask.
    """
    for exam in exams(records):
        verdict, reviewer, *_ = of_exam(exam, corrections)
        exam = corrected(exam, verdict, negative) if verdict else exam
        if not exam[0].label or (verdict and verdict.left_out):
            continue
        for _, in_file in itertools.groupby(exam, lambda record: record.path):
            images = list(in_file)
            shared = _cells(images[0], split) | {"annotator": reviewer if verdict else None}
            yield from (shared | mark for mark in _marks(images, mask_folder) or [{}])


def _cells(record: Record, split: Split) -> dict[str, Any]:
    is_series = record.pixel_mm is not None and decode.is_dicom(record.path)
    cells = dict.fromkeys(_OWN) | {
        # Without a slice's number, one file of a series would be read as a single image.
        "image": _slice(record) if is_series else str(record.path.absolute()),
        "label": record.label,
        "group": record.group,
        "split": split.get(record.name),
    }
    for name, value in record.metadata.items():
        if (headers.key(name), value) != ("exam", record.exam):
            cells[_free_name(name)] = value
    return cells | {"exam": record.exam} if record.exam else cells


def _marks(images: Sequence[Record], folder: Path) -> list[dict[str, Any]]:
    """Of the images in one file."""
    is_volume = images[0].frame is not None and images[0].pixel_mm is not None
    found: list[dict[str, Any]] = []
    for record in images:
        where = {} if record.frame is None else {"image": _slice(record)}
        names = {b: n for n in record.finding_boxes for b in record.marked_as(n).boxes}
        for shown, box in zip(record.boxes, stored_boxes(record), strict=True):
            named = {"label": names[shown]} if shown in names else {}
            found.append(where | named | dict(zip(_CORNERS, box, strict=True)))
        found += [where] if names else []  # This row has the whole label.
        if not is_volume:
            found += [where | {"mask": str(mask)} for mask in _mask_files(record, folder)]
    if is_volume and any(record.is_outlined for record in images):
        found.append({"mask": str(_volume_mask(images, folder))})
    return found


def _slice(record: Record) -> str:
    return str(volumes.slice_name(record.path.absolute(), record.frame or 0))


def _volume_mask(slices: Sequence[Record], folder: Path) -> Path:
    with limits.naming(slices[0].path):
        geometry = volumes.read(slices[0].path).geometry
    mask = np.zeros(geometry.shape, bool)
    for record in slices:
        if record.is_outlined:
            mask[record.frame] = marks.outlined(record, (mask.shape[2], mask.shape[1]))
    content = [(record.digest, record.masks, record.outlines) for record in slices]
    file = folder / masks.COPIES / f"{digest(ascii(content))}.nii.gz"
    storage.make_folder(file.parent)
    volumes.write_mask(mask, geometry, file)
    return file


def _mask_files(record: Record, folder: Path) -> tuple[Path, ...]:
    if record.masks or not record.outlines:
        return record.masks
    lesion = polygons.drawn(record.outlines, (record.width, record.height))
    return (masks.write_copy(lesion, folder),)


def _free_name(name: str) -> str:
    return f"original {name}" if headers.key(name) in (*_OWN, "exam") else name
