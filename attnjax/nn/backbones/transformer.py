"""A vision transformer's network. Its steps are jitted by name: each is traced once for all the
blocks, and export knows it as one of ONNX's operators."""

import math
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array


@jax.jit
def layer_norm(x: Array, scale: Array, bias: Array, epsilon: float) -> Array:
    return jax.nn.standardize(x, epsilon=epsilon) * scale[None, None] + bias[None, None]


@jax.jit
def project(x: Array, kernel: Array, bias: Array) -> Array:
    """The product is in the kernel's dtype and gives float32, which the residual stream keeps."""
    product = jnp.dot(x.astype(kernel.dtype), kernel, preferred_element_type=jnp.float32)
    return product + bias[None, None]


@jax.jit
def gelu(x: Array) -> Array:
    return x / 2 * (1 + jax.lax.erf(x * 0.5**0.5))  # JAX's own uses erfc, which is slower.


@jax.jit
def attend(query: Array, key: Array, value: Array) -> Array:
    """Each is [batch, head, token, channel]."""
    wide = {"preferred_element_type": jnp.float32}
    # The scale and the softmax's division go to narrow arrays, and spare passes over the scores.
    scores = jnp.einsum("bhqc,bhkc->bhqk", query * query.shape[-1] ** -0.5, key, **wide)
    weights = jnp.exp(scores - jax.lax.stop_gradient(scores.max(axis=-1, keepdims=True)))
    mixed = jnp.einsum("bhqk,bhkc->bhqc", weights.astype(value.dtype), value, **wide)
    return mixed / weights.sum(axis=-1, keepdims=True)


class BlockSpec(NamedTuple):
    heads: int
    hidden: int
    epsilon: float
    qkv_bias: bool
    has_gains: bool


class Transformer(nn.Module):
    """Returns each block's patch tokens as a standardised [batch, h, w, channel] map."""

    depth: int
    patch: int
    width: int
    registers: int
    block: BlockSpec

    @nn.compact
    def __call__(self, images: Array, train: bool) -> list[Array]:
        batch, side, dtype = images.shape[0], images.shape[1] // self.patch, images.dtype
        patches = images.reshape(batch, side, self.patch, side, -1).swapaxes(2, 3)
        x = _Linear(self.width, dtype, name="patches")(patches.reshape(batch, side * side, -1))
        x += self._positions(side)
        leading = self._tokens("class_token", 1)
        if self.registers:
            leading = jnp.concatenate([leading, self._tokens("registers", self.registers)], 1)
        x = jnp.concatenate([jnp.broadcast_to(leading, (batch, *leading.shape[1:])), x], axis=1)
        maps = []
        for number in range(1, self.depth + 1):
            x = _Block(self.block, dtype, name=f"block{number}")(x)
            # The stream's scale grows with depth, and one learning rate must suit every block.
            standardised = jax.nn.standardize(x[:, leading.shape[1] :], epsilon=1e-6)
            maps.append(standardised.reshape(batch, side, side, self.width).astype(dtype))
        return maps

    def _positions(self, side: int) -> Array:
        """They are stored for the first size that the network saw, and averaged for a smaller."""
        if not self.has_variable("params", "positions"):
            return self._tokens("positions", side * side)
        stored: Array = self.get_variable("params", "positions")
        if (old := math.isqrt(len(stored))) == side:
            return stored[None]
        shares = np.eye(old, dtype=np.float32).repeat(side, 0).reshape(side, old, old).mean(axis=1)
        return jnp.matmul(np.kron(shares, shares), stored, precision="highest")[None]

    def _tokens(self, name: str, count: int) -> Array:
        return self.param(name, nn.initializers.normal(0.02), (count, self.width))[None]


class _Block(nn.Module):
    spec: BlockSpec
    dtype: jnp.dtype

    @nn.compact
    def __call__(self, x: Array) -> Array:
        spec, width = self.spec, x.shape[-1]
        x += self._scaled(self._attend(_Norm(spec.epsilon, name="norm1")(x)), "gain1")
        hidden = _Linear(spec.hidden, self.dtype, name="expand")(
            _Norm(spec.epsilon, name="norm2")(x)
        )
        return x + self._scaled(_Linear(width, self.dtype, name="contract")(gelu(hidden)), "gain2")

    def _attend(self, x: Array) -> Array:
        query, key, value = (
            _Linear(x.shape[-1], self.dtype, self.spec.qkv_bias, name=name)(x)
            .astype(self.dtype)
            .reshape(*x.shape[:2], self.spec.heads, -1)
            .swapaxes(1, 2)
            for name in ("query", "key", "value")
        )
        mixed = attend(query, key, value).swapaxes(1, 2).reshape(x.shape)
        return _Linear(x.shape[-1], self.dtype, name="output")(mixed)

    def _scaled(self, x: Array, name: str) -> Array:
        if not self.spec.has_gains:
            return x
        return x * self.param(name, nn.initializers.ones, x.shape[-1:])[None, None]


class _Norm(nn.Module):
    epsilon: float

    @nn.compact
    def __call__(self, x: Array) -> Array:
        scale = self.param("scale", nn.initializers.ones, x.shape[-1:])
        return layer_norm(
            x, scale, self.param("bias", nn.initializers.zeros, x.shape[-1:]), self.epsilon
        )


class _Linear(nn.Module):
    features: int
    dtype: jnp.dtype
    use_bias: bool = True

    @nn.compact
    def __call__(self, x: Array) -> Array:
        kernel = self.param("kernel", nn.initializers.lecun_normal(), (x.shape[-1], self.features))
        bias = jnp.zeros(self.features, jnp.float32)
        if self.use_bias:
            bias = self.param("bias", nn.initializers.zeros, (self.features,))
        return project(x, kernel.astype(self.dtype), bias)
