"""Trains copies of an encoder's last layers, one after another, through one compiled step."""

import functools
import time
from pathlib import Path
from typing import Any

import jax
import numpy as np
import optax

from attnjax.config.settings import Training
from attnjax.nn import Batch, initial_state, make_step, tuned
from attnjax.nn.weights import Variables
from attnjax.runtime import memory, sharding
from attnjax.training import optimizer
from attnjax.training.loop import Loop
from attnjax.training.pipeline import Arrays, Pipeline

# Times `train.learning_rate`, which must be small enough to keep what the backbone knows.
_RATES = {"backbone": 1.0, "locator": 2.0, "head": 3.0, "decoder": 10.0}
_LARGEST_GRADIENT = 1.0
_TIMED_STEPS = 2


class Tuner:
    """Every process must call each method."""

    def __init__(self, network: tuned.Tuned, training: Training, steps_per_epoch: int) -> None:
        self._network = network
        self._training = training
        self._mesh = sharding.data_mesh()
        self._update = optax.chain(
            optax.clip_by_global_norm(_LARGEST_GRADIENT),
            optimizer.optimizer(training, optimizer.schedule(training, steps_per_epoch)),
            optax.stateless(_at_own_rates),
        )
        loss = functools.partial(
            tuned.losses, map_weight=training.map_weight, map_loss=training.map_loss
        )
        self._step = make_step(network, self._update, loss=loss, mesh=self._mesh)

    def seconds_per_step(self, variables: Variables, own_share: Arrays) -> float:
        """Measured on this process's share of one batch. Nothing of it is kept."""
        state = initial_state(self._network, variables, self._update)
        state = sharding.replicate(state, self._mesh)
        batch = Batch(*sharding.shard(own_share, self._mesh))
        seconds = []
        with memory.training_at(self._training.batch_size):
            for _ in range(1 + _TIMED_STEPS):  # The first one compiles.
                start = time.perf_counter()
                state, _ = jax.block_until_ready(self._step(state, batch))
                seconds.append(time.perf_counter() - start)
        return min(seconds)

    def run(self, variables: Variables, pipeline: Pipeline, workdir: Path) -> dict[str, Any]:
        """The parameters that it trained, from these or from the newest checkpoint in `workdir`."""
        loop = Loop(self._step, pipeline, lambda _: {}, self._mesh, self._training, workdir)
        with memory.training_at(self._training.batch_size):
            last, _ = loop.run(initial_state(self._network, variables, self._update))
        own = self._network.unfitted(last["params"]["backbone"])["backbone"]
        return jax.tree.map(np.asarray, last["params"] | {"backbone": own})


def _at_own_rates(updates: Any, _: Any) -> Any:
    return jax.tree.map_with_path(lambda path, update: _RATES[path[0].key] * update, updates)
