"""`attnjax.train`: from a config to a finished run folder."""

import contextlib
import dataclasses
import hashlib
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax

from attnjax import lineage, runs
from attnjax.config import Config
from attnjax.config.flags import overridden
from attnjax.config.resolution import resolve, resolve_data, validated
from attnjax.config.schema import flatten
from attnjax.config.settings import Settings
from attnjax.data import synthetic
from attnjax.data.columns import severity
from attnjax.data.dataset import Dataset, training_dataset
from attnjax.data.images.store import ImageStore
from attnjax.data.splitting.learned import Learned
from attnjax.errors import InputError
from attnjax.evaluation import scores
from attnjax.metrics.classification import Task
from attnjax.model import saved
from attnjax.model.predictor import Predictor
from attnjax.nn import building, sources
from attnjax.nn.backbones.base import Backbone
from attnjax.report import page, terminal
from attnjax.runtime import console, hosts, sharding, storage
from attnjax.workflows import fitting
from attnjax.workflows.announcing import announce
from attnjax.workflows.reporting import write_results

Fields = dict[str, Any]  # Of a config, by their dotted names.


def train(config: Config, workdir: str | os.PathLike[str] | None = None) -> runs.Run:
    """Trains, calibrates, evaluates and reports. Called again, it resumes.

    Args:
        config: From `attnjax.get_config`. It is not changed.
        workdir: The run folder; by default runs/<recipe>-<data name>.
    """
    return train_from(config, workdir, None, lambda _: None)


def train_from(
    config: Config,
    workdir: str | os.PathLike[str] | None,
    earlier: Predictor | None,
    once_it_decides: Callable[[Predictor], None],
) -> runs.Run:
    """`train`, where an earlier model of the same recipe stands in for the published weights.

    `once_it_decides` gets the model early: before its outlines, the measurements and the report.
    """
    folder = Path(workdir or _default_workdir(validated(config))).expanduser()
    # A TPU pod may number its hosts anew at each start, and the run may lie on any one's disk.
    hosts.elect(merit=runs.progress(folder))
    config = _as_the_leader_settles(config, _begun_with, folder)
    backbone = _leaders_backbone(config, earlier)
    settings = resolve(config, backbone)
    if not settings.architecture.members:
        sharding.check_batch_size(settings.training.batch_size, jax.device_count())
    devices = hosts.devices_in_use()
    if hosts.is_leader():
        announce(config, settings, backbone, folder)
        console.say("\n".join(devices))
    store = ImageStore(settings.architecture.image_size, fitting.caching(settings))
    data = _trainable_data(settings, store, _earlier_classes(folder, earlier))
    # Where the run holds them already, the published weights need not be within reach.
    in_checkpoint = not settings.architecture.members and any(folder.glob("checkpoints/[0-9]*"))
    pretrained = hosts.is_leader() and not (in_checkpoint or runs.finished(folder))
    config = overridden(config, [("data.field_of_view", data.field_of_view)])
    config = _as_the_leader_settles(config, _revision, settings, pretrained and not earlier)
    settings = resolve(config, backbone)
    negative = data.negative_classes
    severe = severity.severe_classes(data.classes, negative, source := settings.data.source)
    task = Task(
        data.classes,
        negative,
        severe_classes=severe,
        severity=severity.ranked(data.classes, source),
    )
    fields = {**settings.fields, **_settled_by_data(settings, task)}
    # Before the folder is claimed, so that bad weights or folds leave nothing to clear away.
    untrained = fitting.prepare(settings, backbone, data, task, earlier, pretrained=pretrained)

    with runs.locked(folder) if hosts.is_leader() else contextlib.nullcontext():
        if hosts.is_leader():
            data = runs.claim(folder, fields, data)
            terminal.print_data(data, negative)
        data = _with_leaders_split(data)
        finished = runs.finished(folder) if hosts.is_leader() else None
        if hosts.json_from_leader(finished is not None):
            run = finished or runs.Run(folder, {})
            console.say("This run is already finished.")
        else:
            if not (fitted := fitting.fit(untrained, data, store, settings, folder)):
                return runs.Run(folder, {})
            once_it_decides(fitted.model)
            fitted = fitting.outlining(fitted, store, settings)
            lineage.write(folder, Learned.from_store(data.taught, store), [])
            saved.write(fitted.model, folder / "model")
            run = _conclude(fitted, data, store, fields, folder)
    terminal.print_results(run.metrics, folder, task, data.layout == synthetic.LAYOUT)
    return run


def _as_the_leader_settles(config: Config, settle: Callable[..., Fields], *given: Any) -> Config:
    """Only the leader need reach the run's folder and the weights, and all hosts must agree."""
    fields = settle(config, *given) if hosts.is_leader() else {}
    return overridden(config, hosts.json_from_leader(fields).items())


def _begun_with(config: Config, folder: Path) -> Fields:
    """A run goes on as it began: on another machine too, and after the hub's model has changed."""
    if not (begun := runs.read_config(folder)):
        return {}
    left_open = {"data.field_of_view": "auto", "model.dtype": "auto", "model.revision": None}
    left_open |= {"data.negative_classes": None, "data.severe_classes": None}
    asked, stored = flatten(config), flatten(begun)
    if begun.data.severe_classes is None:  # Releases 1 and 2 stored none.
        classes = runs.read_records(folder).classes
        order = severity.ranked(classes, resolve_data(begun.data).source)
        negative = begun.data.negative_classes or ()
        stored["data.severe_classes"] = severity.guessed(classes, negative, order)
    if config.model.weights not in (None, begun.model.weights):
        del left_open["model.revision"]
    return {name: stored[name] for name, value in left_open.items() if asked[name] == value}


def _revision(config: Config, settings: Settings, will_load: bool) -> Fields:
    if not will_load or (name := settings.architecture.weights) == "random":
        return {}
    return {"model.revision": sources.commit(sources.Source(name, config.model.revision))}


def _leaders_backbone(config: Config, earlier: Predictor | None) -> Backbone:
    name, fields = config.model.backbone, {}
    if hosts.is_leader():
        found = earlier.backbone if earlier else building.backbone_of(config)
        fields = building.backbone_to_json(name, found)
    return building.backbone_from_json(name, hosts.json_from_leader(fields))


def _earlier_classes(folder: Path, earlier: Predictor | None) -> Sequence[str]:
    """Those of the run that is retrained or resumed."""
    if earlier:
        return earlier.task.classes
    is_begun = hosts.is_leader() and runs.read_config(folder)
    return hosts.json_from_leader(runs.read_records(folder).classes if is_begun else ())


def _trainable_data(settings: Settings, store: ImageStore, classes: Sequence[str]) -> Dataset:
    data, training = training_dataset(settings.data, store, classes), settings.training
    data.refuse()
    if training.map_weight and not any(record.is_localized for record in data.part("train")):
        if training.require_boxes:
            raise InputError(
                f"{data.root}: this recipe is guided by boxes, and no training image has a box or "
                "a mask. Add some, or train without guidance: --config.train.map_weight=0."
            )
        console.say("No training image has a box or a mask, so the labels alone teach attention.")
    selects = training.select != "last" and not settings.architecture.members
    if selects and len({record.label for record in data.part("val")}) < 2:
        raise InputError(
            "config.train.select needs validation images of two classes. Add some, or select last."
        )
    return data


def _settled_by_data(settings: Settings, task: Task) -> Fields:
    fields: Fields = {f"data.{n}": getattr(task, n) for n in ("negative_classes", "severe_classes")}
    if (path := settings.data.source.path) and not path.startswith("tfds:"):
        fields["data.path"] = os.path.abspath(os.path.expanduser(path))
    return fields


def _with_leaders_split(data: Dataset) -> Dataset:
    """Checks that all processes hold the same data, and takes the split that the leader stored."""
    records = sorted(data.records, key=lambda record: record.identity)
    content = hashlib.sha256("".join(record.identity for record in records).encode()).hexdigest()
    leaders, splits = hosts.json_from_leader([content, [data.split[r.name] for r in records]])
    if leaders != content:
        raise InputError(f"{data.root} differs from the data that the leading process holds.")
    split = {record.name: name for record, name in zip(records, splits, strict=True)}
    return dataclasses.replace(data, split=split)


def _conclude(
    fitted: fitting.Fitted,
    data: Dataset,
    store: ImageStore,
    fields: Fields,
    folder: Path,
) -> runs.Run:
    model, assessed, history, folds = fitted
    runs.write_history(folder, history)
    shortcuts = data.shortcuts(store.disk)
    terminal.print_findings([finding for finding in shortcuts if finding.severity != "info"])
    data = data.with_findings([*(folds.findings if folds else ()), *shortcuts])
    runs.write_records(folder, data)

    if test := data.part("test"):
        assessed = assessed | {"test": scores.assess(model, test, store)}
    if not assessed:  # Scores on the training images would only flatter.
        page.write_page("unscored.html", folder / "report.html", findings=data.findings)
        storage.write_json(folder / "metrics.json", {})
        return runs.Run(folder, {})
    metrics = write_results(
        model,
        data,
        store,
        assessed,
        folder,
        fields=fields,
        history=history,
        folds=folds if "cv" in assessed else None,
    )
    return runs.Run(folder, metrics)


def _default_workdir(config: Config) -> Path:
    path = Path(os.path.abspath(config.data.path or "synthetic"))
    name = path.stem if path.is_file() else path.name
    if path.stem.lower() == "manifest":
        name = path.parent.name
    return Path("runs") / re.sub(r"[^\w.-]+", "_", f"{config.name}-{name}")
