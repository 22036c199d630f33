"""CSV, TSV and Excel files as rows of text, however they were saved."""

import csv
import io
import itertools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from attnjax.data.columns import headers
from attnjax.data.readers import frames, workbooks
from attnjax.data.readers.reading import Context
from attnjax.data.readers.workbooks import Row
from attnjax.errors import InputError, suggestion
from attnjax.runtime import storage

SUFFIXES = (".csv", ".tsv", *workbooks.SUFFIXES)
_MOST_TITLE_ROWS = 50
_SEPARATORS = ",;\t|"

IsHeader = Callable[[list[str]], bool]


class Table(NamedTuple):
    file: Path
    sheet: str  # Empty unless the file has several.
    header: list[str]
    rows: list[Row]  # Each as long as the header.

    @property
    def name(self) -> str:
        return f"{self.file}, sheet {self.sheet}" if self.sheet else str(self.file)

    def column(self, position: int) -> list[str]:
        return [cells[position] for _, cells in self.rows]

    def names(self, positions: Iterable[int]) -> list[str]:
        return [self.header[at] for at in positions]

    def no_column(self, name: str) -> InputError:
        return InputError(f"{self.name} has no column {name}. {suggestion(name, self.header)}")


class _QuoteError(InputError):
    """Under a wrong separator this says nothing about the file."""


def read_tables(context: Context, file: Path, is_header: IsHeader) -> list[Table]:
    """From each sheet that has a line which `is_header` accepts, the rows below that line."""
    found = []
    for sheet, rows in _cuts(context, file):
        if header := next((cells for _, cells in _top(rows) if is_header(cells)), None):
            table = Table(file, sheet, header, [])
            found.append(table._replace(rows=list(_body(table, rows))))
            if not sheet:
                break
    return found


def with_images(context: Context, file: Path, *roles: str) -> list[Table]:
    """The file's tables that have a column of images, and one for each of these roles."""
    wanted = {"image", *roles}
    return read_tables(
        context, file, lambda cells: wanted <= headers.roles(cells, context.columns).keys()
    )


def first_row(context: Context, file: Path) -> list[str]:
    """The likeliest header of a table in which none was recognised."""
    tops = ([cells for _, cells in _top(rows) if any(cells)] for _, rows in _cuts(context, file))
    top = max(tops, key=lambda top: sum(len(cells) > 1 for cells in top), default=[])
    # A title above the header ends sooner.
    return max(top, key=lambda cells: max(at for at, cell in enumerate(cells) if cell), default=[])


def _top(rows: Iterator[Row]) -> Iterator[Row]:
    try:
        yield from itertools.islice(rows, _MOST_TITLE_ROWS + 1)
    except _QuoteError:
        return


def _body(table: Table, rows: Iterator[Row]) -> Iterator[Row]:
    width = len(table.header)
    for number, cells in rows:
        if any(cells[width:]):
            raise InputError(
                f"{table.name}, row {number}: {len(cells)} fields under a header of {width}. "
                "Put quotes around any value that holds the separator."
            )
        cells = (cells + [""] * width)[:width]
        is_comment = cells[0].startswith("#") and not any(cells[1:])
        if any(cells) and cells != table.header and not is_comment:
            yield number, cells


def _cuts(context: Context, file: Path) -> list[tuple[str, Iterator[Row]]]:
    """Each way to cut the file into rows: by sheet, or by separator."""
    if frames.is_stand_in(file):  # Below the header, its rows count from 0 as `iloc` does.
        return [("", enumerate(map(list, context.config.frame), -1))]
    if file.suffix.lower() not in workbooks.SUFFIXES:
        lines = io.StringIO(context.text.read(file), newline="").readlines()
        return [("", _delimited(file, lines, separator)) for separator in _SEPARATORS]
    sheets = workbooks.read(file)
    used = [sheet for sheet in sheets if sheet.is_visible]
    if name := context.columns.get("sheet"):
        used = [sheet for sheet in sheets if sheet.name == name]
        if not used:
            known = [sheet.name for sheet in sheets]
            raise InputError(f"{file} has no sheet {name}. {suggestion(name, known)}")
    elif hidden := tuple(f"{file.name}: {s.name}" for s in sheets if not s.is_visible):
        context.inform("hidden_sheets", "Hidden sheets are not read.", *hidden, about=file)
    return [(sheet.name if len(sheets) > 1 else "", iter(sheet.rows)) for sheet in used]


def _delimited(file: Path, lines: list[str], separator: str) -> Iterator[Row]:
    # The added line stays apart unless a quote is still open at the end of the file.
    lines = [*lines, "\n"]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    number = 1
    start = 0
    try:
        for cells in reader:
            # Within a line a stray quote is harmless. Across lines it would swallow rows.
            if reader.line_num - start > 1:
                spanned = lines[start : reader.line_num]
                list(csv.reader(spanned, reader.dialect, strict=True))
            yield number, [workbooks.cell_text(storage.unguarded(cell)) for cell in cells]
            number = number + 1
            start = reader.line_num
    except csv.Error:
        raise _QuoteError(
            f"{file}, row {number}: a quote is not closed, or a cell is over the limit of "
            f'{csv.field_size_limit():,} characters. Inside quotes, write a quote as "".'
        ) from None
