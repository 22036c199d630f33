"""A config once it is resolved: frozen, with no None left, and in one piece for each part.

Each piece inherits its fields from `schema`, and restates only those that can no longer be None.
Such a field is empty or zero if nothing gave it a value.
"""

from collections.abc import Mapping
from dataclasses import FrozenInstanceError, dataclass
from typing import Any, Literal

from attnjax.config import schema


class Frozen:
    """Each field is set once. A frozen dataclass could not inherit from those that users edit."""

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self):
            raise FrozenInstanceError(f"cannot assign to field {name!r}")
        super().__setattr__(name, value)


@dataclass(kw_only=True)
class Source(Frozen, schema.SourceFields):
    path: str  # Empty for the synthetic set.
    encoding: str
    group_pattern: str
    unboxed_class: str
    negative_classes: tuple[str, ...]
    guess_negative: bool  # The user named none, so the classes' names decide.
    severe_classes: tuple[str, ...]
    guess_severe: bool
    ordinal: bool
    guess_ordinal: bool
    multilabel: bool
    guess_multilabel: bool
    frame: tuple[tuple[str, ...], ...] = ()  # A DataFrame's rows, in place of a file at `path`.


@dataclass(kw_only=True)
class Splitting(Frozen, schema.SplitFields):
    fold_by: str


class Caching(Frozen, schema.CacheFields):
    pass


@dataclass(kw_only=True)
class Augmentation(Frozen, schema.AugmentationFields):
    flips: Literal["none", "horizontal", "both"]
    rotation: float


@dataclass(kw_only=True)
class DataSettings(Frozen, schema.LearningFields):
    source: Source
    splitting: Splitting
    caching: Caching
    augmentation: Augmentation


@dataclass(kw_only=True, unsafe_hash=True)
class Architecture(Frozen, schema.ModelConfig):
    """Hashable, because a network is a static argument of jit."""

    image_size: int
    field_of_view: str
    is_solved: bool  # By least squares on frozen features. Otherwise it is trained on pixels.
    weights: str
    revision: str
    frozen: int
    dtype: str  # type: ignore[assignment]  # Each machine settles "auto" for itself.
    attention_layers: tuple[int, ...]
    context_layers: tuple[int, ...]


@dataclass(kw_only=True)
class Training(Frozen, schema.TrainConfig):
    seed: int
    epochs: int
    target_sensitivity: float
    tolerated_error: float
    tolerated_miss: float


@dataclass(frozen=True, kw_only=True)
class Settings:
    name: str
    data: DataSettings
    architecture: Architecture
    training: Training
    fields: Mapping[str, Any]  # By dotted name, as config.json and the report state them.
