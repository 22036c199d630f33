"""Reads data that a trained model is to meet."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from attnjax import runs
from attnjax.config import DataConfig
from attnjax.config.settings import Source
from attnjax.data import matching
from attnjax.data.dataset import read_dataset
from attnjax.data.images.store import ImageStore
from attnjax.data.records import Catalogue, Finding
from attnjax.errors import InputError, flag, some

# What a run knows about its labels and the machine holds for other data too. Its layout does not.
_KEPT_FOR_OTHER_DATA = (
    "label_map",
    "severity",
    "unboxed_class",
    "negative_classes",
    "memory_cache_mb",
    "disk_cache_mb",
)


def reading_config(workdir: Path, data: object) -> DataConfig:
    """How to read other data for a run."""
    if isinstance(data, DataConfig):
        return data
    own = config.data if (config := runs.read_config(workdir)) else DataConfig()
    kept = {name: getattr(own, name) for name in _KEPT_FOR_OTHER_DATA}
    return DataConfig(path=None if data is None else str(data), **kept)


def labelled(
    source: Source, store: ImageStore, classes: Sequence[str], advice: str = ""
) -> Catalogue:
    """The records, with no split but the one that they name. `advice` is for unknown labels."""
    data = read_dataset(source, store, classes)
    data.refuse()
    if unknown := sorted({record.label for record in data.records} - set(classes)):
        raise InputError(
            f"{data.root} has the labels {some(unknown)}, and the model knows {some(classes, 20)}. "
            f"{advice}Fold them, for example "
            + flag("data.label_map", [f"{unknown[0]}={classes[0]}"])
        )
    return data


def split_for(own: Catalogue | None, data: Catalogue) -> Catalogue:
    """The data with a split: the run's for its `own` images, and else test unless one is named."""
    if own and matching.is_copy(own, data):
        return _copy_of_own_data(own, data)
    split = {record.name: data.split.get(record.name, "test") for record in data.records}
    data = dataclasses.replace(data, split=split)
    if own:
        return data.with_findings(matching.seen_in_training(own, data, data.records))
    message = (
        "The model came without its records, so overlap with its training data was not checked."
    )
    return data.with_findings([Finding("unchecked", "info", message)])


def _copy_of_own_data(own: Catalogue, data: Catalogue) -> Catalogue:
    data = matching.with_stored_split(own, data)
    if not matching.difference(own, data):
        return dataclasses.replace(data, findings=own.findings)
    digests = {record.digest for record in own.records}
    new = [record for record in data.records if record.digest not in digests]
    message = (
        f"{len(data.records) - len(new)} images are the run's own, and keep the split that they "
        f"had there. {len(new)} are new."
    )
    known = Finding("own_images", "info", message, tuple(record.name for record in new))
    return data.with_findings([known, *matching.seen_in_training(own, data, new)])
