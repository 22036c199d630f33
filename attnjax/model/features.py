"""A frozen backbone's features, computed once for each image and then kept."""

import functools
import itertools
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

import jax
import numpy as np
from jax import Array

from attnjax.config.settings import Caching
from attnjax.data.images.decode import Pixels
from attnjax.model import batching
from attnjax.nn import factory
from attnjax.nn.encoder import Encoder
from attnjax.nn.weights import Variables
from attnjax.runtime import console, traces
from attnjax.runtime.cache import DiskCache, digest
from attnjax.runtime.memory_cache import MemoryCache
from attnjax.runtime.scratch import ScratchFile

Tag = TypeVar("Tag")

_VERSION = 2  # Raise it whenever the same weights and pixels give other features.
# Solving reads each image's features several times, which only a small set's short run notices.
_MEGABYTES_BESIDE_A_DISK = 256
NO_CACHING = Caching(memory_cache_mb=0, disk_cache_mb=0)


class FeatureStore:
    """Streams tagged [S, S, 3] images to their features, in order. Threads may share it."""

    def __init__(self, encoder: Encoder, variables: Variables, caching: Caching) -> None:
        self._encoder = encoder.encoder()
        self._caching = caching
        self._backbone = {
            kind: {"backbone": tree.get("backbone", {})} for kind, tree in variables.items()
        }
        self._disk = DiskCache(caching.disk_cache_mb * 2**20)
        megabytes = caching.memory_cache_mb
        if self._disk.is_open:
            megabytes = min(megabytes, _MEGABYTES_BESIDE_A_DISK)
        self._memory = MemoryCache(megabytes * 2**20)
        self._overflow = ScratchFile()  # For what the cache has no room for.
        self._warned = False
        self.computed = 0

    def patches(self, items: Iterable[tuple[Tag, np.ndarray]]) -> Iterator[tuple[Tag, np.ndarray]]:
        return self._remembered("encode", self.fingerprint, items)

    def crop_patches(
        self, items: Iterable[tuple[Tag, np.ndarray]]
    ) -> Iterator[tuple[Tag, np.ndarray]]:
        """[cells, cells, width], for each result of `cut`."""
        return self._remembered("encode_crops_whole", self.fingerprint, items)

    def cut(self, pixels: Pixels, regions: Iterable[np.ndarray]) -> list[np.ndarray]:
        """The crops are cut here and not on the device, since pictures differ in shape."""
        picture = pixels.detail() if pixels.detail else pixels.square
        return [self._encoder.crop(picture, region, np).astype(np.uint8) for region in regions]

    def zoomed(
        self, aims: Iterable[tuple[Tag, Pixels, np.ndarray]]
    ) -> Iterator[tuple[Tag, np.ndarray]]:
        """For each picture's [regions, axis, 2], the [regions, width] features of their crops."""

        def crops() -> Iterator[tuple[tuple[Tag, np.ndarray], np.ndarray]]:
            for tag, pixels, regions in aims:
                distinct, places = np.unique(regions, axis=0, return_inverse=True)
                yield from (((tag, places), crop) for crop in self.cut(pixels, distinct))

        fingerprint = f"{self.fingerprint} {self._encoder.zoom.focus}"
        gathered = []
        for (tag, places), features in self._remembered("encode_crops", fingerprint, crops()):
            gathered.append(features)
            if len(gathered) > places.max():
                yield tag, np.stack(gathered)[places]
                gathered = []

    def _remembered(
        self, stage: str, fingerprint: str, items: Iterable[tuple[Tag, np.ndarray]]
    ) -> Iterator[tuple[Tag, np.ndarray]]:
        # A pair shares each read of the weights. More would slow a lone image, which is padded.
        size = batching.batch_size(on_a_cpu=2)
        items = iter(items)
        while chunk := list(itertools.islice(items, max(16 * batching.lanes(), 2 * size))):
            keys = [f"{stage}-{digest(fingerprint, image)}" for _, image in chunk]
            found: dict[str, Any] = {key: self._get(key) for key in keys}
            missing = {k: item[1] for k, item in zip(keys, chunk, strict=True) if found[k] is None}
            if missing:  # Or else the weights need not reach the device.
                compute = functools.partial(_run, self._encoder, stage, self._placed)
                for key, computed in batching.batched(compute, missing.items(), size):
                    found[key] = self._put(key, np.array(computed))
            yield from ((tag, found[key]) for (tag, _), key in zip(chunk, keys, strict=True))

    def _get(self, key: str) -> np.ndarray | None:
        for held in (self._memory, self._overflow):
            if (features := held.get(key)) is not None:
                return features
        if not (entry := self._disk.get(key)):
            return None
        self._hold(key, entry["features"])
        return entry["features"]

    def _hold(self, key: str, features: np.ndarray) -> bool:
        is_held = self._memory.put(key, features)
        if self._disk.is_open and not is_held:  # A small part of a large set saves no time.
            self._memory = MemoryCache(0)
        return is_held

    def _put(self, key: str, features: np.ndarray) -> np.ndarray:
        is_cached = self._disk.put(key, {"features": features})
        is_at_hand = self._hold(key, features)
        if self._disk.is_open:
            is_at_hand = is_cached or self._overflow.put(key, features)
        self.computed += 1
        if not (is_cached or self._warned or self._caching is NO_CACHING):
            self._warned = True
            console.say(
                f"Warning: the cache on disk, of {self._caching.disk_cache_mb} MB, has no room for "
                f"more features, so {'later runs' if is_at_hand else 'this run and later ones'} "
                "will be slower. Raise config.data.disk_cache_mb, or free some space."
            )
        return features

    @functools.cached_property
    def _placed(self) -> Variables:
        def as_used(path: tuple[Any, ...], value: np.ndarray) -> np.ndarray:
            dtype = self._encoder.backbone.dtype  # Or each batch would round every kernel.
            return value.astype(dtype, copy=False) if path[-1].key == "kernel" else value

        return batching.on_devices(jax.tree.map_with_path(as_used, self._backbone))

    @functools.cached_property
    def fingerprint(self) -> str:
        """All but the pixels that decides the features. The weights count by their values."""
        if self._caching is NO_CACHING:
            return ""
        settings = (
            _VERSION,
            factory.shape_of(self._encoder.backbone),
            self._encoder.attention_layers,
            self._encoder.context_layers,
            self._encoder.mirror,
            self._encoder.bits,
            self._encoder.field_of_view,
            self._encoder.backbone.dtype,
            jax.default_backend(),  # Accelerators round their products differently.
            jax.config.values["jax_default_matmul_precision"],
        )
        return digest(repr(settings), *jax.tree.leaves(self._backbone))


@functools.partial(traces.jit, static=2)
def _run(encoder: Encoder, stage: str, variables: Variables, images: Array) -> Any:
    return encoder.apply(variables, images, method=stage)
