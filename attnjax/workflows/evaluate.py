"""`attnjax.evaluate`: a model and records in; metrics, tables and a report out."""

import dataclasses
import os
import re
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from attnjax import lineage, runs
from attnjax.config import DataConfig
from attnjax.config.resolution import resolve_data
from attnjax.config.schema import flatten
from attnjax.config.settings import DataSettings
from attnjax.data.columns import grades, headers
from attnjax.data.dataset import Dataset
from attnjax.data.files.tree import split_named
from attnjax.data.readers import frames
from attnjax.data.records import Catalogue, Notice, Record
from attnjax.data.splitting import learned, matching
from attnjax.data.store import ImageStore, is_intact
from attnjax.decisions.labels import Labels
from attnjax.errors import InputError, some, suggestion
from attnjax.evaluation import planning, readers, stored
from attnjax.evaluation.scores import Scores, score
from attnjax.model import saved
from attnjax.model.core import Model
from attnjax.model.scorer import Scorer
from attnjax.report import terminal
from attnjax.runtime import console, outputs
from attnjax.workflows import other_data, out_of_fold
from attnjax.workflows.reporting import Request, fits_on_all, write_results

_NARROWEST = 0.01


def evaluate(
    run: str | os.PathLike[str] | runs.Run,
    data: str | os.PathLike[str] | frames.DataFrame | DataConfig | None = None,
    *,
    split: str | None = None,
    out: str | os.PathLike[str] | None = None,
    by: Sequence[str] = (),
    shareable: bool = False,
    against: str | os.PathLike[str] | runs.Run | None = None,
    prevalence: float | None = None,
    reader: str | Sequence[str] = (),
    width: float = planning.USUAL_WIDTH,
) -> runs.Run:
    """Scores a trained model, with its temperature and threshold frozen.

    Args:
        run: A run folder. With `data`, its model/ folder is enough.
        data: Other data, or the run's own in a new place, as a path or a pandas DataFrame. By
            default, the run's own.
        split: train, val, test, all, or cv for the stored out-of-fold scores. By default test, or
            cv if the run has no test split. Other data that names no split is all test.
        out: Where the results go; by default, a new folder in the run's.
        by: Metadata columns to tabulate by, besides those with few values.
        shareable: Write no pictures of patients, file names, ids or paths.
        against: Another run, to score on the same images and compare with.
        prevalence: The share of images with a finding, at which to give the PPV and the NPV. If
            no class is negative, it is the share of the severe classes.
        reader: Columns with a person's grades to compare with. Where their order cannot be told,
            add it, as in "risk:low,unclear,high".
        width: The report says how many cases a test needs for 95% intervals of this width.
    """
    workdir = runs.folder_of(run)
    model = saved.read(workdir)
    if prevalence is not None and not 0 < prevalence < 1:
        raise InputError(f"The prevalence is {prevalence}; it must be a share, such as 0.05.")
    if not _NARROWEST <= width < 1:
        raise InputError(f"The width is {width}; it must be from {_NARROWEST} to 1, such as 0.1.")
    if split not in (None, "all", "cv") and not (split := split_named(split or "")):
        raise InputError("The split must be train, val, test, cv or all.")
    config = runs.read_config(workdir) if (workdir / "records.json").is_file() else None
    request = Request(
        fields=flatten(config) if config else {},
        history=runs.read_history(workdir),
        by=[by] if isinstance(by, str) else by,
        readers=[reader] if isinstance(reader, str) else reader,
        shareable=shareable,
        prevalence=prevalence,
        width=width,
    )
    own = runs.read_own_records(workdir, config) if config else None
    is_given = data is not None
    if config and own and not is_given and _lacks_a_reader(own, request.readers):
        data = config.data  # Training took that column for who labelled, so it is read again.
    reading, frame = frames.separated(other_data.reading_config(workdir, data))
    other_data.refuse_inert(reading, workdir, model.labels)
    settings = resolve_data(_with_plain_columns(reading, map(grades.column_of, request.readers)))
    settings = frames.attached(settings, frame)
    scorer = Scorer(model, settings.caching)
    rival = None if against is None else runs.folder_of(against)
    if data is not None:
        given = other_data.labelled(settings.source, scorer.images, model.labels)
        split = split or _usual_split(own, given, model)
        catalogue = _other_data(workdir, own, given, split, settings, scorer)
    elif own:
        split = split or _usual_split(own, own, model)
        catalogue = _intact(own, split)
    else:
        raise InputError(f"{workdir} holds a model but no records. Name the data with --data.")
    is_own = bool(own and matching.is_copy(own, catalogue))
    request = request._replace(own=own, is_outside=not is_own)
    if rival and split != "cv":
        was_allowed = data is None and config and config.data.allow_shared_groups
        allowed = reading.allow_shared_groups or bool(was_allowed)
        catalogue = _unseen_by_rival(rival, catalogue, split, scorer.images, allowed)
    name = _default_name(catalogue.root if is_given else None, split, shareable)
    folder = Path(out).expanduser() if out else workdir / name

    splits = {}
    if is_own and split in ("cv", "test") and (cv := out_of_fold.read(workdir, catalogue, model)):
        splits["cv"] = cv
        request = out_of_fold.described(request, workdir, catalogue, model)
    elif split == "cv":
        raise out_of_fold.refusal(workdir, model, is_outside=bool(own) and not is_own)
    records = splits["cv"].records if split == "cv" else _scorable(catalogue, split)
    _refuse_unknown_columns(catalogue, records, request, model.labels)
    _check_folder(folder, shareable)
    if rival:
        request = request._replace(against=_rivals_scores(rival, scorer, catalogue, records, split))
    if split == "cv":
        terminal.print_data(catalogue, model.labels.negative_classes)
    elif data is None and any(catalogue.split[record.name] != "test" for record in records):
        catalogue, splits[split] = _on_own_images(workdir, catalogue, split, request, scorer)
    else:
        terminal.print_data(catalogue, model.labels.negative_classes)
        splits[split] = score(scorer, records)
    return _publish(scorer, catalogue, splits, folder, request)


def _usual_split(own: Catalogue | None, data: Catalogue, model: Model) -> str:
    if not own or own.part("test") or not (fits_on_all(model) and matching.is_copy(own, data)):
        return "test"
    has_new_images = {r.digest for r in data.records} - {r.digest for r in own.records}
    return "test" if has_new_images else "cv"


def _scorable(data: Catalogue, split: str) -> list[Record]:
    learned.require_some(data, split, "to score")
    if not data.part(split):
        choices = " or ".join([*data.counts(), "all"])
        if split == "test" and data.development:
            choices = f"cv for the run's own out-of-fold scores, or --split={choices}"
        raise InputError(f"{data.root} has no {split} images. Choose --split={choices}.")
    return data.part(split)


def _refuse_unknown_columns(
    data: Catalogue, records: Sequence[Record], request: Request, labels: Labels
) -> None:
    """Before any image is scored."""
    columns = {key for record in data.records for key in record.metadata}
    for column in request.by:
        if column not in columns:
            advice = suggestion(column, columns) if columns else ""
            raise InputError(f"The data has no column {column}. {advice}")
    for reader in request.readers:
        grades.read(reader, records, readers.class_ranks(labels))


def _on_own_images(
    workdir: Path, data: Catalogue, split: str, request: Request, scorer: Scorer
) -> tuple[Catalogue, Scores]:
    """For a split with images that the model was fitted on. The data says how they were scored."""
    model = scorer.model
    records = data.part(split)
    test = [record for record in records if data.split[record.name] == "test"]
    count = len(records) - len(test)
    if cv := stored.read(workdir, data, model.labels):
        tables = [cv.restricted([r for r in records if data.split[r.name] != "test"])]
        tables += [score(scorer, test, with_outlines=False)] if test else []
        message = (
            f"The model was fitted on {count} of these images, so each of those is scored by the "
            "model of the fold that never saw it."
        )
        notice = Notice("out_of_fold", "info", message)
    elif fits_on_all(model):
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
    terminal.print_report(folder)
    return runs.Run(folder, metrics)


def _lacks_a_reader(own: Catalogue, asked: Iterable[str]) -> bool:
    kept = {key for record in own.records for key in record.metadata}
    columns = set(map(grades.column_of, asked)) - kept
    return any(headers.is_usual(column, "annotator") for column in columns)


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


def _intact(data: Catalogue, split: str) -> Catalogue:
    records = data.development if split == "cv" else data.part(split)
    if changed := [record.name for record in records if not is_intact(record)]:
        raise InputError(
            f"{data.root}: {len(changed)} of the run's images are missing or changed "
            f"({some(changed, 3)}). If the data has moved, name its new place with --data."
        )
    return data


def _other_data(
    workdir: Path,
    own: Catalogue | None,
    labelled: Dataset,
    split: str,
    settings: DataSettings,
    scorer: Scorer,
) -> Catalogue:
    store = scorer.images
    data, unvetted = other_data.split_for(own, labelled)
    if data.part(split):  # Else every image is looked at, so that the error can say why.
        unvetted = [record for record in unvetted if split in ("all", data.split[record.name])]
    if not unvetted or split == "cv":  # Those scores are stored, by models that never saw them.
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


def _rivals_scores(
    workdir: Path, scorer: Scorer, data: Catalogue, records: Sequence[Record], split: str
) -> Scores:
    """Another run's, on the same images."""
    rival = saved.read(workdir)
    ours = scorer.model.labels
    theirs = rival.labels
    if (theirs.classes, theirs.findings) != (ours.classes, ours.findings):
        raise InputError(
            f"{workdir} has the {theirs.kind} {some(theirs.classes, 20)}, and cannot be compared "
            f"with a model of the {ours.kind} {some(ours.classes, 20)}."
        )
    if split == "cv":
        return out_of_fold.of_rival(workdir, data, records, rival)
    return score(Scorer(rival, scorer.images.caching), records)
