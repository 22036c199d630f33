"""glibc's allocator, set for speed. The command line does so; importing attnjax never does."""

import ctypes
import functools
import os
import platform

# From glibc's malloc.h.
_TRIM_THRESHOLD = -1
_MMAP_MAX = -4
_ARENA_MAX = -8


@functools.cache
def tune(*, for_jax: bool = True) -> None:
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
