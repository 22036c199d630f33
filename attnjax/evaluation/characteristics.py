"""A paper's first table: who and what is in each split."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from attnjax.data.columns import headers
from attnjax.data.columns.cells import answer, cell
from attnjax.data.files.tree import fold
from attnjax.data.records import Catalogue, Record

_MOST_CATEGORIES = 20
_HARMLESS = ("age", "ageyears", "sex", "gender", "bmi")


def characteristics(data: Catalogue, asked: Collection[str], *, shareable: bool) -> list[list[str]]:
    """Rows of text, the header first. Any column may hold names or ids, so few are shareable."""
    parts = {split: data.part(split) for split in data.counts()}
    everyone = [record for part in parts.values() for record in part]
    table = [["", *parts], ["Images", *(str(len(part)) for part in parts.values())]]
    if any(record.group for record in everyone):
        table.append(["Patients or videos", *(str(len(_one_each(p))) for p in parts.values())])
    for name in data.classes:
        counts = (_count(sum(r.label == name for r in part), len(part)) for part in parts.values())
        table.append([f"Images of {name}", *counts])
    for column in dict.fromkeys(name for record in everyone for name in record.metadata):
        is_plain = all(answer(text) for r in everyone if (text := cell(r.metadata, column)))
        is_safe = column in asked or headers.key(column) in _HARMLESS or is_plain
        if (is_safe or not shareable) and not headers.is_patient(column):
            table += _rows(column, list(parts.values()))
    return table


def _rows(column: str, parts: Sequence[list[Record]]) -> Iterator[list[str]]:
    """By patient if each has one value, and else by image."""
    pairs = {(fold(r.group), fold(cell(r.metadata, column))) for p in parts for r in p if r.group}
    by_patient = bool(pairs) and len(pairs) == len(dict(pairs))
    units = map(_one_each, parts) if by_patient else parts
    values = [[cell(record.metadata, column) for record in part] for part in units]
    title = f"{column} (by image)" if pairs and not by_patient else column
    spellings = {fold(text): text for part in values for text in part if text}
    if len(spellings) > 2 and all(_number(text) is not None for text in spellings):
        yield [f"{title}, median (quartiles)", *map(_quartiles, values)]
    elif 0 < len(spellings) <= _MOST_CATEGORIES:
        counts = [Counter(map(fold, part)) for part in values]
        for key, text in sorted(spellings.items()):
            yield [f"{title}: {text}", *(_count(each[key], each.total()) for each in counts)]
    else:
        return
    if any("" in part for part in values):
        yield [f"{title}: missing", *(_count(part.count(""), len(part)) for part in values)]


def _one_each(records: Sequence[Record]) -> list[Record]:
    return list({fold(r.group) if r.group else (r.name,): r for r in records}.values())


def _count(count: int, total: int) -> str:
    return f"{count} ({count / total:.0%})"


def _number(text: str) -> float | None:
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return None


def _quartiles(texts: Sequence[str]) -> str:
    if not (numbers := [_number(text) for text in texts if text]):
        return ""
    return "{:.4g} ({:.4g} to {:.4g})".format(
        *np.quantile(np.array(numbers, float), [0.5, 0.25, 0.75])
    )
