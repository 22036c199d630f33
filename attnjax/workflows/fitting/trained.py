"""Fits one of the papers' networks, by training it on pixels."""

from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np

from attnjax.config.settings import Settings
from attnjax.data.records import Catalogue, Record
from attnjax.data.store import ImageStore
from attnjax.decisions.labels import Labels
from attnjax.evaluation.scores import redecided, score
from attnjax.metrics import classification
from attnjax.model.core import Model
from attnjax.model.scorer import Scorer
from attnjax.nn.classifier import Network
from attnjax.nn.weights import Variables
from attnjax.runtime import hosts
from attnjax.training.fit import fit as train
from attnjax.training.pipeline import Pipeline, augmented_examples
from attnjax.workflows.fitting import common

_EPOCH_KEYS = ("loss", "accuracy", "balanced_accuracy", "auc")


def fit(
    settings: Settings,
    network: Network,
    variables: Variables,
    labels: Labels,
    data: Catalogue,
    images: ImageStore,
    checkpoints: Path,
) -> common.Fitted | None:
    """Every process must call it, and the leader gets the result."""
    provenance = common.provenance(settings, network.backbone, data)
    val = data.part("val")

    def uncalibrated(variables: Variables) -> Scorer:
        model = Model(settings.architecture, network, variables, labels, provenance=provenance)
        return Scorer(model, images=images)

    augmentation = settings.data.augmentation
    examples = augmented_examples(images, data.classes, augmentation, settings.data.field_of_view)
    variables, history = train(
        network,
        variables,
        Pipeline(data.part("train"), examples, settings.training),
        np.array(list(data.counts()["train"].values())),
        lambda variables: _epoch_scores(uncalibrated(variables), val),
        settings.training,
        checkpoints,
    )
    if not hosts.is_leader():
        return None
    scorer = uncalibrated(variables)
    cases = [*val, *data.left_out]
    if not cases:
        return common.Fitted(
            scorer.with_model(common.with_policies(scorer.model, [], {})), {}, history
        )
    scores = score(scorer, cases)
    model = common.with_policies(scorer.model, scores.records, common.probabilities_in(scores))
    held_out = {"val": redecided(scores.restricted(val), model)} if val else {}
    return common.Fitted(scorer.with_model(model), held_out, history)


def _epoch_scores(scorer: Scorer, records: Sequence[Record]) -> dict[str, float | None]:
    """Every process must call it, and all get the same answer."""
    if not records:
        return {}
    labels = scorer.model.labels
    records = sorted(records, key=lambda record: record.identity)
    # Each process fills in its own rows, so the sum holds every image exactly once.
    own = range(jax.process_index(), len(records), jax.process_count())
    probabilities = np.zeros((len(records), len(labels.classes)))
    for row, answer in scorer.score((row, scorer.images.pixels(records[row])) for row in own):
        probabilities[row] = answer.decisions.probabilities
    truth = labels.indices(record.label for record in records)
    weights = np.ones((1, len(truth)))
    metrics = classification.classification(
        truth, hosts.total(probabilities), weights, labels.classes
    )
    values = {key: float(metrics[key].values[0]) for key in _EPOCH_KEYS}
    return {key: value if np.isfinite(value) else None for key, value in values.items()}
