"""The localisation loss and its targets (Welikala et al., Eq. 5)."""

from __future__ import annotations

from typing import TYPE_CHECKING

import chex
import jax.numpy as jnp
from jax.scipy.special import xlogy

from attnjax.ops.arrays import divide_or_zero, largest, matmul, precise

if TYPE_CHECKING:
    from jaxtyping import Array, ArrayLike, Float


def box_mask(boxes: Float[ArrayLike, "n 4"], shape: tuple[int, int]) -> Float[Array, "h w"]:
    """One in every pixel that a box touches, zero elsewhere.

    Boxes are (xmin, ymin, xmax, ymax) in pixels, maxima exclusive. A box without area marks
    nothing, so rows of zeros can pad a batch.

    >>> box_mask(jnp.array([[1, 0, 3, 1]]), (2, 4)).tolist()
    [[0.0, 1.0, 1.0, 0.0], [0.0, 0.0, 0.0, 0.0]]
    """
    boxes = precise(boxes, rank=2)
    chex.assert_shape(boxes, (None, 4))

    def touched(low: Array, high: Array, size: int) -> Array:
        start = jnp.arange(size, dtype=low.dtype)[None]
        return jnp.minimum(high[:, None], start + 1) > jnp.maximum(low[:, None], start)

    rows = touched(boxes[:, 1], boxes[:, 3], shape[0])
    columns = touched(boxes[:, 0], boxes[:, 2], shape[1])
    return (rows[:, :, None] & columns[:, None, :]).any(axis=0).astype(boxes.dtype)


def reduce_mask(mask: Float[ArrayLike, "H W"], shape: tuple[int, int]) -> Float[Array, "h w"]:
    """A mask averaged by area to a map's shape, then divided by its maximum.

    >>> reduce_mask(jnp.array([[1, 1, 1, 0]]), (1, 2)).tolist()
    [[1.0, 0.5]]
    """
    mask = precise(mask, rank=2)

    def overlap(cells: int, pixels: int) -> Array:
        edges = jnp.arange(cells + 1, dtype=mask.dtype) * pixels / cells
        covered = jnp.clip(edges[:, None] - jnp.arange(pixels, dtype=mask.dtype)[None], 0, 1)
        return covered[1:] - covered[:-1]

    rows, columns = map(overlap, shape, mask.shape)
    area = matmul(matmul(rows, mask), columns.T)
    # A lesion smaller than one cell must still give a peak of 1.
    return divide_or_zero(area, area.max())


def localization_loss(
    attention: Float[ArrayLike, "h w"], mask: Float[ArrayLike, "h w"]
) -> Float[Array, ""]:
    """The mean of (mask - attention / max(attention))² (Eq. 5, without its stray minus sign).

    >>> float(localization_loss(jnp.array([[0.5, 0.25]]), jnp.array([[1, 0]])))
    0.125
    """
    attention = precise(attention, rank=2)
    mask = precise(mask, rank=2)
    chex.assert_equal_shape([attention, mask])
    return jnp.mean(jnp.square(mask - divide_or_zero(attention, largest(attention, None))))


def localization_divergence(
    attention: Float[ArrayLike, "h w"], mask: Float[ArrayLike, "h w"]
) -> Float[Array, ""]:
    """KL(mask ‖ attention), each scaled to sum to 1. An empty mask gives 0.

    After a softmax its gradient is attention - mask, so it still pulls on a map that peaks in the
    wrong place. There, that of `localization_loss` vanishes.
    """
    attention = precise(attention, rank=2)
    mask = precise(mask, rank=2)
    chex.assert_equal_shape([attention, mask])
    attention, mask = (divide_or_zero(values, values.sum()) for values in (attention, mask))
    return jnp.sum(xlogy(mask, mask) - mask * jnp.log(attention + 1e-18))
