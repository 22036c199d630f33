"""Clinical columns as a model's inputs: what each one holds, and its values as numbers."""

import dataclasses
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from attnjax.data.columns import class_names, quantities
from attnjax.data.columns.cells import Cells, answer, cell, is_signed, require_columns
from attnjax.data.files.tree import casefold
from attnjax.data.records import Notice, Record
from attnjax.errors import InputError, some

FEWEST_GROUPS = 5  # What fewer share could name a patient, and is pooled with the missing.
NUMBER = "numbers"
YES_NO = "yes or no"
CATEGORIES = "categories"
_MOST_CATEGORIES = 100
_NO_LIMITS = (np.finfo(np.float32).min, np.finfo(np.float32).max)

Rows = Sequence[tuple[object, Cells]]  # Each image's name for a message, and its cells.


@dataclass(frozen=True)
class Column:
    name: str
    kind: str
    categories: tuple[str, ...] = ()
    decimal_comma: bool = False  # Whether its commas are known not to mark thousands.
    signed: bool = False  # Whether a dash is a minus, and not a blank.
    unit: str = ""
    needs_unit: bool = False  # Whether a number alone could be in another unit.
    limits: tuple[float, float] | None = None  # A number beyond them is not to be trusted.

    @property
    def slots(self) -> list[str]:
        """The names of the numbers that it becomes."""
        if self.kind != CATEGORIES:
            return [self.name]
        return [f"{self.name}={category}" for category in self.categories]

    def text(self, cells: Cells) -> str:
        return cell(cells, self.name, signed=self.signed)

    def encode(self, text: str) -> list[float]:
        """NaN where nothing is known."""
        missing = [math.nan] * len(self.slots)
        if not text or self._is_code_for_unknown(text):
            return missing
        if self.kind == CATEGORIES:
            named = set(map(self._category, _tokens(text)))
            held = [float(category in named) for category in self.categories]
            return held if any(held) else missing
        if self.kind == YES_NO:
            said = answer(text, signed=self.signed)
            return [float(said == "yes")] if said else missing
        return [self.number(text)]

    def number(self, text: str) -> float:
        """In the column's unit."""
        if not (quantity := quantities.parse(text)):
            raise InputError(f"{self.name} is {text!r}, and must be a number or blank.")
        if quantity.may_be_thousands and not self.decimal_comma:
            raise InputError(
                f"{self.name} is {text}, which may or may not be thousands. Write it with a "
                "decimal point, or with no separator."
            )
        if self.needs_unit and not quantity.unit:
            raise InputError(
                f"{self.name} is {text}, which may or may not be in {self.unit}. Write its unit."
            )
        unit = self.unit or quantities.unit_in(self.name)
        factor = quantities.factor(quantity.unit or unit, unit)
        if factor is None:
            usual = f"are in {unit}" if unit else "have no unit. Write the number alone, in theirs"
            raise InputError(f"{self.name} is {text}, but the values in training {usual}.")
        return quantity.value * factor

    def unknown(self, text: str) -> set[str]:
        if self.kind == CATEGORIES:
            return {token for token in _tokens(text) if not self._category(token)}
        is_unknown = self.kind == YES_NO and text and not answer(text, signed=self.signed)
        return {text} if is_unknown else set()

    def _is_code_for_unknown(self, text: str) -> bool:
        """Such as -1, in a column that holds no negative number."""
        return bool(self.limits and self.limits[0] >= 0 > self.number(text))

    def _category(self, token: str) -> str | None:
        if token in self.categories:
            return token
        key = class_names.key(token)
        return next((name for name in self.categories if class_names.key(name) == key), None)


def understand(names: Sequence[str], records: Sequence[Record]) -> tuple[Column, ...]:
    """From the records that a model learns from. It reads no label."""
    require_columns("data.inputs", names, records)
    return tuple(_column(name, records) for name in names)


def encode(columns: Sequence[Column], rows: Iterable[tuple[object, Cells]]) -> np.ndarray:
    """[row, slot], from each row's name for an error and its cells."""
    encoded = []
    for source, cells in rows:
        try:
            encoded.append([x for each in columns for x in each.encode(each.text(cells))])
        except InputError as error:
            raise InputError(f"{source}: {error}") from None
    return np.array(encoded, np.float32)


def of_records(columns: Sequence[Column], records: Iterable[Record]) -> np.ndarray:
    """`encode`, with NaN for the numbers that are out of range too."""
    values = encode(columns, ((record.name, record.metadata) for record in records))
    return np.where(out_of_range(columns, values), np.float32(np.nan), values)


def out_of_range(columns: Sequence[Column], values: Any) -> Any:
    """[row, slot], in NumPy or in JAX."""
    limits = [column.limits or _NO_LIMITS for column in columns for _ in column.slots]
    low, high = np.array(limits, np.float32).reshape(-1, 2).T
    return (values < low[None]) | (values > high[None])


def described(columns: Sequence[Column], records: Sequence[Record]) -> list[Notice]:
    """How each column was understood, and how much of it is missing."""
    notices = []
    for column in columns:
        if not column.slots:
            message = (
                f"The input {column.name} is not used: none of its values occurs in "
                f"{FEWEST_GROUPS} or more groups."
            )
            notices.append(Notice("input", "warning", message))
            continue
        kind = "+ or -" if column.signed and column.kind == YES_NO else column.kind
        kind += f" ({some(column.categories, 12)})" if column.categories else ""
        kind += f" in {column.unit}" if column.unit else ""
        missing = np.isnan(of_records([column], records)).all(axis=1).mean()
        message = f"The input {column.name} holds {kind}; {missing:.0%} missing."
        if rare := set().union(*(column.unknown(column.text(r.metadata)) for r in records)):
            message += f" Rare values that are pooled with the missing: {len(rare)}."
        notices.append(Notice("input", "info", message))
    return notices + _outliers(columns, [(record.name, record.metadata) for record in records])


def surprises(columns: Sequence[Column], rows: Rows) -> list[Notice]:
    """What a trained model cannot use of these rows. Raises for a number that is none."""
    if not columns:
        return []
    bare = int(np.isnan(encode(columns, rows)).all(axis=1).sum())
    notices = _outliers(columns, rows)
    if bare:
        message = (
            f"{bare} of {len(rows)} images have no value for {some(c.name for c in columns)}, "
            "and are judged by the image alone."
        )
        notices.append(Notice("no_inputs", "warning", message))
    for column in columns:
        texts = [column.text(cells) for _, cells in rows]
        if unknown := sorted(set().union(*map(column.unknown, texts))):
            message = f"Values of {column.name} that are new or rare count as missing."
            notices.append(Notice("new_values", "warning", message, details=tuple(unknown)))
        elif bare < len(rows) and not any(texts):
            message = f"No image has a value for {column.name}, so it counts as missing."
            notices.append(Notice("no_inputs", "warning", message))
    return notices


def _outliers(columns: Sequence[Column], rows: Rows) -> list[Notice]:
    notices = []
    for column in (column for column in columns if column.limits and rows):
        beyond = out_of_range([column], encode([column], rows)).any(axis=1)
        if far := tuple(f"{name}: {column.text(cells)}" for name, cells in compress(rows, beyond)):
            message = (
                f"Values of {column.name} that lie far outside the training range: {len(far)}. "
                "They are not used, and their images go to review."
            )
            notices.append(Notice("out_of_range", "warning", message, details=far))
    return notices


def _column(name: str, records: Sequence[Record]) -> Column:
    signed = is_signed(name, records)
    filled = [(text, r) for r in records if (text := cell(r.metadata, name, signed=signed))]
    texts = [text for text, _ in filled]
    answers = {answer(text, signed=signed) for text in texts}
    has_dashes = any(cell(r.metadata, name, signed=True) == "-" for r in records)
    is_one_word = len(set(map(casefold, texts))) == 1 and not quantities.parse(texts[0])
    if len(texts) < len(records) and (answers == {"yes"} or (is_one_word and has_dashes)):
        raise InputError(
            f"{name} holds only {texts[0]!r}, so its other cells may mean no, or that nobody "
            "knows. Write no where it is meant."
        )
    if all(answers):
        return Column(name, YES_NO, signed=signed)
    # Stray text among numbers is then refused, and never taken for a category.
    numbers = list(filter(None, map(quantities.parse, texts)))
    if 2 * len(numbers) > len(texts) and not signed:
        return _numeric(name, numbers, records)
    column = Column(name, CATEGORIES, _common(filled), signed=signed)
    lost = [text for text in texts if column.unknown(text) and re.search(r"\d", text)]
    if 2 * len(lost) > len(texts):
        raise InputError(
            f"{name} holds values such as {lost[0]!r}, which are no numbers in a known unit, and "
            "too varied to be categories. Write plain numbers, or leave the column out."
        )
    return column


def _numeric(
    name: str, numbers: Sequence[quantities.Quantity], records: Sequence[Record]
) -> Column:
    has_comma = any("," in each.number and not each.may_be_thousands for each in numbers)
    unit, is_implied = quantities.common_unit(name, numbers)
    column = Column(name, NUMBER, decimal_comma=has_comma, unit=unit, needs_unit=not is_implied)
    values = of_records([column], records)[:, 0].astype(float)
    return dataclasses.replace(column, limits=_limits(np.unique(values[np.isfinite(values)])))


def _limits(values: np.ndarray) -> tuple[float, float] | None:
    """Wide, round bounds about sorted distinct values. They tell nobody's own value."""
    # Without the extremes, which may be slips of the keyboard themselves.
    trimmed = max(len(values) // 20, len(values) >= 8)
    usual = values[trimmed : len(values) - trimmed]
    if len(usual) < 2:
        return None
    span = usual[-1] - usual[0]
    low = usual[0] - 2 * span
    high = usual[-1] + 2 * span
    if usual[0] >= 0:  # A laboratory value may have a long tail, but only upward.
        high = max(high, usual[-1] ** 2 / np.median(usual))
    if values[values >= low].min() >= 0:  # Then -1 is a code for "unknown".
        low = max(low, 0)
    step = 10.0 ** math.floor(math.log10(span))
    return math.floor(low / step) * step, math.ceil(high / step) * step


def _common(filled: Sequence[tuple[str, Record]]) -> tuple[str, ...]:
    """The categories that enough groups share, each under its commonest spelling."""
    holders = defaultdict(set)
    written = Counter[str]()
    for text, record in filled:
        for token in _tokens(text):
            holders[class_names.key(token)].add(record.cluster)
            written[token] += 1
    spelling = class_names.commonest(written)
    counts = Counter({spelling[key]: len(groups) for key, groups in sorted(holders.items())})
    return tuple(sorted(t for t, n in counts.most_common(_MOST_CATEGORIES) if n >= FEWEST_GROUPS))


def _tokens(text: str) -> set[str]:
    parts = filter(None, map(casefold, re.split(r"[&;|\n]|,(?!\d)", text)))
    return {part if part.isdigit() else answer(part) or part for part in parts}
