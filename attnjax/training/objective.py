"""The one objective: cross entropy for each branch, and a localisation loss for each map."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from attnjax import ops
from attnjax.models.heads.network import Outputs
from attnjax.ops.localization import localization_divergence

_LARGEST_WEIGHT_RATIO = 10
_cross_entropy = optax.softmax_cross_entropy_with_integer_labels
_MAP_LOSSES = {"squared": ops.localization_loss, "divergence": localization_divergence}


class Batch(NamedTuple):
    inputs: Any  # uint8 images [batch, size, size, 3], or their stored features
    labels: Array  # int32 [batch]
    masks: Array  # uint8 [batch, size, size]; all zero for an image without boxes
    taught: Array | None = None  # float32 [batch, fold]: an image's weight; 0 where it is held out
    targets: Any = None  # int32 [batch, further column]; -1 for a blank cell


def losses(
    outputs: Outputs,
    batch: Batch,
    class_weights: np.ndarray,
    map_weight: float,
    map_loss: str = "squared",
) -> dict[str, Array]:
    """`loss` and its terms. Means run over the whole batch, on however many devices it lies.

    With `batch.taught`, the outputs are [batch, fold, ...] and the class weights [fold, class].
    """

    def terms(outputs: Outputs, taught: Array, class_weights: Array) -> dict[str, Array]:
        weights = class_weights[batch.labels]
        classification = sum(
            _mean(weights * _cross_entropy(logits, batch.labels), taught)
            for logits in outputs.logits.values()
        )
        for column, (logits, _) in enumerate(outputs.targets):
            labels = batch.targets[:, column]
            errors = _cross_entropy(logits, jnp.maximum(labels, 0))
            classification += _mean(errors, taught * (labels >= 0))
        found = {"classification": jnp.asarray(classification)}
        if not map_weight:
            return {"loss": found["classification"], **found}
        misses = [_map_error(m, batch, taught, map_loss) for m in outputs.attention.values()]
        if outputs.patches is not None:
            misses.append(_patch_error(outputs.patches, batch, taught))
        found["localization"] = jnp.asarray(sum(misses))
        return {"loss": classification + map_weight * found["localization"], **found}

    if batch.taught is None:
        return terms(outputs, jnp.ones(len(batch.labels)), jnp.asarray(class_weights))
    # The folds share no weight, so each one's gradient comes from its own term alone.
    by_fold = jax.vmap(terms, (1, 1, 0))(outputs, batch.taught, jnp.asarray(class_weights))
    return jax.tree.map(jnp.mean, by_fold)


def _map_error(attention: Array, batch: Batch, taught: Array, map_loss: str) -> Array:
    targets, boxed = _targets(batch.masks, attention)
    return _mean(jax.vmap(_MAP_LOSSES[map_loss])(attention, targets), taught * boxed)


def _patch_error(logits: Array, batch: Batch, taught: Array) -> Array:
    """Each cell should show its image's class inside a box, and no class anywhere else."""
    targets, boxed = _targets(batch.masks, logits)
    own = jax.nn.one_hot(batch.labels, logits.shape[-1])
    # An image without boxes shows no other class, but may show its own anywhere.
    known = (taught[:, None] * jnp.maximum(1 - own, boxed[:, None]))[:, None, None]
    inside = targets[..., None] * own[:, None, None]
    # Two means, or the few cells of a small lesion would count for nothing.
    missed = _mean(jax.nn.softplus(-logits), known * inside)
    return missed + _mean(jax.nn.softplus(logits), known * (1 - inside))


def _targets(masks: Array, like: Array) -> tuple[Array, Array]:
    """The masks on the grid of a [batch, h, w, ...] array, and whether each marks anything."""
    targets = jax.vmap(lambda mask: ops.reduce_mask(mask, (like.shape[1], like.shape[2])))(masks)
    return targets, (targets.max(axis=(1, 2)) > 0).astype(targets.dtype)


def _mean(values: Array, weights: Array) -> Array:
    return jnp.sum(weights * values) / jnp.maximum(weights.sum(), 1)


def class_weights(counts: np.ndarray) -> np.ndarray:
    """Inverse frequencies that average 1 over the images, capped so that none rules a step."""
    weights = np.minimum(counts.max() / np.maximum(counts, 1), _LARGEST_WEIGHT_RATIO)
    return (weights * counts.sum() / (weights @ counts)).astype(np.float32)
