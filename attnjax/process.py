"""Process-wide settings for speed. The command line applies them; importing attnjax never does."""

import contextlib
import ctypes
import os
import platform

from attnjax import storage

# From glibc's malloc.h.
_TRIM_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -4, -8


def tune() -> None:
    keep_freed_memory()
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        import jax

        with contextlib.suppress(OSError):
            jax.config.update("jax_compilation_cache_dir", str(storage.cache_folder("compiled")))


def keep_freed_memory() -> None:
    """Stops glibc from giving each step's buffers back, only to fault them in again."""
    if platform.libc_ver()[0] == "glibc" and "GLIBC_TUNABLES" not in os.environ:
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_ARENA_MAX, 1)  # A thread's own arena maps large buffers afresh, whatever is set.
        mallopt(_MMAP_MAX, 0)
        mallopt(_TRIM_THRESHOLD, 2**31 - 1)
