"""Each setting, with its type, range and default. docs/settings.md describes them."""

import dataclasses
import math
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, NamedTuple

from attnjax.errors import InputError


class Range(NamedTuple):
    low: float
    high: float = math.inf

    def checked(self, value: float, name: str) -> float:
        if self.low <= value <= self.high:
            return value
        is_bounded = self.high < math.inf
        allowed = f"from {self.low} to {self.high}" if is_bounded else f"at least {self.low}"
        raise InputError(f"{name} is {value}; it must be {allowed}.")


Seed = Annotated[int, Range(0, 2**31 - 1)]
ImageSize = Annotated[int, Range(32, 1024)]
Epochs = Annotated[int, Range(1)]


class Section:
    """Refuses a misspelt field. Slots would too, but a class cannot inherit several sets."""

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in self.__dataclass_fields__:  # type: ignore[attr-defined]
            raise AttributeError(f"{type(self).__name__} has no field {name}.")
        super().__setattr__(name, value)


@dataclass(kw_only=True)
class SourceFields(Section):
    path: str | None = None
    columns: dict[str, str] = field(default_factory=dict)
    encoding: str | None = None
    group_pattern: str | None = None
    split_files: dict[str, str] = field(default_factory=dict)
    label_map: dict[str, str] = field(default_factory=dict)
    severity: tuple[str, ...] = ()
    ordinal: bool | None = None  # Whether the classes are grades.
    multilabel: bool | None = None  # Whether an image can have several findings.
    unboxed_class: str | None = None
    negative_classes: tuple[str, ...] | None = None
    severe_classes: tuple[str, ...] | None = None
    window: tuple[float, ...] = ()  # For CT: its centre and its width, in Hounsfield units.
    skip_unreadable: bool = False
    skip_unread_regions: bool = False


@dataclass(kw_only=True)
class LearningFields(Section):
    inputs: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    field_of_view: Literal["full", "circle", "auto"] = "full"
    allow_border_shortcut: bool = False
    allow_leaky_inputs: tuple[str, ...] = ()


@dataclass(kw_only=True)
class SplitFields(Section):
    split_seed: Seed = 0
    val_fraction: Annotated[float, Range(0.01, 0.45)] = 0.15
    test_fraction: Annotated[float, Range(0, 0.45)] = 0.2  # With 0, `cv` is the result.
    folds: Annotated[int, Range(1, 100)] = 1
    fold: int = 0
    fold_by: str | None = None
    box_fraction: Annotated[float, Range(0, 1)] = 1.0
    allow_shared_groups: bool = False


@dataclass(kw_only=True)
class AugmentationFields(Section):
    flips: Literal["none", "horizontal", "both"] | None = None
    rotation: Annotated[float, Range(0, 180)] | None = None
    scale: Annotated[float, Range(0, 0.9)] = 0.15
    shift: Annotated[float, Range(0, 0.5)] = 0.06


@dataclass(kw_only=True)
class CacheFields(Section):
    memory_cache_mb: Annotated[int, Range(0)] = 1024
    disk_cache_mb: Annotated[int, Range(0)] = 4096


@dataclass(kw_only=True)
class DataConfig(CacheFields, AugmentationFields, SplitFields, LearningFields, SourceFields):
    """Where the data is, how to read it, how to split it and how to augment it."""

    image_size: ImageSize | None = None


@dataclass(kw_only=True)
class ModelConfig(Section):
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
    centring: Annotated[float, Range(0, 1)] = 0.0

    attention: Literal["third_order", "channel_mean", "channel_max", "non_local"] = "third_order"
    zoom: Literal["gaussian", "inverse_cumulative", "saliency", "none"] = "gaussian"
    sigma: Annotated[float, Range(0.001, 10)] = 0.125
    floor: Annotated[float, Range(0, 100)] = 0.05


@dataclass(kw_only=True)
class TrainConfig(Section):
    """The objective, the optimiser and the schedule."""

    epochs: Epochs | None = None
    batch_size: Annotated[int, Range(2)] = 16  # Batch norm over a single vector gives zeros.
    optimizer: Literal["sgd", "nesterov", "adamw"] = "adamw"
    learning_rate: Annotated[float, Range(1e-12)] = 1.5e-3
    schedule: Literal["constant", "step", "cosine"] = "cosine"
    weight_decay: Annotated[float, Range(0)] = 0.05
    map_weight: Annotated[float, Range(0)] = 0.0
    map_loss: Literal["squared", "divergence"] = "squared"
    require_boxes: bool = True
    balance: Literal["none", "weights", "sampling"] = "weights"
    select: Literal["last", "loss", "accuracy", "balanced_accuracy", "auc"] = "last"
    target_sensitivity: Annotated[float, Range(0.01, 1)] | None = None
    tolerated_error: Annotated[float, Range(0, 0.5)] | None = None
    tolerated_miss: Annotated[float, Range(0, 0.5)] | None = 0.05
    checkpoint_minutes: Annotated[float, Range(0)] = 10.0


@dataclass(slots=True, kw_only=True)
class Budget:
    """What `data.image_size` and `train.epochs` become when they are left at None."""

    image_size: Annotated[int, Range(1, 1024)] = 224  # It is rounded up to whole patches.
    epochs: Epochs = 12


@dataclass(slots=True, kw_only=True)
class Config:
    """Everything that decides a run."""

    name: str = "custom"
    seed: Seed = 0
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
