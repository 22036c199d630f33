"""`attnjax.evaluate`: a model and records in; metrics, tables and a report out."""

import dataclasses
import os
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

from attnjax import runs
from attnjax.config import DataConfig
from attnjax.config.resolution import resolve_data
from attnjax.config.schema import flatten
from attnjax.config.settings import Source
from attnjax.data import matching, synthetic
from attnjax.data.dataset import read_dataset
from attnjax.data.files import split_named
from attnjax.data.images.limits import UnreadableError
from attnjax.data.images.store import ImageStore, file_digest
from attnjax.data.records import Catalogue, Finding, Record
from attnjax.errors import InputError, flag, some, suggestion
from attnjax.evaluation.results import write_results
from attnjax.evaluation.scores import assess
from attnjax.inference import saved
from attnjax.report import terminal
from attnjax.runtime import console, outputs

# What a run knows about its labels and the machine holds for other data too. Its layout does not.
_KEPT_FOR_OTHER_DATA = (
    "label_map",
    "severity",
    "unboxed_class",
    "negative_classes",
    "memory_cache_mb",
    "disk_cache_mb",
)


def evaluate(
    run: str | os.PathLike[str] | runs.Run,
    data: str | os.PathLike[str] | DataConfig | None = None,
    *,
    split: str = "test",
    out: str | os.PathLike[str] | None = None,
    by: Sequence[str] = (),
    shareable: bool = False,
) -> runs.Run:
    """Scores a trained model, with its temperature and threshold frozen.

    Args:
        run: A run folder. With `data`, its model/ folder is enough.
        data: Other data, or the run's own in a new place. By default, the run's own.
        split: train, val, test or all. Data that names no split is all test.
        out: Where the results go; by default, a new folder in the run's.
        by: Metadata columns to tabulate by, besides those with few values.
        shareable: Write no pictures of patients, file names, ids or paths.
    """
    workdir = Path(run.workdir if isinstance(run, runs.Run) else run).expanduser()
    model = saved.read(workdir)
    if (split := "all" if split == "all" else split_named(split) or "") == "":
        raise InputError("The split must be train, val, test or all.")
    has_records = (workdir / "records.json").is_file()
    config = runs.read_config(workdir) if has_records else None
    settings = resolve_data(data if isinstance(data, DataConfig) else reading_config(workdir, data))
    store = ImageStore(model.image_size, settings.caching, model.decoding)
    model = model.remembering(settings.caching)
    if data is not None:
        own = runs.read_records(workdir) if has_records else None
        catalogue = _other_data(settings.source, store, model.task.classes, own)
    elif config:
        catalogue = _own_data(workdir, split, is_synthetic=not config.data.path)
    else:
        raise InputError(f"{workdir} holds a model but no records. Name the data with --data.")
    if not catalogue.part(split):
        raise InputError(
            f"{catalogue.root} has no {split} images. "
            f"Choose --split={' or '.join([*catalogue.counts(), 'all'])}."
        )
    columns = {key for record in catalogue.records for key in record.metadata}
    for column in (by := [by] if isinstance(by, str) else by):
        if column not in columns:
            raise InputError(
                f"The data has no column {column}. {suggestion(column, columns) if columns else ''}"
            )

    name = _default_name(None if data is None else catalogue.root, split, shareable)
    folder = Path(out).expanduser() if out else workdir / name
    _check_folder(folder, shareable)
    negative = model.task.negative_classes
    terminal.print_data(catalogue, negative)
    # In a draft first, so that a failure leaves the earlier results as they are.
    with tempfile.TemporaryDirectory() as draft:
        metrics = write_results(
            model,
            catalogue,
            store,
            {split: assess(model, catalogue.part(split), store)},
            Path(draft),
            fields=flatten(config) if config else {},
            history=runs.read_history(workdir),
            by=by,
            shareable=shareable,
        )
        outputs.publish(Path(draft), folder, apart=shareable)
    if shareable and (strangers := outputs.strangers(folder)):
        console.say(
            f"Warning: {folder} also holds files that this command did not write: "
            f"{some(strangers)}. Take them out before you share it."
        )
    terminal.print_results(metrics, folder, negative, catalogue.layout == synthetic.LAYOUT)
    return runs.Run(folder, metrics)


def reading_config(workdir: Path, data: object) -> DataConfig:
    """How to read other data for a run."""
    own = config.data if (config := runs.read_config(workdir)) else DataConfig()
    kept = {name: getattr(own, name) for name in _KEPT_FOR_OTHER_DATA}
    return DataConfig(path=None if data is None else str(data), **kept)


def _default_name(root: Path | None, split: str, shareable: bool) -> str:
    if root is None:
        return f"{'shareable' if shareable else 'evaluation'}-{split}"
    if shareable:  # The data's folder may be named after a patient.
        return f"shareable-other-{split}"
    return re.sub(r"[^\w.-]+", "_", f"evaluation-{root.name}-{split}")


def _check_folder(folder: Path, shareable: bool) -> None:
    if (folder / "records.json").is_file() and (folder / "config.json").is_file():
        raise InputError(f"{folder} holds a run's own results. Choose another --out.")
    if shareable and ((folder / "predictions.csv").exists() or any(folder.glob("figures/case*"))):
        raise InputError(f"{folder} holds results that name or show images. Choose another --out.")
    outputs.refuse_strangers(folder, ("metrics.json", "report.html", "predictions.csv"))


def _own_data(workdir: Path, split: str, *, is_synthetic: bool) -> Catalogue:
    data = runs.read_records(workdir, synthetic.manifest().parent if is_synthetic else None)

    def is_intact(record: Record) -> bool:
        try:
            return file_digest(record.path) == record.digest
        except UnreadableError:
            return False

    if changed := [record.name for record in data.part(split) if not is_intact(record)]:
        raise InputError(
            f"{data.root}: {len(changed)} of the run's images are missing or changed "
            f"({some(changed, 3)}). If the data has moved, name its new place with --data."
        )
    return data


def _other_data(
    source: Source, store: ImageStore, classes: Sequence[str], own: Catalogue | None
) -> Catalogue:
    data = read_dataset(source, store, classes)
    data.refuse("unreadable", "fractional_boxes", "bad_boxes")
    if unknown := sorted({record.label for record in data.records} - set(classes)):
        raise InputError(
            f"{data.root} has the labels {some(unknown)}, and the model knows {some(classes, 20)}. "
            f"Fold them, for example {flag('data.label_map', [f'{unknown[0]}={classes[0]}'])}"
        )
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
