"""The device mesh, and putting batches and weights on it."""

from collections.abc import Sequence
from typing import Any, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from attnjax.errors import InputError

Tree = TypeVar("Tree")


def data_mesh(devices: Sequence[Any] | None = None) -> Mesh:
    """One axis, `batch`, over the given devices or those of every process."""
    return Mesh(np.array(devices or jax.devices()), ("batch",))


def replicated(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec())


def by_example(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec("batch"))


def replicate(tree: Tree, mesh: Mesh) -> Tree:
    """Copies to every device a tree that each process holds whole."""
    return _place(tree, replicated(mesh))


def shard(batch: Tree, mesh: Mesh) -> Tree:
    """Spreads this process's share of a batch over its devices."""
    return _place(batch, by_example(mesh))


def check_batch_size(batch_size: int, devices: int) -> None:
    if batch_size % devices:
        lower = batch_size // devices * devices
        sizes = " or ".join(str(size) for size in (lower, lower + devices) if size)
        raise InputError(
            f"config.train.batch_size is {batch_size}, which {devices} devices cannot share "
            f"evenly. Use {sizes}."
        )


def _place(tree: Tree, sharding: NamedSharding) -> Tree:
    return jax.tree.map(
        lambda leaf: jax.make_array_from_process_local_data(sharding, np.asarray(leaf)), tree
    )
