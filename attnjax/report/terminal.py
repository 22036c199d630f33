"""Summaries for the terminal."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from attnjax.data import synthetic
from attnjax.data.records import Catalogue, Notice, exams, units
from attnjax.decisions.labels import Labels
from attnjax.errors import some
from attnjax.evaluation.results import MAIN_RESULT
from attnjax.report import headlines, sizing, titles
from attnjax.report.titles import COMPARED, GRADE_TITLES, SEVERE_TITLES
from attnjax.runtime import console

_SHOWN = (
    "accuracy",
    "majority_accuracy",
    "balanced_accuracy",
    "auc",
    "kappa",
    "sensitivity",
    "specificity",
    "precision",
    "npv",
    "pointing",
)
_CROSS_VALIDATED = {
    "classes": {"accuracy": "accuracy", "auc": "AUC"},
    "grades": {"weighted_kappa": "weighted kappa", "grade_error": "mean error"},
    "findings": {"auc": "mean AUC"},
}
_SHOWN_FOR_FINDINGS = ("auc", "macro_f1", "sensitivity", "specificity", "pointing")


def print_data(data: Catalogue, negative_classes: Sequence[str], most_details: int = 3) -> None:
    boxes = sum(len(record.boxes) for record in data.records)
    masks = sum(record.is_outlined for record in data.records)
    with_masks = f", {masks} images with a mask or an outline" if masks else ""
    images = f"{len(data.records)} images"
    if units(data.records) == "exams":
        images = f"{len(exams(data.records))} exams with {images}"
    layout = "synthetic data" if data.layout == synthetic.LAYOUT else data.layout
    console.say(f"Found {layout}: {images}, {boxes} boxes{with_masks}.")
    counts = data.counts()
    console.table(
        ["Class", *counts],
        (
            [
                name + " (negative)" * (name in negative_classes),
                *(row[name] for row in counts.values()),
            ]
            for name in data.classes
        ),
    )
    print_notices(data.notices, most_details)


def print_notices(notices: Iterable[Notice], most_details: int = 3) -> None:
    for notice in sorted(notices, key=lambda f: ("error", "warning", "info").index(f.severity)):
        console.say(f"{notice.severity.capitalize()}: {notice.message}")
        lines = notice.details or ([some(notice.images)] if notice.images else [])
        most = len(lines) if notice.kind == "unreadable" else most_details
        for line in lines[:most]:
            console.say(f"  {line}")
        if len(lines) > most:
            console.say(f"  and {len(lines) - most} more")


def print_results(
    metrics: dict[str, dict[str, Any]],
    labels: Labels,
    synthetic: bool,
    other: str = "The other model",
) -> None:
    split, found = list(metrics.items())[-1]
    kind = "synthetic " if synthetic else ""
    count, unit = headlines.cases(found)
    part = "out-of-fold" if split == "cv" else split
    console.say(f"\nResults on {count} {kind}{part} {unit}:")
    sentences = [*headlines.headline(found, labels), *headlines.against_readers(found, labels)]
    console.say("\n".join([*sentences, *_incomplete_readings(found), ""]))
    keys = (
        *(GRADE_TITLES if labels.kind == "grades" else ()),
        *(SEVERE_TITLES if "severe/count" in found else ()),
        *(["severe/auc_among_findings"] if titles.has_milder_findings(labels) else ()),
        *(_SHOWN_FOR_FINDINGS if labels.findings else _SHOWN),
    )
    named = titles.of(labels)
    shown = {key: named[key][0] for key in keys if key in found}  # An earlier run has fewer.
    shown["pointing_chance"] = "Pointing by chance"
    for key in ("key_image", "dice", "box_dice", "diameter_error"):
        if found.get(key, {}).get("value") is not None:
            shown[key] = named[key][0]
    if "prevalence" in found:
        at = f"at a prevalence of {found['prevalence']['value']:g}"
        shown |= {"ppv_at_prevalence": f"PPV {at}", "npv_at_prevalence": f"NPV {at}"}
    if found.get("review", {}).get("value"):
        shown |= {"review": "Sent to review", "decision_error": "Wrong decisions in the rest"}
    for key in found:
        if key.startswith("auc/at_least/"):
            shown[key] = f"ROC AUC for {key.removeprefix('auc/at_least/')} or worse"
        elif key.startswith("recall/") and not labels.findings:
            shown[key] = f"Recall of {key.removeprefix('recall/')}"
        elif key in ("image_only/auc", "inputs_only/auc"):
            shown[key] = f"ROC AUC from the {key.split('_')[0]} alone"
        elif key.startswith("target/") and key.endswith("/auc"):
            shown[key] = f"ROC AUC of {key.removeprefix('target/').removesuffix('/auc')}"
        elif key.startswith("branch/") and key.split("/", 2)[2] == "accuracy":
            shown[key] = f"Accuracy of the {key.split('/')[1]} branch"
    console.table(
        ["Metric", "Value", "95% interval"],
        ([title, *_cells(found[key])] for key, title in shown.items()),
    )
    if labels.findings:
        header, *rows = headlines.by_finding(found, labels, with_intervals=False)
        console.table(header, rows)
    if (limit := found.get("rule_out")) and limit["value"] is not None:
        origin = limit.get("reason", f"fitted on held-out {unit}")
        console.say(
            f"The saved model clears an {unit.removesuffix('s')} below a severe probability of "
            f"{limit['value']:.2g} ({origin})."
        )
    if labels.negative_classes and not labels.findings:
        threshold = found["threshold"]
        origin = threshold.get("reason", f"fitted on held-out {unit}")
        console.say(
            f"A finding is any class but {some(labels.negative_classes)}, "
            f"at threshold {threshold['value']:.3f} ({origin})."
        )
    if "difference/accuracy" in found:
        console.table(
            ["Metric", other, "Difference", "95% interval"],
            (
                [named[key][0], _cells(found[f"against/{key}"])[0], *_cells(gap)]
                for key in COMPARED
                if (gap := found.get(f"difference/{key}")) and gap["value"] is not None
            ),
        )
    cv = metrics.get("cv", {})
    if cv and split != "cv":
        figures = ", ".join(
            "{} {} ({})".format(name, *_cells(cv[key]))
            for key, name in _CROSS_VALIDATED[labels.kind].items()
        )
        count, unit = headlines.cases(cv)
        console.say(f"Cross-validated on the other {count} {unit}: {figures}.")
        for column in headlines.reader_columns(cv):
            console.say(headlines.of_ranking(cv, column))
        if MAIN_RESULT in cv:
            console.say(headlines.which_to_quote(found, cv))
    for sentence in sizing.sentences(cv if MAIN_RESULT in cv else found, cv, labels):
        console.say(sentence)


def print_report(folder: Path) -> None:
    console.say(f"Report: {folder / 'report.html'}")


def print_outdated(metrics: dict[str, dict[str, Any]], labels: Labels) -> None:
    """For a stored run, whose files stay as they were written."""
    is_earlier = any("severe/brier" not in found for found in metrics.values())
    if is_earlier and len(labels.classes) == 2 and not labels.findings:
        console.say(
            "Warning: An earlier version wrote its results, with a Brier score that is twice the "
            "usual one. Halve it, or run attnjax evaluate."
        )


def _incomplete_readings(found: dict[str, Any]) -> list[str]:
    return [
        f"Incomplete readings (category 0) in {match[1]} are left out of the comparison: "
        f"{count['value']}."
        for key, count in found.items()
        if (match := re.fullmatch("reader/(.+)/incomplete", key)) and count["value"]
    ]


def _cells(estimate: dict[str, Any]) -> tuple[str, str]:
    if estimate["value"] is None:
        return "n/a", estimate["reason"]
    if estimate["low"] is None:
        return f"{estimate['value']:.3f}", estimate.get("reason", "")
    return f"{estimate['value']:.3f}", f"{estimate['low']:.3f} to {estimate['high']:.3f}"
