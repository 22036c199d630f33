"""`attnjax.evaluate`: a model and records in; metrics, tables and a report out."""

import dataclasses
import os
import re
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from attnjax import lineage, runs
from attnjax.config import Config, DataConfig
from attnjax.config.resolution import resolve_data
from attnjax.config.schema import flatten
from attnjax.config.settings import Caching, DataSettings
from attnjax.data import synthetic
from attnjax.data.columns import grades, headers
from attnjax.data.files.tree import split_named
from attnjax.data.images.store import ImageStore, is_intact
from attnjax.data.records import Catalogue, Finding, Record
from attnjax.data.splitting import learned
from attnjax.errors import InputError, some, suggestion
from attnjax.evaluation import readers
from attnjax.evaluation.scores import Assessment, assess
from attnjax.model import saved
from attnjax.model.predictor import Predictor
from attnjax.report import terminal
from attnjax.runtime import console, outputs
from attnjax.workflows import other_data
from attnjax.workflows.reporting import write_results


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
    reader: str | Sequence[str] = (),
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
        reader: Columns with a person's grades to compare with. Where their order cannot be told,
            add it, as in "risk:low,unclear,high".
    """
    workdir = runs.folder_of(run)
    model = saved.read(workdir)
    if prevalence is not None and not 0 < prevalence < 1:
        raise InputError(f"The prevalence is {prevalence}; it must be a share, such as 0.05.")
    if (split := "all" if split == "all" else split_named(split) or "") == "":
        raise InputError("The split must be train, val, test or all.")
    has_records = (workdir / "records.json").is_file()
    config = runs.read_config(workdir) if has_records else None
    reading = other_data.reading_config(workdir, data)
    other_data.refuse_inert(reading, workdir, model.task)
    asked = [reader] if isinstance(reader, str) else list(reader)
    settings = resolve_data(_with_plain_columns(reading, map(grades.column_of, asked)))
    store = ImageStore(model.image_size, settings.caching, model.decoding)
    model = model.remembering(settings.caching)
    catalogue: Catalogue
    if data is not None:
        own = runs.read_own_records(workdir, config) if config else None
        catalogue = _other_data(workdir, own, split, settings, store, model.task.classes)
    elif config:
        catalogue = _own_data(workdir, split, config)
    else:
        raise InputError(f"{workdir} holds a model but no records. Name the data with --data.")
    if against is not None:
        allowed = reading.allow_shared_groups or bool(
            not data and config and config.data.allow_shared_groups
        )
        catalogue = _unseen_by_rival(runs.folder_of(against), catalogue, split, store, allowed)
    learned.require_some(catalogue, split, "to score")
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

    for each in asked:  # Grades that cannot be read are refused before any image is scored.
        grades.read(each, catalogue.part(split), readers.class_ranks(model.task))

    name = _default_name(None if data is None else catalogue.root, split, shareable)
    folder = Path(out).expanduser() if out else workdir / name
    _check_folder(folder, shareable)
    negative = model.task.negative_classes
    records, rival = catalogue.part(split), None
    if against is not None:
        rival = _rival(runs.folder_of(against), model, records, settings.caching)
    terminal.print_data(catalogue, negative)
    # In a draft first, so that a failure leaves the earlier results as they are.
    with tempfile.TemporaryDirectory() as draft:
        metrics = write_results(
            model,
            catalogue,
            store,
            {split: assess(model, records, store)},
            Path(draft),
            fields=flatten(config) if config else {},
            history=runs.read_history(workdir),
            by=by,
            shareable=shareable,
            prevalence=prevalence,
            against=rival,
            reader_columns=asked,
        )
        outputs.publish(Path(draft), folder, apart=shareable)
    if shareable and (strangers := outputs.strangers(folder)):
        console.say(
            f"Warning: {folder} also holds files that this command did not write: "
            f"{some(strangers)}. Take them out before you share it."
        )
    terminal.print_results(metrics, folder, model.task, catalogue.layout == synthetic.LAYOUT)
    return runs.Run(folder, metrics)


def _with_plain_columns(reading: DataConfig, columns: Iterable[str]) -> DataConfig:
    """A column called `reader` or `rater` usually says who labelled, but here it holds grades."""
    if not any(headers.is_usual(column, "annotator") for column in columns):
        return reading
    return dataclasses.replace(reading, columns={"annotator": "", **reading.columns})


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
    if not (count := sum(data.split[r.name] in ("train", "val") for r in data.part(split))):
        return data
    message = (
        f"As asked, this scores {count} images that the model was trained or calibrated on. The "
        "figures show how well it fits them, and say nothing about new images."
    )
    return data.with_findings([Finding("own_training_images", "warning", message)])


def _other_data(
    workdir: Path,
    own: Catalogue | None,
    split: str,
    settings: DataSettings,
    store: ImageStore,
    classes: Sequence[str],
) -> Catalogue:
    data, unvetted = other_data.split_for(own, other_data.labelled(settings.source, store, classes))
    if data.part(split):  # Else every image is looked at, so that the error can say why.
        unvetted = [record for record in unvetted if split in ("all", data.split[record.name])]
    if not unvetted:
        return data
    known, gaps = lineage.read(workdir, store)
    allowed = settings.splitting.allow_shared_groups
    return learned.without_learned(data, unvetted, known, store, allowed).with_findings(gaps)


def _unseen_by_rival(
    workdir: Path, data: Catalogue, split: str, store: ImageStore, allow_shared_groups: bool
) -> Catalogue:
    """A comparison is fair only on images that neither model learned from."""
    known, gaps = lineage.read(workdir, store)
    fair = learned.without_learned(data, data.part(split), known, store, allow_shared_groups)
    new = [*fair.findings[len(data.findings) :], *gaps]
    return dataclasses.replace(data, split=fair.split).with_findings(
        dataclasses.replace(f, message=f"For the other model: {f.message}") for f in new
    )


def _rival(
    workdir: Path, model: Predictor, records: Sequence[Record], caching: Caching
) -> tuple[Predictor, Assessment]:
    """Another run's model, with its scores on the same images."""
    rival = saved.read(workdir).remembering(caching)
    if rival.task.classes != model.task.classes:
        raise InputError(
            f"{workdir} has the classes {some(rival.task.classes, 20)}, and cannot be compared "
            f"with a model of {some(model.task.classes, 20)}."
        )
    return rival, assess(rival, records, ImageStore(rival.image_size, caching, rival.decoding))
