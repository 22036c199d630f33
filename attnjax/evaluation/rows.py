"""The table of scores as rows of the CSV files, which are for people."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from attnjax.data.columns.cells import cell
from attnjax.data.images import pixel_size
from attnjax.decisions import rule
from attnjax.evaluation.scores import Scores
from attnjax.metrics.classification import confusion_matrix
from attnjax.model import batching
from attnjax.model.core import Model


def exams(scores: Scores, model: Model) -> list[dict[str, Any]]:
    """Empty unless some exam has several images."""
    if not scores.images:
        return []
    counts = Counter(record.exam_name for record in scores.images.records)
    rows = [
        {
            "exam": record.exam_name,
            "images": counts[record.exam_name],
            "key_image": row.pop("image"),
        }
        | row
        for record, row in zip(scores.records, _rows(scores, model), strict=True)
    ]
    return sorted(rows, key=lambda row: row["exam"])


def predictions(scores: Scores, model: Model) -> list[dict[str, Any]]:
    """A row for each image."""
    if not scores.images:
        return sorted(_rows(scores, model), key=lambda row: row["image"])
    pairs = zip(scores.images.records, _rows(scores.images, model), strict=True)
    in_order = sorted(pairs, key=lambda pair: (pair[0].exam_name, pair[0].place))
    return [{"image": record.name, "exam": record.exam_name} | row for record, row in in_order]


def _rows(scores: Scores, model: Model) -> list[dict[str, Any]]:
    is_slice = scores.peaks is None  # Its sizes are zero already, where it has no outline.
    has_lesion = scores.decisions.has_lesion | is_slice
    rows = []
    for place, record in enumerate(scores.records):
        row: dict[str, Any] = {"image": record.name, "group": record.group, "label": record.label}
        row |= model.cells(scores.decision(place), batching.rows(scores.targets, place))
        row |= {f"target/{t.column}/label": cell(record.metadata, t.column) for t in model.targets}
        for key in ("diameter_px", "diameter_mm") if scores.sizes else ():
            size = scores.sizes[key][place]
            row[key] = float(size) if has_lesion[place] and size > 0 else None
        if scores.sizes:
            row["size_note"] = pixel_size.of_record(record).note if has_lesion[place] else ""
        rows.append(row)
    return rows


def groups(scores: Scores) -> list[dict[str, Any]]:
    pooled = scores.by_patient()
    if not pooled:
        return []
    table, counts = pooled
    rows = [
        {"group": record.group or record.exam_name, "images": counts[place], "label": record.label}
        | rule.cells(table.labels, table.decision(place))
        for place, record in enumerate(table.records)
    ]
    return sorted(rows, key=lambda row: row["group"])


def confusion(scores: Scores) -> list[dict[str, Any]]:
    """For each branch or, if there are several findings, for each of those."""
    labels = scores.labels
    if not labels.findings:
        branches = scores.reading.branches if len(scores.reading.branches) > 1 else {}
        return [
            {"branch": branch} | row
            for branch, probabilities in {"all": scores.probabilities, **branches}.items()
            for row in _counted(labels.classes, scores.truth, labels.predicted(probabilities))
        ]
    found = scores.decisions.by_finding.T == 1
    return [
        {"finding": name} | row
        for name, truth, called in zip(labels.findings, scores.answers.T, found, strict=True)
        for row in _counted(("no", "yes"), truth[truth >= 0], called[truth >= 0])
    ]


def _counted(
    classes: Sequence[str], truth: np.ndarray, predicted: np.ndarray
) -> list[dict[str, Any]]:
    return [
        {"label": label} | {f"predicted_{c}": int(n) for c, n in zip(classes, row, strict=True)}
        for label, row in zip(
            classes, confusion_matrix(truth, predicted, len(classes)), strict=True
        )
    ]
