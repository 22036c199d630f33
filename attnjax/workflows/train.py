"""`attnjax.train`: from a config to a finished run folder."""

import contextlib
import dataclasses
import hashlib
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from attnjax import lineage, runs
from attnjax.config import Config
from attnjax.config.flags import overridden
from attnjax.config.resolution import resolve_data, validated
from attnjax.config.schema import flatten
from attnjax.config.settings import DataSettings
from attnjax.data import dataset, synthetic
from attnjax.data.columns import severity
from attnjax.data.dataset import Dataset
from attnjax.data.readers import frames
from attnjax.data.records import Catalogue
from attnjax.data.splitting.learned import Learned
from attnjax.data.store import ImageStore
from attnjax.errors import InputError
from attnjax.evaluation import stored
from attnjax.evaluation.cross_validation import write_cross_validation
from attnjax.evaluation.scores import score
from attnjax.model import saved
from attnjax.model.core import Model
from attnjax.nn import factory
from attnjax.nn.backbones.base import Backbone
from attnjax.report import page, terminal
from attnjax.runtime import console, hosts, storage
from attnjax.workflows.announcing import announce
from attnjax.workflows.fitting.common import Decides, Fitted
from attnjax.workflows.fitting.plan import Plan, plan
from attnjax.workflows.reporting import Request, write_results


class Retraining(NamedTuple):
    data: Catalogue  # In place of what the config names.
    earlier: Model  # Of the same recipe. It stands in for the published weights.
    once_it_decides: Decides


def train(
    config: Config,
    workdir: str | os.PathLike[str] | None = None,
    *,
    data: str | os.PathLike[str] | frames.DataFrame | None = None,
) -> runs.Run:
    """Trains, calibrates, evaluates and reports. Called again, it resumes.

    Args:
        config: From `attnjax.get_config`. It is not changed.
        workdir: The run folder; by default runs/<recipe>-<data name>.
        data: A path or a pandas DataFrame, in place of `config.data.path`.
    """
    reading, frame = frames.separated(config.data, data)
    config = validated(dataclasses.replace(config, data=reading))
    folder = Path(workdir or _default_workdir(config)).expanduser()
    if frame:  # So that the run's config.json alone can resume it.
        config.data.path = str(folder / frames.STORED)
    return train_from(config, folder, frame=frame)


def train_from(
    config: Config,
    folder: Path,
    retraining: Retraining | None = None,
    frame: frames.Frame | None = None,
) -> runs.Run:
    # A TPU pod may number its hosts anew at each start, and the run may lie on any one's disk.
    hosts.elect(merit=runs.progress(folder))
    # Only the leader need reach the run's folder and the weights, and all hosts must agree.
    is_leader = hosts.is_leader()
    begun, classes = hosts.json_from_leader(_begun_with(config, folder) if is_leader else None)
    config = overridden(config, begun.items())
    earlier = retraining.earlier if retraining else None
    backbone = _leaders_backbone(config, earlier)
    devices = hosts.devices_in_use()

    def read(settings: DataSettings, images: ImageStore) -> Dataset:
        if not retraining:
            return dataset.training_dataset(frames.attached(settings, frame), images, classes)
        data = dataset.from_records(retraining.data, images)
        return dataset.for_training(data, settings, images, is_settled=True)

    # Where the run holds them already, the published weights need not be within reach.
    has_weights = runs.finished(folder) or (runs.progress(folder) > 1 and not config.model.members)
    planned = plan(config, backbone, read, will_download=not (has_weights or earlier))
    if is_leader:
        announce(config, planned.settings, backbone, folder)
        console.say("\n".join(devices))
    # Before the folder is claimed, so that bad weights leave nothing to clear away.
    variables = planned.first_weights(earlier, pretrained=is_leader and not has_weights)

    with runs.locked(folder) if is_leader else contextlib.nullcontext():
        data = planned.data
        if is_leader:
            data = runs.claim(folder, planned.settings.fields, data)
            if frame:
                frame.store(folder)
            terminal.print_data(data, planned.labels.negative_classes)
        planned = dataclasses.replace(planned, data=_with_leaders_split(data))
        run = runs.finished(folder) if is_leader else None
        if hosts.json_from_leader(run is not None):
            console.say("This run is already finished.")
            if run and run.metrics:
                terminal.print_outdated(run.metrics, planned.labels)
                terminal.print_results(run.metrics, planned.labels, data.layout == synthetic.LAYOUT)
        elif fitted := planned.fit(variables, folder, retraining and retraining.once_it_decides):
            run = _conclude(fitted, planned, folder)
    run = run or runs.Run(folder, {})
    if run.metrics:
        terminal.print_report(folder)
    return run


def _begun_with(config: Config, folder: Path) -> tuple[dict[str, Any], tuple[str, ...]]:
    """The fields that a begun run has settled, and its classes.

    It goes on as it began: on another machine too, and after the hub's model has changed.
    """
    begun = runs.read_config(folder)
    if not begun:
        return {}, ()
    left_open = {"data.field_of_view": "auto", "model.dtype": "auto", "model.revision": None}
    left_open |= {"data.negative_classes": None, "data.severe_classes": None}
    left_open |= {"data.ordinal": None, "data.multilabel": None}
    if config.model.weights not in (None, begun.model.weights):
        del left_open["model.revision"]
    classes = runs.read_records(folder).classes
    if begun.data.severe_classes is None:  # Releases 1 and 2 stored none.
        order = severity.ranked(classes, resolve_data(begun.data).source)
        begun.data.severe_classes = severity.guessed(
            classes, begun.data.negative_classes or (), order
        )
    # Before release 4, all labels were classes.
    begun.data.ordinal = bool(begun.data.ordinal)
    begun.data.multilabel = bool(begun.data.multilabel)
    asked = flatten(config)
    settled = flatten(begun)
    return {name: settled[name] for name in left_open if asked[name] == left_open[name]}, classes


def _leaders_backbone(config: Config, earlier: Model | None) -> Backbone:
    name = config.model.backbone
    fields = {}
    if hosts.is_leader():
        found = earlier.backbone if earlier else factory.backbone_of(config)
        fields = factory.backbone_to_json(name, found)
    return factory.backbone_from_json(name, hosts.json_from_leader(fields))


def _with_leaders_split(data: Dataset) -> Dataset:
    """Checks that all processes hold the same data, and takes the split that the leader stored."""
    records = sorted(data.records, key=lambda record: record.identity)
    content = hashlib.sha256("".join(record.identity for record in records).encode()).hexdigest()
    leaders, splits = hosts.json_from_leader([content, [data.split[r.name] for r in records]])
    if leaders != content:
        raise InputError(f"{data.root} differs from the data that the leading process holds.")
    split = {record.name: name for record, name in zip(records, splits, strict=True)}
    return dataclasses.replace(data, split=split)


def _conclude(fitted: Fitted, planned: Plan, folder: Path) -> runs.Run:
    scorer, splits, history, folds, learning_curve = fitted
    data = planned.data
    lineage.write(
        folder, Learned.from_store([*data.development, *data.left_out], scorer.images), []
    )
    saved.write(scorer.model, folder / "model")
    runs.write_history(folder, history)
    if "cv" in splits:
        stored.write(splits["cv"], folder)
    shortcuts = data.shortcuts(scorer.images.disk)
    terminal.print_notices([notice for notice in shortcuts if notice.severity != "info"])
    data = data.with_notices([*(folds.notices if folds else ()), *shortcuts])
    runs.write_records(folder, data)

    if test := data.part("test"):
        splits = splits | {"test": score(scorer, test)}
    if not splits:  # Scores on the training images would only flatter.
        page.write_page("unscored.html", folder / "report.html", notices=data.notices)
        storage.write_json(folder / "metrics.json", {})
        return runs.Run(folder, {})
    request = Request(planned.settings.fields, history, own=data, learning_curve=learning_curve())
    if folds and "cv" in splits:
        folding = write_cross_validation(splits["cv"], folds, scorer, folder)
        request = request._replace(folding=folding)
    return runs.Run(folder, write_results(scorer, data, splits, folder, request))


def _default_workdir(config: Config) -> Path:
    path = Path(os.path.abspath(config.data.path or "synthetic"))
    name = path.stem if path.is_file() else path.name
    if frames.is_stand_in(path):
        name = "dataframe"
    elif path.stem.lower() == "manifest":
        name = path.parent.name
    return Path("runs") / re.sub(r"[^\w.-]+", "_", f"{config.name}-{name}")
