"""From the user's `Config` to `Settings`: once, and with every check that needs no image."""

import dataclasses
import re
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from attnjax.config import applicability, settings
from attnjax.config.flags import typed
from attnjax.config.schema import Budget, Config, DataConfig, ModelConfig, flatten
from attnjax.errors import InputError

if TYPE_CHECKING:
    from attnjax.nn.backbones.base import Backbone

MEMBERS = ("attention", "patches", "locator", "zoom")


def validated(config: Config) -> Config:
    """A copy whose fields have their types and lie in their ranges."""
    config = typed(Config, config, "config")
    if not 0 <= config.data.fold < config.data.folds:
        raise InputError(
            f"config.data.fold is {config.data.fold}; it must be from 0 to {config.data.folds - 1}."
        )
    if config.model.head == "plain" and config.train.map_weight:
        raise InputError(
            "config.model.head=plain has no attention map to guide: "
            "add --config.train.map_weight=0."
        )
    members = config.model.members
    if members and not ("attention" in members and set(members) <= set(MEMBERS)):
        raise InputError(
            f"config.model.members is {','.join(members)}. It must be empty, or name attention "
            f"and any of {', '.join(MEMBERS[1:])}."
        )
    named = [name.casefold() for name in (*config.data.inputs, *config.data.targets)]
    if twice := [name for name in named if named.count(name) > 1]:
        raise InputError(f"config.data.inputs and config.data.targets name {twice[0]} twice.")
    window = config.data.window
    if window and (len(window) != 2 or window[1] <= 0):
        raise InputError(
            f"config.data.window is {','.join(f'{value:g}' for value in window)}. It must be a "
            "centre and a positive width in Hounsfield units, such as 40,400."
        )
    if config.data.path == "":
        raise InputError("config.data.path is empty. Name your data, or leave the field out.")
    try:
        "".encode(config.data.encoding or "utf-8")
    except LookupError:
        raise InputError(
            f"config.data.encoding is {config.data.encoding!r}, which is no known encoding. "
            "Examples: utf-8, cp1251, mac_roman, gbk."
        ) from None
    try:
        re.compile(config.data.group_pattern or "")
    except re.error as error:
        raise InputError(f"config.data.group_pattern is no regular expression: {error}.") from None
    return config


def resolve(config: Config, backbone: "Backbone") -> settings.Settings:
    """The settings of a run. `backbone` is the one that `config.model` names."""
    config = validated(config)
    fill_in(config, backbone)
    size = image_size(config, backbone)
    return settings.Settings(
        name=config.name,
        data=resolve_data(config.data),
        architecture=resolve_architecture(config.model, size, config.data.field_of_view),
        training=_piece(settings.Training, config.train, seed=config.seed),
        fields=MappingProxyType(flatten(config)),
    )


def fill_in(config: Config, backbone: "Backbone") -> None:
    """Answers each None of a validated config, and refuses what the backbone cannot do."""
    config.data = _with_augmentation(config.data)
    config.data.image_size = image_size(config, backbone)
    config.train.epochs = config.train.epochs or _budget(config).epochs
    if config.data.flips == "none":  # Where left and right matter, a mirrored image is another.
        config.model.mirror = False
    _fill_in_model(config.model, backbone)
    require_cross_validation(config.data, bool(config.model.members))


def require_cross_validation(data: DataConfig, cross_validates: bool) -> None:
    asked = {name: getattr(data, name) for name in ("fold_by", "inputs", "targets")}
    for name, is_set in (asked | {"test_fraction=0": not data.test_fraction}).items():
        if is_set and not cross_validates:
            raise InputError(
                f"config.data.{name} needs a recipe that cross-validates: --config=fast or "
                "--config=best, with its backbone frozen."
            )


def resolve_data(data: DataConfig) -> settings.DataSettings:
    """The part that needs no model."""
    data = _with_augmentation(validated(Config(data=data)).data)
    guesses = {
        "guess_negative": data.negative_classes is None,
        "guess_severe": data.severe_classes is None,
        "guess_ordinal": data.ordinal is None,
        "guess_multilabel": data.multilabel is None,
    }
    return _piece(
        settings.DataSettings,
        data,
        source=_piece(settings.Source, data, frame=(), **guesses),
        splitting=_piece(settings.Splitting, data),
        caching=_piece(settings.Caching, data),
        augmentation=_piece(settings.Augmentation, data),
    )


def resolve_architecture(
    model: ModelConfig, image_size: int, field_of_view: str
) -> settings.Architecture:
    """For a `model` that has its defaults."""
    seen = "full" if field_of_view == "auto" else field_of_view  # `train` looks at the images.
    given = {"image_size": image_size, "field_of_view": seen, "is_solved": bool(model.members)}
    return _piece(settings.Architecture, model, **given)


def _fill_in_model(model: ModelConfig, backbone: "Backbone") -> None:
    if model.weights is None:
        model.weights = backbone.weights
    usually_frozen = 0 if model.weights == "random" else backbone.frozen
    frozen = model.frozen = usually_frozen if model.frozen is None else model.frozen
    layers = backbone.attention_layers if model.attention_layers is None else model.attention_layers
    if not 0 <= frozen <= backbone.depth:
        raise InputError(f"config.model.frozen is {frozen}; it must be from 0 to {backbone.depth}.")
    known = set(range(1, backbone.depth + 1))
    if not layers or len(set(layers)) < len(layers) or not set(layers) <= known:
        raise InputError(
            f"config.model.attention_layers is {layers}; {model.backbone} needs one or more "
            f"different layers from 1 to {backbone.depth}."
        )
    if model.head == "tala" and model.backbone != "densenet":
        raise InputError("config.model.head=tala needs config.model.backbone=densenet.")
    if backbone.weights == "random" and (model.weights != "random" or frozen):
        raise InputError(
            f"{model.backbone} has no pretrained weights: leave config.model.weights and "
            "config.model.frozen unset."
        )
    # Stored features serve only a head that reads frozen layers, and needs nothing beyond them.
    is_linear = model.head == "attention" and model.compatibility == "linear"
    can_solve = is_linear and frozen >= max(layers)
    model.members = tuple(name for name in MEMBERS if can_solve and name in model.members)
    if model.members and model.attention_layers is None:  # Small lesions show best in early layers.
        if frozen < usually_frozen:
            applicability.refuse(["model.frozen"], {"model.frozen": applicability.FROZEN_ANYWAY})
        layers = tuple(sorted({max(backbone.depth // 2, 1), *layers}))
        # The last blocks cost a sixth of the time and add little, so only `best` reads them.
        usual = {max(backbone.depth // 4, 1), *[frozen] * ("zoom" in model.members)}
        if model.context_layers is None:
            model.context_layers = tuple(sorted(usual - set(layers)))
    model.attention_layers = layers
    spare = set(range(1, frozen + 1)) - set(layers) if model.members else set()
    if not spare.issuperset(model.context_layers or ()):
        raise InputError(
            f"config.model.context_layers is {model.context_layers}. It needs fast or best, and "
            "layers that are frozen and not among config.model.attention_layers."
        )
    if model.dtype == "auto" and not model.members:
        model.dtype = "float32"


def image_size(config: Config, backbone: "Backbone") -> int:
    asked = config.data.image_size
    size = asked or _budget(config).image_size
    patch = backbone.side_multiple
    whole_patches = size + -size % patch
    if asked and asked != whole_patches:
        raise InputError(
            f"config.data.image_size is {size}; this backbone needs a multiple of {patch}, "
            f"such as {whole_patches}."
        )
    return whole_patches


def _budget(config: Config) -> Budget:
    return config.synthetic if config.data.path is None else config.real


def _with_augmentation(data: DataConfig) -> DataConfig:
    # A round frame has no up. Anything else may have one: ultrasound's shadows fall downward.
    flips = data.flips or ("both" if data.field_of_view == "circle" else "horizontal")
    usual_rotation = 180.0 if flips == "both" else 14.0
    rotation = usual_rotation if data.rotation is None else data.rotation
    return dataclasses.replace(data, flips=flips, rotation=rotation)


def _piece(kind: Any, section: object, **given: Any) -> Any:
    """A `kind` whose other fields are the section's. None becomes its type's empty value."""
    for field in dataclasses.fields(kind):
        if field.name not in given:
            value = getattr(section, field.name)
            given[field.name] = field.type() if value is None else value  # type: ignore[operator]
    return kind(**given)
