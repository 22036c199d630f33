"""The sheets of an Excel workbook, in time that grows with its filled cells alone."""

import io
import re
import warnings
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

from attnjax.data.files import text
from attnjax.errors import InputError, require

SUFFIXES = (".xlsx", ".xlsm", ".xls")
UNCALCULATED = "#FORMULA!"  # Stands, like Excel's own errors, for a formula with no stored value.

Row = tuple[int, list[str]]  # Its number as a spreadsheet shows it, and its cells.


class Sheet(NamedTuple):
    name: str
    is_visible: bool
    rows: list[Row]  # Without the empty ones.


def read(file: Path) -> list[Sheet]:
    if file.suffix.lower() == ".xls":
        raise InputError(f"{file} is in Excel's old format. Save it as .xlsx or as CSV.")
    openpyxl = require("openpyxl", "Reading Excel")
    content = text.read_bytes(file)
    try:
        archive = zipfile.ZipFile(io.BytesIO(content))
        if sum(entry.file_size for entry in archive.infolist()) > text.MAX_TEXT_BYTES:
            raise ValueError(f"it unpacks to more than {text.MAX_TEXT_BYTES >> 20} MB")
        with warnings.catch_warnings(action="ignore"):  # Of styles and charts that it leaves out.
            # Only the first knows results and merged cells; only the second skips empty cells.
            stored = openpyxl.load_workbook(io.BytesIO(content), data_only=True)
            written = openpyxl.load_workbook(io.BytesIO(content), read_only=True)
            is_pending = b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")
            return [_sheet(sheet, written[sheet.title], is_pending) for sheet in stored.worksheets]
    except Exception as error:  # openpyxl passes on whatever its parsers raise.
        raise InputError(f"{file} cannot be read as an Excel workbook: {error}") from error


def cell_text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else re.sub("[\u200b\ufeff]", "", str(value)).strip()


def _sheet(stored: Any, written: Any, is_pending: bool) -> Sheet:
    written.reset_dimensions()  # The declared ones count cells that have only a colour.
    rows: dict[int, dict[int, str]] = {}
    formulas = []
    for cell in (cell for row in written.iter_rows() for cell in row if cell.value is not None):
        result = stored.cell(cell.row, cell.column)
        rows.setdefault(cell.row, {})[cell.column] = cell_text(result.value)
        if cell.data_type == "f":
            formulas.append(result)
    for cell in _uncalculated(formulas, is_pending):
        rows[cell.row][cell.column] = UNCALCULATED
    # A merged cell, such as one patient over several images, speaks for each of its rows.
    for area in stored.merged_cells.ranges:
        value = rows.get(area.min_row, {}).get(area.min_col, "")
        for number in filter(rows.__contains__, range(area.min_row, area.max_row + 1)):
            rows[number][area.min_col] = value
    # Rows are of one length, so that a note beside the table is a column with no name.
    columns = sorted({column for cells in rows.values() for column in cells})
    filled = [(number, [cells.get(at, "") for at in columns]) for number, cells in rows.items()]
    return Sheet(stored.title, stored.sheet_state == "visible", filled)


def _uncalculated(formulas: list[Any], is_pending: bool) -> list[Any]:
    """Programs that write formulas without working them out store nothing, or 0 in all of them."""
    if is_pending and all(cell.value == 0 for cell in formulas):
        return formulas
    return [cell for cell in formulas if cell.value is None and cell.data_type == "n"]
