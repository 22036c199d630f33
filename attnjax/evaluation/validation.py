"""What held-out images decide: each epoch's scores, and the calibration."""

import dataclasses
from collections.abc import Sequence

import jax
import numpy as np

from attnjax.data.images.store import ImageStore
from attnjax.data.records import Record
from attnjax.decisions import calibration
from attnjax.evaluation.scores import Assessment
from attnjax.metrics import classification
from attnjax.model.predictor import Predictor
from attnjax.runtime import hosts

_EPOCH_KEYS = ("loss", "accuracy", "balanced_accuracy", "auc")


def epoch_scores(
    model: Predictor, records: Sequence[Record], store: ImageStore
) -> dict[str, float | None]:
    """Every process must call it, and all get the same answer."""
    if not (records := sorted(records, key=lambda record: record.identity)):
        return {}
    # Each process fills in its own rows, so the sum holds every image exactly once.
    own = range(jax.process_index(), len(records), jax.process_count())
    probabilities = np.zeros((len(records), len(model.task.classes)))
    for row, scored in model.score((row, store.pixels(records[row])) for row in own):
        probabilities[row] = scored.probabilities
    labels = np.array([model.task.classes.index(record.label) for record in records])
    metrics = classification.classification(
        labels, hosts.total(probabilities), np.ones((1, len(labels))), model.task
    )
    values = {key: float(metrics[key].values[0]) for key in _EPOCH_KEYS}
    return {key: value if np.isfinite(value) else None for key, value in values.items()}


def calibrated(
    model: Predictor, scored: Assessment | None, *, by_groups: bool = False
) -> Predictor:
    """The model with a temperature and cuts, from held-out scores at a temperature of 1."""
    labels = scored.labels if scored else np.zeros(0, int)
    probabilities = scored.probabilities if scored else np.zeros((0, len(model.task.classes)))
    temperature = calibration.fit_temperature(labels, probabilities)
    unfitted = {"temperature": temperature.reason} if temperature.reason else {}
    model = dataclasses.replace(model, temperature=temperature.value, unfitted=unfitted)
    softened = calibration.soften(probabilities, temperature.value)
    return model.with_cuts(
        labels, softened, scored.groups if scored else labels, by_groups=by_groups
    )
