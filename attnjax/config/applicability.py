"""Which fields a command would ignore, so that a flag for one can be refused."""

from collections.abc import Iterable, Mapping
from dataclasses import fields

from attnjax.config.schema import CacheFields, Config, SourceFields, flatten
from attnjax.errors import InputError

_NOT_FOR_OTHER_DATA = ("path", "skip_unread_regions")
# All that still means something when a trained model meets other data.
READING = (
    *(each.name for each in fields(SourceFields) if each.name not in _NOT_FOR_OTHER_DATA),
    *(each.name for each in fields(CacheFields)),
    "allow_shared_groups",
)
# What only training on pixels reads. `fast` and `best` are solved, unless they are unfrozen.
TRAINING_ONLY = (
    *(f"train.{name}" for name in ("epochs", "batch_size", "optimizer", "learning_rate")),
    *(f"train.{name}" for name in ("schedule", "weight_decay", "map_loss", "select")),
    *("train.checkpoint_minutes", "real.epochs", "synthetic.epochs"),
    *("data.rotation", "data.scale", "data.shift", "model.smooth_scores", "model.centring"),
)
FROZEN_ANYWAY = (
    "every attended layer would still be frozen, so none would train. Only a number below the last "
    "attended layer fine-tunes"
)


def inert_in_training(config: Config) -> dict[str, str]:
    """Each field that changes nothing under this config, with the reason."""
    data = config.data
    model = config.model
    rules = (
        (
            model.head != "tala",
            "model.attention model.zoom model.sigma model.floor",
            "only the head tala has it",
        ),
        (
            model.head != "attention",
            "model.compatibility model.smooth_scores model.centring",
            "only the head attention has it",
        ),
        (not config.train.map_weight, "train.map_loss", "config.train.map_weight is 0"),
        (data.flips == "none", "model.mirror", "config.data.flips is none"),
        (data.image_size, "real.image_size synthetic.image_size", "config.data.image_size is set"),
        (config.train.epochs, "real.epochs synthetic.epochs", "config.train.epochs is set"),
        (data.path, "synthetic.image_size synthetic.epochs", "config.data.path is set"),
        (data.folds > 1, "data.test_fraction", "one of config.data.folds is the test split"),
        (not data.test_fraction, "data.val_fraction", "with no test split, all is cross-validated"),
    )
    return {name: reason for applies, names, reason in rules if applies for name in names.split()}


def inert_when_solved(config: Config, recipe: Config) -> dict[str, str]:
    """Those that seem to change a solved model, and do not. `TRAINING_ONLY` gets a notice."""
    reason = "this recipe is solved on a frozen backbone's stored features, and not trained"
    inert = {"model.frozen": FROZEN_ANYWAY}
    if not recipe.model.mirror and not config.model.mirror and config.data.flips != "none":
        inert["data.flips"] = f"{reason}, so no image is flipped"
    if recipe.train.map_weight and config.train.map_weight:
        inert["train.map_weight"] = f"{reason}, so it uses the marks unless this is 0"
    return inert


def inert_for_a_trained_model() -> dict[str, str]:
    reason = (
        "the model keeps what it was trained with. Only flags that say how to read --data count"
    )
    return {
        name: reason for name in flatten(Config()) if name not in (f"data.{n}" for n in READING)
    }


def refuse(given: Iterable[str], inert: Mapping[str, str]) -> None:
    for name in given:
        if name in inert:
            raise InputError(f"config.{name} would have no effect: {inert[name]}. Leave it out.")
