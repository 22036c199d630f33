"""What readers produce, and what the rest of attnjax consumes."""

import dataclasses
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Self

from attnjax.data import findings

Box = tuple[float, float, float, float]  # xmin, ymin, xmax, ymax; maxima exclusive
Outline = tuple[tuple[float, ...], ...]  # Closed rings, each as x, y, x, y and so on.
Split = Mapping[str, str]  # A record's name, to the split that it is in.
SPLITS = ("train", "val", "test")
UNUSED = "unused"  # The split of an image that is neither learned from nor scored.


@dataclass(frozen=True, slots=True, kw_only=True)
class Annotation:
    """One statement about an image, as read: a table row, or an object in an annotation file."""

    image: Path
    source: str  # Where it was read, for error messages.
    label: str | None = None
    lists_findings: bool = False  # Whether the label comes from a column for each finding.
    box: Box | None = None
    outlines: tuple[Outline, ...] = ()  # What was drawn in the box, in fractions of the box.
    in_fractions: bool = False
    declared_size: tuple[float, float] | None = None
    masks: tuple[Path, ...] = ()
    exam: str | None = None
    view: int = 0  # Which of its row's columns of files names it.
    series: Path | None = None  # The first file of the DICOM series that it is read with.
    frame: int | None = None  # The slice or frame that its box or masks are on.
    group: str | None = None
    split: str | None = None
    annotator: str | None = None
    metadata: Mapping[str, str] = field(default_factory=dict)
    fault: str = ""  # Why the image cannot be used, whatever its pixels.


@dataclass(frozen=True, slots=True, kw_only=True)
class Record:
    """One readable image with its one label. Boxes are in pixels of the upright image."""

    path: Path
    name: str  # Relative to the data's folder, so it survives a move.
    digest: str  # Of the file's bytes.
    identity: str  # Of all that training reads: bytes, label, boxes, masks, group, named split.
    width: int
    height: int
    label: str  # A class, or several findings as `findings.label` joins them.
    boxes: tuple[Box, ...] = ()
    # If it has several findings: those of its boxes that name one.
    finding_boxes: Mapping[str, tuple[Box, ...]] = field(default_factory=dict)
    masks: tuple[Path, ...] = ()  # None is empty.
    outlines: tuple[Outline, ...] = ()  # Only if each box has one.
    outline_digest: str = ""  # Of the masks and outlines. Beside boxes, `identity` omits those.
    exam: str = ""  # Shared by the images that have one label between them. Empty if it is alone.
    place: int = 0  # Among its exam's images.
    frame: int | None = None  # Which slice or frame it is, if `path` holds several.
    pixel_mm: float | None = None  # The side of a pixel, in a volume's slice.
    group: str | None = None
    metadata: Mapping[str, str] = field(default_factory=dict)
    picture: str = ""  # Of its pixels, whatever file holds them. Earlier releases stored none.
    cluster: int = 0  # Shared with its group and its near-duplicates: the unit of independence.

    @property
    def exam_name(self) -> str:
        """A single image is an exam of one."""
        return self.exam or self.name

    @property
    def order(self) -> tuple[str, str]:
        """A key that no name, label or box decides."""
        return self.picture, self.digest

    @property
    def is_localized(self) -> bool:
        return bool(self.boxes or self.masks)

    @property
    def is_outlined(self) -> bool:
        return bool(self.masks or self.outlines)

    def marked_as(self, finding: str) -> Self:
        """With only the marks of that finding. An image's only finding has all of them."""
        present = findings.present(self.label)
        if present == [finding]:
            return self
        named = self.finding_boxes.get(finding, ()) if finding in present else ()
        return dataclasses.replace(
            self.unmarked(), boxes=tuple(b for b in self.boxes if b in named)
        )

    def unmarked(self) -> Self:
        return dataclasses.replace(self, boxes=(), masks=(), outlines=())


@dataclass(slots=True, frozen=True)
class Notice:
    """A result of the audit. An error would invalidate results.

    The message names no image, group or path, so that it can go into a shareable report.
    """

    kind: str
    severity: Literal["error", "warning", "info"]
    message: str
    images: tuple[str, ...] = ()
    details: tuple[str, ...] = ()  # Lines that may name them.


@dataclass(frozen=True)
class Catalogue:
    """A data set's records, their split, and what is known about them as a whole."""

    root: Path
    layout: str
    classes: tuple[str, ...]
    records: tuple[Record, ...]
    split: Split  # Empty while the data names none, and none has been made.
    notices: tuple[Notice, ...]
    # Severe images that a reviewer left out. Nothing learns from them, but they set thresholds.
    left_out: tuple[Record, ...] = field(default=(), kw_only=True)

    def part(self, name: str) -> list[Record]:
        """The records of one split, or of `all` that are used."""
        wanted = (*SPLITS, None) if name == "all" else (name,)
        return [record for record in self.records if self.split.get(record.name) in wanted]

    @property
    def development(self) -> list[Record]:
        """The development set: all that a model may be fitted or calibrated on."""
        return self.part("train") + self.part("val")

    def with_notices(self, notices: Iterable[Notice]) -> Self:
        return dataclasses.replace(self, notices=(*self.notices, *notices))

    def counts(self) -> dict[str, dict[str, int]]:
        """Exams by split and class. One with several findings counts under each."""
        counts = Counter(
            (self.split.get(record.name), name)
            for record in first_images(self.records)
            for name in findings.classes_of(record.label, self.classes)
        )
        used = {self.split.get(record.name) for record in self.records}
        return {s: {name: counts[s, name] for name in self.classes} for s in SPLITS if s in used}


def exams(records: Iterable[Record]) -> list[list[Record]]:
    """Each exam's images in their order. The exams come as their first images do."""
    found: dict[str, list[Record]] = {}
    for record in records:
        found.setdefault(record.exam_name, []).append(record)
    return [sorted(images, key=lambda record: record.place) for images in found.values()]


def first_images(records: Iterable[Record]) -> list[Record]:
    """One for each exam. It has the exam's label, group, cluster and metadata."""
    return [images[0] for images in exams(records)]


def units(records: Iterable[Record]) -> str:
    """The word for what each label belongs to."""
    return "exams" if any(record.exam for record in records) else "images"


def bounding_box(xs: list[float], ys: list[float]) -> Box:
    return min(xs), min(ys), max(xs), max(ys)
