"""Bilinear sampling, and the lesion amplification built on it (TALA-Net, Eq. 7 and 8)."""

from __future__ import annotations

from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp

from attnjax.ops.arrays import floating, matmul, precise, resize_map
from attnjax.ops.grids import gaussian_grid, marginals, saliency_grid

if TYPE_CHECKING:
    from collections.abc import Callable

    from jaxtyping import Array, ArrayLike, Float


def resample(
    features: Float[ArrayLike, "h w c"],
    rows: Float[ArrayLike, " p"],
    columns: Float[ArrayLike, " q"],
) -> Float[Array, "p q c"]:
    """Bilinear samples where rows and columns cross (Eq. 7). Positions are clipped to [0, 1].

    >>> resample(jnp.array([[[0], [8]]]), jnp.zeros(1), jnp.array([0.25, 1])).tolist()
    [[[2.0], [8.0]]]
    """
    features = floating(features, rank=3)
    height, width, channels = features.shape
    down = _interpolation(precise(rows, rank=1), height).astype(features.dtype)
    across = _interpolation(precise(columns, rank=1), width).astype(features.dtype)
    # Two products, not gathers: the gradient of a gather is a scatter, which is slow everywhere.
    sampled = matmul(down, features.reshape(height, -1)).reshape(-1, width, channels)
    return jnp.einsum("qw,pwc->pqc", across, sampled, precision=jax.lax.Precision.HIGHEST)


def amplify(
    features: Float[ArrayLike, "h w c"],
    attention: Float[ArrayLike, "H W"],
    *,
    sigma: float = 0.125,
    floor: float = 0.05,
) -> Float[Array, "h w c"]:
    """(1 + A)·F, sampled on the Gaussian grid of A's marginals (Eq. 4 and 6 to 8).

    >>> print(amplify(jnp.array([[[1], [2], [3]]]), jnp.ones((1, 1))).round(2).ravel())
    [2. 4. 6.]
    """
    return amplify_on(lambda m: gaussian_grid(m, sigma=sigma, floor=floor), features, attention)


def amplify_on(
    grid: Callable[[Array], Array],
    features: Float[ArrayLike, "h w c"],
    attention: Float[ArrayLike, "H W"],
) -> Float[Array, "h w c"]:
    """`amplify`, with any function from a marginal to its positions."""
    features = floating(features, rank=3)
    attention = resize_map(precise(attention, rank=2), features.shape[:2])
    rows, columns = marginals(attention)
    weighted = features * (1 + attention[..., None]).astype(features.dtype)
    return resample(weighted, grid(rows), grid(columns))


def saliency_sample(
    features: Float[ArrayLike, "h w c"],
    attention: Float[ArrayLike, "H W"],
    *,
    sigma: float = 0.125,
    floor: float = 0.05,
) -> Float[Array, "h w c"]:
    """Plain bilinear samples of F on the 2-D saliency grid (Table I, B3).

    >>> print(saliency_sample(jnp.array([[[1], [2], [3]]]), jnp.ones((1, 1))).round(2).ravel())
    [1. 2. 3.]
    """
    features = floating(features, rank=3)
    height, width, _ = features.shape
    attention = resize_map(precise(attention, rank=2), (height, width))
    rows, columns = saliency_grid(attention, sigma=sigma, floor=floor)
    top, bottom, down = _neighbours(rows, height)
    left, right, across = _neighbours(columns, width)

    def blend(first: Array, second: Array, share: Array) -> Array:
        return first + (second - first) * share[..., None].astype(first.dtype)

    upper = blend(features[top, left], features[top, right], across)
    lower = blend(features[bottom, left], features[bottom, right], across)
    return blend(upper, lower, down)


def _neighbours(positions: Array, size: int) -> tuple[Array, Array, Array]:
    """The cells on either side of each position, and the second one's share."""
    cells = jnp.clip(positions, 0, 1) * (size - 1)
    low = jnp.clip(jnp.floor(cells), 0, max(size - 2, 0))
    index = low.astype(jnp.int32)
    return index, jnp.minimum(index + 1, size - 1), cells - low


def _interpolation(positions: Array, size: int) -> Float[Array, "p size"]:
    low, high, share = (column[:, None] for column in _neighbours(positions, size))
    cells = jnp.arange(size, dtype=low.dtype)[None]
    return jnp.where(cells == low, 1 - share, 0) + jnp.where(cells == high, share, 0)
