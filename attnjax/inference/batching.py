"""Streams single examples through a function of batches, on all of this process's devices."""

import itertools
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import jax
import numpy as np

from attnjax.runtime import sharding

Tag = TypeVar("Tag")


def batch_size(on_a_cpu: int) -> int:
    per_device = on_a_cpu if jax.default_backend() == "cpu" else 64
    return per_device * jax.local_device_count()


def on_devices(variables: Any) -> Any:
    return jax.device_put(variables, sharding.replicated(sharding.data_mesh(jax.local_devices())))


def batched(
    function: Callable[[Any], Any], items: Iterable[tuple[Tag, Any]], size: int
) -> Iterator[tuple[Tag, Any]]:
    """Each tag with its row of the results, in order. Examples and results are trees of arrays."""
    by_example = sharding.by_example(sharding.data_mesh(jax.local_devices()))

    def launch(chunk: list[tuple[Tag, Any]]) -> tuple[list[Tag], Any]:
        tags, examples = zip(*chunk, strict=True)
        # Always a full batch: it compiles once, and no result depends on its neighbours.
        padded = examples + examples[-1:] * (size - len(examples))
        batch = jax.tree.map(lambda *rows: np.stack(rows), *padded)
        return list(tags), function(jax.device_put(batch, by_example))

    def collect(tags: list[Tag], results: Any) -> Iterator[tuple[Tag, Any]]:
        results = jax.device_get(results)
        for row, tag in enumerate(tags):
            yield tag, jax.tree.map(operator.itemgetter(row), results)

    # The device works on one batch while the host reads the next.
    items, running = iter(items), None
    while chunk := list(itertools.islice(items, size)):
        finished, running = running, launch(chunk)
        if finished:
            yield from collect(*finished)
    if running:
        yield from collect(*running)
