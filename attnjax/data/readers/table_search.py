"""Chooses among the tables in a folder: one for everything, or one for each split."""

import re
from dataclasses import replace
from pathlib import Path

from attnjax.data.columns import headers
from attnjax.data.files import tree
from attnjax.data.files.text import UndecodableError
from attnjax.data.files.tree import fold
from attnjax.data.readers import class_folders, manifest, tables
from attnjax.data.readers.one_hot import switches
from attnjax.data.readers.reading import Context, Found
from attnjax.data.readers.tables import Table
from attnjax.data.records import Finding
from attnjax.errors import InputError, flag, some

_NUMBERED_PART = re.compile(r"(?:split|fold)[ _-]?(\d+)", re.IGNORECASE)
_ANSWER_FORM = re.compile(r"submission", re.IGNORECASE)  # A contest's, with made-up labels.


def read_tables(context: Context) -> Found | None:
    """From the tables that have a column of labels."""
    return _read(context, _with_label_column(context))


def read_indirect_tables(context: Context) -> Found | None:
    """From the tables whose labels are one-hot columns or drawn regions."""
    candidates = _with_indirect_labels(context)
    if found := _read(context, candidates):
        _refuse_rival_folders(context, found, next(iter(candidates)))
    return found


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


def _choose(context: Context, candidates: dict[Path, list[Table]]) -> dict[Path, str | None]:
    """The tables to use, each with the split that its name gives."""
    folder = context.folder
    splits = {file: tree.split_within(file.stem) or folder.split_of(file) for file in candidates}
    numbered = [file for file in candidates if _NUMBERED_PART.fullmatch(file.stem)]
    whole = [file for file in candidates if not splits[file] and file not in numbered]
    whole = [file for file in whole if fold(file.stem) == "manifest"] or whole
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
            Finding("split_files", "info", message, (), (flag("data.split_files", example),))
        )
    return {whole[0]: None}


def _images(context: Context, sheets: list[Table]) -> set[str]:
    """The stems of the images that a file lists."""
    return {
        fold(Path(cell.replace("\\", "/")).stem)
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


def _with_indirect_labels(context: Context) -> dict[Path, list[Table]]:
    named = context.config.columns
    return {
        file: labelled
        for file, sheets in _with_images(context).items()
        if (labelled := [table for table in sheets if manifest.has_indirect_labels(table, named)])
    }


def _folder_names(context: Context) -> set[str]:
    images = [file for file in context.folder.pictures if not context.folder.is_mask(file)]
    chains = class_folders.chains(context.folder, images).values()
    return {fold(chain[0]) for chain in chains if chain and not tree.split_within(chain[0])}


def _refuse_rival_folders(context: Context, found: Found, file: Path) -> None:
    """Columns of 0 and 1 may as well be the sex or the side, beside class folders."""
    names = _folder_names(context)
    labels = {fold(row.label) for row in found.annotations if row.label}
    is_settled = "label" in context.config.columns or names & labels
    unnumbered = {re.sub(r"\d+", "", name) for name in names}  # part_1 and part_2 are no classes.
    if len(unnumbered) > 1 and not is_settled and not class_folders.are_patients(names):
        raise InputError(
            f"{file} has the one-hot or drawn labels {some(sorted(labels))}, and the folders are "
            f"{some(sorted(names))}. For the first, give the table's path; for the second, add "
            + flag("data.columns.label", class_folders.OUTER)
        )
