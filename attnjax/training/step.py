"""The one train step: jitted, donated, and sharded by example over a mesh."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from flax.traverse_util import flatten_dict, unflatten_dict
from jax import Array
from jax.sharding import Mesh

from attnjax.nn.heads.network import Network
from attnjax.runtime import sharding
from attnjax.training.objective import Batch, losses


class State(NamedTuple):
    """Frozen weights stand apart, so no gradient, decay or optimiser slot exists for them."""

    step: Any
    trained: dict[str, Any]
    frozen: dict[str, Any]
    batch_stats: dict[str, Any]
    optimizer: Any

    @property
    def variables(self) -> dict[str, Any]:
        params = unflatten_dict(flatten_dict(self.trained) | flatten_dict(self.frozen))
        return {"params": params, "batch_stats": self.batch_stats}


Step = Callable[[State, Batch], tuple[State, dict[str, Array]]]


def initial_state(
    network: Network, variables: dict[str, Any], optimizer: optax.GradientTransformation
) -> State:
    """The state before the first step, on the host."""
    params = flatten_dict(variables["params"])
    trained = unflatten_dict({k: v for k, v in params.items() if not network.is_frozen(k)})
    frozen = unflatten_dict({k: v for k, v in params.items() if network.is_frozen(k)})
    # Momentum and Adam's moments start at zero, which needs no compiling.
    slots = jax.eval_shape(optimizer.init, trained)
    slots = jax.tree.map(lambda slot: np.zeros(slot.shape, slot.dtype), slots)
    return State(np.zeros((), np.int32), trained, frozen, variables["batch_stats"], slots)


def make_step(
    network: Network,
    optimizer: optax.GradientTransformation,
    mesh: Mesh,
    *,
    class_weights: np.ndarray,
    map_weight: float,
    map_loss: str = "squared",
    seed: int,
) -> Step:
    """The step for any network. It consumes the state that it is given."""

    def train_step(state: State, batch: Batch) -> tuple[State, dict[str, Array]]:
        def objective(trained: dict[str, Any]) -> tuple[Array, tuple[dict[str, Array], Any]]:
            outputs: Any
            outputs, updated = network.apply(
                state._replace(trained=trained).variables,
                batch.inputs,
                train=True,
                mutable="batch_stats",
                rngs={"dropout": jax.random.fold_in(jax.random.key(seed), state.step)},
            )
            terms = losses(outputs, batch, class_weights, map_weight, map_loss)
            return terms["loss"], (terms, updated["batch_stats"])

        gradients, (terms, batch_stats) = jax.grad(objective, has_aux=True)(state.trained)
        updates, slots = optimizer.update(gradients, state.optimizer, state.trained)
        trained: Any = optax.apply_updates(state.trained, updates)
        return State(state.step + 1, trained, state.frozen, batch_stats, slots), terms

    whole = sharding.replicated(mesh)
    return jax.jit(
        train_step,
        in_shardings=(whole, sharding.by_example(mesh)),
        out_shardings=whole,
        donate_argnums=0,
    )
