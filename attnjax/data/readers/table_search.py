"""Chooses among the tables in a folder: one for everything, or one for each split."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from attnjax.data.columns import headers
from attnjax.data.files import kinds, tree
from attnjax.data.files.kinds import Kind
from attnjax.data.files.text import UndecodableError
from attnjax.data.files.tree import casefold
from attnjax.data.readers import class_folders, column_search, manifest, tables
from attnjax.data.readers.one_hot import switches
from attnjax.data.readers.reading import Context, Found
from attnjax.data.readers.tables import Table
from attnjax.data.records import Notice
from attnjax.errors import InputError, flag, some

_NUMBERED_PART = re.compile(r"(?:split|fold)[ _-]?(\d+)", re.IGNORECASE)
_ANSWER_FORM = re.compile(r"submission", re.IGNORECASE)  # A contest's, with made-up labels.
_NAMED_FOR_LABELS = re.compile(r"label|truth|diagnos", re.IGNORECASE)
_BY_FOLDERS = flag("data.columns.label", class_folders.OUTER)


def read_tables(context: Context) -> Found | None:
    """From the tables that have a column of labels."""
    return _read(context, _with_label_column(context))


def read_indirect_tables(context: Context) -> Found | None:
    """From the tables whose labels are one-hot columns or drawn regions."""
    candidates = _with_indirect_labels(context)
    if found := _read(context, candidates):
        labels = {casefold(row.label) for row in found.annotations if row.label}
        if labels.isdisjoint(_folder_names(context)):
            _refuse_rival_folders(context, found, next(iter(candidates)))
    return found


def read_unusual_tables(context: Context) -> Found | None:
    """From the tables whose column of images or of labels only their content shows."""
    for table in _likeliest_tables(context):
        try:
            told = context.with_columns(column_search.unusual_columns(context, table))
        except InputError as error:
            raise _or_by_folders(context, error) from None
        if told.config == context.config:
            continue
        candidates = _with_label_column(told) or _with_indirect_labels(told)
        if table.file in candidates and (found := _read(told, candidates)):
            _refuse_rival_folders(context, found, table.file)
            return found
    return None


def _read(context: Context, candidates: dict[Path, list[Table]]) -> Found | None:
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
    named = context.config.columns
    for sheets in _with_images(context).values():
        is_nearly_one_hot = len(switches(sheets[0], named, headers.MOSTLY)) > 1
        if named.get("label") or (is_nearly_one_hot and len(_folder_names(context)) < 2):
            raise manifest.no_labels(sheets[0], named)


def refuse_dropped_labels(context: Context) -> None:
    """Before the folders give the classes: stops if a table may have been meant to."""
    names = _folder_names(context)
    is_known = names and names <= set(map(casefold, (*context.classes, *context.config.label_map)))
    if is_known or context.config.columns.get("label") in class_folders.LEVELS:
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
    for file, kind in context.folder.files.items():
        if file in context.sources or file in readable or _ANSWER_FORM.search(file.stem):
            continue
        is_labels = kind is Kind.TEXT and _NAMED_FOR_LABELS.search(file.stem)
        if kind is Kind.TABLE or (is_labels and kinds.images_named_in(file)):
            yield file


def _refuse_if_labels(context: Context, table: Table, has_class_folders: bool) -> None:
    named = {**context.config.columns, **column_search.unusual_columns(context, table)}
    roles = headers.roles(table.header, named)
    if "image" in roles:
        is_meant = not has_class_folders or _NAMED_FOR_LABELS.search(table.file.stem)
        if named.get("label") or (is_meant and column_search.category_columns(table, named)):
            raise _or_by_folders(context, manifest.no_labels(table, named))
    elif "label" in roles or column_search.label_columns(table, named):
        error = InputError(
            f"{table.name} holds labels, but none of its columns names the images: "
            f"{some(table.header, 12)}. Add a column called image, with each image's path."
        )
        raise _or_by_folders(context, error)


def _or_by_folders(context: Context, error: InputError) -> InputError:
    if len(names := _folder_names(context)) < 2:
        return error
    return InputError(
        f"{error}\nIf the folders {some(sorted(names))} are the classes: {_BY_FOLDERS}"
    )


def _choose(context: Context, candidates: dict[Path, list[Table]]) -> dict[Path, str | None]:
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
        context.note(
            Notice("split_files", "info", message, (), (flag("data.split_files", example),))
        )
    return {whole[0]: None}


def _images(context: Context, sheets: list[Table]) -> set[str]:
    """The stems of the images that a file lists."""
    return {
        casefold(Path(cell.replace("\\", "/")).stem)
        for table in sheets
        for cell in table.column(headers.roles(table.header, context.config.columns)["image"])
    }


def _table_files(context: Context) -> list[Path]:
    if context.config.columns.get("label") in class_folders.LEVELS:
        return []
    return [
        file
        for file in context.folder.with_suffix(*tables.SUFFIXES)
        if file.suffix.lower() != ".xls" and not _ANSWER_FORM.search(file.stem)
        if file not in context.failures
    ]


def _with_label_column(context: Context) -> dict[Path, list[Table]]:
    found = {}
    for file in _table_files(context):
        try:
            if sheets := manifest.tables_with(context, file, "image", "label"):
                found[file] = sheets
        except UndecodableError as error:
            context.failures[file] = str(error)
    return found


def _with_images(context: Context) -> dict[Path, list[Table]]:
    """Such a table may be mere notes, so a fault in it does not stop the reading."""
    found = {}
    for file in _table_files(context):
        try:
            if sheets := manifest.tables_with(context, file, "image"):
                found[file] = sheets
        except InputError as error:
            context.failures[file] = str(error)
    return found


def _likeliest_tables(context: Context) -> list[Table]:
    """One for each file that can be read, and is more than a list of names."""
    found = []
    for file in _table_files(context):
        try:
            found.append(column_search.likeliest_table(context, file))
        except InputError as error:
            context.failures[file] = str(error)
    return [table for table in found if table and len(table.header) > 1]


def _with_indirect_labels(context: Context) -> dict[Path, list[Table]]:
    named = context.config.columns
    return {
        file: labelled
        for file, sheets in _with_images(context).items()
        if (labelled := [table for table in sheets if manifest.has_indirect_labels(table, named)])
    }


def _folder_labels(context: Context) -> dict[Path, str]:
    """The class that each image's folders would give it."""
    images = [file for file in context.folder.pictures if not context.folder.is_mask(file)]
    chains = class_folders.chains(context.folder, images)
    return {
        image: casefold(chain[0])
        for image, chain in chains.items()
        if chain and not tree.split_within(chain[0])
    }


def _folder_names(context: Context) -> set[str]:
    return set(_folder_labels(context).values())


def _refuse_rival_folders(context: Context, found: Found, file: Path) -> None:
    """Beside class folders, such a table may as well hold the sex, or a second opinion."""
    by_folder = _folder_labels(context)
    by_table = {row.image: casefold(row.label) for row in found.annotations if row.label}
    names = set(by_folder.values())
    is_settled = "label" in context.config.columns or by_table == by_folder
    if class_folders.may_be_classes(names) and not is_settled:
        raise InputError(
            f"{file} labels {len(by_table)} images as {some(sorted(set(by_table.values())))}, and "
            f"the folders label {len(by_folder)} as {some(sorted(names))}. They differ. To go by "
            f"the table, give its path as the data. To go by the folders, add {_BY_FOLDERS}"
        )
