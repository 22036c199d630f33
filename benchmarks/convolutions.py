"""How much faster each form of convolution is than `lax.conv`, at the shapes that use it.

python benchmarks/convolutions.py
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from measure import calls_per_second

from attnjax.nn import convolution
from attnjax.runtime import allocator

# The batch, the side, the channels in and out, and the kernel's size.
LAYERS = {
    "DenseNet, 1×1": (8, 64, 60, 48, 1),
    "DenseNet, narrow": (8, 32, 48, 12, 3),
    "ResNet, stage 1": (16, 56, 64, 64, 3),
    "ResNet, stage 3": (16, 14, 256, 256, 3),
    "VGG, wide": (8, 28, 512, 512, 3),
}


def forward(convolve: Callable[..., Any], images: Any, kernel: Any, _: Any) -> Any:
    return convolve(images, kernel)


def backward(convolve: Callable[..., Any], images: Any, kernel: Any, cotangent: Any) -> Any:
    return jax.vjp(convolve, images, kernel)[1](cotangent)


def speed_up(direction: Callable[..., Any], arrays: list[Any]) -> float:
    def rate(convolve: Callable[..., Any]) -> float:
        program = jax.jit(functools.partial(direction, convolve))
        return calls_per_second(lambda: jax.block_until_ready(program(*arrays)), seconds=1)

    return rate(convolution.convolve) / rate(convolution.reference)


def main() -> None:
    allocator.tune()
    random = np.random.default_rng(0)
    for name, (batch, side, inputs, outputs, size) in LAYERS.items():
        maps = batch, side, side
        shapes = (*maps, inputs), (size, size, inputs, outputs), (*maps, outputs)
        arrays = [jax.device_put(random.standard_normal(shape, np.float32)) for shape in shapes]
        gains = (f"{each.__name__} {speed_up(each, arrays):.1f}×" for each in (forward, backward))
        print(f"{name}: {', '.join(gains)}", flush=True)


if __name__ == "__main__":
    main()
