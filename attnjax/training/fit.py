"""Joins the objective, the optimiser, the step and the loop."""

import functools
from pathlib import Path

import flax.linen as nn
import numpy as np

from attnjax.config.settings import Training
from attnjax.metrics import History
from attnjax.nn import initial_state, losses, make_step
from attnjax.nn.objective import balancing_weights
from attnjax.nn.weights import Variables
from attnjax.runtime import memory, sharding
from attnjax.training import optimizer
from attnjax.training.loop import Loop, Validate
from attnjax.training.pipeline import Pipeline


def fit(
    network: nn.Module,
    variables: Variables,
    pipeline: Pipeline,
    class_counts: np.ndarray,
    validate: Validate,
    training: Training,
    workdir: Path,
) -> tuple[Variables, History]:
    """Trains from these variables, or from the newest checkpoint in `workdir`."""
    mesh = sharding.data_mesh()
    update = optimizer.optimizer(training, optimizer.schedule(training, pipeline.steps_per_epoch))
    counts = class_counts if training.balance == "weights" else np.ones_like(class_counts)
    loss = functools.partial(
        losses,
        class_weights=balancing_weights(counts),
        map_weight=training.map_weight,
        map_loss=training.map_loss,
    )
    step = make_step(network, update, loss=loss, mesh=mesh, seed=training.seed)
    loop = Loop(step, pipeline, validate, mesh, training, workdir)
    advice = (
        "Use more devices or, in a new --workdir, a smaller config.train.batch_size or "
        "config.data.image_size."
    )
    with memory.advising(f"training at a batch of {training.batch_size}", advice):
        variables, progress = loop.run(initial_state(network, variables, update))
    return variables, progress.history
