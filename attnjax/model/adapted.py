"""A model with what was learned at a site put into it."""

import dataclasses

import numpy as np

from attnjax.decisions.familiarity import Vectors
from attnjax.decisions.rule import STRICTER_ELSEWHERE
from attnjax.model.predictor import Predictor

_READ = ("attended", "zoom")  # The vectors that a refitted classifier reads.


def classifier_inputs(vectors: Vectors) -> np.ndarray:
    """[images, n]; n is 0 for a model that offers none."""
    none = vectors["sharpness"][:, :0]
    return np.concatenate([none, *(vectors[name] for name in _READ if name in vectors)], axis=1)


def refitted(
    model: Predictor, vectors: Vectors, slope: float, bias: np.ndarray, matrix: np.ndarray
) -> Predictor:
    """Its logits are `slope` times the model's, plus bias + `classifier_inputs` @ matrix."""
    temperature, added = model.temperature / slope, {"bias": bias}
    for name in _READ if matrix.any() else ():
        if name in vectors:
            added[name], matrix = np.split(matrix, [vectors[name].shape[1]])
    correction = dict(model.correction)
    for name, weights in added.items():
        correction[name] = (correction.get(name, 0) + temperature * weights).astype(np.float32)
    return dataclasses.replace(model, temperature=temperature, correction=correction)


def shifted(model: Predictor, vectors: Vectors) -> Predictor:
    """The model that moves these images' mean patch to that of its training images.

    The zoom is left alone. It sees little but the lesion, so its mean tells the mix of classes, and
    moving it would make a site's cancers look average.
    """
    assert model.familiarity is not None
    shift = model.familiarity.centres["patches"][0] - vectors["patches"].mean(axis=0)
    fitted = model.variables["batch_stats"] | {"patches_bias": shift}
    return dataclasses.replace(model, variables=model.variables | {"batch_stats": fitted})


def with_site(model: Predictor, vectors: Vectors) -> Predictor:
    """The model to which these images no longer look like another site's.

    Knowing a site's looks does not show that its cancers are found, so it stays as strict there.
    """
    if not (known := model.familiarity):
        return model
    task = model.task
    if task.rule_out <= 1 and known.is_other_site(vectors).mean() > 0.5:
        limits = (STRICTER_ELSEWHERE * each for each in (task.rule_out, task.group_rule_out))
        task = task._replace(rule_out=next(limits), group_rule_out=next(limits))
    return dataclasses.replace(model, familiarity=known.with_site(vectors), task=task)


def noted(model: Predictor, sentence: str) -> Predictor:
    return dataclasses.replace(model, adaptations=(*model.adaptations, sentence))
