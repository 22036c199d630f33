"""The one objective: cross entropy for each branch, and a localisation loss for each map."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from attnjax import ops
from attnjax.errors import InputError
from attnjax.nn.checks import expect_choice, expect_shape
from attnjax.nn.classifier import Outputs
from attnjax.ops.localization import localization_divergence

_MAP_LOSSES = {"squared": ops.localization_loss, "divergence": localization_divergence}
_LARGEST_WEIGHT_RATIO = 10


class Batch(NamedTuple):
    """The examples of one step, as NumPy or JAX arrays.

    Attributes:
        images: [batch, height, width, 3] pixels, from 0 to 255.
        labels: [batch] integers, from 0 to the number of classes less one.
        masks: [batch, height, width], above zero inside a lesion. It is all zero for an image
            that has no lesion marked, and None if no image has.

    >>> from attnjax import nn
    >>> nn.Batch(jnp.zeros((2, 64, 64, 3)), jnp.array([0, 1])).masks is None
    True
    """

    images: Any
    labels: Any
    masks: Any = None


def losses(
    outputs: Outputs,
    batch: Batch,
    class_weights: ArrayLike | None = None,
    map_weight: float = 2.5,
    map_loss: str = "squared",
) -> dict[str, Array]:
    """The objective of both papers (Welikala et al., Eq. 4 to 6).

        loss = Σ_branches cross_entropy + map_weight · Σ_maps mean((mask − A / max A)²)

    Means run over the whole batch, on however many devices it lies. The second term's mean runs
    over the images that have a mask. To change an option, give `make_step` a `functools.partial`.

    Args:
        outputs: The network's.
        batch: Its `labels` and `masks` are read. A label that is no class makes the loss NaN.
        class_weights: [classes]: how much an example of each class counts. By default, 1.
        map_weight: The paper's λ. With 0, or with no masks, there is no second term.
        map_loss: "squared" is the paper's. "divergence" is KL(mask ‖ A), which still pulls on a
            map that peaks in the wrong place.

    Returns:
        Scalars by name: `loss`, `classification` and, if there is a second term, `localization`.

    >>> from attnjax import nn
    >>> outputs = nn.Outputs({"main": jnp.zeros((1, 2))}, {"map": jnp.array([[[0.5, 0.25]]])})
    >>> batch = nn.Batch(None, labels=jnp.array([0]), masks=jnp.array([[[1, 0]]]))
    >>> {name: round(float(value), 3) for name, value in nn.losses(outputs, batch).items()}
    {'loss': 1.006, 'classification': 0.693, 'localization': 0.125}
    """
    expect_choice("map_loss", map_loss, _MAP_LOSSES)
    errors = (_cross_entropy(each, batch.labels, class_weights) for each in outputs.logits.values())
    classification = jnp.asarray(sum(errors))
    if not map_weight or batch.masks is None or not outputs.attention:
        return {"loss": classification, "classification": classification}
    misses = (_map_error(each, batch.masks, map_loss) for each in outputs.attention.values())
    localization = jnp.asarray(sum(misses))
    loss = classification + map_weight * localization
    return {"loss": loss, "classification": classification, "localization": localization}


def balancing_weights(counts: np.ndarray) -> np.ndarray:
    """Inverse frequencies that average 1 over the images, capped so that no class rules."""
    weights = 1 / np.maximum(counts, counts.max() / _LARGEST_WEIGHT_RATIO)
    return (weights * counts.sum() / (weights @ counts)).astype(np.float32)


def _cross_entropy(logits: Array, labels: Array, class_weights: ArrayLike | None) -> Array:
    expect_shape("labels", labels, len(logits))
    if not jnp.issubdtype(labels.dtype, jnp.integer):
        raise InputError(f"Expected labels of an integer dtype, got {labels.dtype}.")
    weights = jnp.ones(logits.shape[1]) if class_weights is None else jnp.asarray(class_weights)
    expect_shape("class_weights", weights, logits.shape[1])
    chosen = jax.nn.one_hot(labels, logits.shape[1], dtype=logits.dtype)
    errors = -(chosen * weights[None] * jax.nn.log_softmax(logits)).sum(axis=1)
    return jnp.where(chosen.any(axis=1), errors, jnp.nan).mean()


def _map_error(attention: Array, masks: Array, map_loss: str) -> Array:
    """The mean over the images that have a mask, or zero if none has."""
    count, height, width = attention.shape
    expect_shape("masks", masks, count, "height", "width")
    targets = jax.vmap(lambda mask: ops.reduce_mask(mask, (height, width)))(masks)
    marked = (targets.max(axis=(1, 2)) > 0).astype(targets.dtype)
    errors = jax.vmap(_MAP_LOSSES[map_loss])(attention, targets)
    return (marked * errors).sum() / jnp.maximum(marked.sum(), 1)
