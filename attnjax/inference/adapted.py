"""A model with what was learned at a site put into it."""

import dataclasses
from collections.abc import Mapping

import numpy as np

from attnjax.inference.familiarity import FEWEST_AT_A_SITE, Vectors
from attnjax.inference.predictor import Predictor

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
    """The model that moves these images' mean features to those of its training images."""
    assert model.familiarity is not None
    centres: Mapping[str, np.ndarray] = model.familiarity.centres
    shifts = {
        f"{name}_bias": centres[name][0] - vectors[name].mean(axis=0)
        for name in ("patches", "zoom")
        if name in vectors
    }
    fitted = model.variables["batch_stats"] | shifts
    return dataclasses.replace(model, variables=model.variables | {"batch_stats": fitted})


def at_home(model: Predictor, vectors: Vectors) -> Predictor:
    """The model to which the site of these images is no longer strange."""
    if not model.familiarity or len(vectors["sharpness"]) < FEWEST_AT_A_SITE:
        return model
    return dataclasses.replace(model, familiarity=model.familiarity.with_site(vectors))


def noted(model: Predictor, sentence: str) -> Predictor:
    return dataclasses.replace(model, adaptations=(*model.adaptations, sentence))
