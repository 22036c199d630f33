"""Where the lesion is, and a second look at it: pure functions of one image."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from attnjax.nn.zoom import centres
from attnjax.ops.arrays import matmul

_LEVEL = 0.5  # Of the peak: weaker cells do not count as the lesion.
_SIDE_IN_DEVIATIONS = 5.4  # A box's side is about four deviations; the rest is its surroundings.
_SMALLEST_SIDE = 0.25
_STEPS = 32  # Regions snap to this grid.
_FOCUS = 0.2
_CENTRING = 0.75


def locate(patches: Array, weights: Array) -> Array:
    """[h, w] from [h, w, c]: how much more each cell looks like a box's inside than the rest do."""
    scores = matmul(patches.astype(jnp.float32), weights)
    return scores - scores.mean()


def aim(located: Array) -> Array:
    """(top, left, side) of a square around a map's strong cells, as fractions of the image."""
    # The small constant makes a flat map aim at the whole image.
    weights = jax.nn.relu(located - _LEVEL * located.max()) + 1e-9
    weights /= weights.sum()

    def moments(marginal: Array) -> tuple[Array, Array]:
        places = centres(len(marginal))
        mean = (marginal * places).sum()
        within_a_cell = 1 / (12 * len(marginal) ** 2)
        return mean, (marginal * (places - mean) ** 2).sum() + within_a_cell

    row, tall = moments(weights.sum(axis=1))
    column, wide = moments(weights.sum(axis=0))
    side = _SIDE_IN_DEVIATIONS * jnp.sqrt(jnp.maximum(tall, wide))
    side = 2 * _snap(jnp.clip(side, _SMALLEST_SIDE, 1) / 2)
    top, left = (jnp.clip(_snap(centre) - side / 2, 0, 1 - side) for centre in (row, column))
    return jnp.stack([top, left, side])


def crop(image: Array, region: Array) -> Array:
    """A region of a [size, size, 3] image, enlarged bilinearly to that size."""
    size = len(image)

    def sampling(start: Array) -> Array:
        places = jnp.clip((start + region[2] * centres(size)) * size - 0.5, 0, size - 1)
        return jax.nn.relu(1 - jnp.abs(places[:, None] - np.arange(size, dtype=np.float32)[None]))

    rows = jnp.einsum("ih,hwc->iwc", sampling(region[0]), image, precision="highest")
    return jnp.einsum("jw,iwc->ijc", sampling(region[1]), rows, precision="highest")


def pool_centre(patches: Array) -> Array:
    """[c] from a crop's [h, w, c]: its middle, less most of what the whole crop shares."""
    down, across = (np.exp(-(((centres(n) - 0.5) / _FOCUS) ** 2) / 2) for n in patches.shape[:2])
    weights = np.outer(down, across).ravel()
    weights = weights / weights.sum() - _CENTRING / weights.size
    return matmul(jnp.asarray(weights), patches.reshape(weights.size, -1))


def _snap(fraction: Array) -> Array:
    return jnp.round(fraction * _STEPS) / _STEPS
