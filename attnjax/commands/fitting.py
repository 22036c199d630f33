"""The two ways in which `train` fits a model: on pixels, or cross-validated on stored features."""

import dataclasses
from pathlib import Path
from typing import NamedTuple

import numpy as np

from attnjax import runs
from attnjax.config.settings import Caching, Settings
from attnjax.data import clinical, targets
from attnjax.data.dataset import Dataset
from attnjax.data.folds import Folds, make_folds
from attnjax.data.images.store import ImageStore
from attnjax.data.pipeline import Pipeline, augmented_examples
from attnjax.data.records import Finding
from attnjax.errors import InputError, some
from attnjax.evaluation import validation
from attnjax.inference.predictor import Goals, HeldOut, Predictor
from attnjax.metrics import History
from attnjax.metrics.classification import Task
from attnjax.models import heads, weights
from attnjax.models.backbones.spec import Backbone
from attnjax.report import terminal
from attnjax.runtime import hosts
from attnjax.training import ensemble
from attnjax.training.fit import fit
from attnjax.training.joint import fit_joint


class Fitted(NamedTuple):
    model: Predictor
    held_out: HeldOut
    history: History
    folds: Folds | None
    findings: list[Finding]


def caching(settings: Settings) -> Caching:
    """What the images may use. Features get as much, so an ensemble halves the memory."""
    limits = settings.data.caching
    shares = 2 if settings.architecture.members else 1
    return dataclasses.replace(limits, memory_cache_mb=limits.memory_cache_mb // shares)


def prepare(
    settings: Settings,
    spec: Backbone,
    data: Dataset,
    task: Task,
    folder: Path,
    earlier: Predictor | None = None,
) -> Predictor:
    """The untrained model. Only the leader's has the pretrained weights.

    If all of an `earlier` model's backbone was frozen, it still holds them.
    """
    architecture, folds, boxed = settings.architecture, 1, tuple[int, ...]()
    if architecture.members:
        made, guided = make_folds(data, settings.data.splitting), bool(settings.training.map_weight)
        architecture, boxed = ensemble.supported(architecture, made, data.classes, guided=guided)
        folds = len(made)
    if (settings.data.inputs or settings.data.targets) and folds < 2:
        raise InputError(
            "config.data.inputs and config.data.targets need two or more independent groups "
            "outside the test split."
        )
    further = targets.understand(settings.data.targets, data.taught)
    sizes = tuple(len(target.classes) for target in further)
    network = heads.build(architecture, spec, len(data.classes), folds, boxed, sizes)
    # Where the run holds them already, pretrained weights need not be within reach.
    in_checkpoint = not architecture.members and any((folder / "checkpoints").glob("[0-9]*"))
    pretrained = hosts.is_leader() and not (in_checkpoint or runs.finished(folder))
    kept = _frozen_backbone(earlier) if earlier else {}
    variables = weights.initial_variables(
        network, settings.training.seed, pretrained=pretrained and not kept
    )
    for kind, backbone in kept.items():
        variables[kind]["backbone"] = backbone
    goals = Goals(settings.training.target_sensitivity, settings.training.tolerated_error)
    return Predictor(network, variables, task, goals=goals, targets=further)


def _frozen_backbone(model: Predictor) -> weights.Variables:
    architecture = model.network.architecture
    if architecture.frozen < max(architecture.attention_layers) or architecture.head != "attention":
        return {}
    return {kind: tree["backbone"] for kind, tree in model.variables.items() if "backbone" in tree}


def fit_model(
    model: Predictor, data: Dataset, store: ImageStore, settings: Settings, folder: Path
) -> Fitted:
    """Every process must call it."""
    if not settings.architecture.members:
        return _on_pixels(model, data, store, settings, folder)
    folds = make_folds(data, settings.data.splitting)
    findings = [*folds.findings, *_left_out(model, settings)]
    if hosts.is_leader():
        terminal.print_findings(findings)
    if not model.network.architecture.members:
        return _on_pixels(model, data, store, settings, folder)._replace(findings=findings)

    def validate(held_out: HeldOut) -> dict[str, float | None]:
        val = [(own, [r for r in part if data.split[r.name] == "val"]) for own, part in held_out]
        return validation.epoch_scores(val, store)

    model = dataclasses.replace(model, variables=hosts.arrays_from_leader(model.variables))
    model = model.remembering(caching(settings))
    folded = ensemble.CrossValidation(model, folds, store, settings.training)
    model, held_out, history = folded.run(validate, folder)
    columns = clinical.understand(settings.data.inputs, data.taught)
    if any(column.slots for column in columns):
        model, held_out = _with_inputs(model, held_out, columns, store)
    return Fitted(model, held_out, history, folds, findings)


def _with_inputs(
    model: Predictor, held_out: HeldOut, columns: tuple[clinical.Column, ...], store: ImageStore
) -> tuple[Predictor, HeldOut]:
    said = validation.predictions(held_out, store)
    joint = fit_joint(columns, said.records, said.probabilities, said.labels, said.folds)
    return dataclasses.replace(model, joint=joint), [
        (dataclasses.replace(own, joint=joint.of_fold(fold)), records)
        for fold, (own, records) in enumerate(held_out)
    ]


def _on_pixels(
    model: Predictor, data: Dataset, store: ImageStore, settings: Settings, folder: Path
) -> Fitted:
    def held_out(variables: weights.Variables) -> HeldOut:
        return [(dataclasses.replace(model, variables=variables), data.part("val"))]

    augmentation, training = settings.data.augmentation, settings.training
    examples = augmented_examples(store, data.classes, augmentation, settings.data.field_of_view)
    variables, history = fit(
        model.network,
        model.variables,
        Pipeline(data.part("train"), examples, training),
        np.array(list(data.counts()["train"].values())),
        lambda variables: validation.epoch_scores(held_out(variables), store),
        training,
        folder,
    )
    trained = held_out(variables)
    return Fitted(trained[0][0], trained, history, None, [])


def _left_out(model: Predictor, settings: Settings) -> list[Finding]:
    used = model.network.architecture.members
    if not used or not (names := [m for m in settings.architecture.members if m not in used]):
        return []
    message = (
        f"Left out of the model: {some(names)}. The member patches needs boxes, the locator boxes "
        "in two folds, and the zoom also boxes on two classes."
    )
    return [Finding("members_left_out", "info", message)]
