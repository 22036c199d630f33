"""What validation images decide: each epoch's scores, the temperature and the threshold."""

import dataclasses
from collections.abc import Sequence

import jax
import numpy as np

from attnjax.data.images.store import ImageStore
from attnjax.data.records import Record
from attnjax.inference.predictor import Predictor
from attnjax.metrics import calibration, classification
from attnjax.runtime import hosts

_EPOCH_KEYS = ("loss", "accuracy", "balanced_accuracy", "auc")


def epoch_scores(
    model: Predictor, records: Sequence[Record], store: ImageStore
) -> dict[str, float | None]:
    """Every process must call it, and all get the same answer."""
    if not records:
        return {}
    records = sorted(records, key=lambda record: record.identity)
    # Each process fills in its own rows, so the sum holds every image exactly once.
    truth, own = _probabilities(model, records, store, jax.process_index(), jax.process_count())
    weights = np.ones((1, len(truth)))
    metrics = classification.classification(truth, hosts.total(own), weights, model.task)
    values = {key: float(metrics[key].values[0]) for key in _EPOCH_KEYS}
    return {key: value if np.isfinite(value) else None for key, value in values.items()}


def calibrated(
    model: Predictor, records: Sequence[Record], store: ImageStore, target_sensitivity: float
) -> Predictor:
    """The model with a temperature and a threshold that are fitted on these records."""
    truth, probabilities = _probabilities(model, records, store)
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
    model: Predictor, records: Sequence[Record], store: ImageStore, first: int = 0, stride: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """Every record's class index, and probabilities for every `stride`-th; zeros elsewhere."""
    classes = model.task.classes
    probabilities = np.zeros((len(records), len(classes)))
    images = ((row, store.image(records[row])) for row in range(first, len(records), stride))
    for row, scored in model.score(images):
        probabilities[row] = scored.probabilities
    return np.array([classes.index(record.label) for record in records], int), probabilities
