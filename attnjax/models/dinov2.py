"""DINOv2-small (Oquab et al.): a vision transformer that was pretrained without labels."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from attnjax.config import DINOV2_PATCH

_WIDTH, _HEADS = 384, 6

# Products take the input's dtype and give float32, so the residual stream stays in float32.
_product = functools.partial(jax.lax.dot_general, preferred_element_type=jnp.float32)
_einsum = functools.partial(jnp.einsum, preferred_element_type=jnp.float32)


class DinoV2(nn.Module):
    """Returns each block's patch tokens as a standardised [batch, h, w, channel] map."""

    depth: int = 12

    @nn.compact
    def __call__(self, images: Array, train: bool) -> list[Array]:
        batch, side, dtype = images.shape[0], images.shape[1] // DINOV2_PATCH, images.dtype
        patches = images.reshape(batch, side, DINOV2_PATCH, side, -1).swapaxes(2, 3)
        x = _linear(patches.reshape(batch, side * side, -1), _WIDTH, dtype, "patches")
        x += self.param("positions", nn.initializers.normal(0.02), (side * side, _WIDTH))[None]
        token = self.param("class_token", nn.initializers.normal(0.02), (1, _WIDTH))
        x = jnp.concatenate([jnp.broadcast_to(token[None], (batch, 1, _WIDTH)), x], axis=1)
        maps = []
        for number in range(1, self.depth + 1):
            x = _Block(dtype, name=f"block{number}")(x)
            # The stream's scale grows with depth, and one learning rate must suit every block.
            standardised = jax.nn.standardize(x[:, 1:], epsilon=1e-6)
            maps.append(standardised.reshape(batch, side, side, _WIDTH).astype(dtype))
        return maps


class _Block(nn.Module):
    dtype: jnp.dtype

    @nn.compact
    def __call__(self, x: Array) -> Array:
        x += self._scaled(self._attend(nn.LayerNorm(name="norm1")(x)), "gain1")
        hidden = _linear(nn.LayerNorm(name="norm2")(x), 4 * _WIDTH, self.dtype, "expand")
        hidden = hidden / 2 * (1 + jax.lax.erf(hidden * 0.5**0.5))  # GELU, as ONNX can export it.
        return x + self._scaled(_linear(hidden, _WIDTH, self.dtype, "contract"), "gain2")

    def _attend(self, x: Array) -> Array:
        query, key, value = (
            _linear(x, _WIDTH, self.dtype, name)
            .astype(self.dtype)
            .reshape(*x.shape[:2], _HEADS, -1)
            .swapaxes(1, 2)
            for name in ("query", "key", "value")
        )
        scores = _einsum("bhqc,bhkc->bhqk", query, key) * query.shape[-1] ** -0.5
        mixed = _einsum("bhqk,bhkc->bhqc", jax.nn.softmax(scores).astype(self.dtype), value)
        return _linear(mixed.swapaxes(1, 2).reshape(x.shape), _WIDTH, self.dtype, "output")

    def _scaled(self, x: Array, name: str) -> Array:
        return x * self.param(name, nn.initializers.ones, (_WIDTH,))[None, None]


def _linear(x: Array, features: int, dtype: jnp.dtype, name: str) -> Array:
    return nn.Dense(features, dtype=dtype, dot_general=_product, name=name)(x)
