"""A frozen backbone's features, computed once for each image and then kept."""

import functools
import itertools
import threading
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

import jax
import numpy as np
from jax import Array

from attnjax.config.settings import Caching
from attnjax.data.images.decode import Pixels
from attnjax.model import batching
from attnjax.nn import building, zoom
from attnjax.nn.solved import Features, Solved
from attnjax.nn.weights import Variables
from attnjax.runtime import console, traces
from attnjax.runtime.cache import DiskCache, digest

Tag = TypeVar("Tag")

_VERSION = 2  # Raise it whenever the same weights and pixels give other features.
NO_CACHING = Caching(memory_cache_mb=0, disk_cache_mb=0)


class FeatureStore:
    """Streams tagged [S, S, 3] images to their features, in order. Threads may share it."""

    def __init__(self, network: Solved, variables: Variables, caching: Caching) -> None:
        self._network, self._caching = network, caching
        self._backbone = {
            kind: {"backbone": tree.get("backbone", {})} for kind, tree in variables.items()
        }
        self._disk = DiskCache(caching.disk_cache_mb * 2**20)
        # Only for what the disk refuses, since the system keeps recent files in memory itself.
        # Nothing is evicted: under shuffling, that would gain nothing.
        self._memory: dict[str, np.ndarray] = {}
        self._room = caching.memory_cache_mb * 2**20
        self._lock, self._warned = threading.Lock(), False
        self.computed = 0

    def patches(self, items: Iterable[tuple[Tag, np.ndarray]]) -> Iterator[tuple[Tag, np.ndarray]]:
        return self._remembered("encode", items)

    def zoomed(self, crops: Iterable[tuple[Tag, np.ndarray]]) -> Iterator[tuple[Tag, np.ndarray]]:
        return self._remembered("encode_crops", crops)

    def crops(self, pixels: Pixels, regions: np.ndarray) -> list[np.ndarray]:
        """What the zoom sees of each region. It is cut here, since pictures differ in shape."""
        picture, network = pixels.detail() if pixels.detail else pixels.square, self._network
        cut = functools.partial(zoom.crop, size=network.crop_size, is_round=network.is_round, xp=np)
        distinct = {region.tobytes(): region for region in regions}
        crops = {key: cut(picture, region).astype(np.uint8) for key, region in distinct.items()}
        return [crops[region.tobytes()] for region in regions]

    def features(
        self, items: Iterable[tuple[Tag, Pixels]], locator: np.ndarray
    ) -> Iterator[tuple[Tag, Any]]:
        """Each image's `Features`, without their batch axis."""
        stream: Any = self.patches((item, item[1].square) for item in items)
        if not self._network.zooms:
            return ((tag, Features(patches, pixels.square)) for (tag, pixels), patches in stream)

        def aimed() -> Iterator[tuple[tuple[Tag, Features], np.ndarray]]:
            for (tag, pixels), patches in stream:
                region = _aim(self._network, locator, np.float32(pixels.aspect), patches)
                yield (
                    (tag, Features(patches, pixels.square)),
                    self.crops(pixels, np.asarray(region)[None])[0],
                )

        second: Any = self.zoomed(aimed())
        return ((tag, first._replace(zoomed=zoomed)) for (tag, first), zoomed in second)

    def _remembered(
        self, stage: str, items: Iterable[tuple[Tag, np.ndarray]]
    ) -> Iterator[tuple[Tag, np.ndarray]]:
        # A pair shares each read of the weights. More would slow a lone image, which is padded.
        size, items = batching.batch_size(on_a_cpu=2), iter(items)
        while chunk := list(itertools.islice(items, max(16 * batching.lanes(), 2 * size))):
            keys = [f"{stage}-{digest(self.fingerprint, image)}" for _, image in chunk]
            found = {key: kept for key in keys if (kept := self._get(key)) is not None}
            missing = {k: item[1] for k, item in zip(keys, chunk, strict=True) if k not in found}
            if missing:  # Or else the weights need not reach the device.
                compute = functools.partial(_run, self._network, stage, self._placed)
                for key, computed in batching.batched(compute, missing.items(), size):
                    found[key] = self._put(key, np.array(computed))
            yield from ((tag, found[key]) for (tag, _), key in zip(chunk, keys, strict=True))

    def _get(self, key: str) -> np.ndarray | None:
        if key in self._memory:
            return self._memory[key]
        entry = self._disk.get(key)
        return entry["features"] if entry else None

    def _put(self, key: str, features: np.ndarray) -> np.ndarray:
        on_disk = self._disk.put(key, {"features": features})
        in_memory = not on_disk and self._keep(key, features)
        self.computed += 1
        if not (on_disk or self._warned or self._caching is NO_CACHING):
            self._warned = True
            console.say(
                f"Warning: the cache on disk, of {self._caching.disk_cache_mb} MB, has no room for "
                f"more features, so {'later runs' if in_memory else 'this run and later ones'} "
                "will be slower. Raise config.data.disk_cache_mb, or free some space."
            )
        return features

    def _keep(self, key: str, features: np.ndarray) -> bool:
        with self._lock:
            if key not in self._memory and features.nbytes <= self._room:
                self._memory[key] = features
                self._room -= features.nbytes
        return key in self._memory

    @functools.cached_property
    def _placed(self) -> Variables:
        def as_used(path: tuple[Any, ...], value: np.ndarray) -> np.ndarray:
            dtype = self._network.backbone.dtype  # Or each batch would round every kernel.
            return value.astype(dtype, copy=False) if path[-1].key == "kernel" else value

        return batching.on_devices(jax.tree.map_with_path(as_used, self._backbone))

    @functools.cached_property
    def fingerprint(self) -> str:
        """All but the pixels that decides the features. The weights count by their values."""
        if self._caching is NO_CACHING:
            return ""
        architecture = self._network.architecture
        settings = (
            _VERSION,
            building.shape_of(self._network.backbone),
            architecture.attention_layers,
            architecture.context_layers,
            architecture.mirror,
            architecture.field_of_view,
            self._network.backbone.dtype,
            jax.default_backend(),  # Accelerators round their products differently.
            jax.config.values["jax_default_matmul_precision"],
        )
        return digest(repr(settings), *jax.tree.leaves(self._backbone))


@functools.partial(traces.jit, static=2)
def _run(network: Solved, stage: str, variables: Variables, images: Array) -> Any:
    return network.apply(variables, images, method=stage)


_aim = jax.jit(Solved.aim, static_argnums=0)
