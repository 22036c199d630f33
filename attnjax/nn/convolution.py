"""Convolution and pooling: `lax` on accelerators, and forms that XLA runs faster on a CPU.

The forms agree up to rounding and read the same weights. docs/performance.md has what each gains.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

_REGISTER = 16  # Floats: one register of AVX-512, two of AVX2 or four of NEON.

# Winograd's F(4, 3) at the points 0, ±1, ±2 and infinity.
_TO_INPUT = np.array(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
_TO_KERNEL = (
    np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
)
_TO_OUTPUT = np.array(
    [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]
)


def convolve(images: Array, kernel: Array, stride: int = 1) -> Array:
    """NHWC images with an HWIO kernel, padded by half the kernel as PyTorch does."""
    size = kernel.shape[0]
    if size == 1:
        images = lax.slice(images, (0, 0, 0, 0), images.shape, (1, stride, stride, 1))
        return (_rows(images) @ kernel[0, 0]).reshape(*images.shape[:3], -1)
    if size == 3 and stride == 1:
        return _convolve_3x3(images, kernel)
    return reference(images, kernel, stride)


def reference(images: Array, kernel: Array, stride: int = 1) -> Array:
    padding = [(size // 2, size // 2) for size in kernel.shape[:2]]
    return lax.conv_general_dilated(
        images, kernel, (stride, stride), padding, dimension_numbers=("NHWC", "HWIO", "NHWC")
    )


def max_pool(images: Array) -> Array:
    """2×2, stride 2. As a reshape, its gradient is far cheaper than that of `reduce_window`."""
    return _quads(images).max(axis=(2, 4))


def overlapping_max_pool(images: Array) -> Array:
    """3×3, stride 2. As slices, because ONNX export takes neither `reduce_window` nor `pad`."""
    for axis in (1, 2):
        size = images.shape[axis]
        part = functools.partial(lax.slice_in_dim, axis=axis)
        padded = lax.concatenate([part(images, 0, 1), images, part(images, size - 1, size)], axis)
        images = functools.reduce(jnp.maximum, [part(padded, i, size + i, 2) for i in range(3)])
    return images


def average_pool(images: Array) -> Array:
    """2×2, stride 2. As a sum of slices it fuses with what comes before it, and a mean does not."""
    quads = _quads(images)
    return functools.reduce(jnp.add, [quads[:, :, i, :, j] for i, j in np.ndindex(2, 2)]) / 4


def _quads(images: Array) -> Array:
    batch, height, width, channels = images.shape
    even = images[:, : height // 2 * 2, : width // 2 * 2]
    return even.reshape(batch, height // 2, 2, width // 2, 2, channels)


@jax.custom_vjp
@jax.jit
def _convolve_3x3(images: Array, kernel: Array) -> Array:
    return lax.platform_dependent(images, kernel, cpu=_cpu_form(images, kernel), default=reference)


@jax.jit
def _gradients(saved: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array]:
    def by_autodiff(images: Array, kernel: Array, cotangent: Array) -> tuple[Array, Array]:
        return jax.vjp(reference, images, kernel)[1](cotangent)

    return lax.platform_dependent(*saved, cotangent, cpu=_cpu_gradients, default=by_autodiff)


_convolve_3x3.defvjp(lambda *inputs: (_convolve_3x3(*inputs), inputs), _gradients)


def _cpu_form(images: Array, kernel: Array) -> Callable[[Array, Array], Array]:
    inputs, outputs = kernel.shape[2:]
    if outputs <= _REGISTER:
        return _narrow
    # Winograd's rounding is too coarse for bfloat16, and on large maps it only moves more memory.
    if images.dtype != jnp.bfloat16 and 2 * images.shape[1] <= inputs:
        return _winograd
    return reference


def _cpu_gradients(images: Array, kernel: Array, cotangent: Array) -> tuple[Array, Array]:
    if _cpu_form(images, kernel) is _winograd:
        return _winograd(cotangent, _adjoint(kernel)), _winograd_to_kernel(images, cotangent)
    if kernel.shape[2] < kernel.shape[3]:
        return reference(cotangent, _adjoint(kernel)), (
            _patches(images).T @ _rows(cotangent)
        ).reshape(kernel.shape)
    # One copy of the cotangent's patches turns both gradients into plain products.
    patches = _patches(cotangent)
    to_images = patches @ _rows(_adjoint(kernel))
    to_adjoint = (patches.T @ _rows(images)).reshape(3, 3, -1, images.shape[-1])
    return to_images.reshape(images.shape), _adjoint(to_adjoint)


def _adjoint(kernel: Array) -> Array:
    return kernel[::-1, ::-1].swapaxes(2, 3)


def _rows(array: Array) -> Array:
    return array.reshape(-1, array.shape[-1])


def _pad(images: Array) -> Array:
    return jnp.pad(images, ((0, 0), (1, 1), (1, 1), (0, 0)))


def _patches(images: Array) -> Array:
    """[pixels, 9 × channels]"""
    padded = _pad(images)
    _, height, width, _ = images.shape
    # Three copies across and three down cost less, to run and to compile, than nine.
    across = jnp.concatenate([padded[:, :, j : j + width] for j in range(3)], axis=-1)
    return _rows(jnp.concatenate([across[:, i : i + height] for i in range(3)], axis=-1))


def _narrow(images: Array, kernel: Array) -> Array:
    """For few outputs: XLA's kernels are at their best on whole registers, so zeros fill them."""
    outputs = kernel.shape[3]
    padded = jnp.pad(kernel, ((0, 0), (0, 0), (0, 0), (0, -outputs % _REGISTER)))
    return reference(images, padded)[..., :outputs]


def _winograd(images: Array, kernel: Array) -> Array:
    """For wide layers: 36 products per 4×4 tile of output, where the direct form needs 144."""
    batch, height, width, _ = images.shape
    down = -(-height // 4)
    across = -(-width // 4)
    weights = _transform(_TO_KERNEL, kernel.reshape(9, *kernel.shape[2:]))
    output = _transform(_TO_OUTPUT, _tiles(images) @ weights)
    output = output.reshape(4, 4, batch, down, across, -1).transpose(2, 3, 0, 4, 1, 5)
    return output.reshape(batch, 4 * down, 4 * across, -1)[:, :height, :width]


def _winograd_to_kernel(images: Array, cotangent: Array) -> Array:
    """Autodiff gives the same, but transposes 36 copies of the kernel on its way."""
    batch, height, width, outputs = cotangent.shape
    padded = jnp.pad(cotangent, ((0, 0), (0, -height % 4), (0, -width % 4), (0, 0)))
    tiles = padded.reshape(batch, -1, 4, padded.shape[2] // 4, 4, outputs)
    tiles = _transform(_TO_OUTPUT.T, tiles.transpose(2, 4, 0, 1, 3, 5).reshape(16, -1, outputs))
    return _transform(_TO_KERNEL.T, _tiles(images).swapaxes(1, 2) @ tiles).reshape(
        3, 3, -1, outputs
    )


def _tiles(images: Array) -> Array:
    """[36, tile, channel]: each 6×6 tile of the input, transformed."""
    _, height, width, inputs = images.shape
    padded = jnp.pad(images, ((0, 0), (1, 1 + -height % 4), (1, 1 + -width % 4), (0, 0)))
    tiles = _combine(_TO_INPUT, [padded[:, :, j : j + width : 4] for j in range(6)])
    tiles = _combine(_TO_INPUT, [tiles[:, :, i : i + height : 4] for i in range(6)])
    return tiles.reshape(36, -1, inputs)


def _combine(matrix: np.ndarray, parts: list[Array]) -> Array:
    """matrix @ parts, as sums that XLA fuses with the slicing of the parts."""
    terms = ([float(w) * part for w, part in zip(row, parts, strict=True) if w] for row in matrix)
    return jnp.stack([functools.reduce(jnp.add, row) for row in terms])


def _transform(matrix: np.ndarray, tiles: Array) -> Array:
    """M·tile·Mᵀ, for flattened tiles on the first axis."""
    return jnp.tensordot(np.kron(matrix, matrix).astype(tiles.dtype), tiles, axes=1)
