"""Attention maps in [0, 1]: TALA-Net's third-order attention and its rivals in Table I.

A map's range before rescaling can be as small as 1e-3, so all of this runs in float32 or wider.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import chex
import jax
import jax.numpy as jnp

from attnjax.ops.arrays import largest, matmul, peak_to_one, precise

if TYPE_CHECKING:
    from jaxtyping import Array, ArrayLike, Float


def third_order_attention(features: Float[ArrayLike, "h w c"]) -> Float[Array, "h w"]:
    """softmax(M) · mean_c(X), rescaled, where M is the covariance of positions (Eq. 1 to 3).

    >>> print(third_order_attention(jnp.array([[[0, 1], [4, 0]]])).round(2))
    [[0. 1.]]
    """
    features = precise(features, rank=3)
    height, width, channels = features.shape
    positions = features.reshape(height * width, channels)
    mean = positions.mean(axis=1)
    centred = positions - mean[:, None]
    affinity = jax.nn.softmax(matmul(centred, centred.T) / channels, axis=1)
    # Rows sum to 1, so rescaling undoes a shift. Shifting first saves digits for the range.
    response = matmul(affinity, mean - jax.lax.stop_gradient(mean.mean()))
    return _rescale(response.reshape(height, width), jnp.abs(mean).max())


def channel_mean_attention(features: Float[ArrayLike, "h w c"]) -> Float[Array, "h w"]:
    """The mean over channels, rescaled (Table I, B4).

    >>> channel_mean_attention(jnp.array([[[0, 0], [4, 0], [4, 4]]])).tolist()
    [[0.0, 0.5, 1.0]]
    """
    response = precise(features, rank=3).mean(axis=-1)
    return _rescale(response, jnp.abs(response).max())


def channel_max_attention(features: Float[ArrayLike, "h w c"]) -> Float[Array, "h w"]:
    """The maximum over channels, rescaled (Table I, B5).

    >>> channel_max_attention(jnp.array([[[0, 0], [4, 0], [4, 4]]])).tolist()
    [[0.0, 1.0, 1.0]]
    """
    response = largest(precise(features, rank=3), -1)
    return _rescale(response, jnp.abs(response).max())


def non_local_attention(
    features: Float[ArrayLike, "h w c"],
    query: Float[ArrayLike, "c d"],
    key: Float[ArrayLike, "c d"],
    value: Float[ArrayLike, "c d"],
    output: Float[ArrayLike, "d c"],
) -> Float[Array, "h w"]:
    """The channel mean of X + softmax(XQ · (XK)ᵀ) · XV · O, rescaled (Table I, B6).

    >>> inward, outward = jnp.ones((8, 4)), jnp.ones((4, 8))
    >>> non_local_attention(jnp.ones((5, 7, 8)), inward, inward, inward, outward).shape
    (5, 7)
    """
    features = precise(features, rank=3)
    query, key, value, output = (precise(kernel, rank=2) for kernel in (query, key, value, output))
    chex.assert_shape([query, key, value, output.T], (features.shape[-1], query.shape[1]))
    positions = features.reshape(-1, features.shape[-1])
    affinity = jax.nn.softmax(matmul(matmul(positions, query), matmul(positions, key).T), axis=1)
    context = matmul(matmul(affinity, matmul(positions, value)), output)
    return channel_mean_attention(features + context.reshape(features.shape))


def _rescale(response: Array, magnitude: Array) -> Array:
    """Min-max rescaling. A range within rounding error of the inputs is flat, and gives zeros."""
    raised = response + largest(-response, None)
    noise = 8 * float(jnp.finfo(response.dtype).eps) * magnitude + 1e-18
    return peak_to_one(raised, largest(raised, None), below=noise)
