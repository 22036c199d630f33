"""Knows a run's images again by their content, whatever their names and places."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import TypeVar

from attnjax.data.columns.cells import cell
from attnjax.data.files.tree import casefold
from attnjax.data.records import Catalogue, Record, exams
from attnjax.errors import some

Data = TypeVar("Data", bound=Catalogue)


def difference(stored: Catalogue, data: Catalogue, columns: Sequence[str] = ()) -> str:
    """What differs in anything that training reads; empty if nothing does."""
    knows_outlines = all(record.outline_digest for record in stored.records)  # Not before format 2.

    def content(record: Record) -> tuple[str, ...]:
        outline = record.outline_digest * knows_outlines
        return record.identity, outline, *(cell(record.metadata, column) for column in columns)

    parts = []
    for what, ours, theirs in (("new or changed", data, stored), ("gone or changed", stored, data)):
        extra = Counter(map(content, ours.records)) - Counter(map(content, theirs.records))
        if names := [record.name for record in ours.records if content(record) in extra]:
            parts.append(f"{len(names)} images are {what} ({some(names, 3)})")
    return ", and ".join(parts)


def is_copy(stored: Catalogue, data: Catalogue) -> bool:
    """Whether the data holds most of the run's images, though some came, went or changed label."""
    known, found = ({record.digest for record in each.records} for each in (stored, data))
    return 2 * len(known & found) > len(known)


def with_stored_split(stored: Catalogue, data: Data) -> Data:
    """The data, with each of the run's images in the split and cluster that it had there.

    Any other image is in the split that the data names, or else a test image.
    """
    twins = _twins(stored.records, data.records)
    spelling = {casefold(name): name for name in stored.classes}
    first_free = 1 + max(record.cluster for record in stored.records)
    clusters = {r.cluster: twins[r.name].cluster for r in data.records if r.name in twins}
    records = []
    split = {}
    for record in data.records:
        if twin := twins.get(record.name):
            split[record.name] = stored.split[twin.name]
            cluster = twin.cluster
        else:
            split[record.name] = data.split.get(record.name, "test")
            cluster = clusters.get(record.cluster, first_free + record.cluster)
        label = spelling.get(casefold(record.label), record.label)
        records.append(dataclasses.replace(record, label=label, cluster=cluster))
    return dataclasses.replace(data, classes=stored.classes, records=tuple(records), split=split)


def _twins(stored: Sequence[Record], records: Sequence[Record]) -> dict[str, Record]:
    """By name, the record in a stored exam with the same bytes. Copies pair off in order."""
    copies = defaultdict(list)
    for exam in exams(stored):
        copies[_digests(exam)].append(exam)
    twins: dict[str, Record] = {}
    for exam in exams(records):
        if free := copies.get(_digests(exam)):
            first = exam[0]
            twin = max(
                free, key=lambda e: (e[0].identity == first.identity, e[0].name == first.name)
            )
            twins |= {ours.name: theirs for ours, theirs in zip(exam, twin, strict=True)}
            if len(free) > 1:
                free.remove(twin)
    return twins


def _digests(exam: Sequence[Record]) -> tuple[str, ...]:
    return tuple(record.digest for record in exam)
