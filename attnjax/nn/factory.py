"""From a config to the modules that it describes."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from attnjax.config import Config
from attnjax.config.resolution import fill_in, resolve, validated
from attnjax.config.settings import Architecture, Settings
from attnjax.errors import InputError
from attnjax.nn import backbones, precision, sources
from attnjax.nn.backbones.base import Backbone
from attnjax.nn.backbones.vit import VisionTransformer
from attnjax.nn.backbones.vit_configs import described
from attnjax.nn.classifier import Classifier
from attnjax.nn.descriptors import Descriptors
from attnjax.nn.guided_attention import GuidedAttention
from attnjax.nn.plain import Plain
from attnjax.nn.solved import Solved
from attnjax.nn.tala import TalaNet
from attnjax.nn.zoom import Zoom

_ANY_TRANSFORMER = "vit"
_NOT_ITS_SHAPE = ("weights", "revision", "dtype", "chunk", "parent", "name")


def settle(config: Config) -> tuple[Settings, Backbone]:
    backbone = backbone_of(config)
    return resolve(config, backbone), backbone


def backbone_of(config: Config) -> Backbone:
    """It may download weights, which tell the shape of their own network."""
    config = validated(config)
    model = config.model
    if model.backbone != _ANY_TRANSFORMER:
        backbone = backbone_from_json(model.backbone, {})
    elif model.weights is None or model.weights == "random":
        raise InputError(
            "config.model.backbone=vit needs a hub name or a folder, such as "
            "--config.model.weights=google/siglip-base-patch16-224"
        )
    else:
        backbone = described(sources.Source(model.weights, model.revision))
    fill_in(config, backbone)  # So that a config at fault is refused before the data is read.
    return backbone


def backbone_to_json(name: str, backbone: Backbone) -> dict[str, Any]:
    """What `backbone_from_json` needs besides the name, which is often nothing."""
    return shape_of(backbone) if name == _ANY_TRANSFORMER else {}


def backbone_from_json(name: str, fields: Mapping[str, Any]) -> Backbone:
    known = backbones.REGISTRY | {_ANY_TRANSFORMER: VisionTransformer()}
    if name not in known:
        raise InputError(
            f"config.model.backbone is {name!r}. Choose from: {', '.join(known)}. A name on the "
            "hub goes into config.model.weights, with config.model.backbone=vit."
        )
    values: Any = {key: tuple(v) if isinstance(v, list) else v for key, v in fields.items()}
    return known[name].clone(**values)


def shape_of(backbone: Backbone) -> dict[str, Any]:
    """The fields that say what it computes from given weights."""
    names = (field.name for field in dataclasses.fields(backbone))
    return {name: getattr(backbone, name) for name in names if name not in _NOT_ITS_SHAPE}


def configured(backbone: Backbone, architecture: Architecture) -> Backbone:
    dtype = precision.resolved(architecture.dtype, backbone)
    revision = architecture.revision or None
    return backbone.clone(weights=architecture.weights, revision=revision, dtype=dtype)


def network(
    chosen: Architecture, backbone: Backbone, classes: int, targets: tuple[int, ...] = ()
) -> Classifier | Solved:
    """`targets` has the number of classes of each further column."""
    backbone = configured(backbone, chosen)
    if chosen.is_solved:
        return Solved(
            backbone=backbone,
            image_size=chosen.image_size,
            attention_layers=chosen.attention_layers,
            context_layers=chosen.context_layers,
            field_of_view=chosen.field_of_view,
            mirror=chosen.mirror,
            zoom=Zoom(),
            bits=8,
            descriptors=Descriptors.of_members(chosen.members),
            classes=classes,
            targets=targets,
        )
    shared = classes, backbone, chosen.frozen, chosen.field_of_view, chosen.dtype
    if chosen.head == "tala":
        return TalaNet(*shared, chosen.attention, chosen.zoom, chosen.sigma, chosen.floor)
    if chosen.head == "attention":
        scoring = chosen.compatibility, chosen.smooth_scores, chosen.centring
        return GuidedAttention(*shared, chosen.attention_layers, *scoring)
    return Plain(*shared)
