"""From tables of scores to the files of an evaluation: metrics, tables and the report."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

from attnjax.data import synthetic
from attnjax.data.records import Catalogue, Notice, exams
from attnjax.data.splitting.folds import Folds
from attnjax.evaluation import columns, outlines, readers, rows, sharing, summary
from attnjax.evaluation.characteristics import characteristics
from attnjax.evaluation.cross_validation import write_cross_validation
from attnjax.evaluation.disclosure import Disclosure
from attnjax.evaluation.doubts import batch_notices
from attnjax.evaluation.gallery import gallery, outline_gallery
from attnjax.evaluation.occlusion import with_occlusion
from attnjax.evaluation.results import Adapted, Reader, Results, SizeBand
from attnjax.evaluation.scores import Scores
from attnjax.evaluation.subgroups import subgroups
from attnjax.metrics import History, Metrics, intervals
from attnjax.metrics.intervals import Estimate
from attnjax.model.core import Model
from attnjax.model.scorer import Scorer
from attnjax.report import page, terminal
from attnjax.runtime import console, storage


class Request(NamedTuple):
    """What a report holds besides the model's own figures."""

    fields: Mapping[str, Any] = MappingProxyType({})  # The run's config.
    history: History | None = None
    folds: Folds | None = None  # Those of the split `cv`.
    by: Sequence[str] = ()
    readers: Sequence[str] = ()
    shareable: bool = False
    prevalence: float | None = None
    against: Scores | None = None  # Another model's, of the last split's images.
    adapted: Adapted | None = None


def figures(scores: Scores, model: Model) -> dict[str, Estimate]:
    """One split's part of metrics.json."""
    found = summary.summary(scores, model.policy) | columns.of_targets(scores, model)
    return found | columns.of_findings(model) | summary.of_patients(scores, model.pooling.policy)


def write_results(
    scorer: Scorer, data: Catalogue, splits: Mapping[str, Scores], out: Path, request: Request
) -> Metrics:
    """Measures each split, and reports on the last of them."""
    model = scorer.model
    split, scores = list(splits.items())[-1]
    data = _by_exam(data, scores)
    # Hiding a patch shows something only if this very model gave one image's scores. And adapting
    # leaves the maps as they are.
    if scores.sizes and not (request.adapted or scores.images):
        scores = with_occlusion(scores, scorer)
    metrics = {name: figures(each, model) for name, each in {**splits, split: scores}.items()}
    disclosure = Disclosure(data, scores.records, shareable=request.shareable)
    metrics[split] = sharing.without_small_targets(metrics[split], scores, model, disclosure)
    graded = _add_requested(metrics[split], scores, request, disclosure)
    warnings = _warnings(scores, split, model)
    terminal.print_notices(warnings)

    console.say("Writing the report.")
    console.report("Writing the report")
    storage.mark_output(out)
    by_column = subgroups(scores, request.by, disclosure)
    tables = {"subgroups": by_column, "confusion": rows.confusion(scores)}
    if not request.shareable:
        tables["predictions"] = rows.predictions(scores, model)
        tables["exams"] = rows.exams(scores, model)
        tables["groups"] = rows.groups(scores)
        tables["disagreements"] = [
            r for each in graded for r in readers.disagreements(each, scores)
        ]
    for name, table in tables.items():
        if table:
            storage.write_csv(out / f"{name}.csv", table)
    cross_validated = None
    if request.folds:
        cross_validated = write_cross_validation(
            splits["cv"], metrics["cv"], request.folds, scorer, out
        )
    results = Results(
        **_of_model(model),
        **_of_data(data),
        **_of_single_images(scores, scorer, request.shareable),
        split=split,
        unit="exams" if scores.images else "images",
        truth=scores.truth,
        answers=scores.answers,
        decisions=scores.decisions,
        metrics=metrics[split],
        subgroups=by_column,
        by_size=_by_size(scores, disclosure),
        readers=[sharing.with_grades_joined(each, scores, disclosure) for each in graded],
        characteristics=characteristics(data, request.by, disclosure),
        notices=disclosure.notices([*data.notices, *warnings]),
        cross_validated=cross_validated,
        adapted=request.adapted,
        history=request.history or [],
        fields=request.fields,
        shareable=request.shareable,
    )
    page.write_report(results, out)
    storage.write_json(out / "metrics.json", metrics)
    return metrics


def _by_exam(data: Catalogue, scores: Scores) -> Catalogue:
    """With one record for each exam: its key image if it was scored, and else its first."""
    keys = {record.exam_name: record for record in scores.records}
    records = (keys.get(exam[0].exam_name, exam[0]) for exam in exams(data.records))
    return dataclasses.replace(data, records=tuple(records))


def _add_requested(
    found: dict[str, Estimate], scores: Scores, request: Request, disclosure: Disclosure
) -> list[Reader]:
    """Adds to the figures, and returns the readers that may be shown."""
    if request.prevalence:
        found |= intervals.at_prevalence(
            found["sensitivity"], found["specificity"], request.prevalence
        )
    if request.against:
        found |= summary.compared(scores, request.against)
    graded = []
    for asked in request.readers:
        reader, of_reader = readers.compared(asked, scores)
        if sharing.admits_reader(reader, scores, disclosure):
            graded.append(reader)
            found |= of_reader
    return graded


def _warnings(scores: Scores, split: str, model: Model) -> list[Notice]:
    found = []
    groups = len(set(scores.groups))
    if groups < intervals.FEW_GROUPS:
        message = (
            f"The {split} images hold only {groups} independent groups, so the intervals are wide, "
            "and those that could be too narrow are left out."
        )
        found.append(Notice("few_groups", "info", message))
    doubted = (int((scores.doubt(name) == 1).sum()) for name in ("unfamiliar", "other_site"))
    return (
        found + columns.notices(scores, model) + batch_notices(model, len(scores.records), *doubted)
    )


def _of_model(model: Model) -> dict[str, Any]:
    return {
        "labels": model.labels,
        "policy": model.policy,
        "pooling": model.pooling,
        "exam_pooling": model.exam_pooling,
        "architecture": model.architecture,
        "rough": model.is_rough,
        "licence": model.backbone.licence * (model.architecture.weights != "random"),
        "inputs": [column.name for column in model.inputs],
        "effects": columns.effects(model),
        "targets": dict(model.targets),
        "tolerated_miss": model.provenance.goals.tolerated_miss,
        "fitted_version": model.provenance.version,
        "fitted_dtype": model.provenance.dtype,
        "adaptations": model.provenance.adaptations,
    }


def _of_data(data: Catalogue) -> dict[str, Any]:
    parts = {name: data.part(name) for name in data.counts()}
    return {
        "totals": {name: len(part) for name, part in parts.items()},
        "groups": {name: len({r.cluster for r in part}) for name, part in parts.items()},
        "patients": {name: len({r.group for r in part} - {None}) for name, part in parts.items()},
        "synthetic": data.layout == synthetic.LAYOUT,
    }


def _of_single_images(scores: Scores, scorer: Scorer, shareable: bool) -> dict[str, Any]:
    if shareable:
        return {"cases": [], "outline_cases": [], "sizes": {}}
    return {
        "cases": gallery(scores, scorer),
        "outline_cases": outline_gallery(scores, scorer),
        "sizes": outlines.as_decided(scores.sizes, scores.decisions.has_lesion),
    }


def _by_size(scores: Scores, disclosure: Disclosure) -> list[SizeBand]:
    is_severe = scores.labels.is_severe
    named = (scores.decisions.decision >= 0) & is_severe[scores.decisions.candidate]
    bands = functools.partial(disclosure.coarsened, scores.records, ordered=True)
    severe = is_severe[scores.truth]
    return outlines.by_size(scores.sizes, scores.groups, severe, scores.cleared, named, bands)
