"""Finds the columns of images and of labels where their headers are not the usual ones."""

import re
from collections.abc import Mapping
from pathlib import Path

from attnjax.data.columns import diagnoses, headers
from attnjax.data.readers import tables
from attnjax.data.readers.reading import Context
from attnjax.data.readers.tables import Table
from attnjax.errors import InputError, flag, listed

_MOST_CATEGORIES = 20
_NUMBER = re.compile(r"-?\d+([.,]\d+)?")


def likeliest_table(context: Context, file: Path) -> Table | None:
    """Below a header that names the images or the label, or else below the widest line."""

    def has_role(cells: list[str]) -> bool:
        return bool({"image", "label"} & headers.roles(cells, context.config.columns).keys())

    found = tables.read_tables(context, file, lambda cells: len(cells) > 1 and has_role(cells))
    if not found:
        header = tables.first_row(context, file)
        found = tables.read_tables(context, file, lambda cells: cells == header)
    return next((table for table in found if table.rows), None)


def unusual_columns(context: Context, table: Table) -> dict[str, str]:
    """What `data.columns` would have to say for this table, as far as its content tells."""
    named, found = context.config.columns, {}
    roles = headers.roles(table.header, named)
    if "image" not in roles:
        if "image" in named or (at := _image_column(context, table)) is None:
            return {}
        found["image"] = table.header[at]
        if roles.get("group") == at:  # Each image is named after its patient.
            found["group"] = table.header[at]
    if "label" not in roles and "label" not in named:
        candidates = label_columns(table, {**named, **found})
        if len(candidates) > 1:
            raise which_label(table, candidates)
        if candidates:
            found["label"] = table.header[candidates[0]]
    return found


def label_columns(table: Table, named: Mapping[str, str]) -> list[int]:
    """The columns with no role whose header, or whose values, are those of a label."""

    def holds_diagnoses(values: set[str]) -> bool:
        is_mostly_known = 2 * sum(map(diagnoses.is_known, values)) > len(values)
        return is_mostly_known and any(map(diagnoses.is_severe, values))

    return [
        at
        for at, values in _free_columns(table, named).items()
        if headers.may_be_label(table.header[at]) or holds_diagnoses(values)
    ]


def category_columns(table: Table, named: Mapping[str, str]) -> list[int]:
    """The columns with no role that hold few values, and so might be the label."""
    return [
        at
        for at, values in _free_columns(table, named).items()
        if len(values) <= _MOST_CATEGORIES and not headers.is_circumstance(table.header[at])
    ]


def is_recoding(table: Table, first: int, second: int) -> bool:
    """Whether two columns say the same, perhaps one in words and the other in numbers."""
    ours, theirs = table.column(first), table.column(second)
    pairs = set(zip(ours, theirs, strict=True))
    is_numbered = [all(map(_NUMBER.fullmatch, column)) for column in (ours, theirs)]
    is_one_to_one = len(pairs) == len(set(ours)) == len(set(theirs))
    return ours == theirs or (is_one_to_one and sum(is_numbered) == 1)


def which_label(table: Table, candidates: list[int]) -> InputError:
    return _which(table, candidates, "label", "could be the label")


def _which(table: Table, candidates: list[int], role: str, claim: str) -> InputError:
    names = [table.header[at] for at in candidates]
    flags = "".join(f"\n  {flag(f'data.columns.{role}', name)}" for name in names)
    return InputError(f"{table.name}: each of {listed(names)} {claim}. Say which:{flags}")


def _free_columns(table: Table, named: Mapping[str, str]) -> dict[int, set[str]]:
    """The values of each column that has no role, and is not the same throughout."""
    taken = headers.roles(table.header, named).values()
    free = (at for at, name in enumerate(table.header) if name and at not in taken)
    values = {at: {cell for cell in table.column(at) if not headers.is_blank(cell)} for at in free}
    return {at: each for at, each in values.items() if len(each) > 1}


def _image_column(context: Context, table: Table) -> int | None:
    pictures = sum(not context.folder.is_mask(file) for file in context.folder.pictures)
    found = []
    for at in (at for at, name in enumerate(table.header) if name):
        cells = set(filter(None, table.column(at)))
        matches = sum(map(context.index.names_image, cells))
        # Ages and class numbers may well be the names of some images, but not of most.
        is_number = all(map(_NUMBER.fullmatch, cells))
        if 2 * matches > (max(pictures, len(cells)) if is_number else len(cells)):
            found.append(at)
    if any(context.index.names_image(table.header[at]) for at in found):
        raise InputError(f"{table.name} has no header. Add a first row, such as image,label.")
    if len({tuple(Path(cell).stem for cell in table.column(at)) for at in found}) > 1:
        raise _which(table, found, "image", "could name the images")
    return found[0] if found else None
