"""The cells of a clinical column, as people type them."""

import re
from collections.abc import Iterable, Mapping, Sequence

from attnjax.data.columns import headers
from attnjax.data.files.tree import casefold
from attnjax.data.records import Record
from attnjax.errors import InputError, suggestion

Cells = Mapping[str, str]  # One image's, by column.

_MISSING = re.compile(
    r"not[ _-]?(available|known|recorded|applicable|done|assessed)|unknown|missing|no data"
    r"|n\.? ?[ad]\.?|\?+|\.|-+"
)
_MINUS = re.compile(r"\(?[-‐‑‒–—−－]\)?")
_PLUS = re.compile(r"\(?(\d?[+＋]+|\+/-|±)\)?")
_SIGNS = dict.fromkeys(("+", "(+)", "＋", "pos", "positive"), "yes")
_SIGNS |= dict.fromkeys(("-", "neg", "negative"), "no")
_ANSWERS = dict.fromkeys(("yes", "y", "true", "1", "1.0", "ja", "oui", "si", "sí", "sim"), "yes")
_ANSWERS |= dict.fromkeys(("no", "n", "false", "0", "0.0", "nein", "non", "não"), "no")


def cell(cells: Cells, column: str, *, signed: bool = False) -> str:
    """A value, under a name in any letter case. Empty if it is absent, or says that it is.

    A dash says so too, unless the column is `signed`.
    """
    text = next((text for name, text in cells.items() if casefold(name) == casefold(column)), "")
    plain = casefold(text)
    if signed and _MINUS.fullmatch(plain):
        return "-"
    return "" if headers.is_blank(plain) or _MISSING.fullmatch(plain) else text.strip()


def is_signed(column: str, records: Iterable[Record]) -> bool:
    """Whether it holds a plus, beside which a dash is a minus."""
    return any(_PLUS.fullmatch(cell(record.metadata, column)) for record in records)


def answer(text: str, *, signed: bool = False) -> str | None:
    """`yes` or `no`, if it is a spelling of one."""
    return _ANSWERS.get(casefold(text)) or (_SIGNS.get(casefold(text)) if signed else None)


def require_columns(field: str, names: Iterable[str], records: Sequence[Record]) -> None:
    """Raises unless each is a column of metadata that holds a value."""
    for name in names:
        if any(cell(record.metadata, name) for record in records):
            continue
        if role := next((r for r in ("label", "group", "split") if headers.is_usual(name, r)), ""):
            raise InputError(f"config.{field} names {name}, which is the {role}. Leave it out.")
        raise InputError(
            f"config.{field} names {name}, and no such column holds a value. It cannot be the "
            f"image, the label, the group or the split. {nearest_column(name, records)}"
        )


def nearest_column(name: str, records: Iterable[Record]) -> str:
    """A sentence that offers the columns that there are, if there are any."""
    known = {name for record in records for name in record.metadata}
    return suggestion(name, known) if known else ""
