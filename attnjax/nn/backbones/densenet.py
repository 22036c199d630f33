"""The DenseNet-BC of TALA-Net, for either of its branches."""

from collections.abc import Sequence
from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from attnjax.nn.backbones.base import Backbone
from attnjax.nn.convolution import average_pool, max_pool
from attnjax.nn.layers import Affine, BatchNorm, Conv

LAYERS = (4, 8, 12, 8)
_GROWTH = 12


class DenseNet(Backbone):
    """The small DenseNet-BC of TALA-Net's global branch. No weights are published for it.

        xₙ = conv(relu(norm([x₀, …, xₙ₋₁])))

    It maps [batch, height, width, 3] pixels, from 0 to 255, to a list with the output of each of
    its four blocks. The last comes after a norm and a ReLU.

    >>> from attnjax import nn
    >>> images = jnp.zeros((1, 128, 128, 3))
    >>> layers, _ = jax.eval_shape(nn.DenseNet().init_with_output, jax.random.key(0), images)
    >>> [layer.shape[1:] for layer in layers]
    [(64, 64, 72), (32, 32, 132), (16, 16, 210), (8, 8, 201)]
    """

    widths: ClassVar[tuple[int, ...]] = (72, 132, 210, 201)
    strides: ClassVar[tuple[int, ...]] = (2, 4, 8, 16)
    attention_layers: ClassVar[tuple[int, ...]] = (3, 4)
    frozen: ClassVar[int] = 0

    @nn.nowrap
    def layers(self, x: Array, train: bool, depth: int) -> list[Array]:
        depth = min(depth, self.depth)
        x = max_pool(Conv(2 * _GROWTH, name="stem")(x))
        blocks = []
        for number in range(1, depth + 1):
            x, standard = _Block(LAYERS[number - 1], name=f"block{number}")(x, train)
            blocks.append(x if number < 4 else nn.relu(Affine(name="last")(standard)))
            if number < depth:
                x = _Transition(name=f"transition{number}")(standard)
        return blocks


class AttentionAwareBranch(nn.Module):
    """Blocks 2 to 4 again. It takes in an amplified block ahead of each transition."""

    @nn.compact
    def __call__(self, amplified: Sequence[Array], train: bool) -> Array:
        stream: list[Array] = []
        for number, features in enumerate(amplified, start=1):
            if stream and stream[0].shape[:3] != features.shape[:3]:  # From another backbone.
                shape = (*stream[0].shape[:3], features.shape[3])
                features = jax.image.resize(features, shape, "linear")
            stream.append(BatchNorm(affine=False, name=f"amplified{number}")(features, train))
            x = _Transition(name=f"transition{number}")(jnp.concatenate(stream, axis=-1))
            stream = [_Block(LAYERS[number], name=f"block{number + 1}")(x, train)[1]]
        return nn.relu(Affine(name="last")(stream[0]))


class _Block(nn.Module):
    """Returns its features, and the same features standardised.

    The batch norms of a dense block see the same channels again and again, so each channel is
    standardised once, when it is made, and a layer keeps only its own scale and bias.
    """

    layers: int

    @nn.compact
    def __call__(self, x: Array, train: bool) -> tuple[Array, Array]:
        pieces = [x]
        standard = BatchNorm(affine=False, name="statistics0")(x, train)
        for number in range(1, self.layers + 1):
            x = _Layer(name=f"layer{number}")(standard, train)
            pieces.append(x)
            x = BatchNorm(affine=False, name=f"statistics{number}")(x, train)
            standard = jnp.concatenate([standard, x], axis=-1)
        return jnp.concatenate(pieces, axis=-1), standard


class _Layer(nn.Module):
    @nn.compact
    def __call__(self, standard: Array, train: bool) -> Array:
        x = Conv(4 * _GROWTH, 1, name="conv1")(nn.relu(Affine(name="norm1")(standard)))
        return Conv(_GROWTH, name="conv2")(nn.relu(BatchNorm(name="norm2")(x, train)))


class _Transition(nn.Module):
    @nn.compact
    def __call__(self, standard: Array) -> Array:
        # Pooling commutes with a 1×1 convolution, and done first it leaves a quarter of the work.
        x = nn.relu(Affine(name="norm")(standard))
        x = average_pool(x) if min(x.shape[1:3]) > 1 else x
        return Conv(x.shape[-1] // 2, 1, name="conv")(x)
