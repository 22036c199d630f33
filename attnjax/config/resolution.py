"""From the user's `Config` to `Settings`: once, and with every check that needs no image."""

import copy
import dataclasses
import re
from types import MappingProxyType
from typing import Any, Protocol, TypeVar

from attnjax.config import applicability, settings
from attnjax.config.flags import typed
from attnjax.config.schema import Config, DataConfig, ModelConfig, flatten
from attnjax.errors import InputError

Piece = TypeVar("Piece")
MEMBERS = ("attention", "patches", "locator", "zoom")


class BackboneDefaults(Protocol):
    """What resolving needs of a backbone."""

    @property
    def weights(self) -> str: ...
    @property
    def depth(self) -> int: ...
    @property
    def frozen(self) -> int: ...
    @property
    def attention_layers(self) -> tuple[int, ...]: ...
    @property
    def side_multiple(self) -> int: ...


def validated(config: Config) -> Config:
    """A copy whose fields have their types and lie in their ranges."""
    config = typed(Config, copy.deepcopy(config), "config")
    _check_ranges(config)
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


def resolve(config: Config, backbone: BackboneDefaults) -> settings.Settings:
    """The settings of a run. `backbone` is the one that `config.model` names."""
    config = validated(config)
    data, train = _with_augmentation(config.data), config.train
    budget = config.synthetic if data.path is None else config.real
    data.image_size = image_size(config, backbone)
    train.epochs = train.epochs or budget.epochs
    # Where left and right matter, a mirrored image is another image.
    model = dataclasses.replace(config.model, mirror=config.model.mirror and data.flips != "none")
    model = with_defaults(model, backbone)
    require_cross_validation(data, bool(model.members))
    filled = dataclasses.replace(config, data=data, model=model)
    _check_ranges(filled)
    return settings.Settings(
        name=config.name,
        data=resolve_data(data),
        architecture=resolve_architecture(model, data.image_size, data.field_of_view),
        training=_piece(
            settings.Training,
            train,
            seed=config.seed,
            target_sensitivity=train.target_sensitivity or 0.0,
            tolerated_error=train.tolerated_error or 0.0,
            tolerated_miss=train.tolerated_miss or 0.0,
        ),
        fields=MappingProxyType(flatten(filled)),
    )


def require_cross_validation(data: DataConfig, cross_validates: bool) -> None:
    for name in ("fold_by", "inputs", "targets"):
        if getattr(data, name) and not cross_validates:
            raise InputError(
                f"config.data.{name} needs a recipe that cross-validates: --config=fast or "
                "--config=best, with its backbone frozen."
            )


def resolve_data(data: DataConfig) -> settings.DataSettings:
    """The part that needs no model."""
    data = _with_augmentation(validated(Config(data=data)).data)
    return settings.DataSettings(
        source=_piece(
            settings.Source,
            data,
            path=data.path or "",
            frame=(),
            encoding=data.encoding or "",
            group_pattern=data.group_pattern or "",
            unboxed_class=data.unboxed_class or "",
            negative_classes=data.negative_classes or (),
            guess_negative=data.negative_classes is None,
            severe_classes=data.severe_classes or (),
            guess_severe=data.severe_classes is None,
        ),
        splitting=_piece(settings.Splitting, data, fold_by=data.fold_by or ""),
        caching=_piece(settings.Caching, data),
        augmentation=_piece(settings.Augmentation, data),
        inputs=data.inputs,
        allow_leaky_inputs=data.allow_leaky_inputs,
        targets=data.targets,
        field_of_view=data.field_of_view,
        allow_border_shortcut=data.allow_border_shortcut,
    )


def resolve_architecture(
    model: ModelConfig, image_size: int, field_of_view: str
) -> settings.Architecture:
    """For a `model` that has its defaults."""
    seen = "full" if field_of_view == "auto" else field_of_view  # `train` looks at the images.
    given = {"image_size": image_size, "context_layers": model.context_layers or ()}
    given["is_solved"] = bool(model.members)
    revision = model.revision or ""
    return _piece(settings.Architecture, model, field_of_view=seen, revision=revision, **given)


def with_defaults(model: ModelConfig, backbone: BackboneDefaults) -> ModelConfig:
    """A copy in which the backbone has answered each None."""
    weights = backbone.weights if model.weights is None else model.weights
    usually_frozen = 0 if weights == "random" else backbone.frozen
    frozen = usually_frozen if model.frozen is None else model.frozen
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
    if backbone.weights == "random" and (weights != "random" or frozen):
        raise InputError(
            f"{model.backbone} has no pretrained weights: leave config.model.weights and "
            "config.model.frozen unset."
        )
    # Stored features serve only a head that reads frozen layers, and needs nothing beyond them.
    can_store = (model.head, model.compatibility) == ("attention", "linear")
    members = tuple(
        m for m in MEMBERS if m in model.members and can_store and frozen >= max(layers)
    )
    context = model.context_layers
    if members and model.attention_layers is None:  # Small lesions show best in early layers.
        if frozen < usually_frozen:
            applicability.refuse(["model.frozen"], {"model.frozen": applicability.FROZEN_ANYWAY})
        layers = tuple(sorted({max(backbone.depth // 2, 1), *layers}))
        # The last blocks cost a sixth of the time and add little, so only `best` reads them.
        usual = {max(backbone.depth // 4, 1), *[frozen] * ("zoom" in members)} - set(layers)
        context = tuple(sorted(usual)) if context is None else context
    if context and not (members and set(context) <= set(range(1, frozen + 1)) - set(layers)):
        raise InputError(
            f"config.model.context_layers is {context}. It needs fast or best, and layers that are "
            "frozen and not among config.model.attention_layers."
        )
    dtype = "float32" if model.dtype == "auto" and not members else model.dtype
    return dataclasses.replace(
        model,
        weights=weights,
        frozen=frozen,
        attention_layers=layers,
        context_layers=context,
        members=members,
        dtype=dtype,
    )


def image_size(config: Config, backbone: BackboneDefaults) -> int:
    asked = config.data.image_size
    size = asked or (config.synthetic if config.data.path is None else config.real).image_size
    patch = backbone.side_multiple
    whole_patches = size + -size % patch
    if asked and asked != whole_patches:
        raise InputError(
            f"config.data.image_size is {size}; this backbone needs a multiple of {patch}, "
            f"such as {whole_patches}."
        )
    return whole_patches


def _with_augmentation(data: DataConfig) -> DataConfig:
    # A round frame has no up. Anything else may have one: ultrasound's shadows fall downward.
    flips = data.flips or ("both" if data.field_of_view == "circle" else "horizontal")
    usual_rotation = 180.0 if flips == "both" else 14.0
    rotation = usual_rotation if data.rotation is None else data.rotation
    return dataclasses.replace(data, flips=flips, rotation=rotation)


def _piece(kind: type[Piece], section: object, **given: Any) -> Piece:
    """A `kind` whose fields, but for those given, are the section's of the same name."""
    values = {
        name: given[name] if name in given else getattr(section, name)
        for name in kind.__annotations__
    }
    return kind(**{k: MappingProxyType(v) if isinstance(v, dict) else v for k, v in values.items()})


def _check_ranges(config: Config) -> None:
    unbounded = float("inf")
    ranges = {
        "seed": (0, 2**31 - 1),
        "data.split_seed": (0, 2**31 - 1),
        "data.val_fraction": (0.01, 0.45),
        "data.test_fraction": (0.01, 0.45),
        "data.folds": (1, 100),
        "data.fold": (0, config.data.folds - 1),
        "data.box_fraction": (0, 1),
        "data.image_size": (32, 1024),
        "data.rotation": (0, 180),
        "data.scale": (0, 0.9),
        "data.shift": (0, 0.5),
        "data.memory_cache_mb": (0, unbounded),
        "data.disk_cache_mb": (0, unbounded),
        "model.centring": (0, 1),
        "model.sigma": (0.001, 10),
        "model.floor": (0, 100),
        "train.epochs": (1, unbounded),
        # Batch norm over a single vector silently gives zeros.
        "train.batch_size": (2, unbounded),
        "train.learning_rate": (1e-12, unbounded),
        "train.weight_decay": (0, unbounded),
        "train.map_weight": (0, unbounded),
        "train.target_sensitivity": (0.01, 1),
        "train.tolerated_error": (0, 0.5),
        "train.tolerated_miss": (0, 0.5),
        "train.checkpoint_minutes": (0, unbounded),
    }
    values = flatten(config)
    for name, (low, high) in ranges.items():
        if values[name] is not None and not low <= values[name] <= high:
            allowed = f"at least {low}" if high == unbounded else f"from {low} to {high}"
            raise InputError(f"config.{name} is {values[name]}; it must be {allowed}.")
