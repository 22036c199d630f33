"""comparison.json: what a new run's card says, beside the model that was in use."""

import datetime
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from attnjax.runtime import storage

FORMAT_VERSION = 2  # Version 1 has only the fields without a default.
_FILE = "comparison.json"


class Comparison(NamedTuple):
    """Models go by the names of their runs. The one that is served has an empty name."""

    base: str  # The model that it was made from.
    is_adapted: bool
    time: str
    notes: list[str]  # What was done.
    rows: list[dict[str, Any]]  # Each belongs to the place that its `where` names.
    against: str | None = None  # The model that was in use. Version 1 compared with `base`.
    warnings: Sequence[str] = ()  # What became less safe.
    places: Sequence[dict[str, Any]] = ()  # The sets of images that the rows are measured on.
    omissions: Sequence[dict[str, Any]] = ()  # What was not learned from, and why.


def now() -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")


def write(comparison: Comparison, workdir: Path) -> None:
    storage.write_versioned(workdir / _FILE, comparison._asdict(), FORMAT_VERSION)


def read_all(folder: Path) -> dict[str, Comparison]:
    """Of the finished runs in a review's folder, by name, the newest first."""
    found = {
        file.parent.name: Comparison(**storage.read_versioned(file, FORMAT_VERSION))
        for file in folder.glob(f"*/{_FILE}")
    }
    return dict(sorted(found.items(), key=lambda item: (item[1].time, item[0]), reverse=True))
