"""Accounts for every file under the data: each is used, or passed over for a reason."""

import enum
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from attnjax.data.records import Notice


class Reason(enum.Enum):
    """Why a file was passed over: the words for its count, and the kind of warning that it gets."""

    LITTER = "system files and thumbnails", ""
    HIDDEN = "hidden files", ""
    RESULT = "results of attnjax", ""
    OTHER = "files that are no image, video, table or annotation", ""
    DICOM_DOCUMENT = "structured reports and other DICOM files that hold no image", ""
    LOCALIZER = "localizers", ""
    SLICE_COPY = "second copies of a slice", ""
    UNREADABLE = "unreadable images and their masks", ""  # They have a finding of their own.
    LOCKED = "folders that cannot be opened", "unread_files"
    HIDDEN_IMAGE = "hidden images", "unlisted"
    FOREIGN_IMAGE = "images in a format that attnjax does not read", "unlisted"
    ALL_PHASES = "4-D files that lie beside volumes of their phases", "unlisted"
    UNLISTED = "images that no table or annotation lists", "unlisted"
    NO_CLASS = "images outside the class folders", "unlisted"
    UNLABELLED = "images whose mask is missing, or marks only what to ignore", "unlisted"
    NO_LABEL = "images whose label says that they have none", ""  # They have a finding too.
    NO_SPLIT = "images that are in no listed split", "unlisted"
    BY_PRODUCT = "overlays, superpixels and other pictures made from an image", ""
    MASK = "files that look like masks", "unread_masks"
    FOREIGN_MASK = "masks in a format that attnjax does not read", "unread_masks"
    OMITTED_MASK = "masks of listed images that the table omits", "unread_masks"
    UNPAIRED_MASK = "masks that belong to no image", "unpaired_masks"
    UNLISTED_MASK = "masks that belong to no listed image", "unlisted"
    SPARE_MASK = "masks that are not needed", ""
    BOXED_MASK = "masks of images that have boxes", ""
    SHAPES = "files with boxes or outlines that are not read", "unread_annotations"
    TABLE = "tables that are not read", "unread_files"
    ANNOTATION = "annotation files that are not read", "unread_files"
    SECOND_FORMAT = "annotations of the same images in a second format", "unread_files"

    def __init__(self, words: str, warning: str) -> None:
        self.words = words
        self.warning = warning


_MENDS = {
    Reason.FOREIGN_MASK: " Convert each to a PNG that lies like its image, or a volume's to NIfTI.",
    Reason.OMITTED_MASK: " Add them to its column of masks, joined by &.",
    Reason.UNPAIRED_MASK: " Name each after its image, and put it in that image's class.",
    Reason.SHAPES: " Give all boxes in one manifest, as xmin, ymin, xmax and ymax, or in COCO.",
}


@dataclass(frozen=True)
class Account:
    used: int
    passed_over: Mapping[Reason, tuple[str, ...]]  # The files' names.

    @classmethod
    def of(
        cls, used: Iterable[Path], passed_over: Mapping[Path, Reason], name: Callable[[Path], str]
    ) -> "Account":
        """A file that is among both was used."""
        used = set(used)
        names = defaultdict(list)
        for file, reason in passed_over.items():
            if file not in used:
                names[reason].append(name(file))
        return cls(len(used), {reason: tuple(names[reason]) for reason in Reason if names[reason]})

    @classmethod
    def joined(cls, parts: Sequence["Account"]) -> "Account":
        names = {r: sum((part.passed_over.get(r, ()) for part in parts), ()) for r in Reason}
        return cls(sum(part.used for part in parts), {r: each for r, each in names.items() if each})

    def counts(self) -> dict[str, int]:
        return {reason.words: len(names) for reason, names in self.passed_over.items()}

    def notices(self) -> list[Notice]:
        counts = self.counts()
        reasons = "; ".join(f"{words}: {count}" for words, count in counts.items())
        rest = f"{sum(counts.values())} passed over ({reasons})" if counts else "none passed over"
        return [Notice("files", "info", f"Files: {self.used} used, {rest}.")] + [
            Notice(
                reason.warning,
                "warning",
                f"Passed over {reason.words}: {len(names)}.{_MENDS.get(reason, '')}",
                names,
            )
            for reason, names in self.passed_over.items()
            if reason.warning
        ]
