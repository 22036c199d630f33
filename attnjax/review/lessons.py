"""What a new run learned from a review, and each image that it did not learn from."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from attnjax.data import dataset
from attnjax.data.audit import leaks
from attnjax.data.records import Catalogue, Notice, Record, exams, first_images, units
from attnjax.data.store import ImageStore
from attnjax.review.corrections import Correction, Verdict, as_one, image_id, of_exam

_CONFLICT = "conflicting_labels"
_LEFT_OUT = "You left it out."
_NO_LABEL = "It has no label yet."
_UNUSED = "The run's audit set it aside. Its report says why."
VIDEO = "Without labels, adapting takes no videos."
# By the kind of the notice that names the image. The first that does counts.
_CAUSES = {
    _CONFLICT: "A copy of the picture has another label.",
    "trained_images": "The model had learned from it, or from a copy.",
    "trained_groups": "The model had learned from its patient.",
    "adaptation": "It is another kind of picture than the model learned from, or far less sharp.",
    **dict.fromkeys(leaks.COPIES_ACROSS_SPLITS, "A near-duplicate lies in another split."),
}


class Lesson(NamedTuple):
    which: str  # The collection, as the page's routes name it.
    given: Sequence[Record]  # Before any correction.
    corrections: Mapping[str, Correction]

    def changes(self, learned: Catalogue) -> str:
        """It counts as new only what was learned from."""
        used = {record.exam_name for record in learned.development}
        pairs = [(e, v) for e in exams(self.given) if (v := of_exam(e, self.corrections).verdict)]
        kept = [(exam, verdict) for exam, verdict in pairs if exam[0].exam_name in used]
        return (
            f"{units(self.given).capitalize()} reviewed: {len(pairs)}. Learned from: {len(kept)}."
            f" With a new label: {sum(exam[0].label != v.label for exam, v in kept)}."
            f" With new boxes: {sum(_has_new_boxes(exam, v) for exam, v in kept)}."
            f" With an outline: {sum(_has_outlines(v) for _, v in kept)}."
        )

    def omissions(self, learned: Catalogue, store: ImageStore) -> list[dict[str, Any]]:
        """By their cause. Each set of copies has an entry of its own, to be corrected together."""
        used = {record.exam_name for record in learned.development}
        causes = named_causes(learned.notices)
        copies = _sets_of_copies(learned, store)
        found: dict[tuple[str, int | None], list[Sequence[Record]]] = {}
        for exam in exams(self.given):
            name = exam[0].exam_name
            if name in used:
                continue
            verdict = of_exam(exam, self.corrections).verdict
            cause = causes.get(name) or causes.get(exam[0].name, _UNUSED)
            if verdict and verdict.left_out:
                cause = _LEFT_OUT
            elif not (verdict or exam[0].label):
                cause = _NO_LABEL
            found.setdefault((cause, copies.get(name)), []).append(exam)
        return [
            self._of_copies(members) if number is not None else omitted(cause, _names(members))
            for (cause, number), members in found.items()
        ]

    def omissions_without_labels(self, causes: Mapping[str, str]) -> list[dict[str, Any]]:
        """`causes` are by the path of an exam's file."""
        found: dict[str, list[Sequence[Record]]] = {}
        for exam in exams(self.given):
            verdict = of_exam(exam, self.corrections).verdict
            if cause := _LEFT_OUT if verdict else causes.get(str(exam[0].path)):
                found.setdefault(cause, []).append(exam)
        return [omitted(cause, _names(members)) for cause, members in found.items()]

    def _of_copies(self, members: Sequence[Sequence[Record]]) -> dict[str, Any]:
        paths = [f"{self.which}/images/{image_id(as_one(exam))}" for exam in members]
        return omitted(_CAUSES[_CONFLICT], _names(members)) | {"copies": paths}


def omitted(cause: str, names: Iterable[str]) -> dict[str, Any]:
    return {"cause": cause, "names": sorted(names)}


def named_causes(notices: Collection[Notice]) -> dict[str, str]:
    return {
        name: cause
        for kind, cause in reversed(_CAUSES.items())
        for notice in notices
        if notice.kind == kind
        for name in notice.images
    }


def out_of_reach(
    corrections: Mapping[str, Correction], offered: Iterable[Record]
) -> list[dict[str, Any]]:
    """The corrections of images that are in neither collection."""
    digests = {as_one(exam).digest for exam in exams(offered)}
    names = [c.image for key, c in corrections.items() if c.verdict and key not in digests]
    cause = "It was corrected in a folder that is not open, or its file has changed since."
    return [omitted(cause, names)] if names else []


def _names(members: Iterable[Sequence[Record]]) -> Iterator[str]:
    return (exam[0].exam_name for exam in members)


def _sets_of_copies(learned: Catalogue, store: ImageStore) -> dict[str, int]:
    """For each exam whose copies disagree, a number that it shares with them."""
    if not any(notice.kind == _CONFLICT for notice in learned.notices):
        return {}
    audited = dataset.from_records(learned, store)  # A run stores the names, and not the sets.
    numbers = dict(zip((r.name for r in audited.records), audited.likeness.same, strict=True))
    cases = first_images(audited.records)
    return {r.exam_name: int(numbers[r.name]) for r in cases if r.name in audited.conflicting}


def _has_new_boxes(exam: Sequence[Record], verdict: Verdict) -> bool:
    if len(exam) == 1:
        return exam[0].boxes != verdict.boxes and not verdict.outlines
    return any(exam[m.place].boxes != m.boxes and not m.outlines for m in verdict.images)


def _has_outlines(verdict: Verdict) -> bool:
    return bool(verdict.outlines) or any(marks.outlines for marks in verdict.images)
