"""Answers "Do I need more cases?", from one split of metrics.json."""

import re
from typing import Any

from attnjax.decisions.labels import Labels
from attnjax.errors import listed
from attnjax.evaluation import events
from attnjax.report.headlines import Found, cases, signed

_PROPORTIONS = {"sensitivity": "sensitivity", "specificity": "specificity"}


def curve_rows(cv: Found) -> list[dict[str, Any]]:
    """learning_curve.csv: a row for each share of the training groups."""
    rows: dict[str, dict[str, Any]] = {}
    for key, found in cv.items():
        if match := re.fullmatch("learning_curve/([^/]+)/(.+)", key):
            share, name = match.groups()
            row = rows.setdefault(share, {"share": float(share)})
            row[name] = found["value"]
            if name.endswith("auc"):
                row |= {f"{name}_low": found["low"], f"{name}_high": found["high"]}
    return list(rows.values())


def curve_metric(cv: Found, labels: Labels) -> tuple[str, str] | None:
    """The key that the curve shows, and its title. None if there is no curve."""
    key = "auc"
    title = "mean AUC" if labels.findings or len(labels.classes) > 2 else "AUC"
    if labels.kind == "classes" and (event := events.severe(labels)):
        key = "severe/auc"
        title = f"AUC for {event.name}"
    rows = curve_rows(cv)
    return (key, title) if rows and all(row[key] is not None for row in rows) else None


def sentences(quoted: Found, cv: Found, labels: Labels, folds: int = 0) -> list[str]:
    said = [of_curve(cv, labels), of_rule_out(quoted, labels, folds), of_a_test(quoted, labels)]
    return [sentence for sentence in said if sentence]


def of_curve(cv: Found, labels: Labels) -> str:
    if not (metric := curve_metric(cv, labels)):
        return ""
    key, title = metric
    quarter, half, whole = (row[key] for row in curve_rows(cv))
    gain = cv[f"learning_curve/1/gain/{key}"]
    verdict = "which does not show whether more cases would help"
    if gain["low"] is not None and gain["low"] > 0:
        verdict = "so more cases will probably help"
    elif gain["high"] is not None and gain["high"] < 0.01:
        verdict = "so more cases will probably add little to the heads"
    alone = " from the image alone" * ("image_only/auc" in cv)
    return (
        f"Out of fold, the {title}{alone} is {quarter:.3f} with a quarter of the training groups, "
        f"{half:.3f} with half and {whole:.3f} with all. The last doubling changed it by "
        f"{signed(gain, 3)}, {verdict}."
    )


def of_rule_out(found: Found, labels: Labels, folds: int = 0) -> str:
    """`folds` is given where out-of-fold decisions are reported."""
    if "planning/severe_cases_needed" not in found:
        return ""
    needed = found["planning/severe_cases_needed"]["value"]
    names = {listed(labels.severe_classes, "or"): ""}
    if labels.findings:
        names = {name: f"/{name}" for name in labels.severe_classes}
    said = []
    for name, suffix in names.items():
        count = found[f"planning/severe_cases{suffix}"]["value"]
        lacking = found[f"planning/severe_cases_lacking{suffix}"]["value"]
        outcome = f"so it lacks {lacking}" if lacking else "so it lacks none"
        said.append(
            f"To promise its share of misses in cases like its own, the threshold for ruling out "
            f"{'grade ' * (labels.kind == 'grades')}{name} needs {needed} independent severe "
            f"cases. It was fitted on {count}, {outcome}."
        )
        if folds and not lacking and (of_a_fold := count * (folds - 1) // folds) < needed:
            said.append(
                f"A fold's model had only about {of_a_fold}, so out-of-fold decisions can be more "
                "cautious than the final model's."
            )
    return " ".join(said)


def of_a_test(found: Found, labels: Labels) -> str:
    needs = []
    for key, title in {"auc": _planned_auc(labels), **_PROPORTIONS}.items():
        if count := found.get(f"planning/test_cases/{key}"):
            assumed = found[f"planning/assumed/{key}"]["value"]
            needs.append(f"{count['value']:,} for the {title} (if it is {assumed:.2f})")
    if not needs:
        return ""
    return (
        f"For a 95% interval {found['planning/width']['value']:g} wide, a new test with the same "
        f"mix of classes needs this many {cases(found)[1]}, each of another patient: "
        f"{listed(needs)}. No figure above 0.95 is assumed."
    )


def _planned_auc(labels: Labels) -> str:
    if event := events.ruled_out(labels):
        return f"AUC for {event.name}"
    return "mean AUC" if labels.findings or len(labels.classes) > 2 else "AUC"
