"""Describes every image under each model's locator, in one pass over the stored features."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from attnjax.model import batching
from attnjax.nn import descriptors
from attnjax.nn.solved import Solved
from attnjax.runtime import console
from attnjax.solving.examples import Features


class Described(NamedTuple):
    of_images: dict[str, np.ndarray]  # name -> [images, n]
    of_lesions: dict[str, np.ndarray]  # name -> [model, images, n]

    def of_model(self, number: int) -> dict[str, np.ndarray]:
        return self.of_images | {name: each[number] for name, each in self.of_lesions.items()}


def describe(
    network: Solved, features: Features, aspects: np.ndarray, locators: np.ndarray
) -> Described:
    count = len(aspects)
    overall = {name: features.table(count, network.width) for name in ("whole", "spread")}
    regional = {
        name: features.table(len(locators), count, width)
        for name, width in network.widths.items()
        if name not in overall
    }
    examples = enumerate(zip(features.patches(range(count)), aspects, strict=True))
    compute = functools.partial(_describe, network, batching.on_devices(locators))

    def aims() -> Iterator[tuple[int, np.ndarray]]:
        stream = batching.batched(compute, examples, batching.batch_size(on_a_cpu=4))
        for row, (found, regions) in console.track(stream, count, "Looking for lesions"):
            for name in found.keys() & {*overall, *regional}:
                (overall | regional)[name][..., row, :] = found[name]
            if network.zooms:
                yield row, regions

    for row, zoomed in features.zoomed(aims()):
        regional["zoom"][:, row] = zoomed
    return Described(overall, regional)


@functools.partial(jax.jit, static_argnums=0)
def _describe(network: Solved, locators: Array, batch: tuple[Array, Array]) -> Any:
    def one(patches: Array, aspect: Array) -> tuple[dict[str, Array], Array]:
        def under(locator: Array) -> tuple[dict[str, Array], Array]:
            located = descriptors.locate(patches, network.in_view, locator)
            found = network.descriptors.of_lesion(patches, network.in_view, located)
            return found, network.aim(locator, aspect, patches)

        found, regions = jax.vmap(under)(locators)
        found |= descriptors.of_image(patches, network.in_view)
        return jax.tree.map(lambda each: each.astype(jnp.float16), found), regions

    return jax.vmap(one)(batch[0].astype(jnp.float32), batch[1])
