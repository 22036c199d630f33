"""What a report is made from."""

from collections.abc import Mapping, Sequence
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

MAIN_RESULT = "main_result"  # Under `cv` in metrics.json, if those are the figures to quote.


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


class Tally(NamedTuple):
    """Of some graded cases. With no severe class, `severe` counts those that have a finding."""

    severe: int
    severe_cleared: int
    others: int
    others_cleared: int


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

    def tally(self, chosen: np.ndarray) -> Tally:
        severe = chosen & self.positive
        others = chosen & ~self.positive
        masks = severe, severe & ~self.model_is_right, others, others & self.model_is_right
        return Tally(*(int(mask.sum()) for mask in masks))

    def by_grade(self) -> dict[str, Tally]:
        """Grades that a shareable report has joined share the rank of the lowest."""
        starts = np.unique(self.ranks).tolist()
        spans = zip(starts, [*starts[1:], len(self.order)], strict=True)
        return {
            "; ".join(self.order[start:end]): self.tally(self.ranks == start)
            for start, end in spans
        }


class Folding(NamedTuple):
    """What is known of the folds of cross-validation."""

    folds: int = 0  # It stays 0 for an adapted model, which does not record them.
    held_out: Sequence[dict[str, Any]] = ()  # Subgroup rows, where a column made the folds.
    suspects: list[Suspect] | None = None  # None where they were not looked for.


class Cohort(NamedTuple):
    """Who is in one part of the data. A case is an exam, or an image that stands alone."""

    unit: str  # "images" or "exams"
    synthetic: bool
    cases: int
    images: int
    patients: int  # As `per_group` counts them; 0 if the data names none.
    groups: int  # The units of independence.
    by_class: dict[str, int]
    marked: int  # The cases that have a box or a mask.
    # By clinical input: the cases that lack it, or None where that count is withheld.
    missing: dict[str, int | None]
    characteristics: list[list[str]]  # A paper's first table.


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
    lowest_rule_out: float  # That of a case that lacks clinical inputs.
    pooling: Pooling
    exam_pooling: ExamPooling | None
    truth: np.ndarray
    groups: np.ndarray
    answers: np.ndarray  # See `Labels.answers`.
    decisions: Decisions
    metrics: dict[str, Estimate]
    subgroups: list[dict[str, Any]]
    cases: list[Case]
    outline_cases: list[OutlineCase]
    sizes: dict[str, np.ndarray]  # From `outlines.as_decided`.
    rough: bool
    most_occluded: int  # How many images the test of the map may have sampled.
    by_size: list[SizeBand]
    readers: list[Reader]
    tolerated_miss: float
    licence: str  # Of the backbone's weights.
    cv: dict[str, Estimate]  # The out-of-fold figures, if the report has them.
    folding: Folding
    inputs: list[str]
    effects: dict[str, list[float]]  # By an input's slot: an odds ratio for each class.
    targets: dict[str, tuple[str, ...]]  # Each one's classes.
    adapted: Adapted | None
    history: History
    architecture: Architecture
    window: tuple[float, ...]  # For CT: its centre and its width.
    fitted_version: str  # This and the next are empty where the model does not record them.
    fitted_dtype: str
    adaptations: tuple[str, ...]
    scored: Cohort
    development: Cohort | None  # All that the run fitted on. None for a model that came alone.
    validation_cases: int  # Those of them that only calibrated a trained network.
    test_cases: int  # In the run's own test split.
    is_outside: bool  # Whether the scored cases come from other data than the run's.
    unused: int  # The cases that were read, and are in no split.
    notices: list[Notice]
    fields: Mapping[str, Any]  # The run's config; empty for a model that came alone.
    synthetic: bool
    shareable: bool

    @property
    def quoted(self) -> dict[str, Estimate]:
        """The figures of the main result."""
        return self.cv if MAIN_RESULT in self.cv else self.metrics

    @property
    def cv_beside(self) -> dict[str, Estimate]:
        """The out-of-fold figures, if they are shown beside another split's."""
        return self.cv if self.split != "cv" else {}

    @property
    def uses_inputs(self) -> bool:
        """Whether any scored case has a clinical input that the model reads."""
        return any(count != self.scored.cases for count in self.scored.missing.values())

    def has_notice(self, kind: str) -> bool:
        return any(notice.kind == kind for notice in self.notices)
