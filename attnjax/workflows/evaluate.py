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
from attnjax.config.settings import DataSettings
from attnjax.data import synthetic
from attnjax.data.columns import grades, headers
from attnjax.data.files.tree import split_named
from attnjax.data.readers import frames
from attnjax.data.records import Catalogue, Notice, Record
from attnjax.data.splitting import learned
from attnjax.data.store import ImageStore, is_intact
from attnjax.errors import InputError, some, suggestion
from attnjax.evaluation import readers, stored
from attnjax.evaluation.scores import Scores, score
from attnjax.model import saved
from attnjax.model.scorer import Scorer
from attnjax.report import terminal
from attnjax.runtime import console, outputs
from attnjax.workflows import other_data
from attnjax.workflows.reporting import Request, write_results


def evaluate(
    run: str | os.PathLike[str] | runs.Run,
    data: str | os.PathLike[str] | frames.DataFrame | DataConfig | None = None,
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
        data: Other data, or the run's own in a new place, as a path or a pandas DataFrame. By
            default, the run's own.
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
    split = "all" if split == "all" else split_named(split) or ""
    if not split:
        raise InputError("The split must be train, val, test or all.")
    config = runs.read_config(workdir) if (workdir / "records.json").is_file() else None
    request = Request(
        fields=flatten(config) if config else {},
        history=runs.read_history(workdir),
        by=[by] if isinstance(by, str) else by,
        readers=[reader] if isinstance(reader, str) else reader,
        shareable=shareable,
        prevalence=prevalence,
    )
    reading, frame = frames.separated(other_data.reading_config(workdir, data))
    other_data.refuse_inert(reading, workdir, model.labels)
    settings = resolve_data(_with_plain_columns(reading, map(grades.column_of, request.readers)))
    settings = frames.attached(settings, frame)
    scorer = Scorer(model, settings.caching)
    rival = None if against is None else runs.folder_of(against)
    if data is None:
        catalogue = _own_data(workdir, split, config)
    else:
        own = runs.read_own_records(workdir, config) if config else None
        catalogue = _other_data(workdir, own, split, settings, scorer)
    if rival:
        is_own = data is None and config and config.data.allow_shared_groups
        allowed = reading.allow_shared_groups or bool(is_own)
        catalogue = _unseen_by_rival(rival, catalogue, split, scorer.images, allowed)
    _refuse_unscorable(catalogue, split, request, scorer)
    name = _default_name(None if data is None else catalogue.root, split, shareable)
    folder = Path(out).expanduser() if out else workdir / name
    _check_folder(folder, shareable)

    records = catalogue.part(split)
    if rival:
        request = request._replace(against=_rivals_scores(rival, scorer, records))
    if data is None and any(catalogue.split[record.name] != "test" for record in records):
        catalogue, scores = _on_own_images(workdir, catalogue, split, request, scorer)
    else:
        terminal.print_data(catalogue, model.labels.negative_classes)
        scores = score(scorer, records)
    return _publish(scorer, catalogue, {split: scores}, folder, request)


def _refuse_unscorable(data: Catalogue, split: str, request: Request, scorer: Scorer) -> None:
    """Before any image is scored."""
    learned.require_some(data, split, "to score")
    if not data.part(split):
        choices = " or ".join([*data.counts(), "all"])
        raise InputError(f"{data.root} has no {split} images. Choose --split={choices}.")
    columns = {key for record in data.records for key in record.metadata}
    for column in request.by:
        if column not in columns:
            advice = suggestion(column, columns) if columns else ""
            raise InputError(f"The data has no column {column}. {advice}")
    for reader in request.readers:
        grades.read(reader, data.part(split), readers.class_ranks(scorer.model.labels))


def _on_own_images(
    workdir: Path, data: Catalogue, split: str, request: Request, scorer: Scorer
) -> tuple[Catalogue, Scores]:
    """For a split with images that the model was fitted on. The data says how they were scored."""
    model = scorer.model
    records = data.part(split)
    test = [record for record in records if data.split[record.name] == "test"]
    count = len(records) - len(test)
    out_of_fold = stored.read(workdir, data, model.labels)
    if out_of_fold:
        tables = [out_of_fold.restricted([r for r in records if data.split[r.name] != "test"])]
        tables += [score(scorer, test, with_outlines=False)] if test else []
        message = (
            f"The model was fitted on {count} of these images, so each of those is scored by the "
            "model of the fold that never saw it."
        )
        notice = Notice("out_of_fold", "info", message)
    elif model.architecture.members or model.provenance.adaptations:
        raise InputError(
            f"The model was fitted on {count} of these images, and {workdir} stores no out-of-fold "
            "scores to evaluate in their place. Use --split=test, read the figures under cv in its "
            "metrics.json, or train again."
        )
    elif split != "val" and (request.readers or request.against):
        raise InputError(
            "The model was trained on images of this split, so a comparison on them would flatter "
            "it. Use --split=test."
        )
    else:
        tables = [score(scorer, records)]
        message = (
            f"As asked, this scores {count} images that the model was trained or calibrated on. "
            "The figures show how well it fits them, and say nothing about new images."
        )
        notice = Notice("own_training_images", "warning", message)
    data = data.with_notices([notice])
    terminal.print_data(data, model.labels.negative_classes)
    return data, Scores.joined(tables).restricted(records)


def _publish(
    scorer: Scorer, data: Catalogue, splits: dict[str, Scores], folder: Path, request: Request
) -> runs.Run:
    # In a draft first, so that a failure leaves the earlier results as they are.
    with tempfile.TemporaryDirectory() as draft:
        metrics = write_results(scorer, data, splits, Path(draft), request)
        outputs.publish(Path(draft), folder, apart=request.shareable)
    if request.shareable and (strangers := outputs.strangers(folder)):
        console.say(
            f"Warning: {folder} also holds files that this command did not write: "
            f"{some(strangers)}. Take them out before you share it."
        )
    terminal.print_results(metrics, folder, scorer.model.labels, data.layout == synthetic.LAYOUT)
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


def _own_data(workdir: Path, split: str, config: Config | None) -> Catalogue:
    if not config:
        raise InputError(f"{workdir} holds a model but no records. Name the data with --data.")
    data = runs.read_own_records(workdir, config)
    if changed := [record.name for record in data.part(split) if not is_intact(record)]:
        raise InputError(
            f"{data.root}: {len(changed)} of the run's images are missing or changed "
            f"({some(changed, 3)}). If the data has moved, name its new place with --data."
        )
    return data


def _other_data(
    workdir: Path,
    own: Catalogue | None,
    split: str,
    settings: DataSettings,
    scorer: Scorer,
) -> Catalogue:
    store = scorer.images
    labelled = other_data.labelled(settings.source, store, scorer.model.labels)
    data, unvetted = other_data.split_for(own, labelled)
    if data.part(split):  # Else every image is looked at, so that the error can say why.
        unvetted = [record for record in unvetted if split in ("all", data.split[record.name])]
    if not unvetted:
        return data
    known, gaps = lineage.read(workdir, store)
    allowed = settings.splitting.allow_shared_groups
    return learned.without_learned(data, unvetted, known, store, allowed).with_notices(gaps)


def _unseen_by_rival(
    workdir: Path, data: Catalogue, split: str, store: ImageStore, allow_shared_groups: bool
) -> Catalogue:
    """A comparison is fair only on images that neither model learned from."""
    known, gaps = lineage.read(workdir, store)
    fair = learned.without_learned(data, data.part(split), known, store, allow_shared_groups)
    new = [*fair.notices[len(data.notices) :], *gaps]
    return dataclasses.replace(data, split=fair.split).with_notices(
        dataclasses.replace(f, message=f"For the other model: {f.message}") for f in new
    )


def _rivals_scores(workdir: Path, scorer: Scorer, records: Sequence[Record]) -> Scores:
    """Another run's, on the same images."""
    rival = saved.read(workdir)
    ours = scorer.model.labels
    theirs = rival.labels
    if (theirs.classes, theirs.findings) != (ours.classes, ours.findings):
        raise InputError(
            f"{workdir} has the {theirs.kind} {some(theirs.classes, 20)}, and cannot be compared "
            f"with a model of the {ours.kind} {some(ours.classes, 20)}."
        )
    return score(Scorer(rival, scorer.images.caching), records)
