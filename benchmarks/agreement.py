"""Computes one of accelerator.py's checks on JAX's default device, and saves its arrays."""

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import contenders
import jax
import numpy as np
import optax

from attnjax import ops
from attnjax.config.settings import Caching
from attnjax.data.images.decode import Pixels
from attnjax.model.features import FeatureStore
from attnjax.nn import Batch, State, initial_state, losses, make_step
from attnjax.runtime import cache, sharding
from attnjax.training.checkpoints import Checkpoints, Progress
from attnjax.training.optimizer import optimizer

Arrays = dict[str, Any]
_SHAPES = {  # Of the ops' arguments, by name.
    "features": (12, 10, 8),
    "attention": (12, 10),
    "mask": (12, 10),
    "scores": (12, 10),
    "marginal": (12,),
    "rows": (7,),
    "columns": (5,),
    "weights": (8,),
    "query": (8,),
}
_PROJECTIONS = {"query": (8, 4), "key": (8, 4), "value": (8, 4), "output": (4, 8)}


def every_op() -> Iterator[tuple[str, Any]]:
    """Values and gradients, at the default precision: the ops must ask for more by themselves."""
    random = np.random.default_rng(0)
    for name in ops.__all__:
        op = getattr(ops, name)
        shapes = _SHAPES | (_PROJECTIONS if op is ops.non_local_attention else {})
        parameters = inspect.signature(op).parameters
        inputs = {
            key: random.random(shapes[key], np.float32) for key in parameters if key in shapes
        }
        if op is ops.box_mask:
            inputs["boxes"] = np.float32([[0.5, 1, 3, 2.5]])
        fixed = {"shape": (4, 5)} if "shape" in parameters else {}
        value, gradient = _with_gradient(functools.partial(op, **fixed), inputs)
        yield name, _flat(value)
        yield f"gradient of {name}", _flat(gradient)


def objective(recipe: str, size: int) -> Iterator[tuple[str, Any]]:
    before, advance = _training(recipe, size, optax.sgd(1.0))
    after, terms = advance(before)
    yield from terms.items()
    yield "gradient", _flat(before.trained) - _flat(after.trained)
    yield "batch statistics", _flat(after.collections)


def resume(size: int) -> Iterator[tuple[str, Any]]:
    training = contenders.case_settings("guided_resnet").training
    update = optimizer(training, optax.constant_schedule(1e-5))
    start, advance = _training("guided_resnet", size, update)
    halfway, _ = advance(start)
    checkpoints = Checkpoints(cache.folder("checkpoints"))
    checkpoints.save(halfway, Progress(step=1))
    undisturbed, _ = advance(halfway)
    # A step of its own, as after a restart.
    start, advance = _training("guided_resnet", size, update)
    resumed, terms = advance(checkpoints.restore(start)[0])
    np.testing.assert_array_equal(_flat(resumed), _flat(undisturbed), "Resuming changed the state.")
    yield from terms.items()


def stored_features(size: int, dtype: str) -> Iterator[tuple[str, Any]]:
    model = contenders.case_model("best", size, dtype=dtype)
    images = contenders.example_batch(size, 3)[0]
    middle = np.float32([[[0.25, 0.5], [0.25, 0.5]]])

    def features(store: FeatureStore) -> Arrays:
        aims = ((None, Pixels(image), middle) for image in images)
        return {
            "patches": _flat([found for _, found in store.patches(enumerate(images))]),
            "second look": _flat([found for _, found in store.zoomed(aims)]),
        }

    on_disk = Caching(memory_cache_mb=0, disk_cache_mb=100)
    computed = features(FeatureStore(model.network, model.variables, on_disk))
    later = FeatureStore(model.network, model.variables, on_disk)
    np.testing.assert_equal(features(later), computed, "Storing changed the features.")
    np.testing.assert_equal(later.computed, 0, "The stored features were not found.")
    yield from computed.items()


def _with_gradient(op: Callable[..., Any], inputs: Arrays) -> tuple[Any, Arrays]:
    def scalar(inputs: Arrays) -> tuple[jax.Array, Any]:
        value = op(**inputs)
        return sum((leaf**2).sum() for leaf in jax.tree.leaves(value)), value

    gradient, value = jax.jit(jax.grad(scalar, has_aux=True))(inputs)
    return value, gradient


def _training(
    recipe: str, size: int, update: optax.GradientTransformation
) -> tuple[State, Callable[[State], tuple[State, Arrays]]]:
    """The first state, and the product's step on one batch, from the host and back to it."""
    model, mesh = contenders.case_model(recipe, size), sharding.data_mesh()
    map_weight = contenders.case_settings(recipe).training.map_weight
    step = make_step(model.network, update, loss=functools.partial(losses, map_weight=map_weight))
    batch = sharding.shard(Batch(*contenders.example_batch(size, 4)), mesh)

    def advance(state: State) -> tuple[State, Arrays]:
        copy = jax.tree.map(np.array, state)  # The step consumes what it is given.
        return jax.tree.map(np.array, step(sharding.replicate(copy, mesh), batch))

    return initial_state(model.network, model.variables, update), advance


def _flat(tree: Any) -> np.ndarray:
    return np.concatenate([np.ravel(leaf).astype(np.float32) for leaf in jax.tree.leaves(tree)])


def main(check: str, size: int, out: Path, *, is_reference: bool) -> None:
    results = {
        "ops": every_op(),
        "guided": objective("guided_resnet", size),
        "tala": objective("tala", size),
        "resume": resume(size),
        "features": stored_features(size, "float32"),
        "features_bfloat16": stored_features(size, "float32" if is_reference else "bfloat16"),
    }[check]
    # A GPU's usual products are too coarse to tell a mistake from rounding.
    is_exact = check not in ("ops", "features_bfloat16")
    with jax.default_matmul_precision("highest") if is_exact else contextlib.nullcontext():
        np.savez(out, **dict(results))


if __name__ == "__main__":
    check, size, side, out = sys.argv[1:]
    main(check, int(size), Path(out), is_reference=side == "reference")
