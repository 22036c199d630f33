"""Sampling grids that crowd where attention is high (TALA-Net, Eq. 4 to 6).

Positions run from 0 at the centre of the first cell to 1 at the centre of the last. A floor is
added to the attention; without it, one step of a grid can skip half the image.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import jax.numpy as jnp

from attnjax.ops.arrays import divide_or_zero, floating, largest, matmul, precise

if TYPE_CHECKING:
    from jaxtyping import Array, ArrayLike, Float


def marginals(attention: Float[ArrayLike, "h w"]) -> tuple[Float[Array, " h"], Float[Array, " w"]]:
    """The strongest attention in each row and in each column (Eq. 4).

    >>> rows, columns = marginals(jnp.array([[0.0, 0.5, 0.0], [0.25, 1.0, 0.0]]))
    >>> rows.tolist(), columns.tolist()
    ([0.5, 1.0], [0.25, 1.0, 0.0])
    """
    attention = floating(attention, rank=2)
    # The maximum, not the mean: a lesion one cell wide must still claim its row.
    return largest(attention, 1), largest(attention, 0)


def gaussian_grid(
    marginal: Float[ArrayLike, " n"], *, sigma: float = 0.125, floor: float = 0.05
) -> Float[Array, " n"]:
    """u(x) = Σ A(x')·k(x, x')·x' / Σ A(x')·k(x, x') for a Gaussian k of width sigma (Eq. 6).

    >>> print(gaussian_grid(jnp.array([0, 0, 1, 0, 0])).round(2))  # Drawn to the middle.
    [0.   0.42 0.5  0.58 1.  ]
    """
    marginal = precise(marginal, rank=1)
    mass = _reflect(marginal + floor)
    positions, kernel, moment = _gaussian_convolution(marginal, sigma)
    pull = divide_or_zero(matmul(moment, mass), matmul(kernel, mass))
    return jnp.clip(positions + pull, 0, 1)


def inverse_cumulative_grid(
    marginal: Float[ArrayLike, " n"], *, floor: float = 0.05
) -> Float[Array, " n"]:
    """The exact solution of Eq. 5: positions that cut the marginal into parts of equal mass.

    Between two cells, the density is the mean of their values.

    >>> print(inverse_cumulative_grid(jnp.array([3, 3, 1, 1]), floor=0).round(2))
    [0.   0.22 0.5  1.  ]
    """
    marginal = precise(marginal, rank=1)
    mass = jnp.maximum((marginal[:-1] + marginal[1:]) / 2 + floor, 1e-12)
    before = jnp.cumsum(mass) - mass
    wanted = jnp.linspace(0, 1, marginal.size, dtype=mass.dtype) * mass.sum()
    crossed = jnp.clip((wanted[:, None] - before[None]) / mass[None], 0, 1)
    return crossed.sum(axis=1) / max(mass.size, 1)


def saliency_grid(
    attention: Float[ArrayLike, "h w"], *, sigma: float = 0.125, floor: float = 0.05
) -> tuple[Float[Array, "h w"], Float[Array, "h w"]]:
    """Each cell's row and column under the 2-D form of Eq. 6 (Recasens et al.; Table I, B3).

    >>> rows, columns = saliency_grid(jnp.ones((2, 3)))  # A flat map moves nothing.
    >>> print(columns[0].round(2))
    [0.  0.5 1. ]
    """
    attention = precise(attention, rank=2)
    mass = _reflect(attention + floor)
    rows, row_kernel, row_moment = _gaussian_convolution(attention[:, 0], sigma)
    columns, column_kernel, column_moment = _gaussian_convolution(attention[0], sigma)

    def convolve(down: Array, across: Array) -> Array:
        return matmul(matmul(down, mass), across.T)

    total = convolve(row_kernel, column_kernel)
    rows = rows[:, None] + divide_or_zero(convolve(row_moment, column_kernel), total)
    columns = columns[None] + divide_or_zero(convolve(row_kernel, column_moment), total)
    return jnp.clip(rows, 0, 1), jnp.clip(columns, 0, 1)


def _reflect(mass: Array) -> Array:
    # Mirrored mass pulls equally from both sides of an end, which pins the ends at 0 and 1.
    return jnp.pad(mass, [(size - 1, size - 1) for size in mass.shape], mode="reflect")


def _gaussian_convolution(axis: Array, sigma: float) -> tuple[Array, Array, Array]:
    """An axis's positions, and the 2n - 1 taps of k and of k·(x' - x) as [n, 3n - 2] matrices."""
    reach = axis.size - 1
    cells = jnp.arange(axis.size, dtype=axis.dtype)
    offset = jnp.arange(-reach, 2 * reach + 1, dtype=axis.dtype)[None] - cells[:, None]
    distance = offset / max(reach, 1)
    kernel = jnp.where(jnp.abs(offset) <= reach, jnp.exp(-0.5 * jnp.square(distance / sigma)), 0)
    return cells / max(reach, 1), kernel, kernel * distance
