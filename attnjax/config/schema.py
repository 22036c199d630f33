"""The settings as users edit them. docs/configuration.md describes each field."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(slots=True, kw_only=True)
class DataConfig:
    """Where the data is, how to read it, how to split it and how to augment it."""

    path: str | None = None
    columns: dict[str, str] = field(default_factory=dict)
    encoding: str | None = None
    group_pattern: str | None = None
    split_files: dict[str, str] = field(default_factory=dict)
    label_map: dict[str, str] = field(default_factory=dict)
    severity: tuple[str, ...] = ()
    unboxed_class: str | None = None
    negative_classes: tuple[str, ...] | None = None
    severe_classes: tuple[str, ...] | None = None
    inputs: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    skip_unreadable: bool = False
    skip_unread_regions: bool = False
    allow_shared_groups: bool = False
    allow_border_shortcut: bool = False
    allow_leaky_inputs: tuple[str, ...] = ()

    split_seed: int = 0
    val_fraction: float = 0.15
    test_fraction: float = 0.2
    folds: int = 1
    fold: int = 0
    fold_by: str | None = None
    box_fraction: float = 1.0

    image_size: int | None = None
    field_of_view: Literal["full", "circle", "auto"] = "full"
    flips: Literal["none", "horizontal", "both"] | None = None
    rotation: float | None = None
    scale: float = 0.15
    shift: float = 0.06

    memory_cache_mb: int = 1024
    disk_cache_mb: int = 4096


@dataclass(slots=True, kw_only=True)
class ModelConfig:
    """The architecture. Every ablation of both papers is a value here."""

    backbone: str = "resnet18"
    head: Literal["plain", "attention", "tala"] = "attention"
    weights: str | None = None
    revision: str | None = None
    frozen: int | None = None
    dtype: Literal["float32", "bfloat16", "auto"] = "float32"
    mirror: bool = False
    members: tuple[str, ...] = ()

    attention_layers: tuple[int, ...] | None = None
    context_layers: tuple[int, ...] | None = None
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
    tolerated_error: float | None = None
    tolerated_miss: float | None = 0.05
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


def flatten(config: Config) -> dict[str, Any]:
    """Each field under its dotted name."""
    flat = {}
    for name, value in dataclasses.asdict(config).items():
        if isinstance(value, dict):
            flat.update({f"{name}.{key}": item for key, item in value.items()})
        else:
            flat[name] = value
    return flat
