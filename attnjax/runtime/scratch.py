"""Arrays that are too many for the cache, kept on disk for as long as they are in use."""

import shutil
import tempfile
import threading
import weakref
from collections.abc import Hashable
from typing import IO

import numpy as np

from attnjax.runtime import cache


class ScratchFile:
    """It has no name, so nothing is left of it even after a kill. Thread-safe.

    It takes at most half of the disk's free space, and a failing disk is no error.
    """

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()
        self._offsets: dict[Hashable, int] = {}
        self._end = 0

    def get(self, key: Hashable) -> np.ndarray | None:
        with self._lock:
            if not self._file or key not in self._offsets:
                return None
            self._file.seek(self._offsets[key])
            return np.load(self._file)

    def put(self, key: Hashable, array: np.ndarray) -> bool:
        """Whether it is kept."""
        with self._lock:
            try:
                return key in self._offsets or self._append(key, array)
            except OSError:
                return False

    def _append(self, key: Hashable, array: np.ndarray) -> bool:
        folder = cache.folder("scratch")
        if self._end + array.nbytes > shutil.disk_usage(folder).free:
            return False
        if not self._file:
            self._file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        self._file.seek(self._end)
        np.save(self._file, array)
        self._offsets[key] = self._end
        self._end = self._file.tell()
        return True
