"""Conversions and guarded arithmetic that the ops share."""

from __future__ import annotations

import functools
from typing import Any

import chex
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike


def floating(values: ArrayLike, *, rank: int) -> Array:
    """An array of the given rank. Floats keep their width; anything else becomes float32."""
    array = jnp.asarray(values)
    chex.assert_rank(array, rank)
    return array if jnp.issubdtype(array.dtype, jnp.floating) else array.astype(jnp.float32)


def precise(values: ArrayLike, *, rank: int) -> Array:
    """An array of the given rank, in float32 at least."""
    array = floating(values, rank=rank)
    return array.astype(jnp.float32) if array.dtype.itemsize < 4 else array


def matmul(left: Array, right: Array) -> Array:
    """A product that accelerators may not round to bfloat16 or TF32."""
    return jnp.matmul(left, right, precision=jax.lax.Precision.HIGHEST)


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def largest(values: Array, axis: int | None) -> Array:
    """The maximum, with its gradient sent by index, to the first of equal values.

    JAX's own rule divides by the number of values that equal the maximum. Where XLA computes the
    values twice and rounds them differently, that number is zero.
    """
    return values.max(axis=axis)


@largest.defjvp
def _largest_jvp(
    axis: int | None, primals: tuple[Array], tangents: tuple[Array]
) -> tuple[Array, Array]:
    (values,) = primals
    (tangent,) = tangents
    if axis is None:
        return _largest_jvp(0, (values.ravel(),), (tangent.ravel(),))
    index = values.argmax(axis=axis)
    chosen = jax.nn.one_hot(index, values.shape[axis], dtype=tangent.dtype, axis=axis)
    return largest(values, axis), (chosen * tangent).sum(axis=axis)


def divide_or_zero(numerator: Array, denominator: Array, *, below: ArrayLike = 1e-18) -> Array:
    """The quotient, or zero with a zero gradient where the denominator vanishes.

    The default bound keeps the squared denominator of the gradient within float32.
    """
    usable = ~(denominator <= below)  # A NaN must come through, to be noticed.
    return jnp.where(usable, numerator / jnp.where(usable, denominator, 1), 0)


def peak_to_one(values: Array, peak: Array, *, below: ArrayLike = 1e-18) -> Array:
    """`values / peak`. XLA multiplies by the reciprocal, which can land just above 1."""
    ratio = divide_or_zero(values, peak, below=below)
    return ratio - jax.lax.stop_gradient(jnp.maximum(ratio - 1, 0))


def straight_through(exact: Array, rounded: Array) -> Array:
    """The rounded values, with the gradient of the exact ones."""
    return exact + jax.lax.stop_gradient(rounded - exact)


def resize_map(attention: Array, shape: tuple[int, ...]) -> Array:
    """Bilinear resizing with half-pixel centres."""
    return jax.image.resize(attention, shape, "bilinear", antialias=False)


def mahalanobis(offsets: Any, scale: Any, axes: Any) -> Any:
    """The length of [..., n] offsets under the precision scale · I - axes · axesᵀ.

    It uses only operators that NumPy and JAX share.
    """
    along = offsets @ axes
    squared = scale * (offsets * offsets).sum(axis=-1) - (along * along).sum(axis=-1)
    return (abs(squared) + 1e-12) ** 0.5
