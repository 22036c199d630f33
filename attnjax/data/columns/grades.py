"""A person's grades, such as BI-RADS, as ranks from least to most suspicious."""

import re
import shlex
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from attnjax.data.columns import headers
from attnjax.data.columns.cells import answer, cell, is_signed
from attnjax.data.files.tree import fold
from attnjax.data.records import Record
from attnjax.errors import InputError, some, suggestion

_ROMAN = {"i": 1, "ii": 2, "iii": 3, "iv": 4, "v": 5, "vi": 6}
_GRADE = re.compile(
    r"(?P<scale>\D*?)[ _:]*(?P<number>-?\d+([.,]\d+)?|\b(vi?|iv|i{1,3}))[ _]?(?P<letter>[a-d]?)"
)
_WORDS = ("none", "very low", "low", "moderate", "intermediate", "medium", "high", "very high")
_BIOPSY = 4  # From this category on, the RADS scales advise one.


class Reader(NamedTuple):
    column: str
    order: tuple[str, ...]  # From least to most suspicious.
    ranks: np.ndarray  # For each record, an index into `order`; -1 where it has no grade.
    usual_cut: int | None  # The first rank that calls for action, where the scale tells.


def column_of(asked: str) -> str:
    return asked.partition(":")[0]


def read(asked: str, records: Sequence[Record], class_ranks: Mapping[str, int]) -> Reader:
    """`asked` is a column, perhaps with a colon and its grades in order. It may name classes."""
    column, _, stated = asked.partition(":")
    signed = is_signed(column, records)
    cells = [cell(record.metadata, column, signed=signed) for record in records]
    if not (written := sorted(set(cells) - {""})):
        known = {name for record in records for name in record.metadata}
        raise InputError(
            f"No column {column} holds a grade. {suggestion(column, known) if known else ''}"
        )
    keys = (
        _stated(column, stated, written) if stated else _told(column, written, class_ranks, signed)
    )
    levels = sorted(set(keys.values()))
    order = tuple(next(text for text in written if keys[text] == level) for level in levels)
    ranks = np.array([levels.index(keys[text]) if text else -1 for text in cells])
    cut = 1 if len(levels) == 2 else None
    if not stated and _is_rads(column, written):
        cut = sum(level[0] < _BIOPSY for level in levels)
    return Reader(column, order, ranks, cut)


def _stated(column: str, stated: str, written: Sequence[str]) -> dict[str, tuple[float, str]]:
    places = {fold(text.strip()): place for place, text in enumerate(stated.split(","))}
    if missing := [text for text in written if fold(text) not in places]:
        raise InputError(f"The order given for {column} lacks {some(missing)}. List every grade.")
    return {text: (places[fold(text)], "") for text in written}


def _told(
    column: str, written: Sequence[str], class_ranks: Mapping[str, int], signed: bool
) -> dict[str, tuple[float, str]]:
    scales = (
        {fold(t): int(said == "yes") for t in written if (said := answer(t, signed=signed))},
        {fold(name): rank for name, rank in class_ranks.items()},
        {word: place for place, word in enumerate(_WORDS)},
    )
    for scale in scales:
        if all(fold(text) in scale for text in written):
            return {text: (scale[fold(text)], "") for text in written}
    found = {text: match for text in written if (match := _GRADE.fullmatch(fold(text)))}
    if (
        len(found) < len(written)
        or len({headers.key(m["scale"]) for m in found.values()} - {""}) > 1
    ):
        raise _unordered(column, written, "they are not numbers of one scale")
    keys = {text: (_number(match), match["letter"]) for text, match in found.items()}
    if whole := [t for t, (n, letter) in keys.items() if letter and (n, "") in keys.values()]:
        raise _unordered(
            column, written, f"{keys[whole[0]][0]:g} may lie below or above {whole[0]}"
        )
    if _is_rads(column, written) and (0, "") in keys.values():
        raise _unordered(column, written, "0 means that the reading is incomplete")
    return keys


def _number(match: re.Match[str]) -> float:
    number = float(_ROMAN.get(match["number"]) or match["number"].replace(",", "."))
    return abs(number) if match["scale"] else number  # In BI-RADS-4, the dash is no minus.


def _is_rads(column: str, written: Sequence[str]) -> bool:
    is_named = any("rads" in headers.key(text) for text in (column, *written))
    return is_named and all(_GRADE.fullmatch(fold(text)) for text in written) and len(written) > 2


def _unordered(column: str, written: Sequence[str], why: str) -> InputError:
    example = shlex.quote(f"{column}:{','.join(written[:12])}")
    return InputError(
        f"The order of the grades in {column} cannot be told: {why}. List them from least to most "
        f"suspicious, in this form: --reader={example}"
    )
