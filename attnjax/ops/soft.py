"""Trainable soft attention (Welikala et al., Eq. 1 to 3)."""

from __future__ import annotations

from typing import TYPE_CHECKING

import chex
import jax
import jax.numpy as jnp
import numpy as np

from attnjax.ops.arrays import floating, matmul, precise

if TYPE_CHECKING:
    from jaxtyping import Array, ArrayLike, Float


def linear_scores(
    features: Float[ArrayLike, "h w c"], weights: Float[ArrayLike, " c"]
) -> Float[Array, "h w"]:
    """The paper's compatibility w·(l + g), less the constant w·g that Eq. 2 cancels (Eq. 1).

    >>> linear_scores(jnp.array([[[1, 0], [0, 1]]]), jnp.array([2, 3])).tolist()
    [[2.0, 3.0]]
    """
    features = floating(features, rank=3)
    weights = floating(weights, rank=1)
    chex.assert_shape(weights, features.shape[-1:])
    return features @ weights


def tanh_scores(
    features: Float[ArrayLike, "h w c"],
    query: Float[ArrayLike, " c"],
    weights: Float[ArrayLike, " c"],
) -> Float[Array, "h w"]:
    """Bahdanau's compatibility w·tanh(l + g), where the global vector g is the query.

    >>> print(tanh_scores(jnp.array([[[1], [2]]]), jnp.array([-1]), jnp.ones(1)).round(2))
    [[0.   0.76]]
    """
    features = floating(features, rank=3)
    query = floating(query, rank=1)
    chex.assert_shape(query, features.shape[-1:])
    return linear_scores(jnp.tanh(features + query[None, None]), weights)


def dot_scores(
    features: Float[ArrayLike, "h w c"], query: Float[ArrayLike, " c"]
) -> Float[Array, "h w"]:
    """Jetley's compatibility l·g, where the global vector g is the query.

    >>> dot_scores(jnp.array([[[1, 0], [0, 1]]]), jnp.array([2, 3])).tolist()
    [[2.0, 3.0]]
    """
    return linear_scores(features, query)


def smooth(scores: Float[ArrayLike, "h w"]) -> Float[Array, "h w"]:
    """A (1, 2, 1) / 4 blur along each axis, with repeated edges: one stray cell cannot win."""
    scores = precise(scores, rank=2)

    def blur(size: int) -> Array:
        cells = np.pad(np.eye(size), ((1, 1), (0, 0)), mode="edge")
        return jnp.asarray((cells[:-2] + 2 * cells[1:-1] + cells[2:]) / 4, scores.dtype)

    down, across = map(blur, scores.shape)
    return matmul(matmul(down, scores), across.T)


def soft_attention(
    features: Float[ArrayLike, "h w c"], scores: Float[ArrayLike, "h w"]
) -> tuple[Float[Array, " c"], Float[Array, "h w"]]:
    """Features pooled as Σ a·l, and the weights a = softmax(scores) (Eq. 2 and 3).

    >>> pooled, attention = soft_attention(jnp.array([[[2], [4]]]), jnp.zeros((1, 2)))
    >>> pooled.tolist(), attention.tolist()
    ([3.0], [[0.5, 0.5]])
    """
    features = floating(features, rank=3)
    scores = precise(scores, rank=2)
    chex.assert_shape(scores, features.shape[:2])
    attention = jax.nn.softmax(scores.ravel())
    pooled = attention.astype(features.dtype) @ features.reshape(attention.size, -1)
    return pooled, attention.reshape(scores.shape)
