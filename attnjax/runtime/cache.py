"""The user's cache. It only saves time, so all of it is safe to delete between runs."""

import contextlib
import io
import os
import threading
import zipfile
from pathlib import Path

import numpy as np

from attnjax.runtime import storage

Arrays = dict[str, np.ndarray]


def folder(name: str) -> Path:
    """A folder in the cache, which only its owner can open: it may hold patients' images."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "attnjax"
    path = Path(os.environ.get("ATTNJAX_CACHE") or default) / name
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    return path


class DiskCache:
    """Arrays by key, with a checksum. A full or read-only disk is no error."""

    def __init__(self, name: str, limit: int) -> None:
        self._limit, self._lock = limit, threading.Lock()
        self._folder: Path | None = None
        self._used: int | None = None
        with contextlib.suppress(OSError):
            self._folder = folder(name) if limit else None

    def get(self, key: str) -> Arrays | None:
        if self._folder is None:
            return None
        try:
            with (self._folder / key).open("rb") as stream, np.load(stream) as entry:
                return dict(entry)
        except (OSError, ValueError, EOFError, zipfile.BadZipFile):
            return None

    def put(self, key: str, arrays: Arrays) -> None:
        if self._folder is None:
            return
        content = io.BytesIO()
        np.savez(content, allow_pickle=False, **arrays)
        with self._lock, contextlib.suppress(OSError):
            storage.write_bytes(self._folder / key, content.getvalue())
            if self._used is None or self._used + content.tell() > self._limit:
                self._used = self._evict(self._folder)
            else:
                self._used += content.tell()

    def _evict(self, folder: Path) -> int:
        """Removes the oldest entries to leave a tenth free, and returns the bytes in use."""
        entries = sorted(((f.stat(), f) for f in folder.iterdir()), key=lambda e: e[0].st_mtime_ns)
        used = sum(status.st_size for status, _ in entries)
        for status, file in entries:
            if used <= 0.9 * self._limit:
                break
            file.unlink(missing_ok=True)
            used -= status.st_size
        return used
