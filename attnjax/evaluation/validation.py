"""What held-out images decide: each epoch's scores, the calibration and the limits of doubt."""

import dataclasses
from typing import NamedTuple

import jax
import numpy as np

from attnjax.data.images.store import ImageStore
from attnjax.data.records import Record
from attnjax.data.targets import BLANK, Target
from attnjax.inference import familiarity
from attnjax.inference.predictor import HeldOut, Predictor, stacked
from attnjax.metrics import calibration, classification
from attnjax.runtime import hosts

_EPOCH_KEYS = ("loss", "accuracy", "balanced_accuracy", "auc")


class Predictions(NamedTuple):
    records: list[Record]
    labels: np.ndarray
    folds: np.ndarray
    probabilities: np.ndarray
    vectors: list[dict[str, np.ndarray]]
    targets: list[dict[str, np.ndarray]]


def epoch_scores(held_out: HeldOut, store: ImageStore) -> dict[str, float | None]:
    """Every process must call it, and all get the same answer."""
    if not any(records for _, records in held_out):
        return {}
    # Each process fills in its own rows, so the sum holds every image exactly once.
    said = predictions(held_out, store, jax.process_index(), jax.process_count())
    probabilities, weights = hosts.total(said.probabilities), np.ones((1, len(said.labels)))
    metrics = classification.classification(
        said.labels, probabilities, weights, held_out[0][0].task
    )
    values = {key: float(metrics[key].values[0]) for key in _EPOCH_KEYS}
    return {key: value if np.isfinite(value) else None for key, value in values.items()}


def calibrated(model: Predictor, held_out: HeldOut, store: ImageStore) -> Predictor:
    """The model with all that is fitted on held-out predictions."""
    records, truth, folds, probabilities, vectors, further = predictions(held_out, store)
    temperature = calibration.fit_temperature(truth, probabilities)
    unfitted = {"temperature": temperature.reason} if temperature.reason else {}
    model = dataclasses.replace(model, temperature=temperature.value, unfitted=unfitted)
    if len(held_out) > 1:
        summaries = familiarity.summarise(stacked(vectors), folds)
        model = dataclasses.replace(model, familiarity=summaries)
    targets = (_calibrated(t, records, stacked(further)[t.column]) for t in model.targets)
    model = dataclasses.replace(model, targets=tuple(targets))
    groups = np.array([record.cluster for record in records]) if len(held_out) > 1 else None
    return _with_cuts(model, truth, calibration.soften(probabilities, temperature.value), groups)


def _with_cuts(
    model: Predictor, truth: np.ndarray, probabilities: np.ndarray, groups: np.ndarray | None
) -> Predictor:
    """The model with a threshold and a band of close calls, from calibrated probabilities."""
    sensitivity, error = model.goals
    threshold = calibration.fit_threshold(truth, probabilities, model.task, sensitivity)
    if groups is not None and not (sensitivity or threshold.reason):
        threshold = calibration.unless_few_groups(threshold, model.task.is_finding[truth], groups)
    task = model.task._replace(threshold=threshold.value)
    band = calibration.fit_review_band(truth, probabilities, task, error)
    reasons = {**model.unfitted, "threshold": threshold.reason, "review_below": band.reason}
    return dataclasses.replace(
        model,
        task=task._replace(review_below=band.value),
        unfitted={name: reason for name, reason in reasons.items() if reason},
    )


def predictions(
    held_out: HeldOut, store: ImageStore, first: int = 0, stride: int = 1
) -> Predictions:
    """Only every `stride`-th record is scored. The others' probabilities are zeros."""
    ordered = [sorted(records, key=lambda record: record.identity) for _, records in held_out]
    records, classes = [r for part in ordered for r in part], held_out[0][0].task.classes
    folds = np.repeat(np.arange(len(ordered)), list(map(len, ordered)))
    probabilities, vectors, targets = np.zeros((len(records), len(classes))), [], []
    for fold, (model, _) in enumerate(held_out):
        rows = np.flatnonzero(folds == fold)[first::stride]
        images = ((row, store.image(records[row])) for row in rows)
        for row, scored in model.score(images, lambda row: records[row].metadata):
            probabilities[row] = scored.probabilities
            vectors.append(scored.vectors)
            targets.append(scored.targets)
    labels = np.array([classes.index(record.label) for record in records], int)
    return Predictions(records, labels, folds, probabilities, vectors, targets)


def _calibrated(target: Target, records: list[Record], probabilities: np.ndarray) -> Target:
    known = (labels := target.labels(records)) != BLANK
    temperature = calibration.fit_temperature(labels[known], probabilities[known]).value
    softened = calibration.soften(probabilities[known], temperature)
    task = classification.Task(target.classes, target.negative_classes)
    threshold = calibration.fit_threshold(labels[known], softened, task).value
    return target._replace(temperature=temperature, threshold=threshold)
