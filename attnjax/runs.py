"""The run folder: what it records about its config and data, and who may write to it."""

import contextlib
import dataclasses
import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock

from attnjax import recipes, storage
from attnjax.config import Config, flatten
from attnjax.data.files import Folder, mark_output
from attnjax.data.records import Catalogue, Finding, Record
from attnjax.errors import InputError, some

RECORDS_VERSION = 1
HISTORY_VERSION = 1
_RESULTS = ("model", "checkpoints", "metrics.json", "predictions.csv", "report.html")
# These change nothing that a run computes, so they may differ when it resumes.
_FREE = (
    "name",
    "real.",
    "synthetic.",
    "data.path",
    "data.memory_cache_mb",
    "data.disk_cache_mb",
    "data.split_files",
    "train.checkpoint_minutes",
)
_MEND = "Choose another --workdir, or delete that folder."

Metrics = dict[str, dict[str, Any]]  # split -> key -> {"value", "low", "high"}
History = list[dict[str, float | None]]  # One row for each epoch.


@dataclass(frozen=True)
class Run:
    """What `attnjax.train` and `attnjax.evaluate` return."""

    workdir: Path
    metrics: Metrics = dataclasses.field(repr=False)


@contextlib.contextmanager
def locked(workdir: Path) -> Iterator[None]:
    """The operating system holds the lock, so it dies with its process."""
    mark_output(workdir)
    lock = filelock.FileLock(workdir / ".lock")
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(
            f"{workdir} is in use by another process. Wait for it, or choose another --workdir."
        ) from None
    try:
        yield
    finally:
        lock.release()


def claim(workdir: Path, config: Config, data: Catalogue) -> None:
    """Records a new run, or checks that an existing one is the same and takes on its split."""
    if (workdir / "config.json").exists():
        _check_same_config(workdir, config)
        stored = read_records(workdir)
        if difference := data_difference(stored, data):
            raise InputError(f"{workdir} holds a run on other data: {difference}. {_MEND}")
        adopt_split(stored, data)
    elif taken := [name for name in _RESULTS if (workdir / name).exists()]:
        raise InputError(
            f"{workdir} is no run folder, but holds {some(taken)}. Choose another --workdir."
        )
    write_records(workdir, data)
    recipes.write_config(config, workdir / "config.json")


def data_difference(stored: Catalogue, data: Catalogue) -> str:
    """What differs in content, whatever the files' names and places; empty if nothing does."""
    parts = []
    for what, ours, theirs in (("new or changed", data, stored), ("gone or changed", stored, data)):
        extra = Counter(r.identity for r in ours.records) - Counter(
            r.identity for r in theirs.records
        )
        if names := [record.name for record in ours.records if record.identity in extra]:
            parts.append(f"{len(names)} images are {what} ({some(names, 3)})")
    return ", and ".join(parts)


def adopt_split(stored: Catalogue, data: Catalogue) -> None:
    twins = defaultdict(list)
    for record in reversed(stored.records):
        twins[record.identity].append(record)
    for record in data.records:
        twin = twins[record.identity].pop()
        record.split, record.cluster, record.label = twin.split, twin.cluster, twin.label
    data.classes = stored.classes


def write_records(workdir: Path, data: Catalogue) -> None:
    folder = Folder(data.root)
    rows = [
        dataclasses.asdict(record) | {"masks": list(map(folder.name, record.masks))}
        for record in data.records
    ]
    content = {
        "root": str(data.root),
        "layout": data.layout,
        "classes": data.classes,
        "findings": list(map(dataclasses.asdict, data.findings)),
        "records": [{key: value for key, value in row.items() if key != "path"} for row in rows],
    }
    storage.write_versioned(workdir / "records.json", content, RECORDS_VERSION)


def read_records(workdir: Path, root: Path | None = None) -> Catalogue:
    content = storage.read_versioned(workdir / "records.json", RECORDS_VERSION)
    try:
        root = root or Path(content["root"])
        records = [Record(path=root / row["name"], **row) for row in content["records"]]
        for record in records:
            record.boxes = tuple((a, b, c, d) for a, b, c, d in record.boxes)
            record.masks = tuple(root / mask for mask in record.masks)
        findings = [Finding(**finding) for finding in content["findings"]]
        return Catalogue(root, content["layout"], tuple(content["classes"]), records, findings)
    except (KeyError, TypeError, ValueError):
        raise InputError(f"{workdir / 'records.json'} is damaged.") from None


def write_history(workdir: Path, history: History) -> None:
    storage.write_versioned(workdir / "history.json", {"epochs": history}, HISTORY_VERSION)


def read_history(workdir: Path) -> History:
    file = workdir / "history.json"
    return storage.read_versioned(file, HISTORY_VERSION)["epochs"] if file.is_file() else []


def finished(workdir: Path) -> Run | None:
    """The run, if all its results are there. metrics.json is written last."""
    if not all((workdir / name).exists() for name in _RESULTS if name != "checkpoints"):
        return None
    return Run(workdir, json.loads((workdir / "metrics.json").read_bytes()))


def _check_same_config(workdir: Path, config: Config) -> None:
    old, new = flatten(recipes.get_config(workdir / "config.json")), flatten(config)
    for values in (old, new):  # A weights file may move with the run.
        values["model.weights"] = Path(values["model.weights"]).name
    changes = [
        f"\n  {name}: {old[name]} there, {value} now"
        for name, value in new.items()
        if value != old[name] and not name.startswith(_FREE)
    ]
    if changes:
        raise InputError(f"{workdir} holds a run with another config. {_MEND}{''.join(changes)}")
