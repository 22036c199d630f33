"""What held-out images decide: each epoch's scores, the calibration and the limits of doubt."""

import dataclasses

import jax
import numpy as np

from attnjax.data.images.store import ImageStore
from attnjax.inference import familiarity
from attnjax.inference.predictor import HeldOut, Predictor, stacked
from attnjax.metrics import calibration, classification
from attnjax.runtime import hosts

_EPOCH_KEYS = ("loss", "accuracy", "balanced_accuracy", "auc")


def epoch_scores(held_out: HeldOut, store: ImageStore) -> dict[str, float | None]:
    """Every process must call it, and all get the same answer."""
    if not any(records for _, records in held_out):
        return {}
    # Each process fills in its own rows, so the sum holds every image exactly once.
    truth, own, _ = _scored(held_out, store, jax.process_index(), jax.process_count())
    weights = np.ones((1, len(truth)))
    metrics = classification.classification(truth, hosts.total(own), weights, held_out[0][0].task)
    values = {key: float(metrics[key].values[0]) for key in _EPOCH_KEYS}
    return {key: value if np.isfinite(value) else None for key, value in values.items()}


def calibrated(model: Predictor, held_out: HeldOut, store: ImageStore) -> Predictor:
    """The model with all that is fitted on held-out predictions."""
    truth, probabilities, vectors = _scored(held_out, store)
    temperature = calibration.fit_temperature(truth, probabilities)
    unfitted = {"temperature": temperature.reason} if temperature.reason else {}
    model = dataclasses.replace(model, temperature=temperature.value, unfitted=unfitted)
    if len(held_out) > 1:
        folds = np.repeat(np.arange(len(held_out)), [len(records) for _, records in held_out])
        summaries = familiarity.summarise(stacked(vectors), folds)
        model = dataclasses.replace(model, familiarity=summaries)
    return with_cuts(model, truth, calibration.soften(probabilities, temperature.value))


def with_cuts(
    model: Predictor, truth: np.ndarray, probabilities: np.ndarray, slack: float = 0
) -> Predictor:
    """The model with a threshold and a band of close calls, from calibrated probabilities."""
    sensitivity, error = model.goals
    threshold = calibration.fit_threshold(truth, probabilities, model.task, sensitivity, slack)
    task = model.task._replace(threshold=threshold.value)
    band = calibration.fit_review_band(truth, probabilities, task, error)
    reasons = {**model.unfitted, "threshold": threshold.reason, "review_below": band.reason}
    return dataclasses.replace(
        model,
        task=task._replace(review_below=band.value),
        unfitted={name: reason for name, reason in reasons.items() if reason},
    )


def _scored(
    held_out: HeldOut, store: ImageStore, first: int = 0, stride: int = 1
) -> tuple[np.ndarray, np.ndarray, list[dict[str, np.ndarray]]]:
    """Every record's class index; and for every `stride`-th its probabilities, else zeros, and
    its vectors.
    """
    truth, parts, vectors = [], [], []
    for model, records in held_out:
        classes, ordered = model.task.classes, sorted(records, key=lambda record: record.identity)
        parts.append(np.zeros((len(ordered), len(classes))))
        images = ((row, store.image(ordered[row])) for row in range(first, len(ordered), stride))
        for row, scored in model.score(images):
            parts[-1][row] = scored.probabilities
            vectors.append(scored.vectors)
        truth += [classes.index(record.label) for record in ordered]
    return np.array(truth, int), np.concatenate(parts), vectors
