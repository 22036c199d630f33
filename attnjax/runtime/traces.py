"""Traced programs, kept in the user's cache: tracing a network takes longer than running it once.

They save a quarter of the time that predicting one image takes. They are read from nowhere else,
since a model's folder may come from a stranger.
"""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import flax
import jax
import numpy as np

from attnjax.runtime import compiler
from attnjax.runtime.cache import DiskCache, digest

_disk = DiskCache(0)


def enable(limit: int = 256 * 2**20) -> None:
    """For the whole process. The limit is in bytes, and 0 keeps nothing."""
    global _disk
    _disk = DiskCache(limit, "traced")


def remembered(subject: object, make: Callable[[], bytes | bytearray]) -> bytes:
    """The result of `make`, which must depend only on this code and on the subject's repr."""
    versions = jax.__version__, flax.__version__, _code()
    name = digest(repr((versions, jax.default_backend(), jax.config.values, subject)))
    return _disk.remembered(name, lambda: np.frombuffer(make(), np.uint8)).tobytes()


def jit(function: Callable[..., Any], static: int, names: tuple[str, ...] = ()) -> Any:
    """`Jitted`, with these first arguments and these keywords static. It has no gradient."""

    @functools.wraps(function)
    def replayed(*arguments: Any, **options: Any) -> Any:
        if not _disk.is_open or jax.device_count() > 1:  # An export is tied to its devices.
            return function(*arguments, **options)
        fixed = arguments[:static]
        leaves, tree = jax.tree.flatten(arguments[static:])
        flat = jax.jit(lambda *given: function(*fixed, *jax.tree.unflatten(tree, given), **options))
        shapes = [jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in leaves]
        subject = function.__module__, function.__name__, fixed, options, tree, shapes
        content = remembered(subject, lambda: jax.export.export(flat)(*shapes).serialize())
        return jax.export.deserialize(bytearray(content)).call(*leaves)

    return compiler.Jitted(replayed, static_argnums=tuple(range(static)), static_argnames=names)


@functools.cache
def _code() -> str:
    files = ((file, file.stat()) for file in sorted(Path(__file__).parents[1].rglob("*.py")))
    stamps = [(file, status.st_mtime_ns, status.st_size) for file, status in files]
    return digest(repr(stamps))
