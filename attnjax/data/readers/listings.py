"""Tables that list images with no label: for predicting, and for adapting without labels."""

import dataclasses
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from attnjax.config.settings import Source
from attnjax.data.columns import headers
from attnjax.data.files import given
from attnjax.data.files.accounting import Account, Reason
from attnjax.data.files.tree import casefold
from attnjax.data.readers import manifest, tables
from attnjax.data.readers.reading import Context
from attnjax.errors import InputError

_NOT_NEEDED = dict.fromkeys(("label", "group", "split", "mask", "annotator"), "")


def gather(
    names: Sequence[str], source: Source, *, wants_cells: bool, pixel_column: str = ""
) -> given.GivenFiles:
    """`given.gather`, where a table stands for the images that it lists.

    With `wants_cells`, so does a folder's manifest.csv. A table need not have `pixel_column`.
    """
    paths = [Path(text).expanduser() for text in names]
    paths = [_manifest_or_itself(path) for path in paths] if wants_cells else paths
    parts = [_listed(path, source, pixel_column) for path in paths if _is_table(path)]
    if rest := [str(path) for path in paths if not _is_table(path)]:
        found = given.gather(rest)
        for table in _tables_of_sizes(paths, source, pixel_column):
            found = _with_cells(found, table, _listed(table, source, pixel_column))
        parts.append(found)
    return given.GivenFiles(
        list(dict.fromkeys(file for part in parts for file in part.files)),
        [file for part in parts for file in part.clips],
        Account.joined([part.account for part in parts]),
        {file: cells for part in parts for file, cells in part.cells.items()},
    )


def unlabelled_images(source: Source, classes: Sequence[str]) -> given.GivenFiles | None:
    """The images of one bare folder, or of a table that names no class; otherwise None."""
    path = _manifest_or_itself(Path(os.path.abspath(Path(source.path).expanduser())))
    names = {casefold(name) for name in (*classes, *source.label_map)}
    if _is_table(path):
        return _listed(path, source) if _names_no_class(path, source, names) else None
    if not path.is_dir():
        return None
    found = given.gather([str(path)])
    folders = {file.parent for file in found.files}
    may_hold_labels = {Reason.TABLE, Reason.ANNOTATION} & found.account.passed_over.keys()
    is_bare = (
        len(folders) == 1 and casefold(folders.pop().name) not in names and not may_hold_labels
    )
    return found if is_bare else None


def _names_no_class(file: Path, source: Source, names: set[str]) -> bool:
    sheets = manifest.tables_with(Context(file.parent, source), file, "image")
    for table in sheets:
        label = headers.roles(table.header, source.columns).get("label")
        cells = {casefold(cell) for _, row in table.rows for cell in row} | set(
            map(casefold, table.header)
        )
        is_filled = label is not None and not all(map(headers.is_blank, table.column(label)))
        if is_filled or cells & names or "label" in source.columns:
            return False
    return bool(sheets)


def _listed(file: Path, source: Source, pixel_column: str = "") -> given.GivenFiles:
    file = Path(os.path.abspath(file))
    # With these roles off, their columns are plain cells: an input may be called grade.
    context = Context(
        file.parent, dataclasses.replace(source, columns={**source.columns, **_NOT_NEEDED})
    )
    if not manifest.tables_with(context, file, "image"):
        context = manifest.with_unusual_columns(context, file)
    if not (sheets := manifest.tables_with(context, file, "image")):
        raise InputError(f"{file} has no column of images. Call that column image.")
    if pixel_column and headers.key(pixel_column) in map(headers.key, sheets[0].header):
        columns = {**context.config.columns, "pixel_mm": pixel_column}
        context = Context(file.parent, dataclasses.replace(source, columns=columns))
    cells: dict[Path, dict[str, str]] = {}
    for row in manifest.read_sheets(context, sheets).annotations:
        for name, text in row.metadata.items():
            if text:  # As in training, an image's first value counts.
                cells.setdefault(row.image, {}).setdefault(name, text)
        cells.setdefault(row.image, {})
    unused = context.folder.why_unused({file, *cells})
    account = Account.of([file, *filter(Path.exists, cells)], unused, context.folder.name)
    return given.GivenFiles(list(cells), list(filter(given.is_clip, cells)), account, cells)


def _tables_of_sizes(paths: Sequence[Path], source: Source, pixel_column: str) -> Iterator[Path]:
    """Those in these folders that give the size of their images' pixels."""
    for context in (Context(path, source) for path in paths if path.is_dir()):
        for file in context.folder.with_suffix(*tables.SUFFIXES):
            try:
                sheets = manifest.tables_with(context, file, "image")
            except InputError:  # It may be mere notes, and is counted as not read.
                continue
            header = [name for table in sheets for name in table.header if name]
            is_named = headers.key(pixel_column) in filter(None, map(headers.key, header))
            if is_named or "pixel_mm" in headers.roles(header, {}):
                yield file


def _with_cells(found: given.GivenFiles, table: Path, listed: given.GivenFiles) -> given.GivenFiles:
    """The images that the table does not list are kept."""
    places = {file: Path(os.path.abspath(file)) for file in found.files}
    cells = {file: listed.cells[place] for file, place in places.items() if place in listed.cells}
    account = found.account.with_used(str(table))
    return found._replace(account=account, cells={**cells, **found.cells})


def _manifest_or_itself(path: Path) -> Path:
    return path / "manifest.csv" if (path / "manifest.csv").is_file() else path


def _is_table(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() in tables.SUFFIXES
