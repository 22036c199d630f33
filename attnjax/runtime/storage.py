"""Writes files whole or not at all, and versions the JSON ones."""

import contextlib
import csv
import json
import os
import re
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from attnjax.errors import InputError

OUTPUT_MARKER = ".attnjax-output"  # Keeps overlays and predictions from being read back as data.


def mark_output(folder: Path) -> None:
    """Creates a folder for results. If it is new, later searches for data pass over it."""
    folder.mkdir(parents=True, exist_ok=True)
    if not any(folder.iterdir()):
        (folder / OUTPUT_MARKER).touch()


def write_bytes(file: Path, content: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    partial = file.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(file)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(file)) from None
    finally:
        partial.unlink(missing_ok=True)


def write_json(file: Path, content: Any) -> None:
    write_bytes(file, (json.dumps(content, indent=1, allow_nan=False) + "\n").encode())


def write_versioned(file: Path, content: dict[str, Any], version: int) -> None:
    write_json(file, {"format_version": version, **content})


def read_versioned(file: Path, newest: int) -> dict[str, Any]:
    """What `write_versioned` wrote, less the version."""
    try:
        content = json.loads(file.read_bytes())
        version = int(content.pop("format_version"))
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}.") from None
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(f"{file} is damaged, or attnjax did not write it.") from None
    check_version(file, version, newest)
    return content


class NewerFormatError(InputError):
    """A file from a later release. Unlike a damaged one, it must never be passed over."""


def check_version(file: Path, version: int, newest: int) -> None:
    if version > newest:
        raise NewerFormatError(
            f"{file} has format version {version}, and this attnjax reads up to {newest}. "
            "Upgrade attnjax."
        )


@contextlib.contextmanager
def csv_writer(file: Path, columns: Sequence[str]) -> Iterator[Callable[[dict[str, Any]], None]]:
    """Yields a function that appends a row at once. Text stays text in a spreadsheet."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("w", 1, encoding="utf-8", errors="backslashreplace", newline="") as stream:
        writer = csv.writer(stream)
        writer.writerow(map(_cell, columns))
        yield lambda row: writer.writerow([_cell(row.get(column)) for column in columns])


def write_csv(file: Path, rows: Iterable[dict[str, Any]]) -> None:
    rows = list(rows)
    with csv_writer(file, list(dict.fromkeys(key for row in rows for key in row))) as write:
        for row in rows:
            write(row)


def unguarded(text: str) -> str:
    """A cell as it was before `csv_writer` kept it from being taken for a formula."""
    return text[1:] if text.startswith("'") and _cell(text[1:]) == text else text


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return f"{value:.8g}"
    is_formula = isinstance(value, str) and re.match(r"\s*[=+\-@]|[\t\r]", value)
    return f"'{value}" if is_formula and not re.fullmatch(r"[+-]\d+(\.\d+)?", value) else value
