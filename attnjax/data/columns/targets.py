"""Further columns for a model to predict."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from attnjax.data.columns.cells import answer, cell, is_signed, require_columns
from attnjax.data.columns.class_names import commonest, key
from attnjax.data.files.tree import casefold
from attnjax.data.records import Notice, Record
from attnjax.errors import InputError, some

BLANK = -1
_MOST_CLASSES = 20
_SIGNS = ("+", "-")


class Target(NamedTuple):
    column: str
    classes: tuple[str, ...]

    @property
    def negative_classes(self) -> tuple[str, ...]:
        if self.classes == _SIGNS:
            return ("-",)
        return ("no",) if self.classes == ("no", "yes") else ()

    def indices(self, records: Sequence[Record]) -> np.ndarray:
        """Each record's class index; BLANK for a blank cell or an unknown class."""
        signed = "-" in self.classes
        places = {
            form(name): at for form in (key, casefold) for at, name in enumerate(self.classes)
        }
        if self.classes == _SIGNS:
            places |= {"yes": 0, "no": 1}

        def place(text: str) -> int:
            forms = casefold(text), key(text), answer(text, signed=signed)
            return next((places[form] for form in forms if form in places), BLANK)

        texts = (cell(record.metadata, self.column, signed=signed) for record in records)
        return np.array(list(map(place, texts)), np.int32)


def understand(names: Sequence[str], records: Sequence[Record]) -> tuple[Target, ...]:
    """From the records that a model learns from."""
    require_columns("data.targets", names, records)
    return tuple(Target(name, _classes(name, records)) for name in names)


def described(targets: Sequence[Target], records: Sequence[Record]) -> list[Notice]:
    notices = []
    for target in targets:
        blank, *counts = np.bincount(target.indices(records) + 1)
        classes = ", ".join(f"{name}: {n}" for name, n in zip(target.classes, counts, strict=True))
        message = (
            f"The target {target.column} has the classes {classes}; left out as blank: {blank}."
        )
        notices.append(Notice("target", "info", message))
    return notices


def surprises(targets: Sequence[Target], records: Sequence[Record]) -> list[Notice]:
    notices = []
    for target in targets:
        unread = (r for r, k in zip(records, target.indices(records), strict=True) if k == BLANK)
        if unknown := sorted({cell(record.metadata, target.column) for record in unread} - {""}):
            message = f"Classes of {target.column} that the model lacks are left out of its scores."
            notices.append(Notice("new_values", "warning", message, details=tuple(unknown)))
    return notices


def _classes(name: str, records: Sequence[Record]) -> tuple[str, ...]:
    signed = is_signed(name, records)
    texts = Counter(" ".join(cell(r.metadata, name, signed=signed).split()) for r in records)
    del texts[""]
    if several := [text for text in texts if set(text) & set("&;|")]:
        raise InputError(
            f"The target {name} holds {several[0]!r}, which looks like several findings. Give each "
            "finding a yes/no column of its own."
        )
    if signed and {answer(text, signed=True) for text in texts} == {"yes", "no"}:
        return _SIGNS
    classes = set(commonest(texts).values())
    if all(map(answer, texts)):
        classes = {answer(text) or "" for text in texts}
    if not 2 <= len(classes) <= _MOST_CLASSES:
        raise InputError(
            f"The target {name} needs from 2 to {_MOST_CLASSES} classes outside the test split, "
            f"and has {len(classes)}: {some(sorted(classes))}."
        )
    return tuple(sorted(classes))
