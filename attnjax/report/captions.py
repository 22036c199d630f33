"""Each chart's caption, for the report and for a manuscript."""

from collections.abc import Mapping

from attnjax.evaluation import events
from attnjax.evaluation.results import Results
from attnjax.report import paper_tables, sizing, tables


def captions(results: Results) -> dict[str, str]:
    """By the chart's name. Some are of charts that this report does not have."""
    labels = results.labels
    cases = paper_tables.scored(results)
    predicted = "median grade" if labels.kind == "grades" else "likeliest class"
    event = events.foremost(labels)
    found = {
        "roc": _roc(results, cases),
        "precision_recall": f"Precision against recall in {cases}. Nearer the top right is better.",
        "confusion": (
            f"The {predicted} against the label in {cases}. Right answers lie on the diagonal. "
            "Sensitivity and specificity go by thresholds instead."
        ),
        "reliability": _calibration(results, cases),
        "decision_curve": (
            f"Decision curve for {event and event.name} in {cases}, at their prevalence. The model "
            "helps where its line is highest."
        ),
        "rule_out": (
            f"The trade between missing and clearing in {cases}. The dot marks the decisions. To "
            "its left, the cleared cases with the highest risk are held back; to its right, the "
            "others with the lowest risk are cleared too."
        ),
        "review": (
            f"The error that is left as more of {cases} go to review. The dot marks the decisions. "
            "Up to it, the curve takes the model's own reviews, and after it the least confident "
            "of the rest."
        ),
        "learning_curve": _learning_curve(results),
        "bland_altman": (
            "Bland–Altman plot of the longest diameters, for the lesions that were found. The "
            "dashed limits lie 1.96 standard deviations from the mean difference."
        ),
        "labels_needed": (
            "Accuracy against the number of labels. If it is still rising, more labels will help."
        ),
        "training_loss": "Losses by epoch.",
        "training_validation": "Validation scores by epoch.",
    }
    for number, reader in enumerate(results.readers, start=1):
        found[f"reader_{number}"] = (
            f"ROC curves of the model and of the grades in {reader.column}, on the same "
            f"{len(reader.rows)} {results.unit}. Nearer the top left is better."
        )
        if len(reader.by_grade()) < len(reader.order):
            found[f"reader_{number}"] += " Rare grades are joined in the curve, but not in the AUC."
    return found


def markdown(drawn: Mapping[str, str]) -> str:
    parts = (f"**{name}.pdf**: {tables.as_text(caption)}" for name, caption in drawn.items())
    return "\n\n".join(["# Captions", *parts]) + "\n"


def _roc(results: Results, cases: str) -> str:
    labels = results.labels
    is_binary = len(labels.classes) == 2 and not labels.findings
    said = (
        f"ROC curve in {cases}, with its AUC and 95% interval."
        if is_binary
        else f"ROC curves in {cases}, each with its AUC."
    )
    said += " The dotted line is chance."
    if results.metrics["sensitivity"]["value"] is None:
        return said
    said += " The dot marks the decisions."
    if results.split == "cv":
        return f"{said} It can lie off the curve, since each fold had its own threshold."
    return f"{said} It can lie off the curve, since more than one score goes into a decision."


def _calibration(results: Results, cases: str) -> str:
    if event := events.calibrated(results.labels):
        return (
            f"Calibration: the observed against the predicted risk of {event.name} in {cases}. "
            "Each dot is a bin of about the same number of cases, with its 95% interval. On the "
            "dotted line, a risk can be taken at face value."
        )
    return (
        f"Reliability in {cases}. On the dotted line, confidence can be taken at face value. "
        f"Larger dots hold more {'answers' if results.labels.findings else results.unit}."
    )


def _learning_curve(results: Results) -> str:
    metric = sizing.curve_metric(results.cv, results.labels)
    alone = " from the image alone" * bool(results.inputs)
    return (
        f"Learning curve: the out-of-fold {metric and metric[1]}{alone}, with its 95% interval, "
        "when each fold's regressions learn from a quarter, a half and all of its training groups."
    )
