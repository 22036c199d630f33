"""Several processes on JAX's distributed runtime. With one process, each function is trivial."""

import json
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh

from attnjax.errors import InputError
from attnjax.runtime import sharding

Tree = TypeVar("Tree")
_HEARTBEAT_SECONDS = 30
_REPORT_SECONDS = 6 * 3600  # How long the others wait at exit while the first writes the results.


def connect(coordinator: str | None, count: int | None, index: int | None) -> None:
    """Joins the given processes or, with no arguments, those of a Slurm job or a TPU pod."""
    options: dict[str, Any] = {}
    if (coordinator, count, index) != (None, None, None):
        if coordinator is None or count is None or index is None or not 0 <= index < count:
            raise InputError(
                "Give --coordinator=HOST:PORT, --process-count=N and a --process-id below N."
            )
        options = {
            "coordinator_address": coordinator,
            "num_processes": count,
            "process_id": index,
            "cluster_detection_method": "deactivate",
        }
        if coordinator.startswith(("127.", "localhost:")):
            options["coordinator_bind_address"] = coordinator
    # JAX's own service would swallow SIGTERM, which the training loop handles.
    jax.config.update("jax_enable_preemption_service", False)
    try:
        jax.distributed.initialize(
            heartbeat_timeout_seconds=_HEARTBEAT_SECONDS,
            shutdown_timeout_seconds=_REPORT_SECONDS,
            **options,
        )
    except ValueError as error:
        raise InputError(
            f"Found no Slurm job or TPU pod ({error}). "
            "Give --coordinator, --process-count and --process-id."
        ) from None
    # Only process 0 writes the cache. On CPUs, JAX 0.12 deadlocks when it then runs a cached step
    # and the others a freshly compiled one.
    if jax.default_backend() == "cpu":
        jax.config.update("jax_enable_compilation_cache", False)


def is_leader() -> bool:
    """Whether this is the one process that writes files."""
    return jax.process_index() == 0


def arrays_from_leader(tree: Tree) -> Tree:
    return tree if jax.process_count() == 1 else multihost_utils.broadcast_one_to_all(tree)


def json_from_leader(value: Any) -> Any:
    content = np.frombuffer(json.dumps(value).encode(), np.uint8).astype(np.int32)
    size = int(arrays_from_leader(np.int32(content.size)))
    return json.loads(arrays_from_leader(np.resize(content, size)).astype(np.uint8).tobytes())


def total(array: np.ndarray) -> np.ndarray:
    """The sum of each process's array."""
    return (
        array if jax.process_count() == 1 else multihost_utils.process_allgather(array).sum(axis=0)
    )


def largest(values: list[int], mesh: Mesh) -> Any:
    """The maximum of each value over the processes. It blocks only once it is read."""
    if jax.process_count() == 1:
        return values
    rows = sharding.shard(np.tile(np.array(values, np.int32), (len(mesh.local_devices), 1)), mesh)
    return _column_maxima(rows)


@jax.jit
def _column_maxima(rows: jax.Array) -> jax.Array:
    return rows.max(axis=0)
