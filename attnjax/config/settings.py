"""A config once it is resolved: frozen, with no None left, and in one piece for each part.

Fields keep the names that they have in `schema`.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Source:
    """Where the data is, and how to read it."""

    path: str  # Empty for the synthetic set.
    columns: Mapping[str, str]
    encoding: str  # Empty where it is to be recognised.
    group_pattern: str
    split_files: Mapping[str, str]
    label_map: Mapping[str, str]
    severity: tuple[str, ...]
    unboxed_class: str
    negative_classes: tuple[str, ...]
    guess_negative: bool  # The user named none, so the classes' names decide.
    severe_classes: tuple[str, ...]
    guess_severe: bool
    skip_unreadable: bool
    skip_unread_regions: bool
    frame: tuple[tuple[str, ...], ...] = ()  # A DataFrame's rows, in place of a file at `path`.


@dataclass(frozen=True, kw_only=True)
class Splitting:
    split_seed: int
    val_fraction: float
    test_fraction: float
    folds: int
    fold: int
    fold_by: str  # Empty for grouped, stratified folds.
    box_fraction: float
    allow_shared_groups: bool


@dataclass(frozen=True, kw_only=True)
class Caching:
    memory_cache_mb: int
    disk_cache_mb: int


@dataclass(frozen=True, kw_only=True)
class Augmentation:
    flips: str
    rotation: float
    scale: float
    shift: float


@dataclass(frozen=True, kw_only=True)
class Architecture:
    """Hashable, because a network is a static argument of jit."""

    image_size: int
    field_of_view: str
    backbone: str
    head: str
    weights: str
    revision: str  # Empty unless the weights are from the hub.
    frozen: int
    dtype: str  # It may be "auto", which each machine settles for itself.
    mirror: bool
    is_solved: bool  # By least squares on frozen features. Otherwise it is trained on pixels.
    members: tuple[str, ...]
    attention_layers: tuple[int, ...]
    context_layers: tuple[int, ...]
    compatibility: str
    smooth_scores: bool
    centring: float
    attention: str
    zoom: str
    sigma: float
    floor: float


@dataclass(frozen=True, kw_only=True)
class Training:
    seed: int
    epochs: int
    batch_size: int
    optimizer: str
    learning_rate: float
    schedule: str
    weight_decay: float
    map_weight: float
    map_loss: str
    require_boxes: bool
    balance: str
    select: str
    target_sensitivity: float  # Zero for the most accurate threshold.
    tolerated_error: float  # Zero where no close call goes to review.
    tolerated_miss: float  # Zero where nothing need be ruled out.
    checkpoint_minutes: float


@dataclass(frozen=True, kw_only=True)
class DataSettings:
    source: Source
    splitting: Splitting
    caching: Caching
    augmentation: Augmentation
    inputs: tuple[str, ...]
    allow_leaky_inputs: tuple[str, ...]
    targets: tuple[str, ...]
    field_of_view: str  # May be auto, which the images settle.
    allow_border_shortcut: bool


@dataclass(frozen=True, kw_only=True)
class Settings:
    name: str
    data: DataSettings
    architecture: Architecture
    training: Training
    fields: Mapping[str, Any]  # By dotted name, as config.json and the report state them.
