"""Joins the objective, the optimiser, the step and the loop."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from attnjax.config.settings import Training
from attnjax.data.pipeline import Pipeline
from attnjax.metrics import History
from attnjax.models.heads.network import Network
from attnjax.models.weights import Variables
from attnjax.runtime import sharding
from attnjax.training import objective, optimizer
from attnjax.training.loop import Loop, Validate
from attnjax.training.step import initial_state, make_step


def fit(
    network: Network,
    variables: Variables,
    pipeline: Pipeline,
    class_counts: Sequence[int],
    validate: Validate,
    training: Training,
    workdir: Path,
) -> tuple[Variables, History]:
    """Trains from these variables, or from the newest checkpoint in `workdir`."""
    mesh, counts = sharding.data_mesh(), np.array(class_counts)
    update = optimizer.optimizer(training, optimizer.schedule(training, pipeline.steps_per_epoch))
    step = make_step(
        network,
        update,
        mesh,
        class_weights=objective.class_weights(
            counts if training.balance == "weights" else np.ones_like(counts)
        ),
        map_weight=training.map_weight,
        map_loss=training.map_loss,
        seed=training.seed,
    )
    loop = Loop(step, pipeline, validate, mesh, training, workdir)
    variables, progress = loop.run(initial_state(network, variables, update))
    return variables, progress.history
