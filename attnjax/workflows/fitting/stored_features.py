"""Records' features, as the solver asks for them."""

import collections
import contextlib
import math
import tempfile
import threading
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import jax
import numpy as np

from attnjax.data.records import Record
from attnjax.data.store import ImageStore
from attnjax.model.features import FeatureStore
from attnjax.runtime import cache, console, hosts


@dataclass(frozen=True)
class StoredFeatures:
    records: Sequence[Record]
    images: ImageStore
    store: FeatureStore
    findings: tuple[str, ...] = ()

    def patches(self, rows: Iterable[int]) -> Iterator[np.ndarray]:
        return (found for _, found in self.store.patches((row, self.image(row)) for row in rows))

    def zoomed(self, aims: Iterable[tuple[int, np.ndarray]]) -> Iterator[tuple[int, np.ndarray]]:
        pixels = self.images.pixels
        return self.store.zoomed((row, pixels(self.records[row]), regions) for row, regions in aims)

    def image(self, row: int) -> np.ndarray:
        return self.images.image(self.records[row])

    def mask(self, row: int) -> np.ndarray:
        return self.images.mask(self.records[row])

    def finding_masks(self, row: int) -> dict[int, np.ndarray]:
        each = enumerate(map(self.records[row].marked_as, self.findings))
        return {place: self.images.mask(record) for place, record in each if record.is_localized}

    def table(self, *shape: int) -> np.ndarray:
        """It lies in a nameless file, so that memory does not grow with the data."""
        with tempfile.TemporaryFile(dir=cache.folder("descriptors")) as file:
            # Written out, so that a full disk is an error here and not a crash later.
            for _ in range(shape[0]):
                file.write(bytes(2 * math.prod(shape[1:])))
            file.flush()
            return np.memmap(file, np.float16, "r+", shape=shape)

    def encode(self) -> None:
        """Every process must call it. They share the work, and its results through the cache."""
        own = range(jax.process_index(), len(self.records), jax.process_count())
        collections.deque(console.track(self.patches(own), len(own), "Computing features"), 0)
        if hosts.is_leader():
            stored = max(len(own) - self.store.computed, 0)
            console.say(f"Features of {len(own)} images are ready; {stored} were stored already.")
        hosts.total(np.zeros(1))

    @contextlib.contextmanager
    def encoding_meanwhile(self) -> Iterator[None]:
        """On the cores that the decoder's small steps leave idle."""
        done = threading.Event()
        rows = (row for row in range(len(self.records)) if not done.is_set())
        with ThreadPoolExecutor(1) as thread:
            # An error here is raised again by whatever needs the features.
            thread.submit(collections.deque, self.patches(rows), 0)
            try:
                yield
            finally:
                done.set()
