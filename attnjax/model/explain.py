"""What TALA-Net's zoom does to one image, for pictures like the paper's Fig. 6."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from attnjax.model.core import Model
from attnjax.nn.tala import Amplification, TalaNet


def zoom_views(model: Model, image: np.ndarray) -> dict[str, Any] | None:
    """`grid` [S, S, 2] as (x, y), and `before` and `after` for each block; None with no zoom."""
    if not isinstance(model.network, TalaNet):
        return None
    return jax.device_get(_views(model.network, model.variables, image))


@functools.partial(jax.jit, static_argnums=0)
def _views(network: TalaNet, variables: dict[str, Any], image: Array) -> dict[str, Any] | None:
    outputs: Any
    outputs, sown = network.apply(variables, image[None], mutable="intermediates")
    if "amplification" not in sown.get("intermediates", {}):
        return None
    before, after = (
        [jnp.abs(block[0].astype(jnp.float32)).mean(axis=-1) for block in blocks]
        for blocks in sown["intermediates"]["amplification"][0]
    )
    # Zooming a picture of its own coordinates shows any kind of grid. Its ones undo the 1 + A.
    axis = jnp.linspace(0, 1, len(image))
    coordinates = jnp.stack([*jnp.meshgrid(axis, axis), jnp.ones(image.shape[:2])], axis=-1)
    (attention,) = outputs.attention.values()
    zoom = Amplification(network.zoom, network.sigma, network.floor)
    sampled = jnp.asarray(zoom.apply({}, coordinates[None], attention))[0]
    return {"grid": sampled[..., :2] / sampled[..., 2:], "before": before, "after": after}
