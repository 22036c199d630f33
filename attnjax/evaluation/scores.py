"""Runs a model over records, and measures it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from attnjax.data.images.store import ImageStore
from attnjax.data.records import Record
from attnjax.inference.predictor import Predictor
from attnjax.metrics import classification, intervals, localization
from attnjax.metrics.calibration import soften
from attnjax.metrics.classification import Metric
from attnjax.runtime import console


@dataclass(frozen=True)
class Assessment:
    """What a model said of each record. Maps are measured as they stream by, and not kept."""

    records: list[Record]
    labels: np.ndarray
    probabilities: np.ndarray
    branches: Mapping[str, np.ndarray]  # Empty for a model with one.
    peaks: np.ndarray  # [images, 2]: the row and column where attention is strongest.
    per_image: Mapping[str, np.ndarray]  # NaN where a measure does not apply.


def assess(model: Predictor, records: Sequence[Record], store: ImageStore) -> Assessment:
    records = sorted(records, key=lambda record: record.identity)
    per_image = {key: np.full(len(records), np.nan) for key in localization.KEYS}
    probabilities, branches, peaks = [], [], []
    stream = model.score(enumerate(map(store.image, records)))
    for row, scored in console.track(stream, len(records), "Evaluating"):
        probabilities.append(scored.probabilities)
        branches.append(scored.branches)
        peaks.append(divmod(int(scored.attention.argmax()), store.size))
        if records[row].is_localized:
            lesion = store.mask(records[row]) > 0
            for key, value in localization.localization(scored.attention, lesion).items():
                per_image[key][row] = value
    names = branches[0] if len(branches[0]) > 1 else ()
    return Assessment(
        records,
        np.array([model.task.classes.index(record.label) for record in records]),
        np.array(probabilities),
        {name: np.array([row[name] for row in branches]) for name in names},
        np.array(peaks),
        per_image,
    )


def summary(result: Assessment, model: Predictor) -> dict[str, intervals.Estimate]:
    """One split's part of metrics.json."""
    records, task = result.records, model.task
    threshold = task.threshold if task.negative_classes else None
    return estimates(result, model, np.arange(len(records))) | {
        "images": intervals.exact(len(records)),
        "groups": intervals.exact(len({record.cluster for record in records})),
        "images_with_boxes": intervals.exact(sum(record.is_localized for record in records)),
        "temperature": intervals.exact(model.temperature, model.unfitted.get("temperature")),
        "threshold": intervals.exact(threshold, model.unfitted.get("threshold")),
    }


def estimates(
    result: Assessment, model: Predictor, rows: np.ndarray
) -> dict[str, intervals.Estimate]:
    """Every metric on these rows, with its interval."""
    labels, task = result.labels[rows], model.task

    def measure(weights: np.ndarray) -> dict[str, Metric]:
        metrics = classification.classification(labels, result.probabilities[rows], weights, task)
        for key, values in result.per_image.items():
            metrics[key] = classification.mean(
                values[rows], weights, "no image has a box or a mask"
            )
        for name, probabilities in result.branches.items():
            # The threshold was fitted on the softened mean, so a branch is softened alike.
            own = classification.classification(
                labels, soften(probabilities[rows], model.temperature), weights, task
            )
            metrics |= {f"branch/{name}/{key}": metric for key, metric in own.items()}
        return metrics

    return intervals.estimate(
        measure, labels, np.array([result.records[row].cluster for row in rows])
    )


def confusion_rows(result: Assessment, model: Predictor) -> list[dict[str, Any]]:
    return [
        {"branch": branch, "label": label}
        | {f"predicted_{name}": int(n) for name, n in zip(model.task.classes, row, strict=True)}
        for branch, probabilities in {"all": result.probabilities, **result.branches}.items()
        for label, row in zip(
            model.task.classes,
            classification.confusion_matrix(result.labels, probabilities),
            strict=True,
        )
    ]


def prediction_rows(result: Assessment, model: Predictor) -> list[dict[str, object]]:
    rows = [
        {"image": record.name, "label": record.label, **model.columns(probabilities)}
        for record, probabilities in zip(result.records, result.probabilities, strict=True)
    ]
    return sorted(rows, key=lambda row: row["image"])
