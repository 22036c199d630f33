"""A device's memory: the batch that fits in it, and what to say when it runs out."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from attnjax.errors import InputError
from attnjax.runtime import sharding

_SHARE = 0.5  # The rest is for the next batch, a training state, and the allocator's holes.


def fitting_size(function: functools.partial[Any], example: Any, most: int, mesh: Mesh) -> int:
    """The largest batch that fits, of `most` and its halves, by the compiler's own account.

    `function` is a jitted one, with all its arguments but the last: a batch of such examples.
    Its keyword arguments are static.
    """
    # What JAX may use, not what is free now: one model on one device always gets one batch.
    limit = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")
    if limit is None:
        return most
    leaves, structure = jax.tree.flatten((function.args, example))
    shapes = tuple(map(_abstract, leaves))
    return _fitting_size(function.func, structure, shapes, most, mesh, limit, **function.keywords)


@contextlib.contextmanager
def advising(activity: str, advice: str) -> Iterator[None]:
    """Turns running out of memory into an error that says what to do."""
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError) as error:  # A jitted call may raise either.
        if not _is_exhaustion(error):
            raise
        device = jax.local_devices()[0]
        if device.platform == "gpu":
            advice += " See with nvidia-smi whether another program holds the memory."
        raise InputError(
            f"Ran out of memory on the {device.device_kind} while {activity}. {advice}"
        ) from error


@functools.cache
def _fitting_size(
    jitted: Any, structure: Any, leaves: Any, size: int, mesh: Mesh, limit: int, /, **static: Any
) -> int:
    arguments, example = jax.tree.unflatten(structure, leaves)

    def stacked(row: jax.ShapeDtypeStruct) -> jax.ShapeDtypeStruct:
        return row.update(shape=(size, *row.shape), sharding=sharding.by_example(mesh))

    while size > mesh.size:
        lowered = jitted.lower(*arguments, jax.tree.map(stacked, example), **static)
        if _bytes_needed(lowered) < _SHARE * limit:
            break
        size = size // mesh.size // 2 * mesh.size
    return size


def _bytes_needed(program: jax.stages.Lowered) -> float:
    """On each device. JAX keeps what it compiles here for the call itself."""
    try:
        usage: Any = program.compile().memory_analysis()
    except jax.errors.JaxRuntimeError as error:
        if _is_exhaustion(error):  # A compiler may refuse what cannot fit, or fail while tuning it.
            return np.inf
        raise
    if usage is None:
        return 0
    return usage.argument_size_in_bytes + usage.temp_size_in_bytes + usage.output_size_in_bytes


def _abstract(leaf: Any) -> Any:
    if not hasattr(leaf, "shape"):
        return leaf  # A static argument.
    return jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=getattr(leaf, "sharding", None))


def _is_exhaustion(error: Exception) -> bool:
    says_so = "RESOURCE_EXHAUSTED" in str(error) or "Out of memory" in str(error)
    return says_so and not isinstance(error, InputError)
