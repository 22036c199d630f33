"""`attnjax.train`: from a config to a finished run folder."""

import contextlib
import dataclasses
import functools
import hashlib
import os
import re
from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np

from attnjax import console, evaluation, hosts, runs, sharding
from attnjax.config import Config, resolve
from attnjax.data import audit, labels
from attnjax.data.dataset import Dataset, training_dataset
from attnjax.data.pipeline import Pipeline
from attnjax.data.records import Record
from attnjax.data.store import ImageStore
from attnjax.errors import InputError
from attnjax.inference import model as models
from attnjax.metrics import calibration
from attnjax.metrics.classification import classification
from attnjax.models import networks, weights
from attnjax.report import terminal
from attnjax.training import objective, optimizer
from attnjax.training.loop import Loop
from attnjax.training.step import initial_state, make_step


def train(config: Config, workdir: str | os.PathLike[str] | None = None) -> runs.Run:
    """Trains, calibrates, evaluates and reports. Called again, it resumes.

    Args:
        config: From `attnjax.get_config`. It is not changed.
        workdir: The run folder; by default runs/<recipe>-<data name>.
    """
    asked, config = config, resolve(config)
    folder = Path(workdir or _default_workdir(config)).expanduser()
    mesh = sharding.data_mesh()
    sharding.check_batch_size(config.train.batch_size, mesh.size)
    if hosts.is_leader():
        _announce(asked, config, folder)
    store = ImageStore.for_config(config.data)
    data = _trainable_data(config, store)
    if config.data.path and not config.data.path.startswith("tfds:"):
        config.data.path = os.path.abspath(os.path.expanduser(config.data.path))

    network = networks.build(config.model, len(data.classes), config.data.field_of_view)
    # Where a checkpoint will replace them, pretrained weights need not be within reach.
    pretrained = hosts.is_leader() and not any((folder / "checkpoints").glob("[0-9]*"))
    variables = weights.initial_variables(network, store.size, config.seed, pretrained=pretrained)

    with runs.locked(folder) if hosts.is_leader() else contextlib.nullcontext():
        if hosts.is_leader():
            runs.claim(folder, config, data)
            terminal.print_data(data, config.data.negative_classes or ())
        _follow_leader(data)
        finished = runs.finished(folder) if hosts.is_leader() else None
        if hosts.json_from_leader(finished is not None):
            run = finished or runs.Run(folder, {})
            console.say("This run is already finished.")
        else:
            model = models.Model(
                network, variables, data.classes, config.data.negative_classes or (), store.size
            )
            model, history = _fit(model, data, store, config, folder)
            if not hosts.is_leader():
                return runs.Run(folder, {})
            run = _conclude(model, history, data, store, config, folder)
    terminal.print_results(
        run.metrics, folder, config.data.negative_classes or (), not config.data.path
    )
    return run


def _trainable_data(config: Config, store: ImageStore) -> Dataset:
    data = training_dataset(config.data, store)
    data.refuse(
        "unreadable", "one_class", "fractional_boxes", "bad_boxes", "shared_groups", "missing_class"
    )
    if config.train.map_weight and not any(record.is_localized for record in data.split("train")):
        if config.train.require_boxes:
            raise InputError(
                f"{data.root}: this recipe is guided by boxes, and no training image has a box or "
                "a mask. Add some, or train without guidance: --config.train.map_weight=0."
            )
        console.say("No training image has a box or a mask, so the labels alone teach attention.")
    if config.train.select != "last" and len({record.label for record in data.split("val")}) < 2:
        raise InputError(
            "config.train.select needs validation images of two classes. Add some, or select last."
        )
    config.data.negative_classes = labels.negative_classes(
        data.classes, config.data.negative_classes
    )
    return data


def _follow_leader(data: Dataset) -> None:
    """Checks that all processes hold the same data, and takes the split that the leader stored."""
    records = sorted(data.records, key=lambda record: record.identity)
    content = hashlib.sha256("".join(record.identity for record in records).encode()).hexdigest()
    leaders, splits = hosts.json_from_leader([content, [record.split for record in records]])
    if leaders != content:
        raise InputError(f"{data.root} differs from the data that process 0 holds.")
    for record, split in zip(records, splits, strict=True):
        record.split = split


def _fit(
    model: models.Model, data: Dataset, store: ImageStore, config: Config, folder: Path
) -> tuple[models.Model, runs.History]:
    mesh, epochs = sharding.data_mesh(), config.train.epochs or 1
    pipeline = Pipeline(data.split("train"), data.classes, store, config)
    counts = np.array(list(data.counts()["train"].values()))
    update = optimizer.optimizer(
        config.train, optimizer.schedule(config.train, epochs, pipeline.steps_per_epoch)
    )
    step = make_step(
        model._network,
        update,
        mesh,
        class_weights=objective.class_weights(
            counts if config.train.balance == "weights" else np.ones_like(counts)
        ),
        map_weight=config.train.map_weight,
        map_loss=config.train.map_loss,
        seed=config.seed,
    )
    validate = functools.partial(_validate, model, data.split("val"), store)
    loop = Loop(step, pipeline, validate, mesh, config.train, folder)
    variables, progress = loop.run(initial_state(model._network, model._variables, update), epochs)
    return dataclasses.replace(model, _variables=variables), progress.history


def _validate(
    model: models.Model, records: Sequence[Record], store: ImageStore, variables: weights.Variables
) -> dict[str, float | None]:
    if not records:
        return {}
    model, records = (
        dataclasses.replace(model, _variables=variables),
        sorted(records, key=lambda r: r.identity),
    )
    # Each process fills in its own rows, so the sum holds every image exactly once.
    truth, own = _probabilities(model, records, store, jax.process_index(), jax.process_count())
    metrics = classification(
        truth, hosts.total(own), np.ones((1, len(truth))), models.task_of(model)
    )
    values = {
        key: float(metrics[key].values[0])
        for key in ("loss", "accuracy", "balanced_accuracy", "auc")
    }
    return {key: value if np.isfinite(value) else None for key, value in values.items()}


def _probabilities(
    model: models.Model,
    records: Sequence[Record],
    store: ImageStore,
    first: int = 0,
    stride: int = 1,
) -> tuple[np.ndarray, np.ndarray]:
    """Every record's class index, and probabilities for every `stride`-th; zeros elsewhere."""
    probabilities = np.zeros((len(records), len(model.classes)))
    images = ((row, store.image(records[row])) for row in range(first, len(records), stride))
    for row, scored in models.score(model, images):
        probabilities[row] = scored.probabilities
    return np.array([model.classes.index(record.label) for record in records], int), probabilities


def _conclude(
    model: models.Model,
    history: runs.History,
    data: Dataset,
    store: ImageStore,
    config: Config,
    folder: Path,
) -> runs.Run:
    truth, probabilities = _probabilities(model, data.split("val"), store)
    temperature = calibration.fit_temperature(truth, probabilities)
    softened = calibration.soften(probabilities, temperature.value)
    threshold = calibration.fit_threshold(
        truth, softened, models.task_of(model), config.train.target_sensitivity
    )
    fits = {"temperature": temperature, "threshold": threshold}
    unfitted = {name: fit.reason for name, fit in fits.items() if fit.reason}
    model = dataclasses.replace(
        model, temperature=temperature.value, threshold=threshold.value, _unfitted=unfitted
    )
    models.save(model, folder / "model")
    runs.write_history(folder, history)
    shortcuts = audit.shortcuts(
        data.records, data.thumbnails, data.likeness.near, config.data.field_of_view
    )
    terminal.print_findings([finding for finding in shortcuts if finding.severity != "info"])
    data.findings += shortcuts
    runs.write_records(folder, data)
    return evaluation.write_results(model, data, store, ("val", "test"), config, history, folder)


def _default_workdir(config: Config) -> Path:
    path = Path(os.path.abspath(config.data.path or "synthetic"))
    name = (
        path.parent.name
        if path.stem.lower() == "manifest"
        else path.stem
        if path.is_file()
        else path.name
    )
    return Path("runs") / re.sub(r"[^\w.-]+", "_", f"{config.name}-{name}")


def _announce(asked: Config, config: Config, folder: Path) -> None:
    size, epochs = config.data.image_size, config.train.epochs
    if config.data.path is None:
        console.say("No data.path is set: training on the built-in synthetic set.")
        shortened = [
            f"{used} {unit} instead of {real}"
            for given, used, real, unit in (
                (asked.data.image_size, size, config.real.image_size, "px"),
                (asked.train.epochs, epochs, config.real.epochs, "epochs"),
            )
            if given is None and used != real
        ]
        if shortened:
            console.say(f"To be quick, it runs {' and '.join(shortened)}, which real data gets.")
    devices = f"{jax.device_count()} × {jax.devices()[0].device_kind}"
    console.say(
        f"{config.name}: {size} px, {epochs} epochs, batch {config.train.batch_size}, "
        f"on {devices}, into {folder}"
    )
    if config.model.weights != "random":
        terms = "Its publisher's" if config.model.backbone == "dinov2_small" else "ImageNet's"
        console.say(f"Starting from {config.model.weights}. {terms} terms may bind these weights.")
    elif config.model.backbone != "densenet":
        console.say("Starting from random weights, as asked.")
