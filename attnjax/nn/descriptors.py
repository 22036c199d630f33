"""Where the lesion is, and vectors that describe it: pure functions of one image's features.

`patches` is [cells, cells, width], and `in_view` is [cells, cells] with 1 in the field of view.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from attnjax.ops.arrays import matmul, peak_to_one

QUARTERS = 4  # The locator scores each quarter of a cell, since a lesion can be smaller than one.
# The descriptors that each of `model.members` stands for.
OF_MEMBER = {
    "attention": ("whole", "spread", "inside", "contrast", "rim"),
    "patches": ("peak",),
    "locator": ("salience",),
    "zoom": ("zoom",),
}
# These compare the lesion with its own image. The others read the scanner too.
TRAVELLING = ("contrast", "rim", "peak", "salience", "zoom")
_STRONGEST = (1, 3, 10, 40)  # Cells.
SALIENCE_WIDTH = len(_STRONGEST) + 2
_SMOOTHING = 0.7  # A Gaussian's deviation, in cells.
_SHARPNESS, _PEAK_CENTRING = 12, 0.75


def locate(patches: Array, in_view: np.ndarray, locator: Array) -> Array:
    """[cells, cells, quarter]: how much more each place looks like a lesion than the rest does."""
    return centred(matmul(patches[..., : len(locator)], locator), in_view)


def centred(values: Array, in_view: np.ndarray) -> Array:
    """[cells, cells, n] less its mean, and zero out of view."""
    return (values - pool(values, in_view)[None, None]) * in_view[..., None]


def heat(scores: Array) -> Array:
    """An [h, w] map smoothed, with a peak of 1 and nothing below 0."""
    places = np.arange(len(scores), dtype=np.float32)
    blur = np.exp(-(((places[:, None] - places) / _SMOOTHING) ** 2) / 2)
    blur /= blur.sum(axis=1, keepdims=True)
    smooth = jax.nn.relu(matmul(matmul(jnp.asarray(blur), scores), jnp.asarray(blur.T)))
    return peak_to_one(smooth, smooth.max())


def attention(located: Array) -> Array:
    """The map that users see, with two cells for each of the encoder's along a side."""
    cells = len(located)
    return heat(located.reshape(cells, cells, 2, 2).swapaxes(1, 2).reshape(2 * cells, 2 * cells))


def pool(values: Array, weights: Array | np.ndarray) -> Array:
    """The weighted mean over the cells: [..., n] from [cells, cells, n] and [..., cells, cells]."""
    flat = jnp.reshape(weights, (*weights.shape[:-2], -1))
    flat /= flat.sum(axis=-1, keepdims=True)
    return matmul(flat, values.reshape(flat.shape[-1], -1))


def of_image(patches: Array, in_view: np.ndarray) -> dict[str, Array]:
    spread = jnp.sqrt(pool(centred(patches, in_view) ** 2, in_view) + 1e-12)
    return {"whole": pool(patches, in_view), "spread": spread}


def of_lesion(patches: Array, in_view: np.ndarray, located: Array) -> dict[str, Array]:
    scores = located.mean(axis=-1)
    hot = heat(scores)
    region = jnp.clip((hot - 0.2) / 0.2, 0, 1)
    weights = [
        jax.nn.relu(hot - 0.3),
        jax.nn.relu(_dilated(region) - jnp.clip((hot - 0.4) / 0.3, 0, 1)),
        jnp.exp(_SHARPNESS * (peak_to_one(scores, scores.max()) - 1)),
    ]
    # With the small constant, an empty region stands for the whole image.
    pooled = pool(patches, (jnp.stack(weights) + 1e-9) * in_view[None])
    whole = pool(patches, in_view)
    strongest = jax.lax.top_k(scores.ravel(), min(max(_STRONGEST), scores.size))[0]
    salience = [strongest[:count].mean() for count in _STRONGEST]
    return {
        "inside": pooled[0],
        "contrast": pooled[0] - whole,
        "rim": pooled[1] - whole,
        "peak": pooled[2] - _PEAK_CENTRING * whole,
        "salience": jnp.stack([*salience, region.mean(), jnp.sqrt((scores**2).mean() + 1e-12)]),
    }


def _dilated(region: Array) -> Array:
    """Each cell's largest value among its 3×3 neighbours."""
    for _ in range(2):
        padded = jnp.concatenate([region[:1], region, region[-1:]])
        region = jnp.maximum(jnp.maximum(padded[:-2], padded[2:]), region).T
    return region
