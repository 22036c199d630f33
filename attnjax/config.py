"""Typed settings and their validation. docs/configuration.md describes each field."""

import copy
import dataclasses
import re
from dataclasses import dataclass, field
from typing import Any, Literal

from attnjax.errors import InputError
from attnjax.fields import typed

# Per backbone: its depth in layers or stages, how many a pretrained one freezes, where it attends.
_BACKBONES = {
    "vgg19": (16, 11, (12, 15)),
    "resnet18": (4, 2, (3, 4)),
    "resnet50": (4, 2, (3, 4)),
    "densenet": (4, 0, (3, 4)),
    "dinov2_small": (12, 12, (8, 10)),
}
_PRETRAINED_WEIGHTS = {
    "vgg19": "timm/vgg19.tv_in1k",
    "resnet18": "timm/resnet18.a1_in1k",
    "resnet50": "timm/resnet50.a1_in1k",
    "densenet": "random",
    "dinov2_small": "facebook/dinov2-small",
}
DINOV2_PATCH = 14


@dataclass(slots=True, kw_only=True)
class DataConfig:
    """Where the data is, how to read it, how to split it and how to augment it."""

    path: str | None = None
    columns: dict[str, str] = field(default_factory=dict)
    group_pattern: str | None = None
    split_files: dict[str, str] = field(default_factory=dict)
    label_map: dict[str, str] = field(default_factory=dict)
    severity: tuple[str, ...] = ()
    unboxed_class: str | None = None
    negative_classes: tuple[str, ...] | None = None
    skip_unreadable: bool = False
    allow_shared_groups: bool = False

    split_seed: int = 0
    val_fraction: float = 0.15
    test_fraction: float = 0.2
    folds: int = 1
    fold: int = 0
    box_fraction: float = 1.0

    image_size: int | None = None
    field_of_view: Literal["full", "circle"] = "full"
    flips: Literal["none", "horizontal", "both"] | None = None
    rotation: float | None = None
    scale: float = 0.15
    shift: float = 0.06

    memory_cache_mb: int = 1024
    disk_cache_mb: int = 4096


@dataclass(slots=True, kw_only=True, unsafe_hash=True)  # A network is a static argument of jit.
class ModelConfig:
    """The architecture. Every ablation of both papers is a value here."""

    backbone: Literal["vgg19", "resnet18", "resnet50", "densenet", "dinov2_small"] = "resnet18"
    head: Literal["plain", "attention", "tala"] = "attention"
    weights: str | None = None
    frozen: int | None = None
    dtype: Literal["float32", "bfloat16"] = "float32"
    mirror: bool = False

    attention_layers: tuple[int, ...] | None = None
    compatibility: Literal["linear", "tanh", "dot"] = "linear"
    smooth_scores: bool = False
    centring: float = 0.0

    attention: Literal["third_order", "channel_mean", "channel_max", "non_local"] = "third_order"
    zoom: Literal["gaussian", "inverse_cumulative", "saliency", "none"] = "gaussian"
    sigma: float = 0.125
    floor: float = 0.05


@dataclass(slots=True, kw_only=True)
class TrainConfig:
    """The objective, the optimiser and the schedule."""

    epochs: int | None = None
    batch_size: int = 16
    optimizer: Literal["sgd", "nesterov", "adamw"] = "adamw"
    learning_rate: float = 1.5e-3
    schedule: Literal["constant", "step", "cosine"] = "cosine"
    weight_decay: float = 0.05
    map_weight: float = 0.0
    map_loss: Literal["squared", "divergence"] = "squared"
    require_boxes: bool = True
    balance: Literal["none", "weights", "sampling"] = "weights"
    select: Literal["last", "loss", "accuracy", "balanced_accuracy", "auc"] = "last"
    target_sensitivity: float | None = None
    checkpoint_minutes: float = 10.0


@dataclass(slots=True, kw_only=True)
class Budget:
    """What `data.image_size` and `train.epochs` become when they are left at None."""

    image_size: int = 224
    epochs: int = 12


@dataclass(slots=True, kw_only=True)
class Config:
    """Everything that decides a run."""

    name: str = "custom"
    seed: int = 0
    data: DataConfig = field(default_factory=DataConfig)
    model: ModelConfig = field(default_factory=ModelConfig)
    train: TrainConfig = field(default_factory=TrainConfig)
    real: Budget = field(default_factory=Budget)
    synthetic: Budget = field(default_factory=lambda: Budget(image_size=96, epochs=5))


@dataclass(slots=True, kw_only=True)
class StudyConfig:
    """Variants of one training config. Each is trained with every seed, on every fold."""

    name: str = "study"
    base: Config = field(default_factory=Config)
    # Each name's changes, as "model.head=plain train.map_weight=0". The first is the baseline.
    variants: dict[str, str] = field(default_factory=dict)
    only: tuple[str, ...] = ()
    branches: tuple[str, ...] = ()
    seeds: tuple[int, ...] = (0, 1, 2)
    folds: int = 1


def resolve(config: Config) -> Config:
    """A validated copy, with every None filled in that does not depend on the images."""
    config = typed(Config, copy.deepcopy(config), "config")
    data, model, train = config.data, config.model, config.train
    budget = config.synthetic if data.path is None else config.real
    _, frozen, layers = _BACKBONES[model.backbone]
    if data.image_size is None:
        data.image_size = budget.image_size
    # A round frame has no up. Anything else may have one: ultrasound's shadows fall downward.
    if data.flips is None:
        data.flips = "both" if data.field_of_view == "circle" else "horizontal"
    if data.rotation is None:
        data.rotation = 180.0 if data.flips == "both" else 14.0
    if data.flips == "none":  # Left and right matter in these images.
        model.mirror = False
    if train.epochs is None:
        train.epochs = budget.epochs
    if model.weights is None:
        model.weights = _PRETRAINED_WEIGHTS[model.backbone]
    if model.frozen is None:
        model.frozen = 0 if model.weights == "random" else frozen
    if model.attention_layers is None:
        model.attention_layers = layers
    _check_ranges(config)
    _check_combinations(config)
    return config


def flatten(config: Config) -> dict[str, Any]:
    """Each field under its dotted name."""
    flat = {}
    for name, value in dataclasses.asdict(config).items():
        if isinstance(value, dict):
            flat.update({f"{name}.{key}": item for key, item in value.items()})
        else:
            flat[name] = value
    return flat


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
        "model.frozen": (0, _BACKBONES[config.model.backbone][0]),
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
        "train.checkpoint_minutes": (0, unbounded),
    }
    values = flatten(config)
    for name, (low, high) in ranges.items():
        if values[name] is not None and not low <= values[name] <= high:
            allowed = f"at least {low}" if high == unbounded else f"from {low} to {high}"
            raise InputError(f"config.{name} is {values[name]}; it must be {allowed}.")


def _check_combinations(config: Config) -> None:
    model, layers = config.model, config.model.attention_layers or ()
    depth = _BACKBONES[model.backbone][0]
    if not layers or len(set(layers)) < len(layers) or not set(layers) <= set(range(1, depth + 1)):
        raise InputError(
            f"config.model.attention_layers is {layers}; {model.backbone} needs one or more "
            f"different layers from 1 to {depth}."
        )
    if model.head == "tala" and model.backbone != "densenet":
        raise InputError("config.model.head=tala needs config.model.backbone=densenet.")
    if model.backbone == "densenet" and (model.weights != "random" or model.frozen):
        raise InputError(
            "The DenseNet has no ImageNet weights: leave config.model.weights and "
            "config.model.frozen unset."
        )
    if model.backbone == "dinov2_small" and (size := config.data.image_size or 0) % DINOV2_PATCH:
        raise InputError(
            f"config.data.image_size is {size}; DINOv2 needs a multiple of {DINOV2_PATCH}, "
            f"such as {size + -size % DINOV2_PATCH}."
        )
    if model.head == "plain" and config.train.map_weight:
        raise InputError(
            "config.model.head=plain has no attention map to guide: "
            "add --config.train.map_weight=0."
        )
    if config.data.path == "":
        raise InputError("config.data.path is empty. Name your data, or leave the field out.")
    try:
        re.compile(config.data.group_pattern or "")
    except re.error as error:
        raise InputError(f"config.data.group_pattern is no regular expression: {error}.") from None
