"""The split `cv`: each image as scored by the fold's model that never saw it."""

import dataclasses
from pathlib import Path

import numpy as np

from attnjax.data.images.store import ImageStore
from attnjax.data.splitting.folds import Folds
from attnjax.evaluation import scores
from attnjax.evaluation.results import CrossValidated, Suspect
from attnjax.evaluation.scores import Assessment
from attnjax.evaluation.subgroups import subgroup_rows
from attnjax.metrics.intervals import Estimate
from attnjax.model.predictor import HeldOut, Predictor
from attnjax.runtime import storage

_MOST_SUSPECTS = 12


def pooled(held_out: HeldOut, store: ImageStore) -> Assessment:
    """Every fold's scores together, each with the cuts that its own model fitted."""
    tables = []
    for model, records in held_out:
        names = (
            "threshold",
            "review_below",
            "rule_out",
            "group_share",
            "group_threshold",
            "group_rule_out",
        )
        cuts = {name: np.full(len(records), getattr(model.task, name)) for name in names}
        table = scores.assess(model, records, store, with_outlines=False)
        tables.append(dataclasses.replace(table, cuts=cuts))
    table = Assessment.joined(tables)
    return table.restricted(table.records)


def write_cross_validation(
    result: Assessment,
    metrics: dict[str, Estimate],
    folds: Folds,
    model: Predictor,
    store: ImageStore,
    out: Path,
) -> CrossValidated:
    """Writes its tables, and returns its part of the report."""
    fold_names = {record.name: name for name, part in folds.parts.items() for record in part}
    pointing = {
        record.name: None if np.isnan(hit) else int(hit)
        for record, hit in zip(result.records, result.per_image["pointing"], strict=True)
    }
    rows = [
        row | {"fold": fold_names[str(row["image"])], "pointing": pointing[str(row["image"])]}
        for row in scores.prediction_rows(result, model)
    ]
    storage.write_csv(out / "cv_predictions.csv", rows)
    held_out = []
    if folds.column:
        values = [fold_names[record.name] for record in result.records]
        held_out = subgroup_rows(result, model, folds.column, values)
        storage.write_csv(out / "cv_subgroups.csv", held_out)
    return CrossValidated(metrics, len(folds), held_out, _suspects(result, model, store))


def _suspects(result: Assessment, model: Predictor, store: ImageStore) -> list[Suspect]:
    """The wrong predictions that leave their label the least probability."""
    of_label = result.probabilities[np.arange(len(result.labels)), result.labels]
    predicted = result.probabilities.argmax(axis=1)
    wrong = [row for row in np.argsort(of_label) if predicted[row] != result.labels[row]]
    return [
        Suspect(
            record=(record := result.records[row]),
            predicted=model.task.classes[predicted[row]],
            confidence=float(result.probabilities[row].max()),
            picture=store.picture(record),
            mask=store.outline(record),
        )
        for row in wrong[:_MOST_SUSPECTS]
    ]
