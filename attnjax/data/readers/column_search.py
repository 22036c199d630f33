"""Finds the columns of images and of labels by their content, where no usual header names them."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from attnjax.data.columns import class_names, diagnoses, headers
from attnjax.data.columns.headers import MOSTLY, is_on
from attnjax.data.files.tree import casefold, stem_of
from attnjax.data.readers import tables
from attnjax.data.readers.reading import Context
from attnjax.data.readers.tables import Table
from attnjax.errors import InputError, flag, listed

_MOST_CATEGORIES = 20
_FILE_NAME = re.compile(r".+\.[a-z]\w{1,4}", re.IGNORECASE)
_NUMBER = re.compile(r"-?\d+([.,]\d+)?")


def likeliest_tables(context: Context, file: Path) -> list[Table]:
    """At most one: below a header that names the images or the label, or else the widest line."""

    def has_role(cells: list[str]) -> bool:
        return bool({"image", "label"} & headers.roles(cells, context.columns).keys())

    found = tables.read_tables(context, file, lambda cells: len(cells) > 1 and has_role(cells))
    if not found:
        header = tables.first_row(context, file)
        found = tables.read_tables(context, file, lambda cells: cells == header)
    return [table for table in found if table.rows][:1]


def with_unusual_columns(context: Context, table: Table) -> Context:
    """As if `data.columns` named the table's images and labels, as far as its content tells."""
    roles = headers.roles(table.header, context.columns)
    if "image" not in roles:
        found = [] if "image" in context.columns else _image_columns(context, table)
        if not found:
            return context
        # Each image may be named after its patient.
        filled = ("image", "group") if roles.get("group") == found[0] else ("image",)
        context = context.with_columns(dict.fromkeys(filled, "+".join(table.names(found))))
    if "label" in roles or "label" in context.columns:
        return context
    candidates = label_columns(table, context.columns)
    if len(candidates) > 1:
        raise which_column(table, candidates)
    return context.with_columns({"label": table.header[candidates[0]]}) if candidates else context


def view_columns(context: Context, table: Table, first: int) -> list[int]:
    """The columns that name each row's files: those given as A+B, or `first` and any like it."""
    keys = list(map(headers.key, table.header))
    named = context.columns.get("image")
    if named:
        names = [named] if headers.key(named) in keys else named.split("+")
        for missing in (name for name in names if headers.key(name) not in keys):
            raise table.no_column(missing)
        return [keys.index(headers.key(name)) for name in names]

    def is_view(at: int) -> bool:
        cells = {cell for cell in table.column(at) if not headers.is_blank(cell)}
        are_stems = 2 * len(cells) > len(table.rows) and not any(map(_NUMBER.fullmatch, cells))
        if not (are_stems or all(map(_FILE_NAME.fullmatch, cells))):
            return False
        is_found = 2 * sum(map(context.index.names_image, cells)) > len(cells)
        return is_found and _stems(table, at).isdisjoint(_stems(table, first))

    return sorted([first, *filter(is_view, _without_role(table, context.columns))])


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


def switches(table: Table, named: Mapping[str, str], share: float = 1) -> list[int]:
    """The columns with no role that hold 0 or 1 in at least this share of their cells."""

    def is_switched(at: int) -> bool:
        fitting = list(filter(headers.is_switch, table.column(at)))
        return any(fitting) and len(fitting) >= share * len(table.rows)

    return list(filter(is_switched, _without_role(table, named)))


def class_columns(table: Table, named: Mapping[str, str]) -> list[int]:
    """The columns that stand for a class each: those named as A+B, or else the only
    neighbouring ones of which every row has exactly one switched on.
    """
    candidates = switches(table, named)
    if "label" in named:
        by_key = {headers.key(table.header[at]): at for at in candidates}
        wanted = list(map(headers.key, named["label"].split("+")))
        return [by_key[name] for name in wanted] if set(wanted) <= set(by_key) else []
    on = np.array([list(map(is_on, table.column(at))) for at in candidates], int)
    runs: dict[frozenset[int], list[int]] = {}  # The longest, by its columns that are ever on.
    for start in range(len(candidates)):
        totals = on[start:].cumsum(axis=0)
        for last in start + np.flatnonzero((totals == 1).all(axis=1)):
            used = frozenset(index for index in range(start, last + 1) if on[index].any())
            runs[used] = max(runs.get(used, []), candidates[start : last + 1], key=len)
    # One column that is always on says nothing, unless all others are classes that are absent.
    telling = [run for used, run in runs.items() if len(used) > 1 or 1 < len(run) == len(on)]
    return telling[0] if len(telling) == 1 else []


def other_findings(table: Table, named: Mapping[str, str], classes: list[int]) -> list[int]:
    """The columns of 0 and 1 beside those of the `classes` that may be findings too."""
    negative = [at for at in classes if class_names.is_plainly_negative(table.header[at])]
    is_normal = [any(is_on(cells[at]) for at in negative) for _, cells in table.rows]

    def may_be_finding(at: int) -> bool:
        on = np.array(list(map(is_on, table.column(at))))
        is_telling = 0 < on.sum() < len(on) and not on[is_normal].any()
        return is_telling and not headers.is_circumstance(table.header[at])

    return [at for at in switches(table, named, MOSTLY) if at not in classes and may_be_finding(at)]


def is_recoding(table: Table, first: int, second: int) -> bool:
    """Whether two columns say the same, perhaps one in words and the other in numbers."""
    ours = table.column(first)
    theirs = table.column(second)
    pairs = set(zip(ours, theirs, strict=True))
    is_numbered = [all(map(_NUMBER.fullmatch, column)) for column in (ours, theirs)]
    is_one_to_one = len(pairs) == len(set(ours)) == len(set(theirs))
    return ours == theirs or (is_one_to_one and sum(is_numbered) == 1)


def which_column(table: Table, candidates: list[int], role: str = "label") -> InputError:
    names = table.names(candidates)
    claim = "could be the label" if role == "label" else "could name the images"
    flags = "".join(f"\n  {flag(f'data.columns.{role}', name)}" for name in names)
    return InputError(f"{table.name}: each of {listed(names)} {claim}. Say which:{flags}")


def _without_role(table: Table, named: Mapping[str, str]) -> list[int]:
    taken = headers.roles(table.header, named).values()
    return [at for at, name in enumerate(table.header) if name and at not in taken]


def _free_columns(table: Table, named: Mapping[str, str]) -> dict[int, set[str]]:
    """The values of each column that has no role, and is not the same throughout."""
    free = _without_role(table, named)
    values = {at: {cell for cell in table.column(at) if not headers.is_blank(cell)} for at in free}
    return {at: each for at, each in values.items() if len(each) > 1}


def _stems(table: Table, at: int) -> set[str]:
    cells = (cell for cell in table.column(at) if not headers.is_blank(cell))
    return {stem_of(Path(cell.replace("\\", "/"))) for cell in cells}


def _image_columns(context: Context, table: Table) -> list[int]:
    """Several if each names other files, as those of the left and the right eye do."""
    found = []
    of_series = []
    label = headers.roles(table.header, context.columns).get("label")
    for at in (at for at, name in enumerate(table.header) if name):
        cells = set(filter(None, table.column(at)))
        matches = sum(map(context.index.names_image, cells))
        # Ages and class numbers may well be the names of some images, but not of most.
        is_number = all(map(_NUMBER.fullmatch, cells))
        if 2 * matches > (max(len(context.folder.images), len(cells)) if is_number else len(cells)):
            found.append(at)
        elif at != label and 2 * len(cells) > len(table.rows):
            folders = sum(bool(context.index.scan_folders(cell)) for cell in cells)
            of_series += [at] if 2 * folders > len(cells) else []
    # A header may be the name that all of its column's files have, as in p1/t2.nii.gz.
    titles = table.names(at for at in found if _stems(table, at) != {casefold(table.header[at])})
    if any(map(context.index.names_image, titles)):
        raise InputError(f"{table.name} has no header. Add a first row, such as image,label.")
    if not found:  # Beside a column of series, another may name their patients' folders.
        of_series.sort(
            key=lambda at: (headers.is_patient(table.header[at]), -len(_stems(table, at)))
        )
        found = [at for at in of_series if not headers.is_usual(table.header[at], "group")]
        found = found or of_series[:1]
    paths = [cell for at in found for cell in set(table.column(at)) if "/" in cell or "\\" in cell]
    are_sides = all(map(headers.side, table.names(found)))
    if are_sides and 0 < len(paths) == len(set(paths)):  # As in left/1.png and right/1.png.
        return found
    if len({tuple(Path(cell).stem for cell in table.column(at)) for at in found}) < 2:
        return found[:1]
    stems = [stem for at in found for stem in _stems(table, at)]
    if len(set(stems)) < len(stems) or all(map(_NUMBER.fullmatch, stems)):
        raise which_column(table, found, "image")
    return found
