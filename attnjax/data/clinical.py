"""Clinical columns as a model's inputs: what each one holds, and its values as numbers."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from attnjax.data.cells import Cells, answer, cell, require_columns
from attnjax.data.files import fold
from attnjax.data.records import Finding, Record
from attnjax.errors import InputError, some

FEWEST_GROUPS = 5  # What fewer share could name a patient, and is pooled with the missing.
NUMBER, YES_NO, CATEGORIES = "numbers", "yes or no", "categories"
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)(e[+-]?\d{1,2})?", re.IGNORECASE)
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_MOST_CATEGORIES = 100


@dataclass(frozen=True)
class Column:
    name: str
    kind: str
    categories: tuple[str, ...] = ()
    decimal_comma: bool = False  # Whether its commas are known not to mark thousands.

    @property
    def slots(self) -> list[str]:
        """The names of the numbers that it becomes."""
        if self.kind != CATEGORIES:
            return [self.name]
        return [f"{self.name}={category}" for category in self.categories]

    def encode(self, text: str) -> list[float]:
        """NaN where nothing is known."""
        missing = [math.nan] * len(self.slots)
        if not text:
            return missing
        if self.kind == CATEGORIES:
            held = [float(category in _tokens(text)) for category in self.categories]
            return held if any(held) else missing
        if self.kind == YES_NO:
            return [float(answer(text) == "yes")] if answer(text) else missing
        if not _NUMBER.fullmatch(text):
            raise InputError(f"{self.name} is {text!r}, and must be a number or blank.")
        if _MAYBE_THOUSANDS.fullmatch(text) and not self.decimal_comma:
            raise InputError(
                f"{self.name} is {text}, which may or may not be thousands. Write it with a "
                "decimal point, or with no separator."
            )
        return [float(text.replace(",", "."))]

    def unknown(self, text: str) -> set[str]:
        if self.kind == CATEGORIES:
            return _tokens(text) - set(self.categories)
        return {text} if self.kind == YES_NO and text and not answer(text) else set()


def understand(names: Sequence[str], records: Sequence[Record]) -> tuple[Column, ...]:
    """From the records that a model learns from. It reads no label."""
    require_columns("data.inputs", names, records)
    return tuple(_column(name, records) for name in names)


def encode(columns: Sequence[Column], rows: Iterable[tuple[object, Cells]]) -> np.ndarray:
    """[row, slot], from each row's name for an error and its cells."""
    encoded = []
    for source, cells in rows:
        try:
            encoded.append([x for each in columns for x in each.encode(cell(cells, each.name))])
        except InputError as error:
            raise InputError(f"{source}: {error}") from None
    return np.array(encoded, np.float32)


def of_records(columns: Sequence[Column], records: Iterable[Record]) -> np.ndarray:
    return encode(columns, ((record.name, record.metadata) for record in records))


def described(columns: Sequence[Column], records: Sequence[Record]) -> list[Finding]:
    """How each column was understood, and how much of it is missing."""
    findings = []
    for column in columns:
        texts = [cell(record.metadata, column.name) for record in records]
        rare = len(set().union(*map(column.unknown, texts)))
        kind = (
            f"{column.kind} ({some(column.categories, 12)})" if column.categories else column.kind
        )
        pooled = f" Rare values that are pooled with the missing: {rare}." if rare else ""
        message = (
            f"The input {column.name} holds {kind}; {texts.count('') / len(texts):.0%} missing."
        )
        findings.append(Finding("input", "info" if column.slots else "warning", message + pooled))
    return findings


def surprises(columns: Sequence[Column], rows: Sequence[tuple[object, Cells]]) -> list[Finding]:
    """What a trained model cannot use of these rows. Raises for a number that is none."""
    if not columns:
        return []
    findings, bare = [], int(np.isnan(encode(columns, rows)).all(axis=1).sum())
    if bare:
        message = (
            f"{bare} of {len(rows)} images have no value for {some(c.name for c in columns)}, "
            "and are judged by the image alone."
        )
        findings.append(Finding("no_inputs", "warning", message))
    for column in columns:
        texts = [cell(cells, column.name) for _, cells in rows]
        if unknown := sorted(set().union(*map(column.unknown, texts))):
            message = f"Values of {column.name} that are new or rare count as missing."
            findings.append(Finding("new_values", "warning", message, details=tuple(unknown)))
        elif bare < len(rows) and not any(texts):
            message = f"No image has a value for {column.name}, so it counts as missing."
            findings.append(Finding("no_inputs", "warning", message))
    return findings


def _column(name: str, records: Sequence[Record]) -> Column:
    filled = [(text, r.cluster) for r in records if (text := cell(r.metadata, name))]
    texts = [text for text, _ in filled]
    if all(map(answer, texts)):
        return Column(name, YES_NO)
    # Stray text among numbers is then refused, and never taken for a category.
    if 2 * sum(bool(_NUMBER.fullmatch(text)) for text in texts) > len(texts):
        has_comma = any("," in text and not _MAYBE_THOUSANDS.fullmatch(text) for text in texts)
        return Column(name, NUMBER, decimal_comma=has_comma)
    holders = defaultdict(set)
    for text, cluster in filled:
        for token in _tokens(text):
            holders[token].add(cluster)
    counts = Counter({token: len(groups) for token, groups in sorted(holders.items())})
    common = [token for token, n in counts.most_common(_MOST_CATEGORIES) if n >= FEWEST_GROUPS]
    return Column(name, CATEGORIES, tuple(sorted(common)))


def _tokens(text: str) -> set[str]:
    parts = filter(None, map(fold, re.split(r"[&;|\n]|,(?!\d)", text)))
    return {part if part.isdigit() else answer(part) or part for part in parts}
