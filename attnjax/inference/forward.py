"""From a network's outputs to probabilities and maps, as pure functions of a batch."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from attnjax.models.heads.network import Network
from attnjax.ops.arrays import peak_to_one, resize_map


class Scores(NamedTuple):
    branches: dict[str, Any]  # branch -> probabilities [batch, class]
    maps: dict[str, Any]  # name -> [batch, h, w] at the map's own size, with a peak of 1
    attention: Any  # [batch, size, size]


@functools.partial(jax.jit, static_argnums=0)
def forward(network: Network, variables: dict[str, Any], images: Array) -> Scores:
    probabilities, maps = _one_view(network, variables, images)
    if network.architecture.mirror:
        other, mirrored = _one_view(network, variables, _mirror(images))
        probabilities, maps = jax.tree.map(
            lambda a, b: (a + b) / 2,
            (probabilities, maps),
            (other, jax.tree.map(_mirror, mirrored)),
        )
    maps = {name: peak_to_one(m, m.max(axis=(1, 2), keepdims=True)) for name, m in maps.items()}
    attention = sum(resize_map(m, images.shape[:3]) for m in maps.values()) / len(maps)
    return Scores(probabilities, maps, jnp.minimum(attention, 1))


def _one_view(
    network: Network, variables: dict[str, Any], images: Array
) -> tuple[dict[str, Array], dict[str, Array]]:
    outputs: Any = network.apply(variables, images)
    logits, maps = outputs if outputs.attention else _with_grad_cam(network, variables, images)
    return {name: jax.nn.softmax(z) for name, z in logits.items()}, maps


def _mirror(batch: Array) -> Array:
    return jnp.flip(batch, axis=2)


def _with_grad_cam(
    network: Network, variables: dict[str, Any], images: Array
) -> tuple[dict[str, Array], dict[str, Array]]:
    """Selvaraju et al.'s map for each image's predicted class, on the last convolution."""

    def top_logits(offset: Array | None) -> tuple[Array, tuple[dict[str, Array], Array]]:
        outputs: Any
        outputs, sown = network.apply(variables, images, offset=offset, mutable="intermediates")
        top = outputs.logits["main"].max(axis=1).sum()
        return top, (outputs.logits, sown["intermediates"]["features"][0])

    like = jax.eval_shape(top_logits, None)[1][1]
    gradient, (logits, features) = jax.grad(top_logits, has_aux=True)(jnp.zeros_like(like))
    weights = gradient.astype(jnp.float32).mean(axis=(1, 2), keepdims=True)
    return logits, {"grad_cam": jax.nn.relu((weights * features.astype(jnp.float32)).sum(axis=-1))}
