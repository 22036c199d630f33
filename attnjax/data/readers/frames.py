"""A pandas DataFrame as a table. It is read as its CSV file would be, and never imports pandas."""

import csv
import dataclasses
import io
import os
import re
from pathlib import Path
from typing import Any, NamedTuple, Protocol, runtime_checkable

from PIL import Image

from attnjax.config import DataConfig
from attnjax.config.settings import DataSettings
from attnjax.data.files.given import folder_of
from attnjax.data.readers import workbooks
from attnjax.errors import InputError
from attnjax.runtime import storage

FORMAT_VERSION = 1
STORED = "dataframe.json"  # A run's copy, to which its config.json leads.
_STAND_IN = "<DataFrame>.csv"


@runtime_checkable
class DataFrame(Protocol):
    """What tells one from a path."""

    columns: Any
    index: Any

    def to_csv(self, *arguments: Any, **options: Any) -> Any: ...


class Frame(NamedTuple):
    path: str  # Of the file that it stands in for. Relative paths start from that file's folder.
    rows: tuple[tuple[str, ...], ...]  # The header comes first.

    def store(self, folder: Path) -> None:
        storage.write_versioned(folder / STORED, self._asdict(), FORMAT_VERSION)


def is_stand_in(file: Path) -> bool:
    return file.name == _STAND_IN


def separated(config: DataConfig, data: Any = None) -> tuple[DataConfig, Frame | None]:
    """The config with text for its path, and the DataFrame if the path is one or names one.

    `data` takes the place of the config's own path.
    """
    data = config.path if data is None else data
    if isinstance(data, DataFrame):
        rows = _rows(data)
        frame = Frame(str(_root(rows) / _STAND_IN), rows)
    elif isinstance(data, str | os.PathLike) and Path(data).name == STORED:
        stored = storage.read_versioned(Path(data).expanduser(), FORMAT_VERSION)
        frame = Frame(stored["path"], tuple(map(tuple, stored["rows"])))
    else:
        return dataclasses.replace(config, path=data), None
    return dataclasses.replace(config, path=frame.path), frame


def attached(settings: DataSettings, frame: Frame | None) -> DataSettings:
    """The settings under which the readers find the DataFrame in place of a file."""
    if not frame:
        return settings
    source = dataclasses.replace(settings.source, path=frame.path, frame=frame.rows)
    return dataclasses.replace(settings, source=source)


def _rows(frame: Any) -> tuple[tuple[str, ...], ...]:
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(levels) if levels else frame
    if frame.empty:
        raise InputError("The DataFrame is empty.")
    for name, value in frame.iloc[0].items():
        if isinstance(value, Image.Image) or getattr(value, "ndim", 0) > 1:
            raise InputError(
                f"The DataFrame's column {name} holds pixels, and a table names files. "
                "To fit on arrays, use attnjax.fit."
            )
    text = frame.to_csv(header=False, index=False, quoting=csv.QUOTE_ALL)
    written = csv.reader(io.StringIO(text, newline=""))
    rows = [tuple(map(workbooks.cell_text, frame.columns))]
    for values, cells in zip(frame.itertuples(index=False), written, strict=True):
        rows.append(tuple(map(_cell, values, cells)))
    return tuple(rows)


def _cell(value: Any, written: str) -> str:
    if not isinstance(value, str):  # pandas makes floats of whole numbers once one is missing.
        written = re.sub(r"^(-?\d+)\.0$", r"\1", written)
    return workbooks.cell_text(written)


def _root(rows: tuple[tuple[str, ...], ...]) -> Path:
    """The working directory, unless the paths are absolute and so have no need of it."""
    files = list(filter(os.path.isfile, {cell for row in rows[1:] for cell in row}))
    if not (files and all(map(os.path.isabs, files))):
        return Path.cwd()
    folder = folder_of(files)
    return Path.cwd() if folder == folder.parent else folder  # The readers list all below it.
