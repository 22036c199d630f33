"""Streams single examples through a function of batches, on all of this process's devices."""

import functools
import itertools
import operator
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import jax
import numpy as np

from attnjax.runtime import cores, memory, sharding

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


def lanes() -> int:
    """How many batches run at once. Cores lose less on a program each than by sharing each op."""
    if jax.default_backend() != "cpu" or jax.local_device_count() > 1:
        return 1
    return cores.count()


def on_devices(variables: Any) -> Any:
    mesh = sharding.data_mesh(jax.local_devices())
    with _advising():
        return jax.device_put(variables, sharding.replicated(mesh))


def stacked(examples: Sequence[Any]) -> Any:
    """A batch from its examples, which are trees of arrays."""
    return jax.tree.map(lambda *each: np.stack(each), *examples)


def rows(batch: Any, chosen: Any) -> Any:
    """One example of a tree of arrays or, for several indices, a smaller batch."""
    return jax.tree.map(operator.itemgetter(chosen), batch)


def batched(
    function: functools.partial[Any], items: Iterable[tuple[Tag, Any]], most: int
) -> Iterator[tuple[Tag, Any]]:
    """Each tag with its row of the results, in order. Examples and results are trees of arrays.

    `function` is a jitted one that lacks only its batch, of `most` examples if they fit.
    """
    items = iter(items)
    first = next(items, None)
    if first is None:
        return
    mesh = sharding.data_mesh(jax.local_devices())
    size = memory.fitting_size(function, first[1], most, mesh)

    def launch(examples: tuple[Any, ...]) -> Any:
        # Always a full batch: it compiles once, and no result depends on its neighbours.
        padded = examples + examples[-1:] * (size - len(examples))
        batch = stacked(padded)
        with _advising():
            return function(jax.device_put(batch, sharding.by_example(mesh)))

    def collect(tags: tuple[Tag, ...], results: Any) -> Iterator[tuple[Tag, Any]]:
        with _advising():
            results = jax.device_get(results.result() if isinstance(results, Future) else results)
        for row, tag in enumerate(tags):
            yield tag, rows(results, row)

    # The device works on some batches while the host reads the next.
    items = itertools.chain([first], items)
    running = deque[Any]()
    at_once = lanes()
    with ThreadPoolExecutor(at_once) as threads:
        while chunk := list(itertools.islice(items, size)):
            tags, examples = zip(*chunk, strict=True)
            results = threads.submit(launch, examples) if at_once > 1 else launch(examples)
            running.append((tags, results))
            if len(running) > at_once:
                yield from collect(*running.popleft())
        while running:
            yield from collect(*running.popleft())
