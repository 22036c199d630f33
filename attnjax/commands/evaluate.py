"""`attnjax.evaluate`: a model and records in; metrics, tables and a report out."""

import dataclasses
import os
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

from attnjax import runs
from attnjax.commands import other_data
from attnjax.config import Config, DataConfig
from attnjax.config.resolution import resolve_data
from attnjax.config.schema import flatten
from attnjax.config.settings import Caching
from attnjax.data import matching, synthetic
from attnjax.data.files import split_named
from attnjax.data.images.store import ImageStore, is_intact
from attnjax.data.records import Catalogue, Finding
from attnjax.errors import InputError, some, suggestion
from attnjax.evaluation.results import write_results
from attnjax.evaluation.scores import Assessment, assess
from attnjax.inference import saved
from attnjax.inference.predictor import Predictor
from attnjax.report import terminal
from attnjax.runtime import console, outputs


def evaluate(
    run: str | os.PathLike[str] | runs.Run,
    data: str | os.PathLike[str] | DataConfig | None = None,
    *,
    split: str = "test",
    out: str | os.PathLike[str] | None = None,
    by: Sequence[str] = (),
    shareable: bool = False,
    against: str | os.PathLike[str] | runs.Run | None = None,
    prevalence: float | None = None,
) -> runs.Run:
    """Scores a trained model, with its temperature and threshold frozen.

    Args:
        run: A run folder. With `data`, its model/ folder is enough.
        data: Other data, or the run's own in a new place. By default, the run's own.
        split: train, val, test or all. Data that names no split is all test.
        out: Where the results go; by default, a new folder in the run's.
        by: Metadata columns to tabulate by, besides those with few values.
        shareable: Write no pictures of patients, file names, ids or paths.
        against: Another run, to score on the same images and compare with.
        prevalence: The share of images with a finding, at which to give the PPV and the NPV.
    """
    workdir = runs.folder_of(run)
    model = saved.read(workdir)
    if prevalence is not None and not 0 < prevalence < 1:
        raise InputError(f"The prevalence is {prevalence}; it must be a share, such as 0.05.")
    if (split := "all" if split == "all" else split_named(split) or "") == "":
        raise InputError("The split must be train, val, test or all.")
    has_records = (workdir / "records.json").is_file()
    config = runs.read_config(workdir) if has_records else None
    settings = resolve_data(other_data.reading_config(workdir, data))
    store = ImageStore(model.image_size, settings.caching, model.decoding)
    model = model.remembering(settings.caching)
    if data is not None:
        own = runs.read_records(workdir) if has_records else None
        catalogue = other_data.labelled(settings.source, store, model.task.classes)
        catalogue = other_data.split_for(own, catalogue)
    elif config:
        catalogue = _own_data(workdir, split, config)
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
    rival = None
    if against is not None:
        rival, seen = _rival(runs.folder_of(against), model, catalogue, split, settings.caching)
        catalogue = catalogue.with_findings(seen)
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
            prevalence=prevalence,
            against=rival,
        )
        outputs.publish(Path(draft), folder, apart=shareable)
    if shareable and (strangers := outputs.strangers(folder)):
        console.say(
            f"Warning: {folder} also holds files that this command did not write: "
            f"{some(strangers)}. Take them out before you share it."
        )
    terminal.print_results(metrics, folder, negative, catalogue.layout == synthetic.LAYOUT)
    return runs.Run(folder, metrics)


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


def _own_data(workdir: Path, split: str, config: Config) -> Catalogue:
    data = runs.read_own_records(workdir, config)
    if changed := [record.name for record in data.part(split) if not is_intact(record)]:
        raise InputError(
            f"{data.root}: {len(changed)} of the run's images are missing or changed "
            f"({some(changed, 3)}). If the data has moved, name its new place with --data."
        )
    return data


def _rival(
    workdir: Path, model: Predictor, data: Catalogue, split: str, caching: Caching
) -> tuple[tuple[Predictor, Assessment], list[Finding]]:
    """Another run's model with its scores on the same images, and whether it learned from them."""
    rival, records = saved.read(workdir).remembering(caching), data.part(split)
    if rival.task.classes != model.task.classes:
        raise InputError(
            f"{workdir} has the classes {some(rival.task.classes, 20)}, and cannot be compared "
            f"with a model of {some(model.task.classes, 20)}."
        )
    seen = []
    if (workdir / "records.json").is_file():
        seen = matching.seen_in_training(runs.read_records(workdir), data, records)
    seen = [dataclasses.replace(f, message=f"For the other model: {f.message}") for f in seen]
    store = ImageStore(rival.image_size, caching, rival.decoding)
    return (rival, assess(rival, records, store)), seen
