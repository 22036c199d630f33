"""A paper's first table: who and what is in a cohort, by outcome."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import compress

import numpy as np

from attnjax.data import findings
from attnjax.data.columns import headers
from attnjax.data.columns.cells import answer, cell
from attnjax.data.files.tree import casefold
from attnjax.data.records import Record, units
from attnjax.decisions.labels import Labels
from attnjax.evaluation import events
from attnjax.evaluation.disclosure import Disclosure
from attnjax.evaluation.subgroups import is_numeric, numbers

WITHHELD = "withheld"
_MOST_CATEGORIES = 20
_MOST_OUTCOMES = 5  # More columns would not fit on a page.
_HARMLESS = ("age", "ageyears", "sex", "gender", "bmi")


def characteristics(
    everyone: list[Record], labels: Labels, asked: Collection[str], disclosure: Disclosure
) -> list[list[str]]:
    """Rows of text, the header first, from a record for each case.

    Any column may hold names or ids, so few are shareable.
    """
    parts = {"All": everyone} | _by_outcome(everyone, labels)
    unit = units(everyone).capitalize()
    table = [["", *parts], [unit, *(str(len(part)) for part in parts.values())]]
    if any(record.group for record in everyone):
        table.append(["Patients or videos", *(str(len(_one_each(p))) for p in parts.values())])
    if not _has_a_column_for_each_class(labels):
        tallies = [by_class(part, labels) for part in parts.values()]
        for name in labels.classes:
            counts = map(_count, (each[name] for each in tallies), map(len, parts.values()))
            table.append([f"{unit} of {name}", *counts])
    for column in dict.fromkeys(name for record in everyone for name in record.metadata):
        is_plain = all(answer(text) for r in everyone if (text := cell(r.metadata, column)))
        is_safe = column in asked or headers.key(column) in _HARMLESS or is_plain
        if (is_safe or not disclosure.shareable) and not headers.is_patient(column):
            table += _rows(column, list(parts.values()), disclosure)
    return table


def by_class(records: Sequence[Record], labels: Labels) -> dict[str, int]:
    """A case with several findings counts under each."""
    held = (findings.classes_of(record.label, labels.classes) for record in records)
    counts = Counter(name for names in held for name in names)
    return {name: counts[name] for name in labels.classes}


def _has_a_column_for_each_class(labels: Labels) -> bool:
    return not labels.findings and len(labels.classes) <= _MOST_OUTCOMES


def _by_outcome(records: Sequence[Record], labels: Labels) -> dict[str, list[Record]]:
    truth = labels.indices(record.label for record in records)
    sides = {}
    if _has_a_column_for_each_class(labels):
        kind = "Grade " if labels.kind == "grades" else "Labelled "
        sides = {kind + name: truth == place for place, name in enumerate(labels.classes)}
    elif event := events.foremost(labels):
        sides = {event.heading: event.holds[truth], "The others": ~event.holds[truth]}
    return {name: list(compress(records, side)) for name, side in sides.items() if side.any()}


def _rows(
    column: str, parts: Sequence[list[Record]], disclosure: Disclosure
) -> Iterator[list[str]]:
    """By patient if each has one value, and else by image."""
    pairs = {
        (casefold(r.group), casefold(cell(r.metadata, column))) for p in parts for r in p if r.group
    }
    by_patient = bool(pairs) and len(pairs) == len(dict(pairs))
    unit = units(parts[0]).removesuffix("s")
    title = f"{column} (by {unit})" if pairs and not by_patient else column
    texts = [cell(record.metadata, column) for part in parts for record in part]
    spellings = {casefold(text): text for text in texts if text}
    if is_numeric(texts):
        # All outcomes are read together, so that they share a unit.
        ends = np.cumsum([len(part) for part in parts])
        values = np.split(numbers(texts), ends[:-1])
        found = [
            _summary(part, each, by_patient, disclosure)
            for part, each in zip(parts, values, strict=True)
        ]
        if any(quartiles == WITHHELD for quartiles, _ in found[1:]):
            # The quartiles of all, beside those of the rest, would tell of the few.
            found[1:] = [(WITHHELD, missing) for _, missing in found[1:]]
        yield [f"{title}, median (quartiles)", *(quartiles for quartiles, _ in found)]
        if any(np.isnan(each).any() for each in values):
            yield [f"{title}: no number", *(missing for _, missing in found)]
    elif 0 < len(spellings) <= _MOST_CATEGORIES:
        names = dict(sorted(spellings.items())) | ({"": "missing"} if "" in texts else {})
        counts = []
        for part in parts:
            keys = np.array([casefold(cell(record.metadata, column)) for record in part])
            masks = [keys == key for key in names]
            counts.append(_counts(part, masks, by_patient, disclosure))
        for name, *cells in zip(names.values(), *counts, strict=True):
            if set(cells) - {WITHHELD, _count(0, 1)}:  # A rare value may tell who is meant.
                yield [f"{title}: {name}", *cells]


def _summary(
    part: list[Record], values: np.ndarray, by_patient: bool, disclosure: Disclosure
) -> tuple[str, str]:
    """The cells for the quartiles, and for how many have no number."""
    known = np.isfinite(values)
    _, missing = _counts(part, [known, ~known], by_patient, disclosure)
    if not known.any():
        return "", missing
    if disclosure.is_small(part, known):
        return WITHHELD, missing
    quartiles = np.quantile(values[known & _counted(part, by_patient)], [0.5, 0.25, 0.75])
    return "{:.4g} ({:.4g} to {:.4g})".format(*quartiles), missing


def _counts(
    part: list[Record], masks: Sequence[np.ndarray], by_patient: bool, disclosure: Disclosure
) -> list[str]:
    """A cell for each mask. Where any is withheld so are the zeros, which would tell which."""
    partition = {str(place): mask for place, mask in enumerate(masks)}
    shown = disclosure.coarsened(part, partition, ordered=False)
    is_whole = all(name in shown for name, mask in partition.items() if mask.any())
    counted = _counted(part, by_patient)
    return [
        _count((mask & counted).sum(), counted.sum()) if is_whole or name in shown else WITHHELD
        for name, mask in partition.items()
    ]


def _counted(records: Sequence[Record], by_patient: bool) -> np.ndarray:
    names = {record.name for record in (_one_each(records) if by_patient else records)}
    return np.array([record.name in names for record in records])


def _one_each(records: Sequence[Record]) -> list[Record]:
    return list({casefold(r.group) if r.group else (r.name,): r for r in records}.values())


def _count(count: int, total: int) -> str:
    return f"{count} ({count / total:.0%})"
