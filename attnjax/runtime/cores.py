"""NumPy's work, spread over this process's cores."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from threadpoolctl import threadpool_limits

Item = TypeVar("Item")
Result = TypeVar("Result")
_MOST = 8


def count() -> int:
    """How many tasks are worth running at once."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MOST)


def mapped(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map`, with a core for each call. BLAS's own threads would spin, waiting for a busy one."""
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(count()) as threads:
        yield from threads.map(function, items)
