"""What a journal asks for: the main tables, and a card that describes the model."""

from collections.abc import Mapping
from typing import Any

import attnjax
from attnjax.errors import listed
from attnjax.evaluation.results import Results
from attnjax.report import headlines, methods, tables
from attnjax.report.tables import Table
from attnjax.report.titles import GRADE_TITLES, OTHER_TITLES, SEVERE_TITLES, TITLES

_MAIN = ("accuracy", "balanced_accuracy", "auc", "sensitivity", "specificity", "pointing")
_OF_OUTLINES = ("dice", "box_dice", "diameter_error")


def main_tables(results: Results) -> dict[str, Table]:
    """By their captions."""
    kind = "synthetic " * results.synthetic
    note = " Rare values, and counts from which they follow, are withheld." * results.shareable
    found = {
        f"Characteristics of the {kind}data, by split.{note}": results.characteristics,
        f"Results on the {kind}{results.split} split, with 95% intervals.": _scores(results),
    }
    if results.labels.findings:
        of_each = headlines.by_finding(results.metrics, results.labels)
        found["Each finding at its own threshold, with 95% intervals."] = of_each
    if results.by_size:
        found["Severe lesions that were found, by their longest diameter."] = by_size(results)
    if results.readers:
        found["The model against the readers, with 95% intervals."] = _readers(results)
    return found


def by_size(results: Results) -> Table:
    header = ["Diameter", "Lesions", "Not missed", "Sensitivity", "Named as severe"]
    return [header] + [
        [row.band, str(row.lesions), str(row.found), _cell(row.sensitivity), str(row.named)]
        for row in results.by_size
    ]


def model_card(results: Results) -> str:
    labels = results.labels
    text = tables.as_text
    kind = "synthetic " * results.synthetic
    metrics = results.metrics
    purpose = headlines.purpose(labels, f"{kind}{results.unit}")
    if labels.severe_classes:
        purpose += (
            f" It is meant to rule out {listed(labels.severe_classes)}. Where it cannot, it names "
            "that class or sends the image to a person for review."
        )
    figures = [*headlines.headline(metrics, labels), *headlines.against_readers(metrics)]
    limits = [
        "It is research software, and not a medical device. It must not decide a patient's care.",
        "The figures hold for images like those that it was scored on. Test it at each new site.",
        "It knows no other condition than those that are named above.",
        *(["Its outlines are rough, since they are cut from its attention map."] * results.rough),
        *(
            f"The threshold for ruling out was {r}."
            for r in [metrics["rule_out"].get("reason")]
            if r
        ),
        *(notice.message for notice in results.notices if notice.severity != "info"),
    ]
    licences = (
        f"The code of attnjax is under the MIT licence. {results.licence} The terms of the "
        "training images may bind the model too."
    )
    data, scores = list(main_tables(results).items())[:2]
    parts = [
        f"# Model card\n\nWritten by attnjax {attnjax.__version__}.",
        f"## Purpose\n\n{text(purpose)}",
        f"## Data and method\n\n{text(methods.paragraph(results))}\n\n{tables.markdown(*data)}",
        f"## Figures\n\n{text(' '.join(figures))}\n\n{tables.markdown(*scores)}",
        "## Limits\n\n" + "\n".join(f"- {text(limit)}" for limit in limits),
        f"## Licences\n\n{text(licences)}\n",
    ]
    return "\n\n".join(parts)


def _scores(results: Results) -> Table:
    titles = {key: title for key, (title, _) in (GRADE_TITLES | SEVERE_TITLES).items()}
    titles |= {key: (TITLES | OTHER_TITLES)[key][0] for key in (*_MAIN, *_OF_OUTLINES)}
    # Called a sensitivity, it would seem to contradict the missed cases, which follow the decision.
    labels = results.labels
    if labels.kind == "classes":
        titles |= {f"recall/{c}": f"Recall of {c}, as the likeliest class" for c in labels.classes}
    if labels.kind == "grades":
        titles |= {f"auc/at_least/{c}": f"ROC AUC for {c} or worse" for c in labels.classes}
    unit = results.unit.removesuffix("s")
    columns = {f"By {unit}": (results.metrics, "")}
    if "per_group/images" in results.metrics:
        columns["By patient or video"] = results.metrics, "per_group/"
    if results.cross_validated:
        columns[f"Cross-validation, by {unit}"] = results.cross_validated.metrics, ""
    counts = [
        "Number",
        *(
            str(found.get(f"{at}exams", found[f"{at}images"])["value"])
            for found, at in columns.values()
        ),
    ]
    rows = (
        [title, *(_cell(found.get(prefix + key)) for found, prefix in columns.values())]
        for key, title in titles.items()
    )
    return [["", *columns], counts, *(row for row in rows if any(row[1:]))]


def _readers(results: Results) -> Table:
    keys = ("auc", "model_auc", "difference", "sensitivity", "specificity")
    header = ["Reader", "Images", "Reader's AUC", "Model's AUC", "Difference"]
    return [[*header, "Reader's sensitivity", "Reader's specificity"]] + [
        [each.column, str(len(each.rows))]
        + [_cell(results.metrics[f"reader/{each.column}/{key}"]) for key in keys]
        for each in results.readers
    ]


def _cell(estimate: Mapping[str, Any] | None) -> str:
    if not estimate or estimate["value"] is None:
        return ""
    if estimate["low"] is None:
        return f"{estimate['value']:.3f}"
    return "{value:.3f} ({low:.3f} to {high:.3f})".format(**estimate)
