"""The one objective: cross entropy for each branch, and a localisation loss for each map."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from attnjax import ops
from attnjax.models.heads.network import Outputs
from attnjax.ops.localization import localization_divergence

_LARGEST_WEIGHT_RATIO = 10
_MAP_LOSSES = {"squared": ops.localization_loss, "divergence": localization_divergence}


class Batch(NamedTuple):
    images: Array  # uint8 [batch, size, size, 3]
    labels: Array  # int32 [batch]
    masks: Array  # uint8 [batch, size, size]; all zero for an image without boxes


def losses(
    outputs: Outputs,
    batch: Batch,
    class_weights: np.ndarray,
    map_weight: float,
    map_loss: str = "squared",
) -> dict[str, Array]:
    """`loss` and its terms. Means run over the whole batch, on however many devices it lies."""
    weights = jnp.asarray(class_weights)[batch.labels]
    cross_entropy = functools.partial(
        optax.softmax_cross_entropy_with_integer_labels, labels=batch.labels
    )
    classification = sum(
        jnp.mean(weights * cross_entropy(logits)) for logits in outputs.logits.values()
    )
    terms = {"classification": jnp.asarray(classification)}
    if not map_weight:
        return {"loss": terms["classification"], **terms}
    terms["localization"] = jnp.asarray(
        sum(
            _localization(attention, batch.masks, map_loss)
            for attention in outputs.attention.values()
        )
    )
    return {"loss": classification + map_weight * terms["localization"], **terms}


def _localization(attention: Array, masks: Array, map_loss: str) -> Array:
    _, height, width = attention.shape
    targets = jax.vmap(lambda mask: ops.reduce_mask(mask, (height, width)))(masks)
    errors = jax.vmap(_MAP_LOSSES[map_loss])(attention, targets)
    boxed = (targets.max(axis=(1, 2)) > 0).astype(errors.dtype)
    return jnp.sum(boxed * errors) / jnp.maximum(boxed.sum(), 1)


def class_weights(counts: np.ndarray) -> np.ndarray:
    """Inverse frequencies that average 1 over the images, capped so that none rules a step."""
    weights = np.minimum(counts.max() / np.maximum(counts, 1), _LARGEST_WEIGHT_RATIO)
    return (weights * counts.sum() / (weights @ counts)).astype(np.float32)
