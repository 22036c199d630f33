"""The one objective: cross entropy for each branch, and a localisation loss for each map."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from attnjax import ops
from attnjax.nn.heads.network import Outputs
from attnjax.ops.localization import localization_divergence

_LARGEST_WEIGHT_RATIO = 10
_cross_entropy = optax.softmax_cross_entropy_with_integer_labels
_MAP_LOSSES = {"squared": ops.localization_loss, "divergence": localization_divergence}


class Batch(NamedTuple):
    inputs: Array  # uint8 [batch, size, size, 3]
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
    errors = (_cross_entropy(logits, batch.labels) for logits in outputs.logits.values())
    classification = jnp.asarray(sum((weights * each).mean() for each in errors))
    if not map_weight:
        return {"loss": classification, "classification": classification}
    misses = (_map_error(each, batch.masks, map_loss) for each in outputs.attention.values())
    localization = jnp.asarray(sum(misses))
    loss = classification + map_weight * localization
    return {"loss": loss, "classification": classification, "localization": localization}


def _map_error(attention: Array, masks: Array, map_loss: str) -> Array:
    """The mean over the images that have a box, or zero if none has."""
    _, height, width = attention.shape
    targets = jax.vmap(lambda mask: ops.reduce_mask(mask, (height, width)))(masks)
    boxed = (targets.max(axis=(1, 2)) > 0).astype(targets.dtype)
    errors = jax.vmap(_MAP_LOSSES[map_loss])(attention, targets)
    return (boxed * errors).sum() / jnp.maximum(boxed.sum(), 1)


def class_weights(counts: np.ndarray) -> np.ndarray:
    """Inverse frequencies that average 1 over the images, capped so that none rules a step."""
    weights = np.minimum(counts.max() / np.maximum(counts, 1), _LARGEST_WEIGHT_RATIO)
    return (weights * counts.sum() / (weights @ counts)).astype(np.float32)
