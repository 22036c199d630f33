"""The table of scores as rows of the CSV files, which are for people."""

from typing import Any

import numpy as np

from attnjax.data.columns.cells import cell
from attnjax.data.images import pixel_size
from attnjax.decisions import rule
from attnjax.evaluation.scores import Scores
from attnjax.metrics.classification import confusion_matrix
from attnjax.model import batching
from attnjax.model.core import Model


def predictions(scores: Scores, model: Model) -> list[dict[str, Any]]:
    has_lesion = scores.decisions.has_lesion
    rows = []
    for place, record in enumerate(scores.records):
        row: dict[str, Any] = {"image": record.name, "group": record.group, "label": record.label}
        row |= model.cells(scores.decision(place), batching.rows(scores.targets, place))
        row |= {f"target/{t.column}/label": cell(record.metadata, t.column) for t in model.targets}
        for key in ("diameter_px", "diameter_mm") if scores.sizes else ():
            size = scores.sizes[key][place]
            row[key] = float(size) if has_lesion[place] and np.isfinite(size) else None
        if scores.sizes:
            row["size_note"] = pixel_size.of_record(record).note if has_lesion[place] else ""
        rows.append(row)
    return sorted(rows, key=lambda row: row["image"])


def groups(scores: Scores) -> list[dict[str, Any]]:
    pooled = scores.by_patient()
    if not pooled:
        return []
    table, counts = pooled
    rows = [
        {"group": record.group or record.name, "images": counts[place], "label": record.label}
        | rule.cells(table.labels, table.decision(place))
        for place, record in enumerate(table.records)
    ]
    return sorted(rows, key=lambda row: row["group"])


def confusion(scores: Scores) -> list[dict[str, Any]]:
    classes = scores.labels.classes
    branches = scores.reading.branches if len(scores.reading.branches) > 1 else {}
    return [
        {"branch": branch, "label": label}
        | {f"predicted_{name}": int(count) for name, count in zip(classes, row, strict=True)}
        for branch, probabilities in {"all": scores.probabilities, **branches}.items()
        for label, row in zip(classes, confusion_matrix(scores.truth, probabilities), strict=True)
    ]
