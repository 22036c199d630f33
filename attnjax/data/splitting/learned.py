"""What a run and its ancestors learned from, so that none of it is ever scored."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from attnjax.data.audit import duplicates, leaks
from attnjax.data.audit.exam_copies import telling_images
from attnjax.data.files.tree import casefold
from attnjax.data.records import UNUSED, Notice, Record, exams
from attnjax.data.splitting.matching import Data
from attnjax.data.store import SKETCH, ImageStore
from attnjax.errors import InputError

_CAUSES = ("trained_images", "trained_groups", "conflicting_labels")


@dataclass(frozen=True)
class Learned:
    digests: frozenset[str] = frozenset()
    groups: frozenset[str] = frozenset()  # Case-folded.
    sketches: np.ndarray = field(default_factory=lambda: np.zeros((0, SKETCH, SKETCH), np.uint8))

    @classmethod
    def of(cls, records: Sequence[Record], sketches: Sequence[np.ndarray] = ()) -> "Learned":
        return cls(
            frozenset(record.digest for record in records),
            frozenset(casefold(record.group) for record in records if record.group),
            np.array(sketches, np.uint8).reshape(-1, SKETCH, SKETCH),
        )

    @classmethod
    def from_store(cls, records: Sequence[Record], store: ImageStore) -> "Learned":
        chosen = (record for exam in exams(records) for record in telling_images(exam, store))
        return cls.of(records, list(map(store.sketch, chosen)))

    def by_bytes(self, records: Sequence[Record]) -> list[Record]:
        """The images of those exams that were learned. A blank slice alone tells nothing."""

        def is_known(exam: list[Record]) -> bool:
            digests = {record.digest for record in exam}
            return 2 * len(digests & self.digests) > len(digests)

        return [record for exam in filter(is_known, exams(records)) for record in exam]

    def __or__(self, other: "Learned") -> "Learned":
        sketches = {each.tobytes(): each for each in (*self.sketches, *other.sketches)}
        joined = Learned.of((), list(sketches.values())).sketches
        return Learned(self.digests | other.digests, self.groups | other.groups, joined)


def without_learned(
    data: Data,
    records: Sequence[Record],
    learned: Learned,
    store: ImageStore,
    allow_shared_groups: bool,
) -> Data:
    """The data, less those of these records that were learned from, and their patients' others."""
    images = learned.by_bytes(records)
    known = {record.name for record in images}
    rest = exams(record for record in records if record.name not in known)
    if rest and len(learned.sketches):
        images += _resembling(rest, learned, store)
    # The new data may know the patient of a learned image by another name.
    copied = learned.by_bytes(data.records)
    groups = learned.groups | Learned.of([*images, *copied]).groups
    return _left_out(data, records, images, frozenset() if allow_shared_groups else groups)


def with_clean_test_split(data: Data, allow_shared_groups: bool) -> Data:
    """A stored split, less any test images that an earlier release should not have put there."""
    learned = Learned.of(data.development)
    test = data.part("test")
    named = {
        name for n in data.notices if n.kind in leaks.COPIES_ACROSS_SPLITS for name in n.images
    }
    clusters = {record.cluster for record in data.development if record.name in named}
    copies = [record for record in test if record.name in named and record.cluster in clusters]
    images = [*learned.by_bytes(test), *copies]
    return _left_out(data, test, images, frozenset() if allow_shared_groups else learned.groups)


def require_some(data: Data, split: str, purpose: str) -> None:
    """Raises if the split is empty because its images were learned from."""
    causes = [notice.message for notice in data.notices if notice.kind in _CAUSES]
    if causes and not data.part(split):
        raise InputError(f"{data.root}: no image is left {purpose}. {' '.join(causes)}")


def _resembling(
    candidates: list[list[Record]], learned: Learned, store: ImageStore
) -> list[Record]:
    """The images of the exams of which at least half of the telling ones look learned."""
    chosen = [telling_images(exam, store) for exam in candidates]
    sketches = np.stack([store.sketch(record) for images in chosen for record in images])
    alike = duplicates.resembling(sketches, learned.sketches)
    by_exam = np.split(alike, np.cumsum(list(map(len, chosen)))[:-1])
    found = (exam for exam, each in zip(candidates, by_exam, strict=True) if each.mean() >= 0.5)
    return [record for exam in found for record in exam]


def _left_out(
    data: Data, records: Sequence[Record], images: Sequence[Record], groups: frozenset[str]
) -> Data:
    seen = dict.fromkeys(record.name for record in images)
    related = [
        r.name for r in records if r.group and casefold(r.group) in groups and r.name not in seen
    ]
    cause = "images are left out, because the model learned from"
    of_images = f"{len(seen)} {cause} them, or from copies of them."
    of_groups = (
        f"{len(related)} {cause} their patients or videos. If other people merely have the same "
        f"ids, add {leaks.ALLOW_SHARED}"
    )
    notices = (
        Notice("trained_images", "warning", of_images, tuple(seen)),
        Notice("trained_groups", "warning", of_groups, tuple(related)),
    )
    split = {**data.split, **dict.fromkeys((*seen, *related), UNUSED)}
    return dataclasses.replace(data, split=split).with_notices(n for n in notices if n.images)
