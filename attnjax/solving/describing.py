"""Describes every image under each model's locator, in one pass over the stored features."""

import functools
import math
import tempfile
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from attnjax.data.images.decode import Pixels
from attnjax.model import batching
from attnjax.model.features import FeatureStore
from attnjax.nn import descriptors
from attnjax.nn.solved import Solved
from attnjax.runtime import cache


class Described(NamedTuple):
    of_images: dict[str, np.ndarray]  # name -> [images, n]
    of_lesions: dict[str, np.ndarray]  # name -> [model, images, n]

    def of_model(self, number: int) -> dict[str, np.ndarray]:
        return self.of_images | {name: each[number] for name, each in self.of_lesions.items()}


def describe(
    network: Solved, store: FeatureStore, images: Iterable[Pixels], count: int, locators: np.ndarray
) -> Described:
    """The tables lie in nameless files, so that memory does not grow with the data."""
    overall = {name: _table(count, network.width) for name in ("whole", "spread")}
    regional = {
        name: _table(len(locators), count, width)
        for name, width in network.widths.items()
        if name not in overall
    }
    stream = store.patches(((row, pixels), pixels.square) for row, pixels in enumerate(images))
    examples = ((tag, (patches, np.float32(tag[1].aspect))) for tag, patches in stream)
    compute = functools.partial(_describe, network, batching.on_devices(locators))

    def aimed() -> Iterator[tuple[tuple[int, int], np.ndarray]]:
        size = batching.batch_size(on_a_cpu=4)
        for (row, pixels), (found, regions) in batching.batched(compute, examples, size):
            for name in found.keys() & {*overall, *regional}:
                (overall | regional)[name][..., row, :] = found[name]
            if network.zooms:
                yield from (((n, row), crop) for n, crop in enumerate(store.crops(pixels, regions)))

    for place, zoomed in store.zoomed(aimed()):
        regional["zoom"][place] = zoomed
    return Described(overall, regional)


@functools.partial(jax.jit, static_argnums=0)
def _describe(network: Solved, locators: Array, batch: tuple[Array, Array]) -> Any:
    def one(patches: Array, aspect: Array) -> tuple[dict[str, Array], Array]:
        def under(locator: Array) -> tuple[dict[str, Array], Array]:
            located = descriptors.locate(patches, network.in_view, locator)
            found = descriptors.of_lesion(patches, network.in_view, located)
            return found, network.aim(locator, aspect, patches)

        found, regions = jax.vmap(under)(locators)
        found |= descriptors.of_image(patches, network.in_view)
        return jax.tree.map(lambda each: each.astype(jnp.float16), found), regions

    return jax.vmap(one)(batch[0].astype(jnp.float32), batch[1])


def _table(*shape: int) -> np.ndarray:
    with tempfile.TemporaryFile(dir=cache.folder("descriptors")) as file:
        # Written out, so that a full disk is an error here and not a crash later.
        for _ in range(shape[0]):
            file.write(bytes(2 * math.prod(shape[1:])))
        file.flush()
        return np.memmap(file, np.float16, "r+", shape=shape)
