"""A person's grades, such as BI-RADS, as ranks from least to most suspicious."""

import re
import shlex
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from attnjax.data.columns import headers
from attnjax.data.columns.cells import answer, cell, is_signed, nearest_column
from attnjax.data.files.tree import casefold
from attnjax.data.records import Record
from attnjax.errors import InputError, some

_ROMAN = {"i": 1, "ii": 2, "iii": 3, "iv": 4, "v": 5, "vi": 6}
_GRADE = re.compile(
    r"(?P<scale>\D*?)[ _:]*(?P<number>-?\d+([.,]\d+)?|\b(vi?|iv|i{1,3}))[ _]?(?P<letter>[a-d]?)"
)
_WORDS = ("none", "very low", "low", "moderate", "intermediate", "medium", "high", "very high")
_INCOMPLETE = re.compile(r"\D*0([.,]0+)?([^\d.,].*)?|incomplete")
_CATEGORY = re.compile(r"([0-6])([.,]0+)?[ _]?([a-c]?)")  # As BI-RADS has them.
_BIOPSY = 4  # From this category on, the RADS scales advise one.


class Reader(NamedTuple):
    column: str
    order: tuple[str, ...]  # From least to most suspicious.
    ranks: np.ndarray  # For each record, an index into `order`; -1 where it has no grade.
    usual_cut: int | None  # The first rank that calls for action, where the scale tells.
    incomplete: int  # How many readings were left unfinished, as BI-RADS 0. They have no grade.


def column_of(asked: str) -> str:
    return asked.partition(":")[0]


def read(asked: str, records: Sequence[Record], class_ranks: Mapping[str, int]) -> Reader:
    """`asked` is a column, perhaps with a colon and its grades in order. It may name classes."""
    column, _, stated = asked.partition(":")
    signed = is_signed(column, records)
    cells = [cell(record.metadata, column, signed=signed) for record in records]
    if not (written := sorted(set(cells) - {""})):
        raise InputError(f"No column {column} holds a grade. {nearest_column(column, records)}")
    unfinished = _incomplete(column, stated, written)
    if not (graded := [text for text in written if text not in unfinished]):
        raise InputError(f"Every reading in {column} is incomplete, so none can be compared.")
    keys = _stated(column, stated, graded) if stated else _told(column, graded, class_ranks, signed)
    levels = sorted(set(keys.values()))
    order = tuple(next(text for text in graded if keys[text] == level) for level in levels)
    ranks = np.array([levels.index(keys[text]) if text in keys else -1 for text in cells])
    cut = 1 if len(levels) == 2 else None
    if not stated and _is_rads(column, written):
        cut = sum(level[0] < _BIOPSY for level in levels)
    return Reader(column, order, ranks, cut, sum(text in unfinished for text in cells))


def _incomplete(column: str, stated: str, written: Sequence[str]) -> list[str]:
    """BI-RADS 0 asks for more imaging, and is not below 1. On other scales, 0 is the lowest."""
    zeros = [text for text in written if _INCOMPLETE.fullmatch(casefold(text))]
    if all(map(answer, written)) or "cadrads" in headers.key(" ".join([column, *written])):
        return []
    if _names_rads(column, written):
        return zeros
    if stated:
        listed = [casefold(text) for text in stated.split(",")]
        return [text for text in zeros if casefold(text) not in listed]
    if _is_rads(column, written):
        return zeros
    if zeros and max(_categories(written), default="") >= "5":
        readings = [text for text in written if text not in zeros], written
        without, within = (shlex.quote(f"{column}:{','.join(each)}") for each in readings)
        raise InputError(
            f"In {column}, 0 may be an incomplete reading, as in BI-RADS, or the lowest grade. "
            f"For the first, give --reader={without} and for the second, --reader={within}"
        )
    return []


def _stated(column: str, stated: str, written: Sequence[str]) -> dict[str, tuple[float, str]]:
    places = {casefold(text.strip()): place for place, text in enumerate(stated.split(","))}
    if missing := [text for text in written if casefold(text) not in places]:
        raise InputError(f"The order given for {column} lacks {some(missing)}. List every grade.")
    return {text: (places[casefold(text)], "") for text in written}


def _told(
    column: str, written: Sequence[str], class_ranks: Mapping[str, int], signed: bool
) -> dict[str, tuple[float, str]]:
    scales = (
        {casefold(t): int(said == "yes") for t in written if (said := answer(t, signed=signed))},
        {casefold(name): rank for name, rank in class_ranks.items()},
        {word: place for place, word in enumerate(_WORDS)},
    )
    for scale in scales:
        if all(casefold(text) in scale for text in written):
            return {text: (scale[casefold(text)], "") for text in written}
    found = {text: match for text in written if (match := _GRADE.fullmatch(casefold(text)))}
    named = {headers.key(match["scale"]) for match in found.values()} - {""}
    if len(found) < len(written) or len(named) > 1:
        raise _unordered(column, written, "they are not numbers of one scale")
    keys = {text: (_number(match), match["letter"]) for text, match in found.items()}
    for text, (number, letter) in keys.items():
        if letter and (number, "") in keys.values():
            raise _unordered(column, written, f"{number:g} may lie below or above {text}")
    return keys


def _number(match: re.Match[str]) -> float:
    number = float(_ROMAN.get(match["number"]) or match["number"].replace(",", "."))
    return abs(number) if match["scale"] else number  # In BI-RADS-4, the dash is no minus.


def _is_rads(column: str, written: Sequence[str]) -> bool:
    """By its name, by a category such as 4a, or by BI-RADS's own word for the column."""
    categories = _categories(written)
    is_assessment = "assessment" in headers.key(column) and max(categories, default="") >= "4"
    is_lettered = {text[0] for text in categories if text[1:]} == {"4"}
    is_named = _names_rads(column, written) or is_assessment or is_lettered
    are_grades = (_GRADE.fullmatch(t) or _INCOMPLETE.fullmatch(t) for t in map(casefold, written))
    return is_named and all(are_grades) and len(written) > 2


def _names_rads(column: str, written: Sequence[str]) -> bool:
    return any("rads" in headers.key(text) for text in (column, *written))


def _categories(written: Sequence[str]) -> list[str]:
    """Empty unless each could be a category of BI-RADS."""
    found = list(filter(None, map(_CATEGORY.fullmatch, map(casefold, written))))
    return [match[1] + match[3] for match in found] if len(found) == len(written) else []


def _unordered(column: str, written: Sequence[str], why: str) -> InputError:
    form = shlex.quote(f"{column}:LEAST,...,MOST")
    return InputError(
        f"The order of the grades in {column} cannot be told: {why}. List {some(written, 12)} "
        f"from least to most suspicious, in this form: --reader={form}"
    )
