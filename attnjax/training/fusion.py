"""Weighs an ensemble's members on out-of-fold logits."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from scipy.optimize import minimize

from attnjax.models.heads.ensemble import Ensemble

# Folds of one data set say little about other hospitals, where an equal say holds up best.
_PULL_TO_ONE, _PULL_TOGETHER = 0.02, 0.2


def fit_fusion(
    network: Ensemble, logits: Mapping[str, np.ndarray], labels: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """[fold, member]: each member's say.

    Args:
        network: The ensemble.
        logits: Each member's [image, class], from the fold that held the image out.
        labels: [image].
        weights: [fold, image]: how much an image counts in a fold's fit; 0 in its own.
    """
    members = len(logits)

    @jax.jit
    @jax.value_and_grad
    def objective(say: Array, logits: Mapping[str, Array], weights: Array) -> Array:
        fused = network.fuse(logits, say, jnp.zeros(network.classes))
        errors = optax.softmax_cross_entropy_with_integer_labels(fused, jnp.asarray(labels))
        first_look = say[: members - network.zooms]
        pull = _PULL_TO_ONE * ((say - 1) ** 2).sum()
        pull += _PULL_TOGETHER * ((first_look - first_look.mean()) ** 2).sum()
        return weights @ errors / weights.sum() + pull

    def fit(weights: np.ndarray) -> np.ndarray:
        return minimize(
            lambda say: jax.tree.map(np.float64, objective(say, logits, weights)),
            np.ones(members),
            jac=True,
            bounds=[(0, 2)] * members,
        ).x

    return np.array([fit(row) for row in weights], np.float32)
