"""What a report is made from."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from attnjax.config.settings import Architecture
from attnjax.data.records import Finding, Record
from attnjax.metrics import History
from attnjax.metrics.classification import Task
from attnjax.metrics.intervals import Estimate


@dataclass(frozen=True, kw_only=True)
class Case:
    kind: str  # right, wrong or unsure
    record: Record
    predicted: str
    confidence: float
    picture: Image.Image
    mask: np.ndarray | None
    attention: np.ndarray
    maps: dict[str, np.ndarray]
    zoom: dict[str, Any] | None


@dataclass(frozen=True, kw_only=True)
class OutlineCase:
    kind: str  # best, median or worst
    record: Record
    dice: float
    picture: Image.Image
    mask: np.ndarray | None  # The true one, unless the truth is a box.
    predicted: np.ndarray


@dataclass(frozen=True, kw_only=True)
class Suspect:
    """An image whose out-of-fold prediction contradicts its label."""

    record: Record
    predicted: str
    confidence: float
    picture: Image.Image
    mask: np.ndarray | None


@dataclass(frozen=True)
class CrossValidated:
    metrics: dict[str, Estimate]
    folds: int
    held_out: list[dict[str, Any]]  # Subgroup rows, where a column made the folds.
    suspects: list[Suspect]


@dataclass(frozen=True, kw_only=True)
class Adapted:
    """What `adapt` did."""

    outcome: str  # A sentence.
    curve: dict[int, float]  # Out-of-fold accuracy, by the number of labels that were used.


@dataclass(frozen=True, kw_only=True)
class Results:
    split: str
    task: Task
    labels: np.ndarray
    probabilities: np.ndarray
    unfamiliar: np.ndarray
    metrics: dict[str, Estimate]
    subgroups: list[dict[str, Any]]
    cases: list[Case]
    outline_cases: list[OutlineCase]
    sizes: dict[str, np.ndarray]  # From `outlines.as_decided`.
    rough: bool
    cross_validated: CrossValidated | None
    inputs: list[str]
    effects: dict[str, list[float]]  # By an input's slot: an odds ratio for each class.
    targets: dict[str, tuple[str, ...]]  # Each one's classes.
    adapted: Adapted | None
    history: History
    architecture: Architecture
    adaptations: tuple[str, ...]
    groups: dict[str, int]  # By split: the units of independence.
    patients: dict[str, int]  # By split: the groups that the data names.
    counts: dict[str, dict[str, int]]
    findings: list[Finding]
    fields: Mapping[str, Any]  # The run's config; empty for a model that came alone.
    synthetic: bool
    shareable: bool
