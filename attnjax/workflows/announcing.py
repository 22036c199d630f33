"""What `train` and `fit` say before they start: what they will do, and what they will not."""

from pathlib import Path

import jax

from attnjax import runs
from attnjax.config import Config, recipes
from attnjax.config.applicability import TRAINING_ONLY
from attnjax.config.schema import flatten
from attnjax.config.settings import Settings
from attnjax.errors import some
from attnjax.nn import precision
from attnjax.nn.backbones.base import Backbone
from attnjax.runtime import console


def announce(
    asked: Config, settings: Settings, backbone: Backbone, folder: Path | None = None
) -> None:
    architecture = settings.architecture
    training = settings.training
    size = architecture.image_size
    epochs = training.epochs
    is_solved = architecture.is_solved
    if not settings.data.source.path:
        console.say("No data.path is set: training on the built-in synthetic set.")
        budget = [
            (asked.data.image_size, size, asked.real.image_size, "px"),
            *[(asked.train.epochs, epochs, asked.real.epochs, "epochs")] * (not is_solved),
        ]
        if shortened := [
            f"{used} {unit} instead of {real}"
            for given, used, real, unit in budget
            if given is None and used != real
        ]:
            console.say(f"To be quick, it runs {' and '.join(shortened)}, which real data gets.")
    how = (
        "solved on stored features"
        if is_solved
        else f"{epochs} epochs, batch {training.batch_size}"
    )
    devices = f"{jax.device_count()} × {jax.devices()[0].device_kind}"
    dtype = precision.resolved(architecture.dtype, backbone)
    place = f", into {folder}" if folder else ""
    console.say(f"{settings.name}: {size} px, {how}, in {dtype} on {devices}{place}")
    if is_solved:
        _of_solving(asked, folder)
    elif asked.model.members:
        console.say(
            "With these settings no features can be stored, so one network trains on the pixels, "
            "without cross-validation. That is much slower."
        )
    if architecture.weights != "random":
        console.say(f"Starting from {architecture.weights}. {backbone.licence}")
    elif backbone.weights != "random":
        console.say("Starting from random weights, as asked.")


def _of_solving(asked: Config, folder: Path | None) -> None:
    usual = recipes.get_config("fast")
    stored = runs.read_config(folder) if folder else None
    given = flatten(asked)
    known = [flatten(each) for each in (usual, stored or usual)]
    if ignored := [n for n in TRAINING_ONLY if all(given[n] != each[n] for each in known)]:
        names = some((f"config.{name}" for name in ignored), len(ignored))
        console.say(f"This recipe is solved and not trained, so these have no effect: {names}.")
    if folder and runs.predates_solving(folder) and not runs.finished(folder):
        console.say(
            "An earlier release began this run. It now finishes by this release's recipe, with "
            "the same split, and its checkpoints are not used."
        )
