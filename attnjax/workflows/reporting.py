"""From tables of scores to the files of an evaluation: metrics, tables and the report."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

from attnjax.data import synthetic
from attnjax.data.records import UNUSED, Catalogue, Notice, exams, first_images
from attnjax.evaluation import (
    columns,
    occlusion,
    outlines,
    planning,
    readers,
    rows,
    sharing,
    summary,
)
from attnjax.evaluation.cohorts import cohort
from attnjax.evaluation.disclosure import Disclosure
from attnjax.evaluation.doubts import batch_notices
from attnjax.evaluation.gallery import gallery, outline_gallery
from attnjax.evaluation.results import MAIN_RESULT, Adapted, Folding, Reader, Results, SizeBand
from attnjax.evaluation.scores import Scores
from attnjax.evaluation.subgroups import subgroups
from attnjax.metrics import History, Metrics, intervals
from attnjax.metrics.intervals import Estimate
from attnjax.model.core import Model
from attnjax.model.scorer import Scorer
from attnjax.report import page, sizing, terminal
from attnjax.report.charts import draw_charts
from attnjax.runtime import console, storage


class Request(NamedTuple):
    """What a report holds besides the model's own figures."""

    fields: Mapping[str, Any] = MappingProxyType({})  # The run's config.
    history: History | None = None
    own: Catalogue | None = None  # The run's records, unless the model came without them.
    is_outside: bool = False  # Whether the data is other than the run's.
    folding: Folding = Folding()
    learning_curve: Mapping[str, Estimate] = MappingProxyType({})
    by: Sequence[str] = ()
    readers: Sequence[str] = ()
    shareable: bool = False
    prevalence: float | None = None
    width: float = planning.USUAL_WIDTH  # Of the intervals that a further test should have.
    against: Scores | None = None  # Another model's, of the last split's images.
    adapted: Adapted | None = None


def figures(scores: Scores, model: Model) -> dict[str, Estimate]:
    """One split's part of metrics.json."""
    found = summary.summary(scores, model.policy) | columns.of_targets(scores, model)
    return found | columns.of_findings(model) | summary.of_patients(scores, model.pooling.policy)


def write_results(
    scorer: Scorer, data: Catalogue, splits: Mapping[str, Scores], out: Path, request: Request
) -> Metrics:
    """Measures each split, prints the figures, and then writes a report on the last split."""
    model = scorer.model
    split, scores = list(splits.items())[-1]
    metrics = {name: figures(each, model) for name, each in splits.items()}
    cases = _by_exam(data, splits.values())
    disclosure = Disclosure(cases, scores.records, shareable=request.shareable)
    graded = {}
    for name in dict.fromkeys(name for name in (split, "cv") if name in splits):
        table = splits[name]
        metrics[name] = sharing.without_small_targets(metrics[name], table, model, disclosure)
        graded[name] = _add_requested(metrics[name], table, request, disclosure)
    if request.against:
        metrics[split] |= summary.compared(scores, request.against)
    _add_planning(metrics, splits, model, request)
    warnings = _warnings(scores, split, model)
    terminal.print_notices(warnings)
    other = "Before" if request.adapted else "The other model"
    terminal.print_results(metrics, model.labels, data.layout == synthetic.LAYOUT, other)

    console.say("Writing the report.")
    console.report("Writing the report")
    storage.mark_output(out)
    by_column = subgroups(scores, request.by, disclosure)
    shown = [sharing.with_grades_joined(each, scores, disclosure) for each in graded[split]]
    tables = {
        "subgroups": by_column,
        "confusion": rows.confusion(scores),
        "reader_grades": [row for each in shown for row in readers.by_grade(each)],
        "learning_curve": sizing.curve_rows(metrics.get("cv", {})),
    }
    if not request.shareable:
        tables["predictions"] = rows.predictions(scores, model)
        tables["exams"] = rows.exams(scores, model)
        tables["groups"] = rows.groups(scores)
        tables["disagreements"] = [
            r for each in graded[split] for r in readers.disagreements(each, scores)
        ]
    for name, lines in tables.items():
        if lines:
            storage.write_csv(out / f"{name}.csv", lines)
    results = Results(
        **_of_model(model),
        **_of_cohorts(data, cases, scores, model, request, disclosure),
        **_of_single_images(scores, scorer, request.shareable),
        split=split,
        unit="exams" if scores.images else "images",
        truth=scores.truth,
        groups=scores.groups,
        answers=scores.answers,
        decisions=scores.decisions,
        metrics=metrics[split],
        subgroups=by_column,
        by_size=_by_size(scores, disclosure),
        readers=shown,
        notices=disclosure.notices([*data.notices, *warnings]),
        cv=metrics.get("cv", {}),
        folding=request.folding,
        adapted=request.adapted,
        history=request.history or [],
        fields=request.fields,
        shareable=request.shareable,
    )
    with ThreadPoolExecutor(1) as thread:  # Matplotlib leaves all cores but one to the encoder.
        charts = thread.submit(draw_charts, results, out / "figures")
        # Hiding a patch shows something only if this very model gave one image's scores. And
        # adapting leaves the maps as they are.
        if scores.sizes and not (request.adapted or scores.images):
            metrics[split] = metrics[split] | occlusion.figures(scores, scorer)
        page.write_report(dataclasses.replace(results, metrics=metrics[split]), charts.result, out)
    storage.write_json(out / "metrics.json", metrics)
    return metrics


def _by_exam(data: Catalogue, tables: Iterable[Scores]) -> Catalogue:
    """With one record for each exam: its key image if it was scored, and else its first."""
    keys = {record.exam_name: record for table in tables for record in table.records}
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
    graded = []
    for asked in request.readers:
        reader, of_reader = readers.compared(asked, scores)
        if sharing.admits_reader(reader, scores, disclosure):
            graded.append(reader)
            found |= of_reader
    return graded


def _add_planning(
    metrics: Metrics, splits: Mapping[str, Scores], model: Model, request: Request
) -> None:
    """Marks the figures to quote, and adds to them how many cases are still needed."""
    quoted = list(splits)[-1]
    if "cv" in splits:
        metrics["cv"] |= request.learning_curve
        if quoted == "cv" or planning.is_too_small(splits[quoted], splits["cv"]):
            quoted = "cv"
            metrics["cv"][MAIN_RESULT] = intervals.exact(1)
    metrics[quoted] |= planning.cases_for_a_test(splits[quoted], metrics[quoted], request.width)
    if (own := request.own) and (model.policy.rules_out or model.labels.findings):
        held_out = own.development if fits_on_all(model) else own.part("val")
        tolerated = model.provenance.goals.tolerated_miss
        records = [*held_out, *own.left_out]
        metrics[quoted] |= planning.severe_cases(records, model.labels, tolerated)


def fits_on_all(model: Model) -> bool:
    """Whether it learned from the validation images too."""
    return bool(model.architecture.members or model.provenance.adaptations)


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
    lacking_inputs = [each for k, each in model.other_policies.items() if k not in model.further]
    return {
        "labels": model.labels,
        "policy": model.policy,
        "lowest_rule_out": min(each.rule_out for each in (model.policy, *lacking_inputs)),
        "most_occluded": occlusion.most_occluded(model.architecture),
        "pooling": model.pooling,
        "exam_pooling": model.exam_pooling,
        "architecture": model.architecture,
        "window": model.window,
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


def _of_cohorts(
    data: Catalogue,
    cases: Catalogue,
    scores: Scores,
    model: Model,
    request: Request,
    disclosure: Disclosure,
) -> dict[str, Any]:
    """The scored cohort is counted in the table of scores, just as the results are."""
    images = (scores.images or scores).records
    scored = cohort(images, scores.records, model, request.by, disclosure)
    development = None
    own = request.own
    if own and {r.digest for r in own.development} == {r.digest for r in images}:
        development = scored
    elif own:
        if own.records != data.records:  # Its names may be those of other images.
            cases = _by_exam(own, ())
            disclosure = Disclosure(cases, cases.development, shareable=request.shareable)
        development = cohort(own.development, cases.development, model, request.by, disclosure)
    unused = (record for record in data.records if data.split.get(record.name) == UNUSED)
    return {
        "scored": scored,
        "development": development,
        "validation_cases": len(exams(own.part("val"))) if own and not fits_on_all(model) else 0,
        "test_cases": len(exams(own.part("test"))) if own else 0,
        "is_outside": request.is_outside,
        "unused": len(first_images(unused)),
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
