"""Tables that list images with no label: for predicting, and for adapting without labels."""

import contextlib
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from attnjax.config.settings import Source
from attnjax.data.columns import headers
from attnjax.data.files import given
from attnjax.data.files.accounting import Account, Reason
from attnjax.data.files.tree import casefold
from attnjax.data.readers import column_search, exams, frames, manifest, series, tables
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
    paths = [manifest.within(path) for path in paths] if wants_cells else paths
    parts = [_listed(path, source, pixel_column) for path in paths if _is_table(path)]
    if rest := [str(path) for path in paths if not _is_table(path)]:
        of_sizes = list(_tables_of_sizes(paths, source, pixel_column))
        found = given.gather(rest, of_sizes)
        listed: dict[Path, Mapping[str, str]] = {}
        for table in reversed(of_sizes):  # An image's first table counts.
            listed |= _listed(table, source, pixel_column).cells
        places = {file: Path(os.path.abspath(file)) for file in found.files}
        cells = {file: listed[place] for file, place in places.items() if place in listed}
        parts.append(found._replace(cells=cells))
    return given.GivenFiles(
        list(dict.fromkeys(file for part in parts for file in part.files)),
        [file for part in parts for file in part.clips],
        Account.joined([part.account for part in parts]),
        {file: cells for part in parts for file, cells in part.cells.items()},
        {file for part in parts for file in part.volumes},
        _exam_names(parts),
    )


def _exam_names(parts: Sequence[given.GivenFiles]) -> dict[Path, str]:
    """Two tables may each have an exam 1. Such a name gets the number of its table."""
    counts = Counter(name for part in parts for name in set(part.exams.values()))
    return {
        file: name if counts[name] == 1 else f"{number}/{name}"
        for number, part in enumerate(parts, start=1)
        for file, name in part.exams.items()
    }


def unlabelled_images(source: Source, classes: Sequence[str]) -> given.GivenFiles | None:
    """The images of one bare folder, or of a table that names no class; otherwise None."""
    path = manifest.within(Path(os.path.abspath(Path(source.path).expanduser())))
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
    sheets = tables.with_images(Context(file.parent, source), file)
    for table in sheets:
        label = headers.roles(table.header, source.columns).get("label")
        cells = [*table.header, *(cell for _, row in table.rows for cell in row)]
        is_filled = label is not None and not all(map(headers.is_blank, table.column(label)))
        if is_filled or names.intersection(map(casefold, cells)) or "label" in source.columns:
            return False
    return bool(sheets)


def _listed(file: Path, source: Source, pixel_column: str = "") -> given.GivenFiles:
    file = Path(os.path.abspath(file))
    # With these roles off, their columns are plain cells: an input may be called grade.
    context = Context(file.parent, source).with_columns(_NOT_NEEDED)
    sheets = tables.with_images(context, file)
    for table in () if sheets else column_search.likeliest_tables(context, file):
        context = column_search.with_unusual_columns(context, table)
        sheets = tables.with_images(context, file)
    if not sheets:
        raise InputError(f"{file} has no column of images. Call that column image.")
    if _has_column(sheets[0].header, pixel_column):
        context = context.with_columns({"pixel_mm": pixel_column})
    rows = series.joined(context, manifest.read_sheets(context, sheets)).annotations
    found = exams.gathered(rows)
    cells = {image: own for exam in found for image, own in exam.cells().items()}
    names = {image: exam.name for exam in found if exam.name for image in exam.files}
    used = [file, *(row.image for row in rows if row.image.exists()), *given.data_files(cells)]
    unused = context.folder.why_unused(set(used))
    unused |= {each: context.passed_over[each] for each in unused.keys() & context.passed_over}
    account = Account.of(used, unused, context.folder.name)
    firsts = {row.series for row in rows if row.series}
    return given.with_exams(list(cells), account, file.parent, firsts, names)._replace(cells=cells)


def _tables_of_sizes(paths: Sequence[Path], source: Source, pixel_column: str) -> Iterator[Path]:
    """Those in these folders that give the size of their images' pixels."""
    for context in (Context(path, source) for path in paths if path.is_dir()):
        for file in context.folder.with_suffix(*tables.SUFFIXES):
            with contextlib.suppress(InputError):  # It may be mere notes, and counts as not read.
                sheets = tables.with_images(context, file)
                header = [name for table in sheets for name in table.header]
                if _has_column(header, pixel_column) or "pixel_mm" in headers.roles(header, {}):
                    yield file


def _has_column(header: list[str], name: str) -> bool:
    return headers.key(name) in filter(None, map(headers.key, header))


def _is_table(path: Path) -> bool:
    return frames.is_stand_in(path) or (path.is_file() and path.suffix.lower() in tables.SUFFIXES)
