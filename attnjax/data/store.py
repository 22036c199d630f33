"""Decodes each image once: small squares stay in memory, and shrunk photos on disk."""

import hashlib
import threading
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from attnjax.config.settings import Caching
from attnjax.data.images import decode, levels, limits, marks
from attnjax.data.records import Record
from attnjax.data.volumes import stacks
from attnjax.runtime.cache import DiskCache
from attnjax.runtime.memory_cache import MemoryCache

THUMBNAIL = 32
SKETCH = 64


class Inspection(NamedTuple):
    digest: str
    width: int
    height: int
    thumbnail: np.ndarray  # uint8 [32, 32, 3]


class ImageStore:
    """Images as uint8 [size, size, 3]. Safe to share between threads."""

    def __init__(
        self,
        size: int,
        caching: Caching,
        decoding: int = decode.VERSION,
        window: tuple[float, ...] = (),
    ) -> None:
        self.window = window
        self.size = size
        self.caching = caching
        self.decoding = decoding
        self._side = decode.working_side(size)
        self.disk = DiskCache(caching.disk_cache_mb * 2**20)
        self._memory = MemoryCache(caching.memory_cache_mb * 2**20)
        # Outside that limit: the audit needs all of them, and would decode a large set again.
        self._sketches: dict[str, np.ndarray] = {}
        self._stack: stacks.Stack | None = None  # Only one is open at a time.
        self._stack_lock = threading.Lock()

    def inspect(self, file: Path) -> Inspection:
        """Reads a file for the first time. Raises `UnreadableError`."""
        digest = file_digest(file)
        return self._inspection(digest, *self._decoded(file, digest))

    def inspect_stack(self, file: Path) -> tuple[stacks.Stack, list[Inspection]]:
        """The same for each slice of a volume or a series, or each frame of a clip."""
        inspections = []
        with self._stack_lock:
            self._stack = None
            stack = stacks.Stack(file, self.window, self.decoding)
            for frame, picture in enumerate(stack.pictures()):
                digest = stack.digest(frame)
                image = self._shrunk(picture)
                self._keep_slice(digest, image)
                inspections.append(self._inspection(digest, image, picture.size))
        return stack, inspections

    def thumbnail(self, record: Record) -> np.ndarray:
        """For a record that was read before, in place of `inspect`."""
        size = record.width, record.height
        return self._inspection(record.digest, self._grey_or_rgb(record), size).thumbnail

    def sketch(self, record: Record) -> np.ndarray:
        """uint8 [64, 64], grey: enough to know the picture again."""
        kept = self._sketches.get(record.digest)
        return _sketch(self.picture(record)) if kept is None else kept

    def image(self, record: Record) -> np.ndarray:
        square = self._kept(record.digest, lambda: self._square(self._grey_or_rgb(record)))
        return square if square.ndim == 3 else cv2.cvtColor(square, cv2.COLOR_GRAY2RGB)

    def pixels(self, record: Record) -> decode.Pixels:
        aspect = record.width / record.height
        return decode.Pixels(self.image(record), lambda: np.asarray(self.picture(record)), aspect)

    def picture(self, record: Record) -> Image.Image:
        """In RGB, before it is made square."""
        return self._grey_or_rgb(record).convert("RGB")

    def full_picture(self, record: Record) -> Image.Image:
        """In RGB, at the record's own width and height."""
        with limits.naming(record.path):
            if record.frame is None:
                image, _ = decode.open_upright(record.path, None, self.decoding)
                return levels.to_rgb(image, self.decoding)
            with self._stack_lock:
                return self._opened(record, record.frame).picture(record.frame).convert("RGB")

    def mask(self, record: Record) -> np.ndarray:
        """uint8 [size, size]: 255 in the boxes, or else in the masks."""
        size = self.size, self.size
        if record.boxes or not record.masks:  # In NumPy: the input pipeline stays off the device.
            return marks.boxed(record, size) * np.uint8(255)
        return self._kept(record.masks, lambda: marks.touched(record, size) * np.uint8(255))

    def outline(self, record: Record) -> np.ndarray | None:
        """uint8 [size, size]: 255 in its masks or its outlines, if it has any."""
        if record.is_outlined and record.boxes:
            return marks.outlined(record, (self.size, self.size)) * np.uint8(255)
        return self.mask(record) if record.masks else None

    def _grey_or_rgb(self, record: Record) -> Image.Image:
        with limits.naming(record.path):
            if record.frame is None:
                return self._decoded(record.path, record.digest)[0]
        if cached := self.disk.get(self._slice_key(record.digest)):
            return Image.fromarray(cached["pixels"])
        return self._shrunk(self.full_picture(record))

    def _square(self, image: Image.Image) -> np.ndarray:
        """Grey stays in one channel, so that memory holds three times as many."""
        return decode.square(image, self.size, "L" if image.mode == "L" else "RGB")

    def _inspection(self, digest: str, image: Image.Image, size: decode.Size) -> Inspection:
        image = image if image.mode in ("L", "RGB") else image.convert("RGB")
        if self._memory.room:
            self._memory.put(digest, self._square(image))
        self._sketches[digest] = _sketch(image)
        return Inspection(digest, *size, decode.square(image, THUMBNAIL))

    def _opened(self, record: Record, frame: int) -> stacks.Stack:
        if self._stack and self._stack.digest(frame) == record.digest:
            return self._stack
        self._stack = None
        stack = stacks.Stack(record.path, self.window, self.decoding)
        if stack.digest(frame) != record.digest:
            raise limits.UnreadableError("it has changed since it was read")
        # All slices go back to the disk, so that the volume is not read again for each.
        for number, picture in enumerate(stack.pictures() if stack.volume else ()):
            if not self._keep_slice(stack.digest(number), self._shrunk(picture)):
                break
        self._stack = stack
        return stack

    def _shrunk(self, picture: Image.Image) -> Image.Image:
        return decode.shrink(picture, self._side)

    def _keep_slice(self, digest: str, image: Image.Image) -> bool:
        return self.disk.put(self._slice_key(digest), {"pixels": np.asarray(image)})

    def _slice_key(self, digest: str) -> str:
        window = "_".join(f"{value:g}" for value in self.window)
        return f"{digest}-{self._side}-{self.decoding}-{decode.VERSION}-{window}"

    def _decoded(self, file: Path, digest: str) -> tuple[Image.Image, decode.Size]:
        # The newest version counts too, since it may mend what an older one got plainly wrong.
        key = f"{digest}-{self._side}-{self.decoding}-{decode.VERSION}"
        if cached := self.disk.get(key):
            return Image.fromarray(cached["pixels"]), tuple(cached["size"].tolist())
        image, size = decode.decode_grey_or_rgb(file, self._side, self.decoding)
        if size[0] * size[1] > 2 * self._side**2:
            self.disk.put(key, {"pixels": np.asarray(image), "size": np.array(size)})
        return image, size

    def _kept(self, key: Hashable, make: Callable[[], np.ndarray]) -> np.ndarray:
        pixels = self._memory.get(key)
        if pixels is None:
            pixels = make()
            self._memory.put(key, pixels)
        return pixels


def _sketch(image: Image.Image) -> np.ndarray:
    return decode.square(image.convert("L"), SKETCH, "L")


def file_digest(file: Path) -> str:
    limits.check_file_size(file)
    try:
        with file.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()[:32]
    except OSError as error:
        raise limits.UnreadableError(str(error.strerror)) from None


def is_intact(record: Record) -> bool:
    """Whether its file is there, and is what it was."""
    if record.frame is not None:
        return stacks.frame_digest(record.path, record.frame) == record.digest
    try:
        return file_digest(record.path) == record.digest
    except limits.UnreadableError:
        return False
