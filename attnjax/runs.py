"""The run folder: what it records about its config and data, and who may write to it."""

import contextlib
import dataclasses
import json
import os
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock

from attnjax.config import Config, recipes
from attnjax.config.applicability import TRAINING_ONLY, inert_in_training
from attnjax.config.flags import overridden
from attnjax.config.schema import flatten
from attnjax.data import synthetic
from attnjax.data.files.tree import Folder
from attnjax.data.records import Catalogue, Notice, Record
from attnjax.data.splitting import learned, matching
from attnjax.errors import InputError, some
from attnjax.metrics import History, Metrics
from attnjax.runtime import storage

# Version 1 has no outlines and no masks beside boxes. Version 2 has no `picture`, no `left_out` and
# no exams.
RECORDS_VERSION = 3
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
    "data.encoding",
    "data.skip_unread_regions",
    "data.allow_leaky_inputs",
    "data.allow_border_shortcut",
    "train.checkpoint_minutes",
)
# All that a run of `fast` or `best` keeps when it goes on under a later release's recipe.
_BEYOND_THE_RECIPE = ("data.", "seed", "model.backbone", "model.weights")
_MEND = "Choose another --workdir, or delete that folder."


@dataclass(frozen=True)
class Run:
    """What `attnjax.train`, `attnjax.evaluate` and `attnjax.adapt` return."""

    workdir: Path
    metrics: Metrics = dataclasses.field(repr=False)


def folder_of(run: str | os.PathLike[str] | Run) -> Path:
    return Path(run.workdir if isinstance(run, Run) else run).expanduser()


@contextlib.contextmanager
def locked(workdir: Path) -> Iterator[None]:
    """The operating system holds the lock, so it dies with its process."""
    storage.mark_output(workdir)
    lock = storage.lock(workdir)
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


def claim(workdir: Path, fields: Mapping[str, Any], data: matching.Data) -> matching.Data:
    """Records a new run, or checks that an existing one is the same and takes on its split.

    Of an existing run's files, only those that name a place which has moved are written again.
    """
    config = overridden(Config(), fields.items())
    stored = read_config(workdir)
    if stored is None:
        if taken := [name for name in _RESULTS if (workdir / name).exists()]:
            raise InputError(
                f"{workdir} is no run folder, but holds {some(taken)}. Choose another --workdir."
            )
        write_records(workdir, data)
    else:
        _check_same_config(workdir, stored, config)
        known = read_records(workdir)
        read = [*filter(None, [config.data.fold_by]), *config.data.inputs, *config.data.targets]
        if difference := matching.difference(known, data, read):
            raise InputError(f"{workdir} holds a run on other data: {difference}. {_MEND}")
        data = matching.with_stored_split(known, data)
        if _places(known) != _places(data):
            write_records(workdir, dataclasses.replace(data, notices=known.notices))
        data = learned.with_clean_test_split(data, config.data.allow_shared_groups)
    if stored != config and not (finished(workdir) and predates_solving(workdir)):
        recipes.write_config(config, workdir / "config.json")
    return data


def _places(data: Catalogue) -> list[Record]:
    """The records as every version stores them."""
    return [dataclasses.replace(record, picture="") for record in data.records]


def predates_solving(workdir: Path) -> bool:
    """Whether an earlier release began the run, when `fast` and `best` were still trained."""
    file = workdir / "config.json"
    return read_config(workdir) is not None and json.loads(file.read_bytes())["format_version"] < 3


def read_config(workdir: Path) -> Config | None:
    file = workdir / "config.json"
    return recipes.get_config(file) if file.is_file() else None


def write_records(workdir: Path, data: Catalogue) -> None:
    def row(record: Record) -> dict[str, Any]:
        cells = {key: value for key, value in dataclasses.asdict(record).items() if key != "path"}
        masks = list(map(Folder(data.root).name, record.masks))
        if record.frame is not None:  # Its name is not that of the file to read.
            cells["file"] = Folder(data.root).name(record.path)
        return cells | {"masks": masks, "split": data.split.get(record.name)}

    content = {
        "root": str(data.root),
        "layout": data.layout,
        "classes": data.classes,
        "findings": list(map(dataclasses.asdict, data.notices)),
        "records": list(map(row, data.records)),
        "left_out": list(map(row, data.left_out)),
    }
    storage.write_versioned(workdir / "records.json", content, RECORDS_VERSION)


def read_own_records(workdir: Path, config: Config, root: Path | None = None) -> Catalogue:
    """The records to score the run on. `root` is where the images lie, if not where they did."""
    # The synthetic set lies in this machine's cache, wherever the run was made.
    data = read_records(
        workdir, root or (None if config.data.path else synthetic.manifest().parent)
    )
    return learned.with_clean_test_split(data, config.data.allow_shared_groups)


def read_records(workdir: Path, root: Path | None = None) -> Catalogue:
    """`root` is where the images lie, if not where they did."""
    content = storage.read_versioned(workdir / "records.json", RECORDS_VERSION)
    try:
        root = root or Path(content["root"])
        split = {row["name"]: row["split"] for row in content["records"]}
        records = tuple(_record(root, **row) for row in content["records"])
        notices = tuple(Notice(**notice) for notice in content["findings"])
        classes = tuple(content["classes"])
        left_out = tuple(_record(root, **row) for row in content.get("left_out", ()))
        return Catalogue(
            root, content["layout"], classes, records, split, notices, left_out=left_out
        )
    except (KeyError, TypeError, ValueError):
        raise InputError(f"{workdir / 'records.json'} is damaged.") from None


def _record(root: Path, *, name: str, boxes: list[Any], masks: list[str], **rest: Any) -> Record:
    del rest["split"]
    corners = tuple((left, top, right, bottom) for left, top, right, bottom in boxes)
    files = tuple(root / mask for mask in masks)
    rest["outlines"] = tuple(tuple(map(tuple, each)) for each in rest.get("outlines", ()))
    named = rest.get("finding_boxes", {})
    rest["finding_boxes"] = {finding: tuple(map(tuple, each)) for finding, each in named.items()}
    path = root / rest.pop("file", name)
    return Record(path=path, name=name, boxes=corners, masks=files, **rest)


def write_history(workdir: Path, history: History) -> None:
    storage.write_versioned(workdir / "history.json", {"epochs": history}, HISTORY_VERSION)


def read_history(workdir: Path) -> History:
    file = workdir / "history.json"
    return storage.read_versioned(file, HISTORY_VERSION)["epochs"] if file.is_file() else []


def finished(workdir: Path) -> Run | None:
    """The run, if all its results are there. metrics.json is written last."""
    if not all((workdir / name).exists() for name in ("model", "report.html", "metrics.json")):
        return None
    return Run(workdir, json.loads((workdir / "metrics.json").read_bytes()))


def progress(workdir: Path) -> int:
    """A rank: no run, a run just begun, each later checkpoint, and last a finished run."""
    if finished(workdir):
        return sys.maxsize
    steps = [int(f.name) for f in workdir.glob("checkpoints/*") if f.name.isdigit()]
    return (workdir / "config.json").is_file() + max(steps, default=0)


def _check_same_config(workdir: Path, stored: Config, config: Config) -> None:
    old = flatten(stored)
    new = flatten(config)
    inert = set(inert_in_training(config))
    if config.model.members:
        inert.update(TRAINING_ONLY)
        if predates_solving(workdir) and (stored.model.members or stored.name == config.name):
            inert.update(name for name in new if not name.startswith(_BEYOND_THE_RECIPE))
            inert.add("data.image_size")
    # Before format 3, a run did not record these.
    inert.update(name for name in ("model.revision", "data.severe_classes") if old[name] is None)
    for name in ("data.ordinal", "data.multilabel"):  # Nor these before release 4.
        old[name] = bool(old[name])
    for values in (old, new):  # A weights file may move with the run.
        values["model.weights"] = Path(values["model.weights"]).name
    changes = [
        f"\n  {name}: {old[name]} there, {value} now"
        for name, value in new.items()
        if value != old[name] and not name.startswith(_FREE) and name not in inert
    ]
    if changes:
        raise InputError(f"{workdir} holds a run with another config. {_MEND}{''.join(changes)}")
