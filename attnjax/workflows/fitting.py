"""The two ways in which `train` fits a model: trained on pixels, or solved on stored features."""

import dataclasses
from pathlib import Path
from typing import NamedTuple

import numpy as np

from attnjax.config.settings import Caching, Settings
from attnjax.data.columns import clinical, targets
from attnjax.data.dataset import Dataset
from attnjax.data.images import pixel_size
from attnjax.data.images.store import ImageStore
from attnjax.data.splitting.folds import Folds, make_folds
from attnjax.errors import InputError
from attnjax.evaluation import cross_validation, scores, validation
from attnjax.evaluation.scores import Assessment
from attnjax.metrics import History
from attnjax.metrics.classification import Task
from attnjax.model.joint import Joint
from attnjax.model.predictor import Goals, Predictor
from attnjax.nn import building, weights
from attnjax.nn.backbones.base import Backbone
from attnjax.report import terminal
from attnjax.runtime import hosts
from attnjax.solving import recipe


class Fitted(NamedTuple):
    model: Predictor
    held_out: dict[str, Assessment]  # By split: the scores that calibrated it.
    history: History
    folds: Folds | None


def caching(settings: Settings) -> Caching:
    """What the images may use. Stored features get as much, so they halve the memory."""
    limits = settings.data.caching
    shares = 2 if settings.architecture.members else 1
    return dataclasses.replace(limits, memory_cache_mb=limits.memory_cache_mb // shares)


def prepare(
    settings: Settings,
    backbone: Backbone,
    data: Dataset,
    task: Task,
    earlier: Predictor | None = None,
    *,
    pretrained: bool = True,
) -> Predictor:
    """The model before it is fitted. An `earlier` one's frozen backbone spares the download."""
    architecture, asked = settings.architecture, settings.data
    folds = make_folds(data, asked.splitting) if architecture.members else None
    if (asked.inputs or asked.targets) and len(folds or ()) < 2:
        raise InputError(
            "config.data.inputs and config.data.targets need two or more independent groups "
            "outside the test split."
        )
    further = targets.understand(asked.targets, data.taught)
    columns = clinical.understand(asked.inputs, data.taught)
    sizes = tuple(len(target.classes) for target in further)
    network = building.network(architecture, backbone, len(data.classes), sizes)
    variables = weights.random_variables(network, architecture.image_size, settings.training.seed)
    if kept := _frozen_backbone(earlier) if earlier else {}:
        for kind, values in kept.items():
            variables[kind]["backbone"] = values
    elif pretrained:
        variables = weights.pretrained(network, variables)
    goals = Goals(*(getattr(settings.training, name) for name in Goals._fields))
    joint = Joint(columns, {}) if any(column.slots for column in columns) else None
    model = Predictor(architecture, network, variables, task, goals=goals, joint=joint)
    is_sized = any(pixel_size.COLUMN in record.metadata for record in data.records)
    column = asked.source.columns.get(pixel_size.COLUMN, pixel_size.COLUMN) * is_sized
    return dataclasses.replace(model, targets=further, pixel_column=column)


def fit(
    model: Predictor, data: Dataset, store: ImageStore, settings: Settings, folder: Path
) -> Fitted | None:
    """Every process must call it, and the leader gets the result."""
    if settings.architecture.members:
        return _solved(model, data, store, settings)
    return _trained(model, data, store, settings, folder)


def outlining(fitted: Fitted, store: ImageStore, settings: Settings) -> Fitted:
    """The last step of solving. It is slow, and changes no decision."""
    marked = [r for r in (fitted.folds.records if fitted.folds else ()) if r.is_localized]
    if not (marked and settings.training.map_weight):
        return fitted
    return fitted._replace(model=recipe.with_outlines(fitted.model, marked, store))


def _frozen_backbone(model: Predictor) -> weights.Variables:
    architecture = model.architecture
    if architecture.frozen < max(architecture.attention_layers) or architecture.head != "attention":
        return {}
    return {kind: tree["backbone"] for kind, tree in model.variables.items() if "backbone" in tree}


def _solved(
    model: Predictor, data: Dataset, store: ImageStore, settings: Settings
) -> Fitted | None:
    folds = make_folds(data, settings.data.splitting)
    model = dataclasses.replace(model, variables=hosts.arrays_from_leader(model.variables))
    recipe.encode(model := model.remembering(caching(settings)), folds.records, store)
    if not hosts.is_leader():
        return None
    terminal.print_findings(folds.findings)
    with recipe.encoding_ahead(model, data.part("test"), store):
        model, held_out = recipe.solve(model, folds, store, settings.training)
    if not held_out:
        return Fitted(validation.calibrated(model, None), {}, [], folds)
    cv, val = cross_validation.pooled(held_out, store), data.part("val")
    assessed = {"val": cv.restricted(val)} if val else {}
    return Fitted(
        validation.calibrated(model, cv, by_groups=True), assessed | {"cv": cv}, [], folds
    )


def _trained(
    model: Predictor, data: Dataset, store: ImageStore, settings: Settings, folder: Path
) -> Fitted | None:
    # Grain and Orbax take seconds to import, which solving need not wait for.
    from attnjax.training.fit import fit as train
    from attnjax.training.pipeline import Pipeline, augmented_examples

    def validate(variables: weights.Variables) -> dict[str, float | None]:
        return validation.epoch_scores(dataclasses.replace(model, variables=variables), val, store)

    augmentation, training, val = settings.data.augmentation, settings.training, data.part("val")
    examples = augmented_examples(store, data.classes, augmentation, settings.data.field_of_view)
    variables, history = train(
        model.network,
        model.variables,
        Pipeline(data.part("train"), examples, training),
        np.array(list(data.counts()["train"].values())),
        validate,
        training,
        folder,
    )
    if not hosts.is_leader():
        return None
    model = dataclasses.replace(model, variables=variables)
    scored = scores.assess(model, val, store) if val else None
    model = validation.calibrated(model, scored)
    assessed = {"val": scored.softened(model.temperature)} if scored else {}
    return Fitted(model, assessed, history, None)
