"""Decodes each image once: small squares stay in memory, and shrunk photos on disk."""

import contextlib
import hashlib
import io
import threading
import zipfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from attnjax import storage
from attnjax.config import DataConfig
from attnjax.data import decode
from attnjax.data.records import Record

THUMBNAIL = 32


class Inspection(NamedTuple):
    digest: str
    width: int
    height: int
    thumbnail: np.ndarray  # uint8 [32, 32, 3]: all that the audit needs


class ImageStore:
    """Images as uint8 [size, size, 3]. Safe to share between threads."""

    def __init__(self, size: int, *, memory_mb: int, disk_mb: int) -> None:
        self.size = size
        self._side = decode.working_side(size)
        self._disk = _DiskCache(disk_mb * 2**20)
        # Filled once and never evicted: under shuffling, eviction would gain nothing.
        self._memory: dict[object, np.ndarray] = {}
        self._room = memory_mb * 2**20
        self._lock = threading.Lock()

    @classmethod
    def for_config(cls, config: DataConfig) -> "ImageStore":
        size = config.image_size or THUMBNAIL
        return cls(size, memory_mb=config.memory_cache_mb, disk_mb=config.disk_cache_mb)

    def inspect(self, file: Path) -> Inspection:
        """Reads a file for the first time. Raises `UnreadableError`."""
        digest = file_digest(file)
        image, (width, height) = self._decoded(file, digest)
        if self._room > 0:
            self._keep(digest, decode.square(image, self.size))
        return Inspection(digest, width, height, decode.square(image, THUMBNAIL))

    def image(self, record: Record) -> np.ndarray:
        if (kept := self._memory.get(record.digest)) is not None:
            return kept
        return self._keep(record.digest, decode.square(self.picture(record), self.size))

    def picture(self, record: Record) -> Image.Image:
        """The image before it is made square."""
        with decode.naming(record.path):
            return self._decoded(record.path, record.digest)[0]

    def mask(self, record: Record) -> np.ndarray:
        """uint8 [size, size]: 255 in the boxes, or else in the masks."""
        if not record.masks:
            return _draw_boxes(record, self.size)
        if (kept := self._memory.get(record.masks)) is not None:
            return kept
        return self._keep(record.masks, np.max([self._mask(file) for file in record.masks], axis=0))

    def _mask(self, file: Path) -> np.ndarray:
        with decode.naming(file):
            full = Image.fromarray(decode.decode_mask(file).astype(np.float32))
        # Like a box, it claims every pixel that it touches.
        touched = np.asarray(full.resize((self.size, self.size), Image.Resampling.BOX)) > 0
        return touched.astype(np.uint8) * np.uint8(255)

    def _decoded(self, file: Path, digest: str) -> tuple[Image.Image, decode.Size]:
        key = f"{digest}-{self._side}"
        if cached := self._disk.get(key):
            return cached
        image, size = decode.decode(file, self._side)
        if size[0] * size[1] > 2 * self._side**2:
            self._disk.put(key, image, size)
        return image, size

    def _keep(self, key: object, pixels: np.ndarray) -> np.ndarray:
        with self._lock:
            if key not in self._memory and self._room > 0:
                self._memory[key] = pixels
                self._room -= pixels.nbytes
        return pixels


def file_digest(file: Path) -> str:
    decode.check_file_size(file)
    try:
        with file.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()[:32]
    except OSError as error:
        raise decode.UnreadableError(str(error.strerror)) from None


def _draw_boxes(record: Record, size: int) -> np.ndarray:
    """`ops.box_mask` in NumPy: the input pipeline's threads must stay off the device."""
    mask = np.zeros((size, size), np.uint8)
    for box in np.array(record.boxes).reshape(-1, 2, 2) * size / (record.width, record.height):
        (left, top), (right, bottom) = np.floor(box[0]).astype(int), np.ceil(box[1]).astype(int)
        mask[top:bottom, left:right] = 255
    return mask


class _DiskCache:
    """Shrunk pictures by content. It only saves time, so a full or read-only disk is no error."""

    def __init__(self, limit: int) -> None:
        self._limit, self._lock = limit, threading.Lock()
        self._folder: Path | None = None
        self._used: int | None = None
        with contextlib.suppress(OSError):
            self._folder = storage.cache_folder("images-1") if limit else None

    def get(self, key: str) -> tuple[Image.Image, decode.Size] | None:
        if self._folder is None:
            return None
        try:
            with (self._folder / key).open("rb") as stream, np.load(stream) as entry:
                return Image.fromarray(entry["pixels"]), tuple(entry["size"].tolist())
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
            return None

    def put(self, key: str, image: Image.Image, size: decode.Size) -> None:
        if self._folder is None:
            return
        content = io.BytesIO()
        np.savez(content, pixels=np.asarray(image), size=size)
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
