"""The split `cv`: each image as scored by the fold's model that never saw it."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np

from attnjax.data.folds import Folds
from attnjax.data.images.store import ImageStore
from attnjax.data.records import Record
from attnjax.evaluation import scores
from attnjax.evaluation.scores import Assessment
from attnjax.evaluation.subgroups import subgroup_rows
from attnjax.inference.predictor import HeldOut, Predictor
from attnjax.metrics.intervals import Estimate
from attnjax.report.results import CrossValidated, Suspect
from attnjax.runtime import storage

_MOST_SUSPECTS = 12


def pooled(model: Predictor, held_out: HeldOut, store: ImageStore) -> Assessment:
    """Every fold's predictions together, with `model`'s temperature and summaries."""
    fitted = {name: getattr(model, name) for name in ("temperature", "familiarity", "targets")}
    parts = [
        scores.assess(dataclasses.replace(own, **fitted), records, store)
        for own, records in held_out
    ]
    arrays = jax.tree.map(lambda *each: np.concatenate(each), *map(_arrays, parts))
    joined = Assessment([record for part in parts for record in part.records], *arrays)
    return restricted(joined, joined.records)


def restricted(result: Assessment, records: Sequence[Record]) -> Assessment:
    """The rows of these records, in the order that `assess` would give them."""
    places = {record.name: row for row, record in enumerate(result.records)}
    rows = [places[record.name] for record in sorted(records, key=lambda record: record.identity)]
    arrays = jax.tree.map(lambda array: array[rows], _arrays(result))
    return Assessment([result.records[row] for row in rows], *arrays)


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
            mask=store.mask(record) if record.masks else None,
        )
        for row in wrong[:_MOST_SUSPECTS]
    ]


def _arrays(result: Assessment) -> list[object]:
    return [value for name, value in vars(result).items() if name != "records"]
