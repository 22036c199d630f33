"""A model and records in; metrics, tables and a report out."""

import dataclasses
import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from attnjax import assessment, console, recipes, runs, storage
from attnjax.config import Config, DataConfig
from attnjax.data import decode, synthetic
from attnjax.data.dataset import read_dataset
from attnjax.data.files import fold, mark_output, split_named
from attnjax.data.records import Catalogue, Finding, Record
from attnjax.data.store import ImageStore, file_digest
from attnjax.errors import InputError, some, suggestion
from attnjax.inference import model as models
from attnjax.metrics.intervals import FEW_GROUPS
from attnjax.report import page, terminal
from attnjax.report.results import Results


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
    model = models.load(workdir)
    if (split := "all" if split == "all" else split_named(split) or "") == "":
        raise InputError("The split must be train, val, test or all.")
    has_records = (workdir / "records.json").is_file()
    config = recipes.get_config(workdir / "config.json") if has_records else None
    reading = data if isinstance(data, DataConfig) else reading_config(workdir, data)
    store = ImageStore.for_config(dataclasses.replace(reading, image_size=model.image_size))
    if data is not None:
        catalogue = _other_data(
            reading, store, model, runs.read_records(workdir) if has_records else None
        )
    elif config:
        catalogue = _own_data(workdir, config, split)
    else:
        raise InputError(f"{workdir} holds a model but no records. Name the data with --data.")
    if not catalogue.split(split):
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

    source = [re.sub(r"[^\w.-]+", "_", catalogue.root.name)] if data is not None else []
    name = "-".join(["shareable" if shareable else "evaluation", *source, split])
    folder = Path(out).expanduser() if out else workdir / name
    if folder.resolve() == workdir.resolve() and has_records:
        raise InputError(f"{folder} holds the run's own results. Choose another --out.")
    if shareable and ((folder / "predictions.csv").exists() or any(folder.glob("figures/case*"))):
        raise InputError(f"{folder} holds results that name or show images. Choose another --out.")
    terminal.print_data(catalogue, model.negative_classes)
    result = write_results(
        model, catalogue, store, (split,), config, runs.read_history(workdir), folder, by, shareable
    )
    terminal.print_results(
        result.metrics, folder, model.negative_classes, catalogue.layout == synthetic.LAYOUT
    )
    return result


def reading_config(workdir: Path, data: object) -> DataConfig:
    """How to read other data for a run: with its labels, but with none of its layout."""
    own = (
        recipes.get_config(workdir / "config.json").data
        if (workdir / "config.json").is_file()
        else DataConfig()
    )
    kept = (
        "label_map",
        "severity",
        "unboxed_class",
        "negative_classes",
        "memory_cache_mb",
        "disk_cache_mb",
    )
    return DataConfig(
        path=None if data is None else str(data), **{name: getattr(own, name) for name in kept}
    )


def write_results(
    model: models.Model,
    data: Catalogue,
    store: ImageStore,
    splits: Sequence[str],
    config: Config | None,
    history: runs.History,
    out: Path,
    by: Sequence[str] = (),
    shareable: bool = False,
) -> runs.Run:
    """Measures the splits that have images, and reports on the last of them."""
    splits = [split for split in splits if data.split(split)] or ["train"]
    assessed = {
        split: assessment.assess(model, data.split(split), store, thorough=split == splits[-1])
        for split in splits
    }
    main, metrics = (
        assessed[splits[-1]],
        {split: result.metrics for split, result in assessed.items()},
    )
    findings = list(data.findings)
    if (groups := len({record.cluster for record in main.records})) < FEW_GROUPS:
        findings.append(
            Finding(
                "few_groups",
                "warning",
                f"The {splits[-1]} images hold only {groups} independent groups, "
                "so the intervals may be too narrow.",
            )
        )
        terminal.print_findings(findings[-1:])

    console.say("Writing the report.")
    mark_output(out)
    # A column with few values may still hold names, so a shareable report has only those asked for.
    subgroups = assessment.subgroups(main, model, by, automatic=not shareable)
    if subgroups:
        storage.write_csv(out / "subgroups.csv", subgroups)
    storage.write_csv(out / "confusion.csv", assessment.confusion_rows(main, model))
    if not shareable:
        storage.write_csv(out / "predictions.csv", _prediction_rows(main, model))
    results = Results(
        split=splits[-1],
        task=models.task_of(model),
        labels=main.labels,
        probabilities=main.probabilities,
        metrics=main.metrics,
        subgroups=subgroups,
        cases=[] if shareable else assessment.gallery(main, model, store),
        history=history,
        counts=data.counts(),
        findings=findings,
        config=config,
        synthetic=data.layout == synthetic.LAYOUT,
        shareable=shareable,
    )
    page.write_report(results, out)
    storage.write_json(out / "metrics.json", metrics)
    return runs.Run(out, metrics)


def _prediction_rows(result: assessment.Assessment, model: models.Model) -> list[dict[str, object]]:
    return [
        {"image": record.name, "label": record.label, **models.columns(model, probabilities)}
        for record, probabilities in sorted(
            zip(result.records, result.probabilities, strict=True), key=lambda pair: pair[0].name
        )
    ]


def _own_data(workdir: Path, config: Config, split: str) -> Catalogue:
    data = runs.read_records(workdir, None if config.data.path else synthetic.manifest().parent)

    def is_intact(record: Record) -> bool:
        try:
            return file_digest(record.path) == record.digest
        except decode.UnreadableError:
            return False

    if changed := [record.name for record in data.split(split) if not is_intact(record)]:
        raise InputError(
            f"{data.root}: {len(changed)} of the run's images are missing or changed "
            f"({some(changed, 3)}). If the data has moved, name its new place with --data."
        )
    return data


def _other_data(
    config: DataConfig, store: ImageStore, model: models.Model, own: Catalogue | None
) -> Catalogue:
    data = read_dataset(config, store, model.classes)
    data.refuse("unreadable", "fractional_boxes", "bad_boxes")
    if unknown := sorted({record.label for record in data.records} - set(model.classes)):
        raise InputError(
            f"{data.root} has the labels {some(unknown)}, "
            f"and the model knows {some(model.classes, 20)}. "
            f"Fold them, for example --config.data.label_map='{unknown[0]}={model.classes[0]}'."
        )
    if own and not runs.data_difference(own, data):
        runs.adopt_split(own, data)
        data.findings = own.findings
        return data
    for record in data.records:
        record.split = record.split or "test"
    if own:
        data.findings += _seen_in_training(own, data)
    else:
        data.findings.append(
            Finding(
                "unchecked",
                "info",
                "The model came without its records, "
                "so overlap with its training data was not checked.",
            )
        )
    return data


def _seen_in_training(own: Catalogue, data: Catalogue) -> list[Finding]:
    def by_split(records: list[Record]) -> str:
        return some(f"{n} in {split}" for split, n in Counter(r.split for r in records).items())

    used = own.split("train") + own.split("val")
    digests, groups = {r.digest for r in used}, {fold(r.group) for r in used if r.group}
    overlaps = {
        "trained_images": ("are files", [r for r in data.records if r.digest in digests]),
        "trained_groups": (
            "are from groups",
            [r for r in data.records if r.group and fold(r.group) in groups],
        ),
    }
    return [
        Finding(
            kind,
            "error",
            f"{len(records)} images ({by_split(records)}) {what} that the run trained or "
            "validated on. Scores on them are too high.",
            tuple(record.name for record in records),
        )
        for kind, (what, records) in overlaps.items()
        if records
    ]
