"""From assessments to the files of an evaluation: metrics, tables and the report."""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from attnjax.data import synthetic
from attnjax.data.images.store import ImageStore
from attnjax.data.records import Catalogue, Finding
from attnjax.data.splitting.folds import Folds
from attnjax.evaluation import columns, groups, outlines, readers, scores, sharing
from attnjax.evaluation.characteristics import characteristics
from attnjax.evaluation.cross_validation import write_cross_validation
from attnjax.evaluation.disclosure import Disclosure
from attnjax.evaluation.doubts import batch_findings
from attnjax.evaluation.gallery import gallery, outline_gallery
from attnjax.evaluation.occlusion import with_occlusion
from attnjax.evaluation.results import Adapted, Reader, Results
from attnjax.evaluation.subgroups import subgroups
from attnjax.metrics import History, Metrics, intervals
from attnjax.model.predictor import Predictor
from attnjax.report import page, terminal
from attnjax.runtime import console, storage


def write_results(
    model: Predictor,
    data: Catalogue,
    store: ImageStore,
    assessed: Mapping[str, scores.Assessment],
    out: Path,
    *,
    fields: Mapping[str, Any],
    history: History,
    folds: Folds | None = None,
    by: Sequence[str] = (),
    shareable: bool = False,
    prevalence: float | None = None,
    against: tuple[Predictor, scores.Assessment] | None = None,
    adapted: Adapted | None = None,
    reader_columns: Sequence[str] = (),
) -> Metrics:
    """Measures each assessed split, and reports on the last of them.

    With `folds`, one of the splits is `cv`. `against` is another model, with what it said of the
    last split's records.
    """
    split = list(assessed)[-1]
    # Adapting leaves the maps as they are, and must be quick.
    main = assessed[split] if adapted else with_occlusion(assessed[split], model, store)
    metrics: Metrics = {
        name: scores.summary(result, model)
        | columns.column_scores(result, model)
        | groups.group_scores(result, model)
        for name, result in {**assessed, split: main}.items()
    }
    disclosure = Disclosure(data, main.records, shareable=shareable)
    found = metrics[split] = sharing.without_small_targets(metrics[split], main, model, disclosure)
    if prevalence:
        found |= intervals.at_prevalence(found["sensitivity"], found["specificity"], prevalence)
    if against:
        found |= scores.compared(main, model.task, against[1], against[0].task)
    graded = []
    for asked in reader_columns:
        reader, figures = readers.compared(asked, main, model.task)
        if sharing.admits_reader(reader, main, disclosure):
            graded.append(reader)
            found |= figures
    warnings = _few_groups(main, split) + columns.column_findings(main, model)
    other_site = int(np.nansum(main.per_image["unlike_training_site"]))
    warnings += batch_findings(model, len(main.records), int(main.unfamiliar.sum()), other_site)
    terminal.print_findings(warnings)

    console.say("Writing the report.")
    console.report("Writing the report")
    storage.mark_output(out)
    if by_column := subgroups(main, model, by, disclosure):
        storage.write_csv(out / "subgroups.csv", by_column)
    storage.write_csv(out / "confusion.csv", scores.confusion_rows(main, model))
    if not shareable:
        _write_rows(main, model, graded, out)
    cross_validated = None
    if folds:
        cross_validated = write_cross_validation(
            assessed["cv"], metrics["cv"], folds, model, store, out
        )
    made, task = main.decided(model.task), model.task
    named = (made.decision >= 0) & task.is_severe[made.candidate]
    severe = task.is_severe[main.labels]
    bands = functools.partial(disclosure.coarsened, main.records, ordered=True)
    results = Results(
        split=split,
        task=model.task,
        labels=main.labels,
        probabilities=main.probabilities,
        unfamiliar=main.unfamiliar,
        metrics=found,
        subgroups=by_column,
        cases=[] if shareable else gallery(main, model, store),
        outline_cases=[] if shareable else outline_gallery(main, model, store),
        # Their chart has a dot for each lesion.
        sizes={} if shareable else outlines.as_decided(main.sizes, made.has_lesion),
        rough=model.is_rough,
        by_size=outlines.by_size(main.sizes, main.groups, severe, made.cleared(task), named, bands),
        readers=[sharing.with_grades_joined(each, main, disclosure) for each in graded],
        characteristics=characteristics(data, by, disclosure),
        tolerated_miss=model.goals.tolerated_miss,
        licence=model.backbone.licence * (model.architecture.weights != "random"),
        cross_validated=cross_validated,
        inputs=[column.name for column in model.inputs],
        effects=columns.effects(model),
        targets={target.column: target.classes for target in model.targets},
        adapted=adapted,
        history=history,
        architecture=model.architecture,
        fitted_dtype="",
        fitted_version="",
        adaptations=model.adaptations,
        groups={name: len({r.cluster for r in data.part(name)}) for name in data.counts()},
        patients={name: len({r.group for r in data.part(name)} - {None}) for name in data.counts()},
        counts=data.counts(),
        findings=disclosure.findings([*data.findings, *warnings]),
        fields=fields,
        synthetic=data.layout == synthetic.LAYOUT,
        shareable=shareable,
    )
    page.write_report(results, out)
    storage.write_json(out / "metrics.json", metrics)
    return metrics


def _write_rows(
    result: scores.Assessment, model: Predictor, graded: Sequence[Reader], out: Path
) -> None:
    """The tables that name images or patients."""
    storage.write_csv(out / "predictions.csv", scores.prediction_rows(result, model))
    if by_group := sorted(groups.group_rows(result, model), key=lambda row: row["group"]):
        storage.write_csv(out / "groups.csv", by_group)
    if rows := [row for each in graded for row in readers.disagreements(each, result, model.task)]:
        storage.write_csv(out / "disagreements.csv", rows)


def _few_groups(result: scores.Assessment, split: str) -> list[Finding]:
    if (groups := len({record.cluster for record in result.records})) >= intervals.FEW_GROUPS:
        return []
    message = (
        f"The {split} images hold only {groups} independent groups, so the intervals are wide, and "
        "those that could be too narrow are left out."
    )
    return [Finding("few_groups", "info", message)]
