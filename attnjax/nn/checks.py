"""Errors that say what was expected. They read only shapes and dtypes, so they work under jit."""

from collections.abc import Collection
from typing import Any

import jax.numpy as jnp

from attnjax.errors import InputError


def expect_shape(name: str, array: Any, *axes: str | int) -> None:
    """A named axis may have any length, and a number is the length that the axis must have."""
    shape = getattr(array, "shape", None)
    if shape is None or len(shape) != len(axes) or any(map(_differs, axes, shape)):
        found = f"a {type(array).__name__}" if shape is None else list(shape)
        raise InputError(f"Expected {name} of shape [{', '.join(map(str, axes))}], got {found}.")


def expect_images(images: Any) -> None:
    expect_shape("images", images, "batch", "height", "width", 3)
    # Sixteen bits are how scanners store their own levels, which run far past 255.
    if not (images.dtype in ("uint8", "int32", "int64") or is_float(images)):
        raise InputError(
            f"Expected images of uint8 or of floats, with values from 0 to 255, got {images.dtype}."
        )


def expect_features(features: Any) -> None:
    expect_shape("features", features, "batch", "height", "width", "channels")
    if not is_float(features):
        raise InputError(f"Expected features of a float dtype, got {features.dtype}.")


def expect_choice(name: str, value: object, choices: Collection[str]) -> None:
    if value not in choices:
        raise InputError(f"Expected {name} to be one of {', '.join(choices)}, got {value!r}.")


def is_float(array: Any) -> bool:
    return bool(jnp.issubdtype(array.dtype, jnp.floating))


def _differs(axis: str | int, length: int) -> bool:
    return isinstance(axis, int) and axis != length
