"""Convolution and pooling: `lax` on accelerators, and forms that XLA runs faster on a CPU.

The forms agree up to rounding and read the same weights. docs/performance.md has what each gains.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

_TAPS = [(row, column) for row in range(3) for column in range(3)]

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
        size, part = images.shape[axis], functools.partial(lax.slice_in_dim, axis=axis)
        padded = lax.concatenate([part(images, 0, 1), images, part(images, size - 1, size)], axis)
        images = functools.reduce(jnp.maximum, [part(padded, i, size + i, 2) for i in range(3)])
    return images


def average_pool(images: Array) -> Array:
    return _quads(images).mean(axis=(2, 4))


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
    if inputs <= 16:
        return _by_patches
    if outputs <= 16:
        return _narrow
    # Winograd's rounding is too coarse for bfloat16, and on large maps it only moves more memory.
    if images.dtype != jnp.bfloat16 and images.shape[1] <= 2 * inputs:
        return _winograd
    return reference


def _cpu_gradients(images: Array, kernel: Array, cotangent: Array) -> tuple[Array, Array]:
    if _cpu_form(images, kernel) is _winograd:
        to_kernel = jax.vjp(functools.partial(_winograd, images), kernel)[1](cotangent)[0]
        return _winograd(cotangent, _adjoint(kernel)), to_kernel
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
    padded, (_, height, width, _) = _pad(images), images.shape
    # Three copies across and three down cost less, to run and to compile, than nine.
    across = jnp.concatenate([padded[:, :, j : j + width] for j in range(3)], axis=-1)
    return _rows(jnp.concatenate([across[:, i : i + height] for i in range(3)], axis=-1))


def _by_patches(images: Array, kernel: Array) -> Array:
    return (_patches(images) @ _rows(kernel)).reshape(*images.shape[:3], -1)


def _narrow(images: Array, kernel: Array) -> Array:
    """For few outputs: one product gives all nine taps, which are then shifted and added."""
    taps = _rows(images) @ kernel.transpose(2, 0, 1, 3).reshape(images.shape[-1], -1)
    taps, zero = taps.reshape(*images.shape[:3], 3, 3, -1), jnp.zeros((), taps.dtype)

    def shifted(i: int, j: int) -> Array:
        shift = ((0, 0, 0), (1 - i, i - 1, 0), (1 - j, j - 1, 0), (0, 0, 0))
        return lax.pad(taps[:, :, :, i, j], zero, shift)

    return functools.reduce(jnp.add, [shifted(i, j) for i, j in _TAPS])


def _winograd(images: Array, kernel: Array) -> Array:
    """For wide layers: 36 products per 4×4 tile of output, where the direct form needs 144."""
    batch, height, width, inputs = images.shape
    down, across = -(-height // 4), -(-width // 4)
    padded = jnp.pad(
        images, ((0, 0), (1, 4 * down + 1 - height), (1, 4 * across + 1 - width), (0, 0))
    )
    tiles = _combine(_TO_INPUT, [padded[:, i : i + 4 * down - 3 : 4] for i in range(6)])
    tiles = _combine(_TO_INPUT, [tiles[..., j : j + 4 * across - 3 : 4, :] for j in range(6)])
    weights = _transform(_TO_KERNEL, kernel.swapaxes(0, 1).reshape(9, inputs, -1))
    output = _transform(_TO_OUTPUT, tiles.reshape(36, -1, inputs) @ weights)
    output = output.reshape(4, 4, batch, down, across, -1).transpose(2, 3, 1, 4, 0, 5)
    return output.reshape(batch, 4 * down, 4 * across, -1)[:, :height, :width]


def _combine(matrix: np.ndarray, parts: list[Array]) -> Array:
    """matrix @ parts, as sums that XLA fuses with the slicing of the parts."""
    terms = ([float(w) * part for w, part in zip(row, parts, strict=True) if w] for row in matrix)
    return jnp.stack([functools.reduce(jnp.add, row) for row in terms])


def _transform(matrix: np.ndarray, tiles: Array) -> Array:
    """M·tile·Mᵀ, for flattened tiles on the first axis."""
    return jnp.tensordot(np.kron(matrix, matrix).astype(tiles.dtype), tiles, axes=1)
