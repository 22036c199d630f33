"""VGG-19 (Simonyan and Zisserman), with the dense layers of Welikala et al."""

from dataclasses import dataclass

import flax.linen as nn
import jax
import numpy as np
from jax import Array

from attnjax.nn.backbones.spec import IMAGENET_TERMS, Backbone
from attnjax.nn.convolution import max_pool
from attnjax.nn.layers import BatchNorm, Conv, dense
from attnjax.nn.pretrained import Tensors, outputs_last, torch_leaf

_POOLED_AFTER = (2, 4, 8, 12)
_TORCH_INDICES = (0, 2, 5, 7, 10, 12, 14, 16, 19, 21, 23, 25, 28, 30, 32, 34)
_DENSE_WIDTH = 512
_CHUNK = 8


class Convolutions(nn.Module):
    """On a CPU, a train step takes its batch a chunk at a time, which no layer here can tell.

    Only the maps that a head or a gradient reads are then ever held for the whole batch.
    """

    widths: tuple[int, ...]

    @nn.compact
    def __call__(self, x: Array, train: bool) -> list[Array]:
        chunks = _chunks(len(x)) if train else 1
        if chunks == 1:
            return self.convolve(x)
        loop = nn.scan(
            lambda module, _, chunk: (None, module.convolve(chunk)),
            variable_broadcast="params",
            split_rngs={"params": False},
            in_axes=1,
            out_axes=1,
        )
        # A chunk is every nth example, so each device has a share of it and none is moved.
        _, layers = loop(self, None, x.reshape(-1, chunks, *x.shape[1:]))
        return [jax.lax.collapse(layer, 0, 2) for layer in layers]

    @nn.nowrap
    def convolve(self, x: Array) -> list[Array]:
        layers = []
        for number, width in enumerate(self.widths, start=1):
            x = nn.relu(Conv(width, use_bias=True, name=f"conv{number}")(x))
            layers.append(x)
            if number in _POOLED_AFTER:
                x = max_pool(x)
        return layers


def _chunks(batch: int) -> int:
    """The fewest equal chunks that give no CPU device more than `_CHUNK` examples at once."""
    share, uneven = divmod(batch, jax.device_count())
    if jax.default_backend() != "cpu" or uneven:
        return 1
    return share // max(size for size in range(1, _CHUNK + 1) if share % size == 0)


def torch_name(path: tuple[str, ...]) -> str:
    """A variable's name in timm and torchvision."""
    layer, leaf = path
    return f"features.{_TORCH_INDICES[int(layer.removeprefix('conv')) - 1]}.{torch_leaf(leaf)}"


@dataclass(frozen=True, kw_only=True)
class Vgg(Backbone):
    layer_name = "conv"

    def network(self, depth: int, name: str | None = None) -> nn.Module:
        return Convolutions(self.widths[:depth], name=name)

    def read(self, tensors: Tensors, path: tuple[str, ...], shape: tuple[int, ...]) -> np.ndarray:
        return outputs_last(tensors[torch_name(path)])

    def global_vector(self, features: Array, train: bool) -> Array:
        x = max_pool(features).reshape(features.shape[0], -1)
        for number in (1, 2):
            x = dense(x, _DENSE_WIDTH, f"dense{number}")
            x = BatchNorm(name=f"dense{number}_norm")(x, train)
            x = nn.Dropout(0.5, deterministic=not train)(nn.relu(x))
        return x

    def is_query(self, channels: int) -> bool:
        return channels == _DENSE_WIDTH


VGG19 = Vgg(
    weights="timm/vgg19.tv_in1k",
    licence=IMAGENET_TERMS,
    widths=(64,) * 2 + (128,) * 2 + (256,) * 4 + (512,) * 8,
    strides=(1,) * 2 + (2,) * 2 + (4,) * 4 + (8,) * 4 + (16,) * 4,
    frozen=11,
    attention_layers=(12, 15),
)
