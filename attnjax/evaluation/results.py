"""What a report is made from."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from attnjax.config.settings import Architecture
from attnjax.data.records import Notice, Record
from attnjax.decisions.exam_pooling import ExamPooling
from attnjax.decisions.labels import Labels
from attnjax.decisions.patients import Pooling
from attnjax.decisions.policy import Policy
from attnjax.decisions.rule import Decisions
from attnjax.metrics import History
from attnjax.metrics.intervals import Estimate


@dataclass(frozen=True, kw_only=True)
class Case:
    kind: str  # right, wrong or unsure
    decision: str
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


class SizeBand(NamedTuple):
    """The severe lesions of one range of diameters."""

    band: str
    lesions: int
    found: int  # Not decided as a milder class.
    named: int  # Decided as a severe class.
    sensitivity: Estimate


@dataclass(frozen=True, kw_only=True)
class Reader:
    """A person's grades beside the model's scores. Arrays have an entry for each graded image."""

    column: str
    order: tuple[str, ...]
    cut: int  # The first of `order` that counts as suspicious.
    is_usual_cut: bool
    rows: np.ndarray  # In the table of scores.
    positive: np.ndarray
    ranks: np.ndarray
    scores: np.ndarray
    reader_is_right: np.ndarray
    model_is_right: np.ndarray

    def count(self, positive: bool, by_reader: bool, by_model: bool) -> int:
        agree = (self.reader_is_right == by_reader) & (self.model_is_right == by_model)
        return int((agree & (self.positive == positive)).sum())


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
    unit: str  # What the figures count: "images" or "exams".
    labels: Labels
    policy: Policy
    pooling: Pooling
    exam_pooling: ExamPooling | None
    truth: np.ndarray
    answers: np.ndarray  # See `Labels.answers`.
    decisions: Decisions
    metrics: dict[str, Estimate]
    subgroups: list[dict[str, Any]]
    cases: list[Case]
    outline_cases: list[OutlineCase]
    sizes: dict[str, np.ndarray]  # From `outlines.as_decided`.
    rough: bool
    by_size: list[SizeBand]
    readers: list[Reader]
    characteristics: list[list[str]]
    tolerated_miss: float
    licence: str  # Of the backbone's weights.
    cross_validated: CrossValidated | None
    inputs: list[str]
    effects: dict[str, list[float]]  # By an input's slot: an odds ratio for each class.
    targets: dict[str, tuple[str, ...]]  # Each one's classes.
    adapted: Adapted | None
    history: History
    architecture: Architecture
    fitted_version: str  # This and the next are empty where the model does not record them.
    fitted_dtype: str
    adaptations: tuple[str, ...]
    groups: dict[str, int]  # By split: the units of independence.
    patients: dict[str, int]  # By split: the groups that the data names.
    totals: dict[str, int]  # By split: the images or the exams.
    notices: list[Notice]
    fields: Mapping[str, Any]  # The run's config; empty for a model that came alone.
    synthetic: bool
    shareable: bool
