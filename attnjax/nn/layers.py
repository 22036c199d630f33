"""Layers that compute in the dtype of their input and keep their weights in float32."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from attnjax.nn.convolution import convolve

_MOMENTUM = 0.9  # PyTorch's. Flax's 0.99 lags too far behind in a short run.
_EPSILON = 1e-5


class Conv(nn.Module):
    features: int
    size: int = 3
    stride: int = 1
    use_bias: bool = False

    @nn.compact
    def __call__(self, x: Array) -> Array:
        shape = (self.size, self.size, x.shape[-1], self.features)
        kernel = self.param("kernel", nn.initializers.he_normal(), shape)
        x = convolve(x, kernel.astype(x.dtype), self.stride)
        if self.use_bias:
            bias = self.param("bias", nn.initializers.zeros, (self.features,))
            x += bias.astype(x.dtype)[None, None, None]
        return x


class BatchNorm(nn.Module):
    """Without `affine` it only standardises, and several `Affine` layers can share the result."""

    affine: bool = True

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        rows = x.reshape(-1, x.shape[-1])
        shape = x.shape[-1:]
        mean = self.variable("batch_stats", "mean", jnp.zeros, shape)
        var = self.variable("batch_stats", "var", jnp.ones, shape)
        wide = jnp.promote_types(x.dtype, jnp.float32)
        scale, bias = (
            _scale_and_bias(self, x)
            if self.affine
            else (jnp.ones(shape, wide), jnp.zeros(shape, wide))
        )
        if not train:
            return _normalize(rows, scale, bias, mean.value, var.value).reshape(x.shape)
        batch_mean, batch_var = _moments(jax.lax.stop_gradient(rows))
        if not self.is_initializing():
            mean.value = _MOMENTUM * mean.value + (1 - _MOMENTUM) * batch_mean
            var.value = _MOMENTUM * var.value + (1 - _MOMENTUM) * batch_var
        return _normalize_by_batch(rows, scale, bias, batch_mean, batch_var).reshape(x.shape)


class Affine(nn.Module):
    """The learned scale and bias of batch norm."""

    @nn.compact
    def __call__(self, x: Array) -> Array:
        scale, bias = (vector[None].astype(x.dtype) for vector in _scale_and_bias(self, x))
        # As rows, because XLA's CPU sums over one axis many times faster than over three.
        return (x.reshape(-1, x.shape[-1]) * scale + bias).reshape(x.shape)


def dense(x: Array, features: int, name: str) -> Array:
    return nn.Dense(features, dtype=x.dtype, name=name)(x)


def _scale_and_bias(module: nn.Module, x: Array) -> tuple[Array, Array]:
    return (
        module.param("scale", nn.initializers.ones, x.shape[-1:]),
        module.param("bias", nn.initializers.zeros, x.shape[-1:]),
    )


@jax.jit  # Here and below: a DenseNet repeats few shapes many times, and each is traced once.
def _moments(rows: Array) -> tuple[Array, Array]:
    rows = rows.astype(jnp.promote_types(rows.dtype, jnp.float32))
    mean = rows.mean(axis=0)
    return mean, jnp.maximum(jnp.square(rows).mean(axis=0) - jnp.square(mean), 0)


@jax.jit
def _normalize(rows: Array, scale: Array, bias: Array, mean: Array, var: Array) -> Array:
    gain = scale * jax.lax.rsqrt(var + _EPSILON)
    return ((rows.astype(gain.dtype) - mean[None]) * gain[None] + bias[None]).astype(rows.dtype)


@jax.jit
def _gradients(saved: tuple[Array, ...], cotangent: Array) -> tuple[Array | None, ...]:
    """Batch norm's whole gradient, its statistics included, from two sums; autodiff takes four."""
    rows, scale, _, mean, var = saved
    inverse = jax.lax.rsqrt(var + _EPSILON)
    x = rows.astype(mean.dtype)
    dy = cotangent.astype(mean.dtype)
    to_bias = dy.sum(axis=0)
    to_scale = ((dy * x).sum(axis=0) - mean * to_bias) * inverse
    through_statistics = to_bias[None] + (x - mean[None]) * (to_scale * inverse)[None]
    to_rows = (dy - through_statistics / len(rows)) * (scale * inverse)[None]
    return to_rows.astype(rows.dtype), to_scale, to_bias, None, None


_normalize_by_batch = jax.custom_vjp(_normalize)
_normalize_by_batch.defvjp(lambda *inputs: (_normalize(*inputs), inputs), _gradients)
