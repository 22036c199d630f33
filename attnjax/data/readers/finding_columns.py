"""A table with a column of 0 and 1 for each of several findings."""

import numpy as np

from attnjax.data import findings
from attnjax.data.columns import class_names, headers
from attnjax.data.columns.cells import answer
from attnjax.data.readers import class_folders, column_search
from attnjax.data.readers.reading import Context
from attnjax.data.readers.tables import Table
from attnjax.errors import InputError, flag, some

_FEWEST_ROWS_WITH_SEVERAL = 2  # One may be a slip in a table of classes.


def positions(context: Context, table: Table, classes: list[int]) -> list[int]:
    """The columns of findings, if the table has such. `classes` are those that look one-hot."""
    config = context.config
    taken = headers.roles(table.header, context.columns)
    may_have_several = config.multilabel or (config.guess_multilabel and not config.severity)
    if "label" in taken or not may_have_several:
        return []
    free = [at for at, name in enumerate(table.header) if name and at not in taken.values()]
    if "label" in context.columns:
        by_key = {headers.key(table.header[at]): at for at in free}
        wanted = list(map(headers.key, context.columns["label"].split("+")))
        found = [by_key[name] for name in wanted] if set(wanted) <= set(by_key) else []
        # As classes, a row with none is of `data.unboxed_class`.
        usual = {0, 1} if config.unboxed_class else {1}
        is_one_hot = set(_counts(table, found)) <= usual and not config.multilabel
        return [] if is_one_hot else found
    if context.classes:
        known = set(map(class_names.key, context.known_labels))
        return [
            at for at in free if config.multilabel and class_names.key(table.header[at]) in known
        ]
    found = [at for at in free if _holds_answers(table, at)]
    has_several = sum(count > 1 for count in _counts(table, found)) >= _FEWEST_ROWS_WITH_SEVERAL
    is_meant = has_several and not classes and not _has_rival(context, table, found)
    return found if config.multilabel or is_meant else []


def _has_rival(context: Context, table: Table, columns: list[int]) -> bool:
    """Whether the labels may lie elsewhere, so that these columns only tell of the patient."""
    if set(column_search.label_columns(table, context.columns)) - set(columns):
        return True
    has_none = any(map(class_names.is_plainly_negative, table.names(columns)))
    if has_none or _complement(table, columns) is not None:
        return False
    folders = set(class_folders.by_image(context.folder).values())
    categories = set(column_search.category_columns(table, context.columns)) - set(columns)
    repeats = any(2 * len(set(table.column(at))) <= len(table.rows) for at in categories)
    return repeats or class_folders.may_be_classes(folders)


class FindingColumns:
    """Turns each row into the label that lists its findings."""

    def __init__(self, context: Context, table: Table, columns: list[int]) -> None:
        columns = _without_complement(context, table, columns)
        self._names = {at: _name(table.header[at]) for at in columns}
        self._headers = table.header
        cells = [cell for at in columns for cell in table.column(at)]
        # Where nobody wrote a 0, the 1s were ticked off in an empty sheet.
        self._blank = "" if any(answer_in(cell) == "no" for cell in cells) else "no"
        keys = set(map(class_names.key, self._names.values()))
        mapped = (
            to for name, to in context.config.label_map.items() if class_names.key(name) in keys
        )
        keys.update(map(class_names.key, mapped))
        self._lacking = [name for name in context.classes if class_names.key(name) not in keys]
        if "label" not in context.columns:
            message = (
                f"The columns {some(self._names.values(), 20)} are read as findings, of which an "
                "image may have several. To use only some, name them, as in "
                + flag("data.columns.label", "+".join(table.names(columns)))
            )
            context.inform("finding_columns", message, about=table.file)
        never = [self._names[at] for at in columns if "yes" not in map(answer_in, table.column(at))]
        if never := [name for name in never if not class_names.is_plainly_negative(name)]:
            message = f"No image has {some(never, 20)}, so that can be neither learned nor scored."
            context.warn("absent_findings", message, about=table.file)
        # A finding that no image has is no class, unless a model knows it.
        self._unused = () if context.classes else never

    def label(self, cells: list[str], source: str) -> str:
        present = []
        unknown = list(self._lacking)
        for at, name in self._names.items():
            said = answer_in(cells[at]) if cells[at] else self._blank
            if said is None:
                raise InputError(
                    f"{source}: {self._headers[at]} is {cells[at]!r}. A finding's column holds 1 "
                    "for yes and 0 for no, and -1 or nothing where it is unknown."
                )
            if said == "yes":
                present.append(name)
            elif not said and name not in self._unused:
                unknown.append(name)
        return findings.label(present, unknown)


def answer_in(cell: str) -> str | None:
    """`yes` or `no`; empty if it is unknown, and None if it is no answer at all."""
    if headers.is_uncertain(cell):
        return ""
    if headers.is_switch(cell):
        return "yes" if headers.is_on(cell) else "no"
    return answer(cell)


def _complement(table: Table, columns: list[int]) -> int | None:
    """A column that says yes just where all others do not means no finding, as ODIR's N does."""
    is_yes = np.array([_counts(table, [at]) for at in columns], bool)
    is_alone = (is_yes == (is_yes.sum(axis=0) == is_yes)).all(axis=1)
    return columns[is_alone.argmax()] if is_alone.sum() == 1 else None


def _without_complement(context: Context, table: Table, columns: list[int]) -> list[int]:
    complement = _complement(table, columns)
    if complement is None:
        return columns
    name = table.header[complement]
    is_named = class_names.key(name) in map(class_names.key, context.config.negative_classes)
    if is_named or context.classes or class_names.is_plainly_negative(name):
        return columns
    message = f"The column {name} holds 1 just where no other does, so it means no finding."
    context.inform("complement", message, about=table.file)
    return [at for at in columns if at != complement]


def _holds_answers(table: Table, at: int) -> bool:
    """Mostly, so that a slip in one cell is named, and does not hide the column."""
    answers = list(map(answer_in, filter(None, table.column(at))))
    is_mostly = sum(each is not None for each in answers) > 0.9 * len(answers)
    return is_mostly and any(answers) and not headers.is_circumstance(table.header[at])


def _counts(table: Table, columns: list[int]) -> list[int]:
    """Of each row's findings."""
    return [sum(answer_in(cells[at]) == "yes" for at in columns) for _, cells in table.rows]


def _name(header: str) -> str:
    return header.replace(findings.SEPARATOR, "/").rstrip(findings.UNKNOWN + " ")
