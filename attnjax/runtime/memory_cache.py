"""Arrays that are kept in memory, up to a limit."""

import threading
from collections.abc import Hashable

import numpy as np


class MemoryCache:
    """Filled once and never evicted: under shuffling, that would gain nothing. Thread-safe."""

    def __init__(self, limit: int) -> None:
        self._arrays: dict[Hashable, np.ndarray] = {}
        self._lock = threading.Lock()
        self.room = limit  # In bytes.

    def get(self, key: Hashable) -> np.ndarray | None:
        return self._arrays.get(key)

    def put(self, key: Hashable, array: np.ndarray) -> bool:
        """Whether it is kept."""
        with self._lock:
            if key not in self._arrays and array.nbytes <= self.room:
                self._arrays[key] = array
                self.room -= array.nbytes
        return key in self._arrays
