"""The DenseNet-BC of TALA-Net, for either of its branches."""

from collections.abc import Sequence
from dataclasses import dataclass

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from attnjax.nn.backbones.spec import Backbone
from attnjax.nn.convolution import average_pool, max_pool
from attnjax.nn.layers import Affine, BatchNorm, Conv

_LAYERS = (4, 8, 12, 8)
_GROWTH = 12


class GlobalBranch(nn.Module):
    """Returns the output of each block; that of block 4 comes after the last norm and ReLU."""

    depth: int = 4

    @nn.compact
    def __call__(self, x: Array, train: bool) -> list[Array]:
        x = max_pool(Conv(2 * _GROWTH, name="stem")(x))
        blocks = []
        for number in range(1, self.depth + 1):
            x, standard = _Block(_LAYERS[number - 1], name=f"block{number}")(x, train)
            blocks.append(x if number < 4 else nn.relu(Affine(name="last")(standard)))
            if number < self.depth:
                x = _Transition(name=f"transition{number}")(standard)
        return blocks


class AttentionAwareBranch(nn.Module):
    """Blocks 2 to 4 again. It takes in an amplified block ahead of each transition."""

    @nn.compact
    def __call__(self, amplified: Sequence[Array], train: bool) -> Array:
        stream: list[Array] = []
        for number, features in enumerate(amplified, start=1):
            stream.append(BatchNorm(affine=False, name=f"amplified{number}")(features, train))
            x = _Transition(name=f"transition{number}")(jnp.concatenate(stream, axis=-1))
            stream = [_Block(_LAYERS[number], name=f"block{number + 1}")(x, train)[1]]
        return nn.relu(Affine(name="last")(stream[0]))


class _Block(nn.Module):
    """Returns its features, and the same features standardised.

    The batch norms of a dense block see the same channels again and again, so each channel is
    standardised once, when it is made, and a layer keeps only its own scale and bias.
    """

    layers: int

    @nn.compact
    def __call__(self, x: Array, train: bool) -> tuple[Array, Array]:
        pieces, standard = [x], BatchNorm(affine=False, name="statistics0")(x, train)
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
        x = average_pool(nn.relu(Affine(name="norm")(standard)))
        return Conv(x.shape[-1] // 2, 1, name="conv")(x)


@dataclass(frozen=True, kw_only=True)
class DenseNet(Backbone):
    def network(self, depth: int, name: str | None = None) -> nn.Module:
        return GlobalBranch(depth, name=name)


DENSENET = DenseNet(
    weights="random",
    licence="",
    widths=(72, 132, 210, 201),
    strides=(2, 4, 8, 16),
    frozen=0,
    attention_layers=(3, 4),
)
