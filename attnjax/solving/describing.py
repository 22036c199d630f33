"""Describes every exam under each model's locator, in one pass over the stored features."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from attnjax.model import batching
from attnjax.nn import descriptors
from attnjax.nn.encoder import restored
from attnjax.nn.solved import Solved
from attnjax.runtime import compiler, console, traces
from attnjax.solving.examples import Examples, Features

_NEGLIGIBLE = 1e-4  # An image that weighs less in its exam is not worth a second look.


class Described(NamedTuple):
    of_images: dict[str, np.ndarray]  # name -> [images, n]
    of_exams: dict[str, np.ndarray]  # name -> [model, exams, n]

    def of_model(self, number: int) -> dict[str, np.ndarray]:
        return self.of_images | {name: each[number] for name, each in self.of_exams.items()}


def strengths(network: Solved, features: Features, count: int, locators: np.ndarray) -> np.ndarray:
    """[model, images]: how much each image seems to show a lesion."""
    compute = functools.partial(_strength, network, batching.on_devices(locators))
    size = batching.batch_size(on_a_cpu=8)
    stream = batching.batched(compute, enumerate(features.patches(range(count))), size)
    return np.transpose([found for _, found in console.track(stream, count, "Weighing images")])


def describe(
    network: Solved, features: Features, images: Examples, locators: np.ndarray, weights: np.ndarray
) -> Described:
    """`weights` is [model, images], and adds up to 1 within each exam."""
    count = len(images.exams)
    sizes = np.bincount(images.exams)
    alone = ["whole", "spread"]  # These tell of doubt, so they are kept even where they are pooled.
    if not network.descriptors.pools_exams:  # No locator changes them, so all models share them.
        alone += [name for name in descriptors.OF_LAYOUT if name in network.widths]
    overall = {name: features.table(count, network.width) for name in alone}
    sums = {
        name: _Sums(features.table(len(locators), len(sizes), width))
        for name, width in network.widths.items()
        if network.descriptors.pools_exams or name not in overall
    }
    examples = enumerate(zip(features.patches(range(count)), images.aspects, strict=True))
    compute = functools.partial(_describe, network, batching.on_devices(locators))

    def add(name: str, row: int, values: np.ndarray) -> None:
        exam = images.exams[row]
        if sizes[exam] == 1:  # NumPy is slow to convert float16.
            sums[name].table[:, exam] = values
            return
        weight = 1 / sizes[exam] if name.startswith(descriptors.MEAN) else weights[:, row, None]
        sums[name].add(exam, weight * values.astype(np.float32))

    def aims() -> Iterator[tuple[int, np.ndarray]]:
        stream = batching.batched(compute, examples, batching.batch_size(on_a_cpu=4))
        for row, (found, regions) in console.track(stream, count, "Looking for lesions"):
            for name, table in overall.items():
                table[row] = found[name]
            for name in sums.keys() - {"zoom"}:
                add(name, row, found[name.removeprefix(descriptors.MEAN)])
            if network.zooms and weights[:, row].max() > _NEGLIGIBLE:
                yield row, regions

    for row, zoomed in features.zoomed(aims()):
        add("zoom", row, zoomed)
    return Described(overall, {name: each.table for name, each in sums.items()})


class _Sums:
    """Adds up each exam's images in float32, and keeps the totals in a [model, exams, n] table."""

    def __init__(self, table: np.ndarray) -> None:
        self.table = table
        self._exam = -1
        self._total = np.zeros(())

    def add(self, exam: int, values: np.ndarray) -> None:
        self._total = values + (self._total if exam == self._exam else 0)
        self._exam = exam
        self.table[:, exam] = self._total


@compiler.jit(static=1)
def _strength(network: Solved, locators: Array, batch: Array) -> Array:
    def one(locator: Array, patches: Array) -> Array:
        return network.descriptors.strength(descriptors.locate(patches, network.in_view, locator))

    under_each = jax.vmap(one, (0, None))
    return jax.vmap(under_each, (None, 0))(locators, restored(batch))


@functools.partial(traces.jit, static=1)
def _describe(network: Solved, locators: Array, batch: tuple[Array, Array]) -> Any:
    def one(patches: Array, aspect: Array) -> tuple[dict[str, Array], Array]:
        def under(locator: Array) -> tuple[dict[str, Array], Array]:
            located = descriptors.locate(patches, network.in_view, locator)
            found = network.descriptors.of_lesion(patches, network.in_view, located)
            return found, network.aim(locator, aspect, patches)

        found, regions = jax.vmap(under)(locators)
        found |= descriptors.of_image(patches, network.in_view)
        layout = network.descriptors.of_layout(patches, network.in_view)
        found |= {name: each for name, each in layout.items() if name in network.widths}
        return jax.tree.map(lambda each: each.astype(jnp.float16), found), regions

    return jax.vmap(one)(restored(batch[0]), batch[1])
