"""ResNet-18 and ResNet-50 (He et al.). A layer is one of the four stages."""

import dataclasses
from dataclasses import dataclass

import flax.linen as nn
import numpy as np
from jax import Array

from attnjax.nn.backbones.spec import IMAGENET_TERMS, Backbone
from attnjax.nn.convolution import overlapping_max_pool
from attnjax.nn.layers import BatchNorm, Conv
from attnjax.nn.pretrained import Tensors, outputs_last, torch_leaf


class Stages(nn.Module):
    blocks: tuple[int, ...]
    bottleneck: bool

    @nn.compact
    def __call__(self, x: Array, train: bool) -> list[Array]:
        x = overlapping_max_pool(nn.relu(_ConvNorm(64, 7, 2, name="stem")(x, train)))
        stages = []
        for stage, blocks in enumerate(self.blocks, start=1):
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
    layer, leaf = path[0], torch_leaf(path[-1])
    kind = "conv" if path[-2] == "conv" else "bn"
    if layer == "stem":
        return f"{kind}1.{leaf}"
    block = layer.replace("stage", "layer").replace("_", ".")
    if path[1] == "shortcut":
        return f"{block}.downsample.{int(kind == 'bn')}.{leaf}"
    return f"{block}.{kind}{path[1].removeprefix('unit')}.{leaf}"


@dataclass(frozen=True, kw_only=True)
class ResNet(Backbone):
    blocks: tuple[int, ...]
    bottleneck: bool

    def network(self, depth: int, name: str | None = None) -> nn.Module:
        return Stages(self.blocks[:depth], self.bottleneck, name=name)

    def read(self, tensors: Tensors, path: tuple[str, ...], shape: tuple[int, ...]) -> np.ndarray:
        return outputs_last(tensors[torch_name(path)])

    def unexpected(self, tensors: Tensors) -> set[str]:
        return {f"layer{stage}.{count}.conv1.weight" for stage, count in enumerate(self.blocks, 1)}


RESNET18 = ResNet(
    weights="timm/resnet18.a1_in1k",
    licence=IMAGENET_TERMS,
    widths=(64, 128, 256, 512),
    strides=(4, 8, 16, 32),
    frozen=2,
    attention_layers=(3, 4),
    blocks=(2, 2, 2, 2),
    bottleneck=False,
)
RESNET50 = dataclasses.replace(
    RESNET18,
    weights="timm/resnet50.a1_in1k",
    widths=(256, 512, 1024, 2048),
    blocks=(3, 4, 6, 3),
    bottleneck=True,
)
