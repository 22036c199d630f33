"""Chooses among the tables in a folder: one for everything, or one for each split."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from attnjax.data.columns import headers
from attnjax.data.files import kinds, tree
from attnjax.data.files.kinds import Kind
from attnjax.data.files.text import UndecodableError
from attnjax.data.files.tree import casefold
from attnjax.data.readers import class_folders, column_search, manifest, tables
from attnjax.data.readers.class_folders import BY_OUTER
from attnjax.data.readers.reading import Context, Found
from attnjax.data.readers.tables import Table
from attnjax.errors import InputError, flag, some

_NUMBERED_PART = re.compile(r"(?:split|fold)[ _-]?(\d+)", re.IGNORECASE)
_ANSWER_FORM = re.compile(r"submission", re.IGNORECASE)  # A contest's, with made-up labels.
_NAMED_FOR_LABELS = re.compile(r"label|truth|diagnos", re.IGNORECASE)

Candidates = dict[Path, list[Table]]


def read_tables(context: Context) -> Found | None:
    """From the tables that have a column of labels."""
    return _read(context, _with_label_column(context))


def read_indirect_tables(context: Context) -> Found | None:
    """From the tables whose labels are one-hot columns or drawn regions."""
    candidates = _search(context, manifest.with_indirect_labels)
    if found := _read(context, candidates):
        labels = {casefold(row.label) for row in found.annotations if row.label}
        if labels.isdisjoint(_folder_names(context)):
            _refuse_rival_folders(context, found, next(iter(candidates)))
    return found


def read_unusual_tables(context: Context) -> Found | None:
    """From the tables whose column of images or of labels only their content shows."""
    for table in _likeliest_tables(context):
        try:
            told = column_search.with_unusual_columns(context, table)
        except InputError as error:
            raise _or_by_folders(context, error) from None
        if told.columns == context.columns:
            continue
        candidates = _with_label_column(told) or _search(told, manifest.with_indirect_labels)
        found = _read(told, candidates) if table.file in candidates else None
        if found:
            _refuse_rival_folders(context, found, table.file)
            return found
    return None


def _read(context: Context, candidates: Candidates) -> Found | None:
    if not candidates:
        return None
    splits = _choose(context, candidates)
    parts = {file: manifest.read_sheets(context, candidates[file]) for file in splits}
    annotations = [
        replace(row, split=row.split or splits[file])
        for file, part in parts.items()
        for row in part.annotations
    ]
    layout = f"{next(iter(parts.values())).layout} in {some(map(context.folder.name, parts))}"
    context.sources.update(parts)
    return Found(layout, annotations)


def refuse_near_misses(context: Context) -> None:
    """Where a table was surely meant to give the labels, says why it does not."""
    named = context.columns
    for sheets in _search(context, tables.with_images).values():
        is_nearly_one_hot = len(column_search.switches(sheets[0], named, headers.MOSTLY)) > 1
        if named.get("label") or (is_nearly_one_hot and len(_folder_names(context)) < 2):
            raise manifest.no_labels(sheets[0], named)


def refuse_dropped_labels(context: Context) -> None:
    """Before the folders give the classes: stops if a table may have been meant to."""
    names = _folder_names(context)
    is_known = names and names <= set(map(casefold, context.known_labels))
    if is_known or context.columns.get("label") in class_folders.LEVELS:
        return
    is_evident = any(map(class_folders.is_class_word, names))
    understood = _likeliest_tables(context)
    for table in understood:
        if not (class_folders.may_be_classes(names) and _lists_folders(table, names)):
            _refuse_if_labels(context, table, is_evident)
    for file in () if is_evident else _unread_tables(context, understood):
        if _NAMED_FOR_LABELS.search(file.stem) or not class_folders.may_be_classes(names):
            cause = context.failures.get(file, "Save it as CSV, with the columns image and label.")
            message = f"{file} may hold the labels, and cannot be read. {cause}"
            raise _or_by_folders(context, InputError(message))


def _lists_folders(table: Table, names: set[str]) -> bool:
    """Whether it has the folders' names for classes, and so agrees with them."""
    columns = (at for at, name in enumerate(table.header) if not headers.is_circumstance(name))
    return any(not names.isdisjoint(map(casefold, table.column(at))) for at in columns)


def _unread_tables(context: Context, understood: list[Table]) -> Iterator[Path]:
    """Tables that are broken or in another format, and texts of labels that name images."""
    readable = {table.file for table in understood}
    # A mere list of names, such as train.csv, holds no labels.
    readable |= {file for file in _table_files(context) if not _NAMED_FOR_LABELS.search(file.stem)}
    for file in context.unread(Kind.TABLE, Kind.TEXT):
        if file in readable or _ANSWER_FORM.search(file.stem):
            continue
        is_table = context.folder.files[file] is Kind.TABLE
        if is_table or (_NAMED_FOR_LABELS.search(file.stem) and kinds.images_named_in(file)):
            yield file


def _refuse_if_labels(context: Context, table: Table, has_class_folders: bool) -> None:
    named = column_search.with_unusual_columns(context, table).columns
    roles = headers.roles(table.header, named)
    if "image" in roles:
        is_meant = not has_class_folders or _NAMED_FOR_LABELS.search(table.file.stem)
        is_needed = class_folders.are_patients(_folder_names(context))
        may_label = is_needed or column_search.category_columns(table, named)
        if named.get("label") or (is_meant and may_label):
            raise _or_by_folders(context, manifest.no_labels(table, named))
    elif "label" in roles or column_search.label_columns(table, named):
        error = InputError(
            f"{table.name} holds labels, but none of its columns names the images: "
            f"{some(table.header, 12)}. Add a column called image, with each image's path."
        )
        raise _or_by_folders(context, error)


def _or_by_folders(context: Context, error: InputError) -> InputError:
    names = _folder_names(context)
    if len(names) < 2:
        return error
    return InputError(f"{error}\nIf the folders {some(sorted(names))} are the classes: {BY_OUTER}")


def _choose(context: Context, candidates: Candidates) -> dict[Path, str | None]:
    """The tables to use, each with the split that its name gives."""
    folder = context.folder
    splits = {file: tree.split_within(file.stem) or folder.split_of(file) for file in candidates}
    numbered = [file for file in candidates if _NUMBERED_PART.fullmatch(file.stem)]
    whole = [file for file in candidates if not splits[file] and file not in numbered]
    whole = [file for file in whole if casefold(file.stem) == "manifest"] or whole
    if not whole:
        pair = zip(numbered, ("train", "test"), strict=True) if len(numbered) == 2 else ()
        return splits | dict(pair)
    # A table of everything has the images of the splits' tables too.
    parts = [file for file in candidates if splits[file]]
    images = {file: _images(context, candidates[file]) for file in (whole[0], *parts)}
    is_apart = parts and all(images[whole[0]].isdisjoint(images[file]) for file in parts)
    if len(whole) > 1 or is_apart:
        raise InputError(
            f"{folder.root} holds several tables of labels: "
            f"{some(map(folder.name, whole + parts))}. Give the path of the one to use."
        )
    if numbered and not context.config.split_files:
        example = f"train={folder.name(numbered[0])},test={folder.name(numbered[-1])}"
        message = "Numbered split files are not used unless you name them, for example:"
        context.inform("split_files", message, flag("data.split_files", example))
    return {whole[0]: None}


def _images(context: Context, sheets: list[Table]) -> set[str]:
    """The stems of the images that a file lists."""
    return {
        casefold(Path(cell.replace("\\", "/")).stem)
        for table in sheets
        for cell in table.column(headers.roles(table.header, context.columns)["image"])
    }


def _table_files(context: Context) -> list[Path]:
    if context.columns.get("label") in class_folders.LEVELS:
        return []
    return [
        file
        for file in context.folder.with_suffix(*tables.SUFFIXES)
        if file.suffix.lower() != ".xls" and not _ANSWER_FORM.search(file.stem)
        if file not in context.failures
    ]


def _search(
    context: Context,
    find: Callable[[Context, Path], list[Table]],
    tolerated: type[InputError] = InputError,
) -> Candidates:
    """The files in which `find` finds tables."""
    found = {}
    for file in _table_files(context):
        with context.trying(file, tolerated):
            found[file] = find(context, file)
    return {file: sheets for file, sheets in found.items() if sheets}


def _with_label_column(context: Context) -> Candidates:
    """Such a table is no mere notes, so a fault in its rows stops the reading."""
    return _search(context, manifest.with_label_column, UndecodableError)


def _likeliest_tables(context: Context) -> list[Table]:
    """One for each file that can be read, and is more than a list of names."""
    found = _search(context, column_search.likeliest_tables).values()
    return [table for (table,) in found if len(table.header) > 1]


def _folder_names(context: Context) -> set[str]:
    return set(class_folders.by_image(context.folder).values())


def _refuse_rival_folders(context: Context, found: Found, file: Path) -> None:
    """Beside class folders, such a table may as well hold the sex, or a second opinion."""
    by_folder = class_folders.by_image(context.folder)
    by_table = {row.image: casefold(row.label) for row in found.annotations if row.label}
    names = set(by_folder.values())
    # Folders that divide an exam, as left/ and right/ do, are no classes.
    parts = {(row.exam, by_folder.get(row.image)) for row in found.annotations if row.exam}
    is_settled = (
        "label" in context.columns or by_table == by_folder or len(dict(parts)) < len(parts)
    )
    if class_folders.may_be_classes(names) and not is_settled:
        raise InputError(
            f"{file} labels {len(by_table)} images as {some(sorted(set(by_table.values())))}, and "
            f"the folders label {len(by_folder)} as {some(sorted(names))}. They differ. To go by "
            f"the table, give its path as the data. To go by the folders, add {BY_OUTER}"
        )
