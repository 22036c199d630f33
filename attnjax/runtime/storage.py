"""Writes files whole or not at all, for their owner alone, and versions the JSON ones.

Results may hold patients' images and names. Modes are set file by file, because the umask belongs
to the program that imports attnjax.
"""

import contextlib
import csv
import json
import os
import re
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import filelock

from attnjax.errors import InputError

OUTPUT_MARKER = ".attnjax-output"  # Keeps overlays and predictions from being read back as data.
PRIVATE_FOLDER = 0o700
PRIVATE_FILE = 0o600


def make_folder(folder: Path) -> None:
    """Creates what is missing of a path. A folder that is there already keeps its mode."""
    if not folder.parent.exists():
        make_folder(folder.parent)
    folder.mkdir(PRIVATE_FOLDER, exist_ok=True)


def make_private(path: Path) -> None:
    """For what a library wrote: the path, and all that is below it."""
    for each in (path, *path.rglob("*")):
        with contextlib.suppress(OSError):  # Some file systems have no modes.
            each.chmod(PRIVATE_FOLDER if each.is_dir() else PRIVATE_FILE)


def private_opener(file: str, flags: int) -> int:
    """For the `opener` of `open`."""
    return os.open(file, flags, PRIVATE_FILE)


def lock(folder: Path) -> filelock.BaseFileLock:
    return filelock.FileLock(folder / ".lock", mode=PRIVATE_FILE, thread_local=False)


def mark_output(folder: Path) -> None:
    """Creates a folder for results. If it is new, later searches for data pass over it."""
    make_folder(folder)
    if not any(folder.iterdir()):
        (folder / OUTPUT_MARKER).touch(PRIVATE_FILE)


@contextlib.contextmanager
def whole(file: Path) -> Iterator[Path]:
    """Yields a hidden path with the same suffix, which replaces `file` once it is written."""
    make_folder(file.parent)
    partial = file.with_name(f".{uuid.uuid4().hex}.partial{file.suffix}")
    try:
        partial.touch(PRIVATE_FILE, exist_ok=False)
        yield partial
        with partial.open("r+b") as stream:
            os.fsync(stream.fileno())
        partial.replace(file)
    except OSError as error:
        if error.filename not in (None, str(partial)) and error.filename2 != str(partial):
            raise
        raise OSError(error.errno, error.strerror or str(error), str(file)) from None
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(file: Path, content: bytes) -> None:
    with whole(file) as partial:
        partial.write_bytes(content)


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
    """Yields a function that appends a row. Text stays text in a spreadsheet."""
    with (
        whole(file) as partial,
        partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as stream,
    ):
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
