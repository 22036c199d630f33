"""The user's cache. It only saves time, so all of it is safe to delete between runs."""

import contextlib
import hashlib
import os
import threading
import time
import uuid
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
import safetensors.numpy

from attnjax.runtime import storage

Arrays = dict[str, np.ndarray]


def folder(name: str) -> Path:
    """A folder in the cache, which only its owner can open: it may hold patients' images."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "attnjax"
    root = Path(os.environ.get("ATTNJAX_CACHE") or default)
    storage.make_folder(root / name)
    return root / name


class DiskCache:
    """Arrays by key, with a checksum. Processes may share it, and a failing disk is no error.

    Room is made by removing what was used longest ago, but nothing that was used since this
    object was made: a run that outgrows the limit would only chase its own tail.
    """

    def __init__(self, limit: int, name: str = "arrays") -> None:
        """Caches of the same name share one folder, and so one limit."""
        self._limit = limit
        self._lock = threading.Lock()
        self._folder: Path | None = None
        self._allowance = 0  # Bytes that may be written before the folder is measured again.
        self._is_full = False
        self._born = time.time_ns()
        with contextlib.suppress(OSError):
            self._folder = folder(name) if limit else None

    @property
    def is_open(self) -> bool:
        return self._folder is not None

    def get(self, key: str) -> Arrays | None:
        if self._folder is None:
            return None
        try:
            content = (self._folder / key).read_bytes()
        except OSError:
            return None
        body = content[4:]
        if content[:4] != _checksum(key, body):
            return None
        with contextlib.suppress(OSError):
            _mark_used(self._folder / key)
        return safetensors.numpy.load(body)

    def remembered(
        self, name: str, function: Callable[..., np.ndarray], *arrays: np.ndarray
    ) -> np.ndarray:
        """A pure function's result. Change its `name` whenever the function changes."""
        key = f"{name}-{digest('', *arrays)}"
        if kept := self.get(key):
            return kept["result"]
        result = function(*arrays)
        self.put(key, {"result": result})
        return result

    def put(self, key: str, arrays: Arrays) -> bool:
        """Whether they were kept."""
        if self._folder is None:
            return False
        body = safetensors.numpy.save({k: np.ascontiguousarray(v) for k, v in arrays.items()})
        partial = self._folder / f".{uuid.uuid4().hex}.partial"
        try:
            if not self._reserve(self._folder, len(body) + 4):
                return False
            partial.touch(storage.PRIVATE_FILE)
            partial.write_bytes(_checksum(key, body) + body)
            _mark_used(partial)
            partial.replace(self._folder / key)
        except OSError:
            with contextlib.suppress(OSError):
                partial.unlink()
            return False
        return True

    def _reserve(self, folder: Path, size: int) -> bool:
        with self._lock:
            if size > self._allowance and not self._is_full:
                # A little at a time, since others may be writing too.
                wanted = max(size, self._limit // 20)
                self._allowance = min(wanted, self._make_room(folder, wanted))
                self._is_full = size > self._allowance
            if size > self._allowance:
                return False
            self._allowance -= size
            return True

    def _make_room(self, folder: Path, wanted: int) -> int:
        """Returns the bytes that are free."""
        entries = []
        for file in list(os.scandir(folder)):
            with contextlib.suppress(FileNotFoundError):
                status = file.stat()
                entries.append((status.st_mtime_ns, status.st_size, file.name))
        free = self._limit - sum(size for _, size, _ in entries)
        for used_at, size, name in sorted(entries):
            if free >= wanted or used_at >= self._born:
                break
            (folder / name).unlink(missing_ok=True)
            free += size
        return free


def _checksum(key: str, body: bytes) -> bytes:
    return zlib.crc32(body, zlib.crc32(key.encode())).to_bytes(4)


def _mark_used(file: Path) -> None:
    now = time.time_ns()  # The file system's own clock is coarser, or another machine's.
    os.utime(file, ns=(now, now))


def digest(text: str, *arrays: np.ndarray) -> str:
    hashed = hashlib.sha256(text.encode())  # Most CPUs have it built in.
    for array in arrays:
        hashed.update(repr(array.shape).encode())
        hashed.update(np.ascontiguousarray(array).data)
    return hashed.hexdigest()[:32]
