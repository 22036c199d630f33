"""JAX's cache of compiled programs, kept private, and mended when a write was cut short."""

import contextlib
import os
from pathlib import Path

import jax
from jax._src import compilation_cache, lru_cache  # JAX has no public way to choose the store.

from attnjax.runtime import cache, storage

_WORTH_KEEPING = 0.05  # Seconds of compiling.


def enable() -> None:
    """For the whole process, unless the user has given JAX a cache of their own."""
    if "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    with contextlib.suppress(OSError):
        jax.config.update("jax_compilation_cache_dir", str(cache.folder("compiled")))
    least = "jax_persistent_cache_min_compile_time_secs"
    jax.config.update(least, min(jax.config.values[least], _WORTH_KEEPING))
    vars(compilation_cache)["LRUCache"] = Programs


class Programs(lru_cache.LRUCache):
    """JAX's own store warns of a damaged entry at every start, and never replaces it."""

    def get(self, key: str) -> bytes | None:
        try:
            if (content := super().get(key)) is not None:
                compilation_cache.decompress_executable(content)
        except Exception:  # zlib and Zstandard each have their own error.
            self._remove(key)
            return None
        return content

    def put(self, key: str, value: bytes) -> None:
        try:
            super().put(key, value)
            storage.make_private(self._file(key))
        except OSError:
            self._remove(key)

    def _remove(self, key: str) -> None:
        with contextlib.suppress(OSError):
            self._file(key).unlink()

    def _file(self, key: str) -> Path:
        return Path(self.path, f"{key}-cache")
