"""From a config and its data to all that fitting needs, and the choice of how to fit."""

import dataclasses
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax

from attnjax.config import Config
from attnjax.config.flags import overridden
from attnjax.config.resolution import image_size, resolve, resolve_data
from attnjax.config.settings import DataSettings, Settings
from attnjax.data.columns import severity, targets
from attnjax.data.dataset import Dataset
from attnjax.data.records import exams
from attnjax.data.splitting.folds import make_folds
from attnjax.data.store import ImageStore
from attnjax.decisions.labels import Labels
from attnjax.errors import InputError
from attnjax.model.core import Model
from attnjax.nn import factory, sources, weights
from attnjax.nn.backbones.base import Backbone
from attnjax.nn.classifier import Network
from attnjax.nn.weights import Variables
from attnjax.runtime import console, hosts, sharding
from attnjax.workflows.fitting import common, solved


@dataclass(frozen=True)
class Plan:
    settings: Settings
    network: Any
    labels: Labels
    data: Dataset
    images: ImageStore

    def first_weights(self, earlier: Model | None = None, *, pretrained: bool = True) -> Variables:
        """An `earlier` model's frozen backbone spares the download."""
        architecture = self.settings.architecture
        network: Network = self.network.encoder() if architecture.is_solved else self.network
        seed = self.settings.training.seed
        if architecture.is_solved and architecture.weights != "random":  # All will be replaced.
            variables = weights.zeros(network, architecture.image_size)
        else:
            variables = weights.random_variables(network, architecture.image_size, seed)
        if not (earlier and _has_published_backbone(earlier)):
            return weights.pretrained(network, variables) if pretrained else variables
        for kind, tree in earlier.variables.items():
            if "backbone" in tree:
                variables[kind]["backbone"] = tree["backbone"]
        return variables

    def fit(
        self, variables: Variables, checkpoints: Path, once_it_decides: common.Decides | None = None
    ) -> common.Fitted | None:
        """Every process must call it, and the leader gets the result."""
        given = self.settings, self.network, variables, self.labels, self.data, self.images
        notify = once_it_decides or (lambda _: None)
        if self.settings.architecture.is_solved:
            return solved.fit(*given, notify)
        # Grain and Orbax take seconds to import, which solving need not wait for.
        from attnjax.workflows.fitting import trained

        fitted = trained.fit(*given, checkpoints)
        if fitted:
            notify(fitted.scorer)
        return fitted


def plan(
    config: Config,
    backbone: Backbone,
    read: Callable[[DataSettings, ImageStore], Dataset],
    *,
    will_download: bool = True,
) -> Plan:
    """Reads the data, and then resolves the config. It refuses what could not be fitted."""
    reading = resolve_data(config.data)
    shares = 2 if config.model.members else 1  # Stored features get as much memory as images do.
    memory = reading.caching.memory_cache_mb // shares
    caching = dataclasses.replace(reading.caching, memory_cache_mb=memory)
    images = ImageStore(image_size(config, backbone), caching, window=reading.source.window)
    data = read(reading, images)
    data.refuse()
    severe = severity.severe_classes(data.classes, data.negative_classes, reading.source)
    order = severity.ranked(data.classes, reading.source)
    labels = Labels(data.classes, data.negative_classes, severe, order, data.kind)
    settled: dict[str, Any] = {
        "data.field_of_view": data.field_of_view,
        "data.negative_classes": labels.negative_classes,
        "data.severe_classes": labels.severe_classes,
        "data.ordinal": labels.kind == "grades",
        "data.multilabel": labels.kind == "findings",
    }
    if (path := reading.source.path) and not path.startswith("tfds:"):
        settled["data.path"] = os.path.abspath(os.path.expanduser(path))
    source = config.model.weights or backbone.weights
    revision = config.model.revision
    if hosts.is_leader() and will_download and source != "random":
        revision = sources.commit(sources.Source(source, revision))
    settled["model.revision"] = hosts.json_from_leader(revision)
    settings = resolve(overridden(config, settled.items()), backbone)
    _refuse_unfittable(settings, data)
    sizes = tuple(len(t.classes) for t in targets.understand(reading.targets, data.development))
    network = factory.network(settings.architecture, backbone, len(data.classes), sizes)
    # The locator serves one kind of lesion against none. There, more descriptors only add noise.
    if settings.architecture.is_solved and not (
        labels.kind == "classes" and labels.negative_classes
    ):
        network = network.clone(descriptors=network.descriptors.with_layout())
    if labels.findings:
        network = network.clone(findings=len(labels.findings))
    if _has_exams(data):
        network = network.clone(descriptors=network.descriptors.for_exams())
    return Plan(settings, network, labels, data, images)


def _refuse_unfittable(settings: Settings, data: Dataset) -> None:
    training = settings.training
    if training.map_weight and not any(record.is_localized for record in data.part("train")):
        if training.require_boxes:
            raise InputError(
                f"{data.root}: this recipe is guided by boxes, and no training image has a box or "
                "a mask. Add some, or train without guidance: --config.train.map_weight=0."
            )
        console.say("No training image has a box or a mask, so the labels alone teach attention.")
    if settings.architecture.is_solved:
        folds = make_folds(data, settings.data.splitting)
        if (settings.data.inputs or settings.data.targets) and len(folds) < 2:
            raise InputError(
                "config.data.inputs and config.data.targets need two or more independent groups "
                "outside the test split."
            )
        return
    if _has_exams(data) or data.kind == "findings":
        what = "exams of several images" if _has_exams(data) else "images with several findings"
        raise InputError(
            f"{data.root} has {what}, which only --config=fast and --config=best can learn from, "
            "with their backbone frozen."
        )
    sharding.check_batch_size(training.batch_size, jax.device_count())
    if training.select != "last" and len({record.label for record in data.part("val")}) < 2:
        raise InputError(
            "config.train.select needs validation images of two classes. Add some, or select last."
        )


def _has_exams(data: Dataset) -> bool:
    return len(exams(data.development)) < len(data.development)


def _has_published_backbone(model: Model) -> bool:
    architecture = model.architecture
    is_frozen = architecture.frozen >= max(architecture.attention_layers)
    return is_frozen and architecture.head == "attention"
