"""Recognises data that plainly has no labels."""

import os
from collections.abc import Sequence
from pathlib import Path

from attnjax.config.settings import Source
from attnjax.data import inputs
from attnjax.data.accounting import Account, Reason
from attnjax.data.files import fold
from attnjax.data.readers import columns, manifest, tables
from attnjax.data.readers.reading import Context
from attnjax.errors import InputError


def unlabelled_images(source: Source, classes: Sequence[str]) -> inputs.Inputs | None:
    """The images of one bare folder, or of a table that names no class; otherwise None."""
    path = Path(os.path.abspath(Path(source.path).expanduser()))
    path = path / "manifest.csv" if (path / "manifest.csv").is_file() else path
    names = {fold(name) for name in (*classes, *source.label_map)}
    if path.is_file() and path.suffix.lower() in tables.SUFFIXES:
        return _listed(Context(path.parent, source), path, names)
    if not path.is_dir():
        return None
    found = inputs.gather([str(path)])
    folders = {file.parent for file in found.files}
    may_hold_labels = {Reason.TABLE, Reason.ANNOTATION} & found.account.passed_over.keys()
    is_bare = len(folders) == 1 and fold(folders.pop().name) not in names and not may_hold_labels
    return found if is_bare else None


def _listed(context: Context, file: Path, names: set[str]) -> inputs.Inputs | None:
    named = context.config.columns
    sheets = manifest.tables_with(context, file, "image")
    for table in sheets:
        label = columns.roles(table.header, named).get("label")
        cells = {fold(cell) for _, row in table.rows for cell in row} | set(map(fold, table.header))
        is_filled = label is not None and not all(map(columns.is_blank, table.column(label)))
        if is_filled or cells & names or "label" in named:
            return None
    if not sheets:
        return None
    rows = manifest.read_sheets(context, sheets).annotations
    if faulty := [row for row in rows if row.fault]:
        raise InputError(f"{faulty[0].source}: {faulty[0].fault}")
    files = list(dict.fromkeys(row.image for row in rows))
    unused = context.folder.why_unused({file, *files})
    return inputs.Inputs(files, [], Account.of([file, *files], unused, context.folder.name))
