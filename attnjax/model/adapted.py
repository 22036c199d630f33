"""A model with what was learned at a site put into it."""

import dataclasses

import numpy as np

from attnjax.decisions import patients
from attnjax.decisions.familiarity import Vectors
from attnjax.model.core import Model

_AT_A_KNOWN_SITE = 0.15  # The share of its images that may look like another site's; 0.05 is usual.
_READ = ("attended", "zoom")  # The vectors that a refitted classifier reads.


def classifier_inputs(vectors: Vectors) -> np.ndarray:
    """[images, n]; n is 0 for a model that offers none."""
    none = vectors["sharpness"][:, :0]
    return np.concatenate([none, *(vectors[name] for name in _READ if name in vectors)], axis=1)


def refitted(
    model: Model,
    question: str,
    vectors: Vectors,
    slope: float,
    bias: np.ndarray,
    matrix: np.ndarray,
) -> Model:
    """The logits become `slope` times the old ones, plus bias + `classifier_inputs` @ matrix."""
    policy = model.policy_of(question)
    temperature = policy.temperature / slope
    added = {"bias": bias}
    for name in _READ if matrix.any() else ():
        if name in vectors:
            added[name], matrix = np.split(matrix, [vectors[name].shape[1]])
    correction = dict(model.corrections.get(question, {}))
    for name, weights in added.items():
        correction[name] = (correction.get(name, 0) + temperature * weights).astype(np.float32)
    model = model.with_policies({question: dataclasses.replace(policy, temperature=temperature)})
    return dataclasses.replace(model, corrections={**model.corrections, question: correction})


def shifted(model: Model, vectors: Vectors) -> Model:
    """The model that moves these images' mean patch to that of its training images.

    The zoom is left alone. It sees little but the lesion, so its mean tells the mix of classes, and
    moving it would make a site's cancers look average.
    """
    assert model.familiarity is not None
    shift = model.familiarity.centres["patches"][0] - vectors["patches"].mean(axis=0)
    fitted = model.variables["params"] | {"patches_bias": shift}
    return dataclasses.replace(model, variables=model.variables | {"params": fitted})


def with_site(model: Model, vectors: Vectors) -> Model:
    """The model to which these images no longer look like another site's.

    Knowing a site's looks does not show that its cancers are found, so it stays as strict there.
    """
    if not model.familiarity:
        return model
    if model.familiarity.is_other_site(vectors).mean() <= _AT_A_KNOWN_SITE:
        return stricter(model, 1)
    model = dataclasses.replace(model, familiarity=model.familiarity.with_site(vectors))
    return stricter(model, model.policy.stricter_elsewhere)


def stricter(model: Model, factor: float) -> Model:
    """With each threshold for ruling out lowered, and with no patient cleared on pooling alone."""
    policy = model.policy.no_looser_than(factor * model.policy.rule_out)
    others = {
        k: each.no_looser_than(factor * each.rule_out) for k, each in model.other_policies.items()
    }
    pooling = patients.unproven(model.pooling, policy)
    return dataclasses.replace(model, policy=policy, pooling=pooling, other_policies=others)


def noted(model: Model, sentence: str) -> Model:
    adaptations = (*model.provenance.adaptations, sentence)
    provenance = dataclasses.replace(model.provenance, adaptations=adaptations)
    return dataclasses.replace(model, provenance=provenance)
