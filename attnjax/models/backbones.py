"""VGG-19 and the ResNets. Each returns the output of every layer or stage up to its `depth`."""

import flax.linen as nn
from jax import Array

from attnjax.models.convolution import max_pool, overlapping_max_pool
from attnjax.models.layers import BatchNorm, Conv

VGG_WIDTHS = (64,) * 2 + (128,) * 2 + (256,) * 4 + (512,) * 8
VGG_POOLED_AFTER = (2, 4, 8, 12)


class VGG19(nn.Module):
    depth: int = 16

    @nn.compact
    def __call__(self, x: Array, train: bool) -> list[Array]:
        layers = []
        for number, width in enumerate(VGG_WIDTHS[: self.depth], start=1):
            x = nn.relu(Conv(width, use_bias=True, name=f"conv{number}")(x))
            layers.append(x)
            if number in VGG_POOLED_AFTER:
                x = max_pool(x)
        return layers


class ResNet(nn.Module):
    blocks: tuple[int, ...]
    bottleneck: bool
    depth: int = 4

    @nn.compact
    def __call__(self, x: Array, train: bool) -> list[Array]:
        x = overlapping_max_pool(nn.relu(_ConvNorm(64, 7, 2, name="stem")(x, train)))
        stages = []
        for stage, blocks in enumerate(self.blocks[: self.depth], start=1):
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
