"""Streams single examples through a function of batches, on all of this process's devices."""

import functools
import itertools
import operator
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

import jax
import numpy as np

from attnjax.runtime import memory, sharding

Tag = TypeVar("Tag")
_advising = functools.partial(
    memory.advising,
    "running the model",
    "Close other programs, or use a device with more memory. JAX_PLATFORMS=cpu picks the CPU.",
)


def batch_size(on_a_cpu: int) -> int:
    """The most that is worth running at once."""
    per_device = on_a_cpu if jax.default_backend() == "cpu" else 64
    return per_device * jax.local_device_count()


def on_devices(variables: Any) -> Any:
    mesh = sharding.data_mesh(jax.local_devices())
    with _advising():
        return jax.device_put(variables, sharding.replicated(mesh))


def batched(
    function: functools.partial[Any], items: Iterable[tuple[Tag, Any]], most: int
) -> Iterator[tuple[Tag, Any]]:
    """Each tag with its row of the results, in order. Examples and results are trees of arrays.

    `function` is a jitted one that lacks only its batch, of `most` examples if they fit.
    """
    items, mesh = iter(items), sharding.data_mesh(jax.local_devices())
    if (first := next(items, None)) is None:
        return
    size = memory.fitting_size(function, first[1], most, mesh)

    def launch(chunk: list[tuple[Tag, Any]]) -> tuple[list[Tag], Any]:
        tags, examples = zip(*chunk, strict=True)
        # Always a full batch: it compiles once, and no result depends on its neighbours.
        padded = examples + examples[-1:] * (size - len(examples))
        batch = jax.tree.map(lambda *rows: np.stack(rows), *padded)
        with _advising():
            return list(tags), function(jax.device_put(batch, sharding.by_example(mesh)))

    def collect(tags: list[Tag], results: Any) -> Iterator[tuple[Tag, Any]]:
        with _advising():
            results = jax.device_get(results)
        for row, tag in enumerate(tags):
            yield tag, jax.tree.map(operator.itemgetter(row), results)

    # The device works on one batch while the host reads the next.
    items, running = itertools.chain([first], items), None
    while chunk := list(itertools.islice(items, size)):
        finished, running = running, launch(chunk)
        if finished:
            yield from collect(*finished)
    if running:
        yield from collect(*running)
