"""VGG-19 (Simonyan and Zisserman), with the dense layers of Welikala et al."""

from typing import ClassVar

import flax.linen as nn
import jax
from jax import Array

from attnjax.nn.backbones.base import IMAGENET_TERMS, Backbone, Loader
from attnjax.nn.convolution import max_pool
from attnjax.nn.layers import BatchNorm, Conv, dense
from attnjax.nn.sources import Source, Tensors, outputs_last, torch_leaf

_POOLED_AFTER = (2, 4, 8, 12)
_TORCH_INDICES = (0, 2, 5, 7, 10, 12, 14, 16, 19, 21, 23, 25, 28, 30, 32, 34)
_DENSE_WIDTH = 512


class VGG(Backbone):
    """The convolutions of VGG-19 (Simonyan and Zisserman), in timm's layout.

        x ← relu(conv₃ₓ₃(x) + b)

    It maps [batch, height, width, 3] pixels, from 0 to 255, to a list with the output of each
    convolution. The side is halved after layers 2, 4, 8 and 12.

    Attributes:
        widths: The channels of each convolution.
        chunk: The most examples that a CPU takes at once while it trains. It changes no result.

    >>> from attnjax import nn
    >>> images = jax.numpy.zeros((1, 224, 224, 3))
    >>> layers, _ = jax.eval_shape(nn.VGG().init_with_output, jax.random.key(0), images)
    >>> len(layers), layers[-1].shape
    (16, (1, 14, 14, 512))
    """

    weights: str = "timm/vgg19.tv_in1k"
    widths: tuple[int, ...] = (64,) * 2 + (128,) * 2 + (256,) * 4 + (512,) * 8
    chunk: int = 8

    layer_name: ClassVar[str] = "conv"
    licence: ClassVar[str] = IMAGENET_TERMS
    strides: ClassVar[tuple[int, ...]] = (1,) * 2 + (2,) * 2 + (4,) * 4 + (8,) * 4 + (16,) * 4
    frozen: ClassVar[int] = 11

    @property
    def attention_layers(self) -> tuple[int, ...]:
        return tuple(sorted({min(number, self.depth) for number in (12, 15)}))

    @nn.nowrap
    def loader(self) -> Loader:
        tensors = Tensors(Source(self.weights, self.revision), "VGG-19 in timm's layout")
        return lambda path, _: outputs_last(tensors[torch_name(path)])

    @nn.nowrap
    def layers(self, x: Array, train: bool, depth: int) -> list[Array]:
        """On a CPU, a train step takes its batch a chunk at a time, which no layer here can tell.

        Only the maps that a head or a gradient reads are then ever held for the whole batch.
        """
        chunks = _chunks(len(x), self.chunk) if train else 1
        if chunks == 1:
            return self.convolve(x, depth)
        loop = nn.scan(
            lambda module, _, chunk: (None, module.convolve(chunk, depth)),
            variable_broadcast="params",
            split_rngs={"params": False},
            in_axes=1,
            out_axes=1,
        )
        # A chunk is every nth example, so each device has a share of it and none is moved.
        _, layers = loop(self, None, x.reshape(-1, chunks, *x.shape[1:]))
        return [jax.lax.collapse(layer, 0, 2) for layer in layers]

    @nn.nowrap
    def convolve(self, x: Array, depth: int) -> list[Array]:
        layers = []
        for number, width in enumerate(self.widths[:depth], start=1):
            x = nn.relu(Conv(width, use_bias=True, name=f"conv{number}")(x))
            layers.append(x)
            if number in _POOLED_AFTER:
                x = max_pool(x)
        return layers

    @nn.nowrap
    def global_vector(self, features: Array, train: bool) -> Array:
        x = max_pool(features).reshape(features.shape[0], -1)
        for number in (1, 2):
            x = dense(x, _DENSE_WIDTH, f"dense{number}")
            x = BatchNorm(name=f"dense{number}_norm")(x, train)
            x = nn.Dropout(0.5, deterministic=not train)(nn.relu(x))
        return x

    @nn.nowrap
    def is_query(self, channels: int) -> bool:
        return channels == _DENSE_WIDTH


def _chunks(batch: int, most: int) -> int:
    """The fewest equal chunks that give no CPU device more than `most` examples at once."""
    share, uneven = divmod(batch, jax.device_count())
    if jax.default_backend() != "cpu" or uneven:
        return 1
    return share // max(size for size in range(1, most + 1) if share % size == 0)


def torch_name(path: tuple[str, ...]) -> str:
    """A variable's name in timm and torchvision."""
    layer, leaf = path
    return f"features.{_TORCH_INDICES[int(layer.removeprefix('conv')) - 1]}.{torch_leaf(leaf)}"
