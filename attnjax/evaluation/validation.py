"""What held-out images decide: each epoch's scores, the temperature and the threshold."""

import dataclasses

import jax
import numpy as np

from attnjax.data.images.store import ImageStore
from attnjax.inference.predictor import HeldOut, Predictor
from attnjax.metrics import calibration, classification
from attnjax.runtime import hosts

_EPOCH_KEYS = ("loss", "accuracy", "balanced_accuracy", "auc")


def epoch_scores(held_out: HeldOut, store: ImageStore) -> dict[str, float | None]:
    """Every process must call it, and all get the same answer."""
    if not any(records for _, records in held_out):
        return {}
    # Each process fills in its own rows, so the sum holds every image exactly once.
    truth, own = _probabilities(held_out, store, jax.process_index(), jax.process_count())
    weights = np.ones((1, len(truth)))
    metrics = classification.classification(truth, hosts.total(own), weights, held_out[0][0].task)
    values = {key: float(metrics[key].values[0]) for key in _EPOCH_KEYS}
    return {key: value if np.isfinite(value) else None for key, value in values.items()}


def calibrated(
    model: Predictor, held_out: HeldOut, store: ImageStore, target_sensitivity: float
) -> Predictor:
    """The model with a temperature and a threshold that are fitted on held-out predictions."""
    truth, probabilities = _probabilities(held_out, store)
    temperature = calibration.fit_temperature(truth, probabilities)
    softened = calibration.soften(probabilities, temperature.value)
    threshold = calibration.fit_threshold(truth, softened, model.task, target_sensitivity)
    fits = {"temperature": temperature, "threshold": threshold}
    return dataclasses.replace(
        model,
        task=model.task._replace(threshold=threshold.value),
        temperature=temperature.value,
        unfitted={name: fit.reason for name, fit in fits.items() if fit.reason},
    )


def _probabilities(
    held_out: HeldOut, store: ImageStore, first: int = 0, stride: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """Every record's class index, and probabilities for every `stride`-th; zeros elsewhere."""
    truth, parts = [], []
    for model, records in held_out:
        classes, ordered = model.task.classes, sorted(records, key=lambda record: record.identity)
        parts.append(np.zeros((len(ordered), len(classes))))
        images = ((row, store.image(ordered[row])) for row in range(first, len(ordered), stride))
        for row, scored in model.score(images):
            parts[-1][row] = scored.probabilities
        truth += [classes.index(record.label) for record in ordered]
    return np.array(truth, int), np.concatenate(parts)
