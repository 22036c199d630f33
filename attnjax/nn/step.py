"""The one train step: jitted, donated, and sharded by example over a mesh."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import flax.linen as nn
import jax
import numpy as np
from flax.core import unfreeze
from flax.traverse_util import flatten_dict, unflatten_dict
from jax import Array
from jax.sharding import Mesh

from attnjax.errors import InputError
from attnjax.nn.backbones.base import call
from attnjax.nn.checks import expect_images
from attnjax.nn.classifier import Classifier
from attnjax.nn.objective import Batch, losses
from attnjax.runtime import sharding

if TYPE_CHECKING:  # Prediction imports this package, and should not wait for Optax.
    from optax import GradientTransformation


class State(NamedTuple):
    """All that changes from one step to the next. It is a pytree, so Orbax can save it.

    Attributes:
        step: How many steps were taken.
        trained: The parameters that the optimiser changes.
        frozen: The other parameters. No gradient, decay or optimiser slot exists for them.
        collections: The variables that are no parameters, such as `batch_stats`.
        optimizer: The optimiser's own state.
        variables: All variables together, as `network.apply` takes them.

    >>> from attnjax import nn
    >>> nn.State(0, {"a": 1.0}, {"b": 2.0}, {}, ()).variables
    {'params': {'a': 1.0, 'b': 2.0}}
    """

    step: Any
    trained: dict[str, Any]
    frozen: dict[str, Any]
    collections: dict[str, Any]
    optimizer: Any

    @property
    def variables(self) -> dict[str, Any]:
        params = unflatten_dict(flatten_dict(self.trained) | flatten_dict(self.frozen))
        return {"params": params, **self.collections}


class Step:
    """A jitted step that first puts its arguments on the mesh, so that it compiles only once."""

    def __init__(self, train_step: Callable[..., Any], mesh: Mesh) -> None:
        self._whole = sharding.replicated(mesh)
        self._shared = sharding.by_example(mesh)
        self._jitted = jax.jit(
            train_step,
            in_shardings=(self._whole, self._shared),
            out_shardings=self._whole,
            donate_argnums=0,
        )
        # As `jax.export` asks.
        self.trace = self._jitted.trace
        self.lower = self._jitted.lower

    def __call__(self, state: State, batch: Batch) -> tuple[State, dict[str, Array]]:
        expect_images(batch.images)
        count = len(batch.images)
        devices = self._shared.num_devices
        if count % devices:
            raise InputError(
                f"Expected a batch that {devices} devices can share evenly, got {count} images. "
                "Change its size, or give make_step a smaller mesh."
            )
        if len({np.shape(each)[:1] for each in jax.tree.leaves(batch)}) > 1:
            shapes = jax.tree.map(np.shape, batch)
            raise InputError(f"Expected {count} rows in each part of the batch, got {shapes}.")
        if getattr(state.step, "sharding", None) != self._whole:
            state = jax.device_put(state, self._whole)
        return self._jitted(state, jax.device_put(batch, self._shared))


def initial_state(
    network: nn.Module, variables: Mapping[str, Any], optimizer: GradientTransformation
) -> State:
    """The `State` before the first step. It is a copy on the host, so `variables` stay usable.

    Args:
        network: Its `frozen` field, if it is one of attnjax's, says which parameters stay fixed.
        variables: From `network.init`, or from `pretrained`.
        optimizer: Any Optax optimiser.

    >>> import optax
    >>> from attnjax import nn
    >>> network = nn.SoftAttention()
    >>> variables = network.init(jax.random.key(0), np.ones((1, 4, 4, 8), np.float32))
    >>> nn.initial_state(network, variables, optax.adam(1e-3)).trained["score"].shape
    (8,)
    """
    collections = jax.tree.map(np.array, unfreeze(dict(variables)))
    params = flatten_dict(collections.pop("params"))
    fixed = {path for path in params if isinstance(network, Classifier) and network.is_frozen(path)}
    trained = unflatten_dict({path: each for path, each in params.items() if path not in fixed})
    frozen = unflatten_dict({path: each for path, each in params.items() if path in fixed})
    slots = jax.tree.map(np.array, jax.jit(optimizer.init)(trained))
    return State(np.zeros((), np.int32), trained, frozen, collections, slots)


def make_step(
    network: nn.Module,
    optimizer: GradientTransformation,
    *,
    loss: Callable[[Any, Batch], Mapping[str, Array] | Array] = losses,
    mesh: Mesh | None = None,
    seed: int = 0,
) -> Step:
    """A jitted function from (state, batch) to the next state and the loss's terms.

        θ ← θ + optimizer(∇ loss(network(batch.images), batch))

    Each device holds all weights and an equal share of the batch. The result is that of one device
    with the whole batch, in batch normalisation too. The step reuses the memory of the state that
    it is given, so keep only the state that it returns.

    Args:
        network: Any Flax module of images. It gets `train=True` if it takes `train`.
        optimizer: The one that `initial_state` got.
        loss: From the network's outputs and the batch to a scalar, or to scalars by name with the
            total as `loss`.
        mesh: The devices to share the batch between. By default, all of them.
        seed: With the step's number, it decides the dropout.

    >>> import optax
    >>> from attnjax import nn
    >>> network, optimizer = nn.GuidedAttention(2, nn.VGG(widths=(4, 8))), optax.sgd(0.1)
    >>> batch = nn.Batch(np.zeros((8, 16, 16, 3), np.uint8), labels=np.arange(8) % 2)
    >>> state = nn.initial_state(network, network.init(jax.random.key(0), batch.images), optimizer)
    >>> state, terms = nn.make_step(network, optimizer)(state, batch)
    >>> int(state.step), sorted(terms)
    (1, ['classification', 'loss'])
    """
    from optax import apply_updates

    def objective(trained: Any, state: State, batch: Batch) -> tuple[Array, tuple[Any, Any]]:
        outputs, updated = nn.apply(call, network, mutable=list(state.collections))(
            state._replace(trained=trained).variables,
            batch.images,
            train=True,
            rngs={"dropout": jax.random.fold_in(jax.random.key(seed), state.step)},
        )
        terms = _by_name(loss(outputs, batch))
        return terms["loss"], (terms, state.collections | updated)

    def train_step(state: State, batch: Batch) -> tuple[State, dict[str, Array]]:
        gradient, (terms, collections) = jax.grad(objective, has_aux=True)(
            state.trained, state, batch
        )
        updates, slots = optimizer.update(gradient, state.optimizer, state.trained)
        trained: Any = apply_updates(state.trained, updates)
        return State(state.step + 1, trained, state.frozen, collections, slots), terms

    return Step(train_step, sharding.data_mesh(None if mesh is None else list(mesh.devices.flat)))


def _by_name(found: Mapping[str, Array] | Array) -> dict[str, Array]:
    terms = dict(found) if isinstance(found, Mapping) else {"loss": found}
    if "loss" not in terms or np.shape(terms["loss"]):
        shapes = {name: np.shape(value) for name, value in terms.items()}
        raise InputError(f"Expected the loss to return a scalar named 'loss', got {shapes}.")
    return terms
