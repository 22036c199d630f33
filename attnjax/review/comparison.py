"""Before and after a retraining: the same images, against the same labels, with intervals."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from attnjax.data.records import Record, first_images, units
from attnjax.errors import listed
from attnjax.metrics.intervals import Estimate
from attnjax.model.core import Model
from attnjax.report.titles import ALL_TITLES, GRADE_TITLES
from attnjax.runtime import storage

FORMAT_VERSION = 1
_FILE = "comparison.json"
_SHOWN = (
    *GRADE_TITLES,
    "severe/missed",
    "severe/specificity",
    "review",
    "pointing",
    "accuracy",
    "balanced_accuracy",
    "auc",
    "sensitivity",
    "specificity",
)
_LOSSES = ("severe/missed", "review", "grade_error")


class Comparison(NamedTuple):
    base: str  # The name of the model before; empty for the one that is served.
    is_adapted: bool
    time: str
    notes: list[str]  # What was done, and on which images it is measured.
    rows: list[dict[str, Any]]


def rows(metrics: dict[str, Estimate]) -> list[dict[str, Any]]:
    """From one split's metrics, with those that `summary.compared` adds."""
    return [
        {
            "title": ALL_TITLES[key][0],
            "meaning": ALL_TITLES[key][1],
            "before": metrics[f"against/{key}"],
            "after": metrics[key],
            "change": metrics[f"difference/{key}"],
            "verdict": _verdict(metrics[f"difference/{key}"], lower_is_better=key in _LOSSES),
        }
        for key in _SHOWN
        if key in metrics and metrics[key]["value"] is not None
    ]


def decisions(
    metrics: dict[str, Estimate], before: Model, after: Model, records: Sequence[Record]
) -> list[str]:
    """What leads a comparison: how the decisions changed, and how their thresholds moved."""

    def change(key: str, total: int) -> str:
        then = round(total * (metrics[f"against/{key}"]["value"] or 0))
        now = round(total * (metrics[key]["value"] or 0))
        return f"{now} of {total}, against {then} before."

    labels = [record.label for record in first_images(records)]
    unit = units(records)
    severe_classes = after.labels.severe_classes
    severe = int(after.labels.is_severe[after.labels.indices(labels)].sum())
    counts = []
    if severe:
        counts.append(
            f"Missed {listed(severe_classes, 'or')} {unit}: {change('severe/missed', severe)}"
        )
        counts.append(f"Others cleared: {change('severe/specificity', len(labels) - severe)}")
    counts.append(f"Sent to review: {change('review', len(labels))}")
    moves = []
    if after.policy.rules_out:
        purpose = f"for clearing an {unit.removesuffix('s')}"
        moves.append(_move(purpose, before.policy.rule_out, after.policy.rule_out))
    if after.labels.negative_classes and not after.labels.findings:
        moves.append(_move("for a finding", before.policy.threshold, after.policy.threshold))
    return [text for text in map(" ".join, (counts, moves)) if text]


def write(comparison: Comparison, workdir: Path) -> None:
    storage.write_versioned(workdir / _FILE, comparison._asdict(), FORMAT_VERSION)


def read_all(folder: Path) -> dict[str, Comparison]:
    """Of the finished runs in a review's folder, by name, the newest first."""
    found = {
        file.parent.name: Comparison(**storage.read_versioned(file, FORMAT_VERSION))
        for file in folder.glob(f"*/{_FILE}")
    }
    return dict(sorted(found.items(), key=lambda item: (item[1].time, item[0]), reverse=True))


def _move(purpose: str, before: float, after: float) -> str:
    if round(before, 3) == round(after, 3):
        return f"The threshold {purpose} stays at {after:.3f}."
    return f"The threshold {purpose} moved from {before:.3f} to {after:.3f}."


def _verdict(change: Estimate, *, lower_is_better: bool) -> str:
    if (change["low"] or 0) > 0:
        return "worse" if lower_is_better else "better"
    if (change["high"] or 0) < 0:
        return "better" if lower_is_better else "worse"
    return "no clear change" if change["value"] else "the same"
