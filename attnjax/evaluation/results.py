"""From assessments to the files of an evaluation: metrics, tables and the report."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from attnjax.data import synthetic
from attnjax.data.images.store import ImageStore
from attnjax.data.records import Catalogue, Finding
from attnjax.evaluation import scores
from attnjax.evaluation.gallery import gallery
from attnjax.evaluation.occlusion import with_occlusion
from attnjax.evaluation.subgroups import subgroups
from attnjax.inference.predictor import Predictor
from attnjax.metrics import History, Metrics
from attnjax.metrics.intervals import FEW_GROUPS
from attnjax.report import page, terminal
from attnjax.report.results import Results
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
    by: Sequence[str] = (),
    shareable: bool = False,
) -> Metrics:
    """Measures each assessed split, and reports on the last of them."""
    split = list(assessed)[-1]
    main = with_occlusion(assessed[split], model, store)
    metrics: Metrics = {
        name: scores.summary(result, model) for name, result in {**assessed, split: main}.items()
    }
    warnings = _few_groups(main, split)
    terminal.print_findings(warnings)

    console.say("Writing the report.")
    storage.mark_output(out)
    # A column with few values may still hold names, so a shareable report has only those asked for.
    if by_column := subgroups(main, model, by, automatic=not shareable):
        storage.write_csv(out / "subgroups.csv", by_column)
    storage.write_csv(out / "confusion.csv", scores.confusion_rows(main, model))
    if not shareable:
        storage.write_csv(out / "predictions.csv", _prediction_rows(main, model))
    results = Results(
        split=split,
        task=model.task,
        labels=main.labels,
        probabilities=main.probabilities,
        metrics=metrics[split],
        subgroups=by_column,
        cases=[] if shareable else gallery(main, model, store),
        history=history,
        counts=data.counts(),
        findings=[*data.findings, *warnings],
        fields=fields,
        synthetic=data.layout == synthetic.LAYOUT,
        shareable=shareable,
    )
    page.write_report(results, out)
    storage.write_json(out / "metrics.json", metrics)
    return metrics


def _few_groups(result: scores.Assessment, split: str) -> list[Finding]:
    if (groups := len({record.cluster for record in result.records})) >= FEW_GROUPS:
        return []
    message = (
        f"The {split} images hold only {groups} independent groups, "
        "so the intervals may be too narrow."
    )
    return [Finding("few_groups", "warning", message)]


def _prediction_rows(result: scores.Assessment, model: Predictor) -> list[dict[str, object]]:
    rows = [
        {"image": record.name, "label": record.label, **model.columns(probabilities)}
        for record, probabilities in zip(result.records, result.probabilities, strict=True)
    ]
    return sorted(rows, key=lambda row: row["image"])
