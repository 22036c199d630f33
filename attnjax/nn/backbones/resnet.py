"""ResNet-18 and ResNet-50 (He et al.). A layer is one of the four stages."""

from typing import ClassVar

import flax.linen as nn
from jax import Array

from attnjax.nn.backbones.base import IMAGENET_TERMS, Backbone, Loader
from attnjax.nn.convolution import overlapping_max_pool
from attnjax.nn.layers import BatchNorm, Conv
from attnjax.nn.sources import Source, Tensors, outputs_last, torch_leaf


class ResNet(Backbone):
    """A residual network (He et al.), in timm's layout. Its defaults are those of ResNet-18.

        x ← relu(x + F(x))

    It maps [batch, height, width, 3] pixels, from 0 to 255, to a list with the output of each of
    its four stages, at a quarter to a thirty-second of the side.

    Attributes:
        blocks: The residual blocks in each stage.
        bottleneck: Whether F has three convolutions, as in ResNet-50, and not two.

    >>> import jax
    >>> from attnjax import nn
    >>> images = jax.numpy.zeros((1, 224, 224, 3))
    >>> layers, _ = jax.eval_shape(nn.ResNet().init_with_output, jax.random.key(0), images)
    >>> layers[-1].shape
    (1, 7, 7, 512)
    """

    weights: str = "timm/resnet18.a1_in1k"
    blocks: tuple[int, ...] = (2, 2, 2, 2)
    bottleneck: bool = False

    licence: ClassVar[str] = IMAGENET_TERMS
    strides: ClassVar[tuple[int, ...]] = (4, 8, 16, 32)
    frozen: ClassVar[int] = 2

    @property
    def widths(self) -> tuple[int, ...]:
        return tuple((256 if self.bottleneck else 64) * 2**n for n in range(len(self.blocks)))

    @property
    def attention_layers(self) -> tuple[int, ...]:
        return tuple(range(1, self.depth + 1))[-2:]

    @nn.nowrap
    def loader(self) -> Loader:
        tensors = Tensors(Source(self.weights, self.revision), "such ResNet in timm's layout")
        tensors.refuse({f"layer{n}.{count}.conv1.weight" for n, count in enumerate(self.blocks, 1)})
        return lambda path, _: outputs_last(tensors[torch_name(path)])

    @nn.nowrap
    def layers(self, x: Array, train: bool, depth: int) -> list[Array]:
        x = overlapping_max_pool(nn.relu(_ConvNorm(64, 7, 2, name="stem")(x, train)))
        stages = []
        for stage, blocks in enumerate(self.blocks[:depth], start=1):
            for block in range(blocks):
                stride = 2 if stage > 1 and block == 0 else 1
                name = f"stage{stage}_{block}"
                x = _Residual(32 * 2**stage, stride, self.bottleneck, name=name)(x, train)
            stages.append(x)
        return stages


class _Residual(nn.Module):
    width: int
    stride: int
    bottleneck: bool

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        units = [(self.width, 3, self.stride), (self.width, 3, 1)]
        if self.bottleneck:
            units = [(self.width, 1, 1), (self.width, 3, self.stride), (4 * self.width, 1, 1)]
        y = x
        for number, unit in enumerate(units, start=1):
            y = _ConvNorm(*unit, name=f"unit{number}")(y if number == 1 else nn.relu(y), train)
        if self.stride > 1 or x.shape != y.shape:
            x = _ConvNorm(y.shape[-1], 1, self.stride, name="shortcut")(x, train)
        return nn.relu(x + y)


class _ConvNorm(nn.Module):
    features: int
    size: int
    stride: int

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        x = Conv(self.features, self.size, self.stride, name="conv")(x)
        return BatchNorm(name="norm")(x, train)


def torch_name(path: tuple[str, ...]) -> str:
    """A variable's name in timm and torchvision."""
    leaf = torch_leaf(path[-1])
    kind = "conv" if path[-2] == "conv" else "bn"
    if path[0] == "stem":
        return f"{kind}1.{leaf}"
    block = path[0].replace("stage", "layer").replace("_", ".")
    if path[1] == "shortcut":
        return f"{block}.downsample.{int(kind == 'bn')}.{leaf}"
    return f"{block}.{kind}{path[1].removeprefix('unit')}.{leaf}"
