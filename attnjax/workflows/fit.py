"""`attnjax.fit`: images and labels that a program holds in; a model out, and no files."""

import dataclasses
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from attnjax.config import Config, DataConfig, applicability, recipes
from attnjax.config.flags import overridden
from attnjax.config.resolution import resolve_data, validated
from attnjax.config.settings import DataSettings
from attnjax.data import dataset
from attnjax.data.dataset import Dataset
from attnjax.data.readers import in_memory
from attnjax.data.readers.exams import NO_EXAMS
from attnjax.data.readers.reading import Reading
from attnjax.data.records import Notice
from attnjax.data.store import ImageStore
from attnjax.errors import InputError
from attnjax.model import public
from attnjax.nn import factory
from attnjax.report import headlines, terminal
from attnjax.runtime import console
from attnjax.training.interruption import Interrupted
from attnjax.workflows.announcing import announce
from attnjax.workflows.fitting.plan import plan
from attnjax.workflows.reporting import figures

# Passed over, so that one config can serve both `train` and `fit`.
_OF_THE_TEST_SPLIT = ("test_fraction", "folds", "fold")
_OF_TABLES = ("inputs", "targets", "fold_by", "group_pattern", "box_fraction")
_FLAGS = 'In attnjax.fit, write --config.data.NAME=VALUE as config={"data.NAME": "VALUE"}.'


def fit(
    images: Any,
    labels: Any,
    masks: Any = None,
    groups: Any = None,
    recipe: str = "best",
    config: Config | Mapping[str, Any] | None = None,
    exams: Any = None,
) -> public.Model:
    """Fits a model on all these images. It holds out no test split, and writes no run folder.

    `images`, `labels`, `masks`, `groups` and `exams` are lists, arrays or pandas Series, and are
    matched by position.

    Args:
        images: Arrays, Pillow images or paths, as `Model.predict` takes them. An item may be a
            whole exam: the path of a volume, a series' folder or a clip, or [slices, h, w].
        labels: Each image's class, as a name or a number. For several findings, give a list of
            names for each image, or a DataFrame with a column of 1, 0 and NaN for each finding.
        masks: Each image's lesions, as an array of its height and width that is 0 elsewhere, a
            Pillow image or a path. None stands for an image with no mask. A volume's mask is a
            path if the volume is a path, and else an array of its shape.
        groups: Each image's patient. No patient is in two folds.
        recipe: A name such as "fast", or anything else that `get_config` takes.
        config: Changes to the recipe, such as `{"data.negative_classes": ["normal"]}`, or a whole
            config to use in its place.
        exams: Each image's exam, as a name or a number. Images that share one are learned from
            together, in their given order, and must have the same label.

    Returns:
        The model. Its `cv` holds the cross-validated figures, and its `save` stores it.
    """
    config = _chosen(recipe, config)
    with tempfile.TemporaryDirectory(prefix="attnjax-") as scratch:
        folder = Path(scratch)
        config.data.path = scratch  # With no path, the sizes would be those for the synthetic set.
        try:
            source = resolve_data(config.data).source
            reading = in_memory.read(images, labels, masks, groups, source, folder, exams)
            return _fit(reading, config)
        except InputError as error:
            message = str(error).replace(scratch + os.sep, "").replace(scratch, "The data")
            message = message.replace(f"add {NO_EXAMS}", "leave out `exams`.")
            raise InputError(
                f"{message}\n{_FLAGS}" if "--config." in message else message
            ) from None
        except Interrupted:  # It promises to resume, and the checkpoints are about to go.
            raise KeyboardInterrupt from None


def _chosen(recipe: str, given: Config | Mapping[str, Any] | None) -> Config:
    if not isinstance(given, Config):
        config = overridden(recipes.get_config(recipe), (given or {}).items())
        inert = dict.fromkeys((f"data.{name}" for name in _OF_THE_TEST_SPLIT), "fit tests nothing")
        if not config.data.test_fraction:  # That is just what it does.
            del inert["data.test_fraction"]
        applicability.refuse(given or {}, applicability.inert_in_training(config) | inert)
    elif recipe in ("best", given.name):
        config = given
    else:
        raise InputError(f"The recipe is {recipe}, and the config is of {given.name}. Give one.")
    usual = DataConfig()
    reset = {name: getattr(usual, name) for name in ("path", *_OF_THE_TEST_SPLIT)}
    config = validated(dataclasses.replace(config, data=dataclasses.replace(config.data, **reset)))
    for name in _OF_TABLES:
        if getattr(config.data, name) != getattr(usual, name):
            raise InputError(
                f"attnjax.fit cannot use config.data.{name}. Leave it out, or give attnjax.train "
                "a table or a DataFrame."
            )
    return config


def _fit(reading: Reading, config: Config) -> public.Model:
    def read(settings: DataSettings, images: ImageStore) -> Dataset:
        data = dataset.from_reading(reading, settings.source, images)
        return _merged_into_train(dataset.for_training(data, settings, images), "test")

    backbone = factory.backbone_of(config)
    planned = plan(config, backbone, read)
    if planned.settings.architecture.is_solved:  # Its folds do what a validation split would.
        planned = dataclasses.replace(planned, data=_merged_into_train(planned.data, "val"))
    announce(config, planned.settings, backbone)
    data = planned.data
    shortcuts = [each for each in data.shortcuts(planned.images.disk) if each.severity != "info"]
    notices = [*map(_reworded, data.notices), *shortcuts]
    terminal.print_data(dataclasses.replace(data, notices=tuple(notices)), data.negative_classes)
    if any("--config." in line for each in notices for line in (each.message, *each.details)):
        console.say(_FLAGS)

    fitted = planned.fit(planned.first_weights(), checkpoints=reading.root)
    if not fitted:
        raise InputError("attnjax.fit runs in one process. For several, use attnjax.train.")
    model = fitted.scorer.model
    found = {name: figures(scores, model) for name, scores in fitted.held_out.items()}
    for name, each in found.items():
        count, unit = headlines.cases(each)
        kind = "Cross-validated" if name == "cv" else "Calibrated and scored"
        console.say(f"{kind} on {count} {unit}:")
        console.say("\n".join(headlines.headline(dict(each), model.labels)))
    return public.Model(model, found.get("cv"))


def _merged_into_train(data: Dataset, part: str) -> Dataset:
    """Without this part of the split, and without what was said about it."""

    def is_outdated(notice: Notice) -> bool:
        if notice.kind == "missing_class":
            return f"{part} split" in notice.message
        return notice.kind in ("split_made", "files")

    split = {name: "train" if place == part else place for name, place in data.split.items()}
    notices = tuple(notice for notice in data.notices if not is_outdated(notice))
    return dataclasses.replace(data, split=split, notices=notices)


def _reworded(notice: Notice) -> Notice:
    if notice.kind != "no_groups":
        return notice
    message = (
        "Images with no group are taken for different patients. If a patient has several, name "
        "the patients in `groups`: otherwise the scores are too high."
    )
    return dataclasses.replace(notice, message=message)
