"""Reads data that a trained model is to meet."""

import dataclasses
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from attnjax import runs
from attnjax.config import Config, DataConfig, applicability
from attnjax.config.schema import flatten
from attnjax.config.settings import Source
from attnjax.data import findings
from attnjax.data.dataset import Dataset, read_dataset
from attnjax.data.files.tree import casefold
from attnjax.data.records import UNUSED, Catalogue, Notice, Record
from attnjax.data.splitting import matching
from attnjax.data.store import ImageStore
from attnjax.decisions.labels import Labels
from attnjax.errors import InputError, flag, some

# What a run knows about its labels and the machine holds for other data too. Its layout does not.
_KEPT_FOR_OTHER_DATA = (
    "label_map",
    "severity",
    "unboxed_class",
    "window",
    "negative_classes",
    "memory_cache_mb",
    "disk_cache_mb",
)
_OF_THE_QUESTION = ("negative_classes", "severe_classes", "severity", "ordinal", "multilabel")


def reading_config(workdir: Path, data: Any) -> DataConfig:
    """How to read other data for a run."""
    if isinstance(data, DataConfig):
        return data
    own = (runs.read_config(workdir) or Config()).data
    kept = {name: getattr(own, name) for name in _KEPT_FOR_OTHER_DATA}
    return DataConfig(path=data, **kept)


def for_model(source: Source, labels: Labels) -> Source:
    """Labels are read as the kind that the model answers."""
    source = dataclasses.replace(source, multilabel=bool(labels.findings), guess_multilabel=False)
    negative = labels.negative_classes if labels.findings else source.negative_classes
    return dataclasses.replace(source, negative_classes=negative)


def labelled(source: Source, store: ImageStore, labels: Labels, advice: str = "") -> Dataset:
    """The records, with no split but the one that they name. `advice` is for unknown labels."""
    classes = labels.classes
    data = read_dataset(for_model(source, labels), store, classes)
    data.refuse()
    strange = {record.label for record in data.records if not labels.knows(record.label)}
    if labels.findings:
        strange = {name for each in strange for name in findings.named(each)}
    if unknown := sorted(strange - set(classes)):
        raise InputError(
            f"{data.root} has the labels {some(unknown)}, and the model knows {some(classes, 20)}. "
            f"{advice}Map them to its classes, for example "
            + flag("data.label_map", [f"{unknown[0]}={classes[0]}"])
        )
    return data


def split_for(own: Catalogue | None, data: Dataset) -> tuple[Dataset, list[Record]]:
    """The data with a split, and the records in it that the run did not hold out itself.

    The run's `own` images keep their split. Others are test images, unless the data names theirs.
    """
    if not own or not matching.is_copy(own, data):
        split = {record.name: data.split.get(record.name, "test") for record in data.records}
        data = _without_conflicts(dataclasses.replace(data, split=split))
        return data, data.part("all")
    data = _without_conflicts(matching.with_stored_split(own, data))
    digests, tested = ({r.digest for r in part} for part in (own.records, own.part("test")))
    unvetted = [record for record in data.part("all") if record.digest not in tested]
    if not matching.difference(own, data):
        return dataclasses.replace(data, notices=own.notices), unvetted
    new = tuple(record.name for record in data.records if record.digest not in digests)
    message = (
        f"{len(data.records) - len(new)} images are the run's own, and keep the split that they "
        f"had there. {len(new)} are new."
    )
    return data.with_notices([Notice("own_images", "info", message, new)]), unvetted


def _without_conflicts(data: Dataset) -> Dataset:
    split = {**data.split, **dict.fromkeys(data.conflicting, UNUSED)}
    return dataclasses.replace(data, split=split)


def refuse_without_data(fields: Iterable[str]) -> None:
    """Raises for any flag, since the run's own images are read as they were in training."""
    for name in fields:
        if name.removeprefix("data.") in _OF_THE_QUESTION:
            raise InputError(
                f"config.{name} is settled when a model is trained, since its thresholds are "
                "fitted for it. To change it, train again with this flag and a new --workdir."
            )
        raise InputError(
            f"config.{name} says how to read --data, and there is no --data. Leave it out, or name "
            "the data. That may be the run's own."
        )


def refuse_inert(reading: DataConfig, workdir: Path, labels: Labels) -> None:
    """Raises for a setting that is neither the usual one nor the run's, and would be ignored."""
    asked = flatten(Config(data=reading))
    usual = flatten(Config())
    own = flatten(runs.read_config(workdir) or Config())
    given = [name for name, value in asked.items() if value not in (usual[name], own[name], "auto")]
    applicability.refuse(set(given) - {"data.path"}, applicability.inert_for_a_trained_model())
    for field, kind in (("ordinal", "grades"), ("multilabel", "findings")):
        if getattr(reading, field) not in (None, labels.kind == kind):
            raise InputError(
                f"The model answers with {labels.kind}. Leave config.data.{field} out."
            )
    for field in ("negative_classes", "severe_classes"):
        named = getattr(reading, field)
        fitted = getattr(labels, field)
        if named is not None and set(map(casefold, named)) != set(map(casefold, fitted)):
            raise InputError(
                f"config.data.{field} is {some(named) or 'empty'}, and the model's threshold was "
                f"fitted for {some(fitted) or 'none'}. Leave it out, or train again with it."
            )
