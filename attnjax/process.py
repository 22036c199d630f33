"""Process-wide settings for speed. The command line applies them; importing attnjax never does."""

import contextlib
import ctypes
import functools
import os
import platform

from attnjax import storage

# From glibc's malloc.h.
_TRIM_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -4, -8


def tune() -> None:
    tune_allocator()
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        import jax

        with contextlib.suppress(OSError):
            jax.config.update("jax_compilation_cache_dir", str(storage.cache_folder("compiled")))


@functools.cache
def tune_allocator(*, for_jax: bool = True) -> None:
    """Stops glibc from giving each step's buffers back, only to fault them in again."""
    if platform.libc_ver()[0] != "glibc" or "GLIBC_TUNABLES" in os.environ:
        return
    glibc = ctypes.CDLL(None)
    glibc.mallopt(_ARENA_MAX, 1)  # A thread's own arena maps large buffers afresh, whatever is set.
    glibc.mallopt(_MMAP_MAX, 0)
    glibc.mallopt(_TRIM_THRESHOLD, 2**31 - 1)

    def release(event: str, duration_secs: float, **_: object) -> None:
        # Before and after compiling: the compiler and the steps cannot use each other's holes.
        if event.endswith(("jaxpr_to_mlir_module_duration", "backend_compile_duration")):
            release_memory()

    if for_jax:
        import jax.monitoring

        jax.monitoring.register_event_duration_secs_listener(release)


def release_memory() -> None:
    """Gives the heap's holes back to the system. It changes no setting."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
