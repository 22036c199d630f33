"""From one image's frozen features to the logits of its lesion's outline."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from attnjax.nn import descriptors
from attnjax.ops.arrays import divide_or_zero, matmul

FINER = 4  # The outline has this many pixels along a cell's side.
CHANNELS = 256
_HIDDEN = 48
_DILATIONS = (1, 2)
# Untrained, it cuts its first channel at this share of the peak.
_LEVEL = 0.45
_SLOPE = 6.0

Weights = Mapping[str, Array]


def shapes(width: int) -> dict[str, tuple[int, ...]]:
    """Of the weights that are trained, for features of this width."""
    inputs = min(CHANNELS, width) + 1 + 3 * FINER**2
    layers = {f"layer{number}": (11 * _HIDDEN + 1, _HIDDEN) for number in range(len(_DILATIONS))}
    return {"input": (inputs + 1, _HIDDEN), **layers, "output": (_HIDDEN + 1, FINER**2 + 4)}


def unfitted(width: int) -> dict[str, np.ndarray]:
    """All weights that `draw` reads, as zeros."""
    every = shapes(width) | {"projection": (width, min(CHANNELS, width))}
    return {name: np.zeros(shape, np.float32) for name, shape in every.items()}


def draw(weights: Weights, in_view: np.ndarray, patches: Array, image: Array) -> Array:
    """[side, side] logits, from [cells, cells, width] and the image that they describe."""
    projected = project(patches, in_view, weights["projection"])
    return decode(weights, projected, guide(image, len(patches)))


def loss(logits: Array, shares: Array) -> Array:
    """Cross entropy, and one less Dice, against the share of each pixel that is lesion."""
    found = jax.nn.sigmoid(logits)
    dice = (2 * (found * shares).sum() + 1) / ((found + shares).sum() + 1)
    return (jax.nn.softplus(logits) - shares * logits).mean() + 1 - dice


def project(patches: Array, in_view: np.ndarray, projection: Array) -> Array:
    """[cells, cells, channel]. The first channel is a linear locator, fitted to the outlines."""
    return descriptors.centred(matmul(patches, projection), in_view)


def guide(image: Array, cells: int) -> Array:
    """The image at the outline's size, standardised. Its edges sharpen those of the outline."""
    small = jax.image.resize(image / 255, (FINER * cells, FINER * cells, 3), "linear")
    small -= small.mean(axis=(0, 1), keepdims=True)
    return small / (jnp.sqrt((small**2).mean() + 1e-12) + 0.02)


def decode(weights: Weights, projected: Array, guide: Array) -> Array:
    """[side, side] logits, from the results of `project` and `guide`."""
    cells = len(projected)
    side = len(guide)
    heat = divide_or_zero(projected[..., :1], projected[..., 0].max(), below=1e-6)
    pixels = guide.reshape(cells, FINER, cells, -1).swapaxes(1, 2).reshape(cells, cells, -1)
    x = jax.nn.gelu(_dense(weights["input"], projected, 3 * heat, 0.5 * pixels))
    focus = jnp.exp(_SLOPE * (heat[..., 0] - 1))
    for number, dilation in enumerate(_DILATIONS):
        # Each cell is compared with the likeliest lesion and with the whole image.
        context = (descriptors.pool(x, over) for over in (focus, np.ones(focus.shape, np.float32)))
        beside = [jnp.broadcast_to(0.3 * each, x.shape) for each in context]
        x += jax.nn.gelu(_dense(weights[f"layer{number}"], _neighbours(x, dilation), *beside))
    fine, coarse = jnp.split(_dense(weights["output"], x), [FINER**2], axis=-1)
    coarse = jax.image.resize(jnp.concatenate([coarse, heat], -1), (side, side, 5), "linear")
    detail = fine.reshape(cells, cells, FINER, FINER).swapaxes(1, 2).reshape(side, side)
    edges = (coarse[..., :3] * guide).sum(axis=-1)
    return detail + edges + coarse[..., 3] + _SLOPE * (coarse[..., 4] - _LEVEL)


def from_map(attention: Array, side: int, level: float | Array = 0.5) -> Array:
    """[side, side] logits, which cut an [h, w] map at a share of its peak."""
    enlarged = jax.image.resize(attention, (side, side), "linear")
    return 8 * (divide_or_zero(enlarged, enlarged.max()) - level)


def _dense(weights: Array, *parts: Array) -> Array:
    """The last row of the weights is the bias."""
    return jnp.concatenate(parts, axis=-1) @ weights[:-1] + weights[None, -1:]


def _neighbours(x: Array, distance: int) -> Array:
    """Each cell's 3×3 neighbours side by side. Past the edge, the edge repeats."""
    for _ in range(2):
        padded = jnp.concatenate([*[x[:1]] * distance, x, *[x[-1:]] * distance])
        shifted = [padded[n * distance : n * distance + len(x)] for n in range(3)]
        x = jnp.concatenate(shifted, axis=-1).swapaxes(0, 1)
    return x
