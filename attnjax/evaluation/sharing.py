"""What a shareable report keeps of the figures that need a cell in some column."""

import dataclasses

import numpy as np

from attnjax.data.columns.targets import BLANK
from attnjax.evaluation.disclosure import Disclosure
from attnjax.evaluation.results import Reader
from attnjax.evaluation.scores import Scores
from attnjax.metrics.intervals import Estimate
from attnjax.model.core import Model


def without_small_targets(
    metrics: dict[str, Estimate], scores: Scores, model: Model, disclosure: Disclosure
) -> dict[str, Estimate]:
    for target in model.targets:
        known = target.indices(scores.records) != BLANK
        if not disclosure.admit(scores.records, [known, ~known], f"the target {target.column}"):
            prefix = f"target/{target.column}/"
            metrics = {key: value for key, value in metrics.items() if not key.startswith(prefix)}
    return metrics


def admits_reader(reader: Reader, scores: Scores, disclosure: Disclosure) -> bool:
    """Its figures count the graded images on each side of its cut, and so also the rest."""
    ranks = np.full(len(scores.records), -1)
    ranks[reader.rows] = reader.ranks
    sides = [ranks < 0, (ranks >= 0) & (ranks < reader.cut), ranks >= reader.cut]
    return disclosure.admit(scores.records, sides, f"the reader {reader.column}")


def with_grades_joined(reader: Reader, scores: Scores, disclosure: Disclosure) -> Reader:
    """For the table by grade and the reader's ROC curve, which count each grade's diagnoses."""
    records = [scores.records[row] for row in reader.rows]
    grades = {str(rank): reader.ranks == rank for rank in np.unique(reader.ranks)}
    ranks = reader.ranks.copy()
    for joined in disclosure.coarsened(records, grades, ordered=True).values():
        ranks[joined] = ranks[joined].min()
    return dataclasses.replace(reader, ranks=ranks)
