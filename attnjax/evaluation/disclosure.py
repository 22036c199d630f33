"""Disclosure control: which subgroups a shareable report may count.

Counts add up, so a reader can work out the count of any sum or difference of the published
subgroups. None of those may describe fewer than five patients.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import compress

import numpy as np
import scipy

from attnjax.data.records import Catalogue, Notice, Record

FEWEST_PATIENTS = 5
OTHER = "(other)"
# Their messages count the images that have some value in a clinical column.
_COUNTING_NOTICES = ("input", "target", "no_inputs", "out_of_range")

Partition = Mapping[str, np.ndarray]  # Disjoint subgroups by name, each as a mask over records.


class Disclosure:
    """The subgroups that one command has published so far. A private report may publish any."""

    def __init__(self, data: Catalogue, scored: Sequence[Record], *, shareable: bool) -> None:
        self.shareable = shareable
        self.withheld: list[str] = []  # What could not be published at all.
        self._places = {record.name: place for place, record in enumerate(data.records)}
        self._patients = np.array([record.cluster for record in data.records])
        self._published: list[np.ndarray] = []
        for records in (scored, *map(data.part, data.counts())):  # Every report has these totals.
            self.admit(records, [np.ones(len(records), bool)])

    def admit(
        self, records: Sequence[Record], subgroups: Iterable[np.ndarray], title: str = ""
    ) -> bool:
        """Whether all these masks over `records` may be published. If so, they now count as such.

        If not, the report says that it leaves out what has this `title`.
        """
        subgroups = [mask for mask in subgroups if mask.any()]
        if not (self.shareable and subgroups):
            return True
        if not any(self.is_small(records, mask) for mask in subgroups):
            published = self._published + [self._among_all(records, mask) for mask in subgroups]
            if not _isolates(np.stack(published, axis=1), self._patients):
                self._published = published
                return True
        if title:
            self.withheld.append(title)
        return False

    def is_small(self, records: Sequence[Record], subgroup: np.ndarray) -> bool:
        return self.shareable and _count(records, subgroup) < FEWEST_PATIENTS

    def coarsened(
        self, records: Sequence[Record], partition: Partition, *, ordered: bool
    ) -> dict[str, np.ndarray]:
        """Joins the smallest subgroup to another until all may be published. It may end with none.

        `ordered` bands join a neighbour. Other subgroups are pooled, smallest first, and lose
        their names, since a rare value may itself tell who is meant.
        """
        parts = {name: mask for name, mask in partition.items() if mask.any()}
        while not self.admit(records, parts.values()):
            if len(parts) == 1:
                return {}
            sizes = {name: _count(records, mask) for name, mask in parts.items()}
            parts = _with_bands_joined(parts, sizes) if ordered else _with_other(parts, sizes)
        return parts

    def notices(self, notices: Sequence[Notice]) -> list[Notice]:
        """Those that may be published, and a note on what is not."""
        if not self.shareable:
            return list(notices)
        kept = [notice for notice in notices if notice.kind not in _COUNTING_NOTICES]
        if any(f.kind in _COUNTING_NOTICES and f.severity != "info" for f in notices):
            message = "Some clinical inputs could not be used. The private report counts them."
            kept.append(Notice("withheld", "warning", message))
        for title in self.withheld:
            message = (
                f"This shareable version leaves out {title}, from which a subgroup of fewer than "
                f"{FEWEST_PATIENTS} patients could be worked out."
            )
            kept.append(Notice("withheld", "warning", message))
        return kept

    def _among_all(self, records: Sequence[Record], mask: np.ndarray) -> np.ndarray:
        found = np.zeros(len(self._patients), bool)
        found[[self._places[record.name] for record in compress(records, mask)]] = True
        return found


def _count(records: Sequence[Record], subgroup: np.ndarray) -> int:
    return len({record.cluster for record in compress(records, subgroup)})


def _with_other(parts: Partition, sizes: Mapping[str, int]) -> dict[str, np.ndarray]:
    first, second = sorted(parts, key=lambda name: (name != OTHER, sizes[name]))[:2]
    kept = {name: mask for name, mask in parts.items() if name not in (first, second)}
    return kept | {OTHER: parts[first] | parts[second]}


def _with_bands_joined(parts: Partition, sizes: Mapping[str, int]) -> dict[str, np.ndarray]:
    names = list(parts)
    smallest = names.index(min(names, key=sizes.__getitem__))
    starts = [start for start in (smallest - 1, smallest) if 0 <= start < len(names) - 1]
    start = min(starts, key=lambda start: sizes[names[start]] + sizes[names[start + 1]])
    first, second = names[start : start + 2]
    bands = list(parts.items())
    bands[start : start + 2] = [(f"{first}; {second}", parts[first] | parts[second])]
    return dict(bands)


def _isolates(subgroups: np.ndarray, patients: np.ndarray, most: int = FEWEST_PATIENTS - 1) -> bool:
    """Whether some sum or difference of [images, subgroups] holds images of only `most` patients.

    It does if the matrix loses rank without those patients. Their leverages then add up to one or
    more, so only patients with a leverage of 1 / most need be tried.
    """
    basis = scipy.linalg.orth(subgroups.astype(float))
    needed = 1 / most - 1e-9
    upper_bounds = np.bincount(patients, np.square(basis).sum(axis=1))
    for patient in np.flatnonzero(upper_bounds >= needed):
        rest = patients != patient
        leverage = np.linalg.norm(basis[~rest], 2) ** 2
        if leverage >= 1 - 1e-9:
            return True
        if leverage >= needed and _isolates(subgroups[rest], patients[rest], most - 1):
            return True
    return False
