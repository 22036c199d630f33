"""A second look at the lesion, as pure functions of one image."""

from dataclasses import dataclass
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from attnjax.data.images.field_of_view import DIAMETER
from attnjax.ops.arrays import matmul, straight_through


@dataclass(frozen=True)
class Zoom:
    """A model stores these constants, so they may change without changing its answers."""

    level: float = 0.5  # Of the peak: weaker cells do not count as the lesion.
    side_in_deviations: float = 5.4  # A box's side is about four; the rest is its surroundings.
    smallest_side: float = 0.25
    focus: float = 0.2  # The deviation of the pooling weights, as a share of the crop's side.
    finer_up_to: float = 0.51  # A region with a longer side shows its outline no better.

    def aim(self, heat: Array, aspect: Array) -> Array:
        """The region around a [h, w] map's strong cells that is square in the original image.

        Args:
            heat: The map, with a peak of 1.
            aspect: The original's width over its height.

        Returns:
            [axis, 2]: the start and the length down the image and then across it, as fractions.
        """
        weights = jax.nn.relu(heat - self.level) + 1e-9  # A flat map aims at the whole image.
        marginals = jnp.stack([weights.sum(axis=1), weights.sum(axis=0)]) / weights.sum()
        places = centres(len(heat))[None]
        centre = (marginals * places).sum(axis=1)
        within_a_cell = 1 / 12 / len(heat) ** 2
        variance = (marginals * (places - centre[:, None]) ** 2).sum(axis=1) + within_a_cell
        extent = jnp.maximum(jnp.stack([1 / aspect, aspect]), 1)  # In units of the shorter side.
        side = self.side_in_deviations * (jnp.sqrt(variance) * extent).max()
        side = jnp.clip(side, self.smallest_side, 1)
        # Sizes and places snap, so that the folds' slightly different aims share one encoded crop.
        half_octave = np.log(2) / 2
        length = jnp.exp(jnp.round(jnp.log(side) / half_octave) * half_octave) / extent
        centre = 0.5 + jnp.round((centre - 0.5) * 4 / length) * length / 4
        return jnp.stack([jnp.clip(centre - length / 2, 0, 1 - length), length], axis=1)

    def pool(self, patches: Array) -> Array:
        """[c] from a crop's [h, w, c]: how its middle differs from the whole crop."""
        bell = np.exp(-(((centres(len(patches)) - 0.5) / self.focus) ** 2) / 2)
        weights = np.outer(bell, bell).ravel()
        weights = weights / weights.sum() - 1 / weights.size
        return matmul(jnp.asarray(weights), patches.reshape(weights.size, -1))


def crop(image: Any, region: Any, size: int, *, is_round: bool, xp: ModuleType = jnp) -> Any:
    """A region of an [h, w, 3] image as [size, size, 3] whole numbers, in JAX or in NumPy."""
    down, across = (region[axis, 0] + region[axis, 1] * centres(size) for axis in (0, 1))

    def sampling(places: Any, axis: int) -> Any:
        count = image.shape[axis]
        reach = xp.maximum(region[axis, 1] / size, 1 / count)  # Wider when it shrinks.
        weights = xp.maximum(1 - abs(places[:, None] - centres(count)[None]) / reach, 0)
        return weights / weights.sum(axis=1, keepdims=True)

    with jax.default_matmul_precision("highest"):
        rows = sampling(down, 0) @ image.reshape(image.shape[0], -1).astype(np.float32)
        pixels = rows.reshape(size, -1, 3).swapaxes(1, 2) @ sampling(across, 1).T
    pixels = pixels.swapaxes(1, 2)
    pixels = np.round(pixels) if xp is np else straight_through(pixels, jnp.round(pixels))
    if not is_round:
        return pixels
    inside = (down[:, None] - 0.5) ** 2 + (across[None] - 0.5) ** 2 <= (DIAMETER / 2) ** 2
    return pixels * inside[..., None]


def pasted(values: Array, region: Array, side: int) -> tuple[Array, Array]:
    """A crop's [h, h] values as [side, side] over the whole image, and 1 where they reach."""
    count = len(values)
    places = (centres(side)[None] - region[:, :1]) / region[:, 1:]  # [axis, side], within the crop.
    is_inside = ((places > 0) & (places < 1)).astype(jnp.float32)
    cells = jnp.clip(places * count - 0.5, 0, count - 1)
    down, across = jax.nn.relu(1 - abs(cells[..., None] - np.arange(count, dtype="f")[None, None]))
    return matmul(matmul(down, values), across.T), jnp.outer(*is_inside)


def centres(count: int) -> np.ndarray:
    return (np.arange(count, dtype=np.float32) + 0.5) / count
