"""Several processes on JAX's distributed runtime. With one process, each function is trivial."""

import json
import os
import socket
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh

from attnjax.errors import InputError
from attnjax.runtime import sharding

Tree = TypeVar("Tree")
_HEARTBEAT_SECONDS = 30
_REPORT_SECONDS = 6 * 3600  # How long the others wait at exit while the leader writes results.

_leader = 0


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


def elect(merit: int) -> None:
    """Makes the first process of the highest merit the leader. Every process must call it."""
    global _leader
    _leader = int(np.argmax(json_from_each(merit)))


def is_leader() -> bool:
    """Whether this is the one process that writes files."""
    return jax.process_index() == _leader


def devices_in_use() -> list[str]:
    """A line for each host, and a warning if a job's GPUs lie idle. Every process must call it."""
    granted = int(os.environ.get("SLURM_GPUS_ON_NODE", 0))
    own = [socket.gethostname(), granted, [str(device) for device in jax.local_devices()]]
    by_host: dict[tuple[str, int], list[str]] = {}
    for host, gpus, devices in json_from_each(own):
        by_host.setdefault((host, gpus), []).extend(devices)
    lines = [f"Devices on {host}: {' '.join(used)}" for (host, _), used in by_host.items()]
    has_gpus = jax.default_backend() == "gpu"
    if idle := sum(max(gpus - has_gpus * len(used), 0) for (_, gpus), used in by_host.items()):
        mend = "Submit launch/slurm.sh." if has_gpus else 'Install ".[all,cuda12]".'
        lines.append(f"Warning: this job leaves {idle} of its GPUs idle. {mend}")
    return lines


def arrays_from_leader(tree: Tree) -> Tree:
    if jax.process_count() == 1:
        return tree
    return multihost_utils.broadcast_one_to_all(tree, is_source=is_leader())


def json_from_leader(value: Any) -> Any:
    content = np.frombuffer(json.dumps(value).encode(), np.uint8).astype(np.int32)
    size = int(arrays_from_leader(np.int32(content.size)))
    return json.loads(arrays_from_leader(np.resize(content, size)).astype(np.uint8).tobytes())


def json_from_each(value: Any) -> list[Any]:
    """Each process's value, in the order of `jax.process_index`."""
    content = np.frombuffer(json.dumps(value).encode(), np.uint8)
    own = (np.arange(jax.process_count()) == jax.process_index()).astype(np.int32)
    sizes = total(own * content.size)
    rows = total(np.outer(own, np.resize(content, sizes.max()))).astype(np.uint8)
    return [json.loads(row[:size].tobytes()) for row, size in zip(rows, sizes, strict=True)]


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
