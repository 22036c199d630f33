"""CSV, TSV and Excel files as rows of text, however they were saved."""

import csv
import io
import re
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from attnjax.data import files
from attnjax.errors import InputError, require

SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm", ".xls")
_MOST_TITLE_ROWS = 50

Row = tuple[int, list[str]]  # Its number as a spreadsheet shows it, and its cells.


class Table(NamedTuple):
    header: list[str]
    rows: list[Row]  # Each as long as the header.


def read_table(file: Path, is_header: Callable[[list[str]], bool]) -> Table | None:
    """The rows below the first line that `is_header` accepts, if there is such a line."""
    for rows in _readings(file):
        for number, cells in rows:
            if is_header(cells):
                return Table(cells, list(_body(file, cells, rows)))
            if number > _MOST_TITLE_ROWS:
                break
    return None


def first_row(file: Path) -> list[str]:
    """The likeliest header of a table in which none was recognised."""
    tops = (next((cells for _, cells in rows if any(cells)), []) for rows in _readings(file))
    return max(tops, key=len, default=[])


def _body(file: Path, header: list[str], rows: Iterator[Row]) -> Iterator[Row]:
    for number, cells in rows:
        if any(cells[len(header) :]):
            raise InputError(
                f"{file}, row {number}: {len(cells)} fields under a header of {len(header)}. "
                "Put quotes around any value that holds the separator."
            )
        cells = (cells + [""] * len(header))[: len(header)]
        is_comment = cells[0].startswith("#") and not any(cells[1:])
        if any(cells) and cells != header and not is_comment:
            yield number, cells


def _readings(file: Path) -> Iterator[Iterator[Row]]:
    """Each way to cut the file into rows: by sheet, or by separator."""
    if file.suffix.lower() == ".xls":
        raise InputError(f"{file} is in Excel's old format. Save it as .xlsx or as CSV.")
    if file.suffix.lower() in (".xlsx", ".xlsm"):
        yield from _sheets(file)
    else:
        text = files.read_text(file)
        yield from (_delimited(file, text, separator) for separator in ",;\t|")


def _delimited(file: Path, text: str, separator: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    number = 0
    try:
        for number, cells in enumerate(reader, start=1):
            # An unclosed quote swallows the rows below it, and they would vanish unnoticed.
            if any(
                re.search(rf"[\r\n].*\.(jpe?g|png|tiff?|bmp|dcm)\b.*[{separator}]", c, re.I)
                for c in cells
            ):
                raise csv.Error("a quote is not closed")
            yield number, [_text(cell) for cell in cells]
    except csv.Error as error:
        raise InputError(f"{file}, near row {max(number, 1)}: {error}.") from None


def _sheets(file: Path) -> Iterator[Iterator[Row]]:
    openpyxl = require("openpyxl", "Reading Excel")
    content = io.BytesIO(files.read_bytes(file))
    try:
        unpacked = sum(entry.file_size for entry in zipfile.ZipFile(content).infolist())
        if unpacked > files.MAX_TEXT_BYTES:
            raise ValueError(f"it unpacks to more than {files.MAX_TEXT_BYTES >> 20} MB")
        book = openpyxl.load_workbook(content, data_only=True)
    except Exception as error:  # openpyxl passes on whatever its parsers raise.
        raise InputError(f"{file} cannot be read as an Excel workbook: {error}") from error
    for sheet in book.worksheets:
        # A merged cell, such as one patient over several images, speaks for each of its rows.
        merged = {
            (row, area.min_col): sheet.cell(area.min_row, area.min_col).value
            for area in sheet.merged_cells.ranges
            for row in range(area.min_row, area.max_row + 1)
        }
        yield (
            (number, [_text(merged.get((number, at), cell)) for at, cell in enumerate(cells, 1)])
            for number, cells in enumerate(sheet.iter_rows(values_only=True), start=1)
        )


def _text(cell: Any) -> str:
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)
    return "" if cell is None else re.sub("[\u200b\ufeff]", "", str(cell)).strip()
