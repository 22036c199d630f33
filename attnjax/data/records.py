"""What readers produce, and what the rest of attnjax consumes."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

Box = tuple[float, float, float, float]  # xmin, ymin, xmax, ymax; maxima exclusive
SPLITS = ("train", "val", "test")


@dataclass(slots=True, kw_only=True)
class Annotation:
    """One statement about an image, as read: a table row, or an object in an annotation file."""

    image: Path
    source: str  # Where it was read, for error messages.
    label: str | None = None
    box: Box | None = None
    in_fractions: bool = False
    declared_size: tuple[float, float] | None = None
    masks: tuple[Path, ...] = ()
    group: str | None = None
    split: str | None = None
    annotator: str | None = None
    metadata: dict[str, str] = field(default_factory=dict)


@dataclass(slots=True, kw_only=True)
class Record:
    """One readable image with its one label. Boxes are in pixels of the upright image."""

    path: Path
    name: str  # Relative to the data's folder, so it survives a move.
    digest: str  # Of the file's bytes.
    identity: str  # Of all that training reads: bytes, label, boxes, masks, group, named split.
    width: int
    height: int
    label: str
    boxes: tuple[Box, ...] = ()
    masks: tuple[Path, ...] = ()  # Not empty, and only where there is no box.
    group: str | None = None
    split: str | None = None
    metadata: dict[str, str] = field(default_factory=dict)
    cluster: int = 0  # Shared with its group and its near-duplicates: the unit of independence.

    @property
    def is_localized(self) -> bool:
        return bool(self.boxes or self.masks)


@dataclass(slots=True, frozen=True)
class Finding:
    """A result of the audit. An error would invalidate results.

    The message names no image, group or path, so that it can go into a shareable report.
    """

    kind: str
    severity: Literal["error", "warning", "info"]
    message: str
    images: tuple[str, ...] = ()
    details: tuple[str, ...] = ()  # Lines that may name them.


@dataclass(slots=True)
class Reading:
    """A reader's result."""

    root: Path
    layout: str
    annotations: list[Annotation]
    findings: list[Finding] = field(default_factory=list)


@dataclass
class Catalogue:
    """A data set's records, and what is known about them as a whole."""

    root: Path
    layout: str
    classes: tuple[str, ...]
    records: list[Record]
    findings: list[Finding]

    def split(self, name: str) -> list[Record]:
        return [record for record in self.records if name in (record.split, "all")]

    def counts(self) -> dict[str, dict[str, int]]:
        """Images by split and class."""
        counts = Counter((record.split, record.label) for record in self.records)
        table = {split: {name: counts[split, name] for name in self.classes} for split in SPLITS}
        return {split: row for split, row in table.items() if any(row.values())}


def bounding_box(xs: list[float], ys: list[float]) -> Box:
    return min(xs), min(ys), max(xs), max(ys)
