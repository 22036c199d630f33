"""A learning curve's figures, from the same cases as scored after less and less learning."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from attnjax.evaluation import summary
from attnjax.evaluation.scores import Scores
from attnjax.metrics import intervals
from attnjax.metrics.classification import Metric, mean_of_defined, ranking
from attnjax.metrics.intervals import Estimate

_PREFIX = "learning_curve/"
_ONE_SIDED = "the images are all of one kind"


class Point(NamedTuple):
    share: float  # Of each fold's training groups.
    groups: int  # This and the next are what a fold's model learned from, on average.
    cases: int
    probabilities: np.ndarray  # For the rows of the table of scores.


def figures(scores: Scores, points: Sequence[Point]) -> dict[str, Estimate]:
    """Each point's AUCs, and their paired gains over the point before."""

    def measured(weights: np.ndarray) -> dict[str, Metric]:
        metrics: dict[str, Metric] = {}
        before: dict[str, Metric] = {}
        for point in points:
            aucs = _aucs(scores, point.probabilities, weights)
            gains = {f"gain/{key}": summary.gain(aucs[key], before[key]) for key in before}
            metrics |= {_key(point, key): metric for key, metric in (aucs | gains).items()}
            before = aucs
        return metrics

    found = {}
    for point in points:
        found[_key(point, "groups")] = intervals.exact(point.groups)
        found[_key(point, "cases")] = intervals.exact(point.cases)
    return found | intervals.estimate(measured, summary.strata(scores), scores.groups)


def within(metrics: Mapping[str, Estimate]) -> dict[str, Estimate]:
    """The curve's part of a split's figures."""
    return {key: found for key, found in metrics.items() if key.startswith(_PREFIX)}


def _key(point: Point, name: str) -> str:
    return f"{_PREFIX}{point.share:g}/{name}"


def _aucs(scores: Scores, probabilities: np.ndarray, weights: np.ndarray) -> dict[str, Metric]:
    """`auc` and `severe/auc`, as the summary has them."""
    labels = scores.labels
    if labels.findings:
        sides = (scores.answers == 1).T
        risks = np.where(scores.answers >= 0, probabilities[:, labels.is_finding], np.nan).T
    else:
        sides = scores.truth == np.arange(len(labels.classes))[:, None]
        risks = probabilities.T
    each = [ranking(*pair, weights, _ONE_SIDED) for pair in zip(sides, risks, strict=True)]
    values = np.stack([metric.values for metric in each], axis=1)
    rankings = [metric.rankings[0] for metric in each if np.isfinite(metric.values).any()]
    aucs = {"auc": Metric(mean_of_defined(values), _ONE_SIDED, rankings=rankings)}
    if labels.severe_classes:
        severe = labels.is_severe[scores.truth], labels.severe_score(probabilities)
        aucs["severe/auc"] = ranking(*severe, weights, _ONE_SIDED)
    return aucs
