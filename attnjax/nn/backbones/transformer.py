"""A vision transformer's block. Its steps are jitted by name: each is traced once for all the
blocks, and export knows it as one of ONNX's operators."""

import functools
from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike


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


@jax.jit
def rotate(x: Array, angles: Array) -> Array:
    """Turns channel i and channel i + half of each [batch, head, token, channel] by an angle."""
    first, second = jnp.split(x, 2, axis=-1)
    cos = jnp.cos(angles)[None, None]
    sin = jnp.sin(angles)[None, None]
    return jnp.concatenate([first * cos - second * sin, second * cos + first * sin], axis=-1)


def rotary_angles(side: int, leading: int, channels: int, base: float) -> np.ndarray:
    """[token, channels / 2]: DINOv3's, for the row and then the column. Leading tokens stay."""
    places = (2 * np.arange(side) + 1) / side - 1
    frequencies = 2 * np.pi / base ** np.arange(0, 1, 4 / channels)
    cells = np.stack(np.meshgrid(places, places, indexing="ij"), axis=-1)
    angles = (cells[..., None] * frequencies).reshape(side * side, -1)
    return np.pad(angles, ((leading, 0), (0, 0))).astype(np.float32)


ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "gelu": gelu,
    "gelu_tanh": functools.partial(jax.nn.gelu, approximate=True),
    "quick_gelu": lambda x: x * jax.nn.sigmoid(1.702 * x),
    "silu": jax.nn.silu,
}


class Block(nn.Module):
    """`VisionTransformer` describes the fields."""

    heads: int
    hidden: int
    activation: str
    gated: bool
    epsilon: float
    qkv_bias: bool
    layer_scale: bool
    dtype: DTypeLike

    @nn.compact
    def __call__(self, x: Array, angles: np.ndarray | None) -> Array:
        x += self._scaled(self._attend(Norm(self.epsilon, name="norm1")(x), angles), "gain1")
        return x + self._scaled(self._mlp(Norm(self.epsilon, name="norm2")(x)), "gain2")

    def _attend(self, x: Array, angles: np.ndarray | None) -> Array:
        def heads(name: str) -> Array:
            split = Linear(x.shape[-1], self.dtype, self.qkv_bias, name=name)(x)
            split = split.reshape(*x.shape[:2], self.heads, -1).swapaxes(1, 2)
            is_turned = angles is not None and name != "value"
            return (rotate(split, angles) if is_turned else split).astype(self.dtype)

        mixed = attend(heads("query"), heads("key"), heads("value"))
        return Linear(x.shape[-1], self.dtype, name="output")(mixed.swapaxes(1, 2).reshape(x.shape))

    def _mlp(self, x: Array) -> Array:
        activation = ACTIVATIONS[self.activation]
        hidden = Linear(self.hidden, self.dtype, name="expand")(x)
        if self.gated:
            hidden *= activation(Linear(self.hidden, self.dtype, name="gate")(x))
        else:
            hidden = activation(hidden)
        return Linear(x.shape[-1], self.dtype, name="contract")(hidden)

    def _scaled(self, x: Array, name: str) -> Array:
        if not self.layer_scale:
            return x
        return x * self.param(name, nn.initializers.ones, x.shape[-1:])[None, None]


class Norm(nn.Module):
    epsilon: float

    @nn.compact
    def __call__(self, x: Array) -> Array:
        scale = self.param("scale", nn.initializers.ones, x.shape[-1:])
        return layer_norm(
            x, scale, self.param("bias", nn.initializers.zeros, x.shape[-1:]), self.epsilon
        )


class Linear(nn.Module):
    features: int
    dtype: DTypeLike
    use_bias: bool = True

    @nn.compact
    def __call__(self, x: Array) -> Array:
        kernel = self.param("kernel", nn.initializers.lecun_normal(), (x.shape[-1], self.features))
        bias = jnp.zeros(self.features, jnp.float32)
        if self.use_bias:
            bias = self.param("bias", nn.initializers.zeros, (self.features,))
        return project(x, kernel.astype(self.dtype), bias)
