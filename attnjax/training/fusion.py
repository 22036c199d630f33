"""Weighs an ensemble's members, and places its class boundaries, on out-of-fold logits."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from scipy.optimize import minimize

from attnjax.models.heads.ensemble import Ensemble

# Folds of one data set say little about other hospitals, where equal weights hold up best.
_PULL_TO_EQUAL, _PULL_TO_NO_BIAS = 0.02, 0.05


def fit_fusion(
    network: Ensemble, logits: Mapping[str, np.ndarray], labels: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each fold's [member] weights and [class] biases.

    Args:
        network: The ensemble.
        logits: Each member's [image, class], from the fold that held the image out.
        labels: [image].
        weights: [fold, image]: how much an image counts in a fold's fit; 0 in its own.
    """
    members = len(logits)

    @jax.jit
    @jax.value_and_grad
    def objective(values: Array, logits: Mapping[str, Array], weights: Array) -> Array:
        say, biases = values[:members], values[members:]
        fused = network.fuse(logits, say, biases)
        errors = optax.softmax_cross_entropy_with_integer_labels(fused, jnp.asarray(labels))
        pull = _PULL_TO_EQUAL * ((say - 1) ** 2).sum() + _PULL_TO_NO_BIAS * (biases**2).sum()
        return weights @ errors / weights.sum() + pull

    def fit(weights: np.ndarray) -> np.ndarray:
        return minimize(
            lambda values: jax.tree.map(np.float64, objective(values, logits, weights)),
            np.r_[np.ones(members), np.zeros(network.classes)],
            jac=True,
            bounds=[(0, 2)] * members + [(None, None)] * network.classes,
        ).x

    fitted = np.array([fit(row) for row in weights], np.float32)
    return fitted[:, :members], fitted[:, members:]
