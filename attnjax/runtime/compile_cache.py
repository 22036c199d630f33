"""JAX's cache of compiled programs, kept inside the user's private cache."""

import contextlib
import os

import jax

from attnjax.runtime import cache

_WORTH_KEEPING = 0.05  # Seconds of compiling.


def enable() -> None:
    """For the whole process, unless the user has given JAX a cache of their own."""
    if "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    with contextlib.suppress(OSError):
        jax.config.update("jax_compilation_cache_dir", str(cache.folder("compiled")))
    least = "jax_persistent_cache_min_compile_time_secs"
    jax.config.update(least, min(jax.config.values[least], _WORTH_KEEPING))
