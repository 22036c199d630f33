"""The images and exams under review, with their predictions: ordered, filtered and counted."""

import functools
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from attnjax.data import findings
from attnjax.data.files.tree import casefold
from attnjax.data.records import Record
from attnjax.decisions.labels import Labels
from attnjax.review import queue
from attnjax.review.corrections import Correction, Verdict, as_one, image_id
from attnjax.review.queue import ImagePrediction, Reason

DISAGREES = "Model disagrees"
_MOST_VALUES = 50  # Of a column, to offer.


class Case(NamedTuple):
    id: str
    record: Record  # It stands for all of `images`.
    images: Sequence[Record]
    prediction: ImagePrediction | None
    reasons: dict[Reason, float]


class Filter(NamedTuple):
    """An empty field lets every image pass."""

    status: str = ""  # open or reviewed
    label: str = ""
    reason: str = ""  # A `Reason`, or `DISAGREES`.
    column: str = ""  # With none, `value` is part of the file's name.
    value: str = ""


class Collection:
    """One thread may add to it while others read."""

    def __init__(self, root: Path, labels: Labels) -> None:
        self.root = root
        self._labels = labels
        self.notes: list[str] = []
        self.unit = "image"  # Or exam, once it holds one.
        self._cases: dict[str, Case] = {}
        self._copies: dict[str, set[str]] = {}  # From a digest to its images' ids.
        self._values: dict[str, Counter[str]] = {}
        self._ordered: list[Case] | None = None
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._cases)

    def get(self, key: str) -> Case | None:
        return self._cases.get(key)

    def put(self, exam: Sequence[Record], prediction: ImagePrediction | None) -> None:
        record = as_one(exam)
        reasons = queue.reasons(record, prediction, self._labels)
        case = Case(image_id(record), record, exam, prediction, reasons)
        with self._lock:
            self._cases[case.id] = case
            self._ordered = None
            if record.exam:
                self.unit = "exam"
            self._copies.setdefault(record.digest, set()).add(case.id)
            for column, value in _cells(record).items():
                self._values.setdefault(column, Counter())[value] += 1

    def cases(self) -> list[Case]:
        """In the queue's order."""
        with self._lock:
            if self._ordered is None:
                cases = list(self._cases.values())
                rows = queue.order([c.record for c in cases], [c.reasons for c in cases])
                self._ordered = [cases[row] for row in rows]
            return self._ordered

    def records(self) -> list[Record]:
        return [record for case in self.cases() for record in case.images]

    def columns(self) -> dict[str, list[str]]:
        """Each column, with its commonest values."""
        with self._lock:
            return {
                column: sorted(value for value, _ in values.most_common(_MOST_VALUES))
                for column, values in self._values.items()
            }

    def verdicts(self, corrections: Mapping[str, Correction]) -> dict[str, Verdict]:
        """Of these images alone, by id."""
        said = ((digest, each.verdict) for digest, each in corrections.items() if each.verdict)
        return {key: verdict for digest, verdict in said for key in [*self._copies.get(digest, ())]}

    def page(
        self, wanted: Filter, verdicts: Mapping[str, Verdict], after: str, size: int
    ) -> tuple[list[Case], int, bool]:
        """The matches that follow the image `after`, how many match in all, and if more follow."""
        cases = self.cases()
        passes = _test(wanted, verdicts)
        start = next((row + 1 for row, case in enumerate(cases) if case.id == after), 0)
        later = list(filter(passes, cases[start:]))
        return later[:size], sum(map(passes, cases[:start])) + len(later), len(later) > size


def _test(wanted: Filter, verdicts: Mapping[str, Verdict]) -> Callable[[Case], bool]:
    value = casefold(wanted.value)
    folded = functools.cache(casefold)

    def label(case: Case) -> str:
        return verdicts[case.id].label if case.id in verdicts else case.record.label

    def has_reason(case: Case) -> bool:
        if wanted.reason != DISAGREES:
            return wanted.reason in case.reasons
        if not (case.prediction and label(case)) or case.prediction.unfamiliar:
            return False
        found = set(findings.present(case.prediction.predicted)) - set(
            findings.unknown(label(case))
        )
        return set(findings.present(label(case))) != found

    def has_class(case: Case) -> bool:
        own = label(case) or (case.prediction.predicted if case.prediction else "")
        return wanted.label in (own, *findings.present(own))

    def has_value(case: Case) -> bool:
        if wanted.column:
            return value == folded(_cells(case.record).get(wanted.column, ""))
        return value in casefold(case.record.name)

    tests: Iterable[tuple[str, Callable[[Case], bool]]] = (
        (wanted.status, lambda case: (case.id in verdicts) == (wanted.status == "reviewed")),
        (wanted.label, has_class),
        (wanted.reason, has_reason),
        (value, has_value),
    )
    active = [test for asked, test in tests if asked]
    return lambda case: all(test(case) for test in active)


def _cells(record: Record) -> Mapping[str, str]:
    return {"group": record.group, **record.metadata} if record.group else record.metadata
