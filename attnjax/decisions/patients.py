"""One answer for each patient or video, from the probabilities of its images."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from attnjax.decisions import calibration
from attnjax.decisions.rule_out import fit_rule_out
from attnjax.metrics import classification
from attnjax.metrics.classification import Task

# A group's probabilities are the mean of its most suspicious images'. With all of them it is their
# mean, which suits views of one lesion. With one it is their maximum, which suits a video.
_SHARES = (1.0, 0.5, 0.25, 0.1, 0.0)  # The first stays, unless another is clearly better.
_MOST_IMAGES = 20  # Or a few frames with a lesion would drown in an hour of video.
_CLEAR_GAIN = 0.01  # In AUC.


class Pooled(NamedTuple):
    probabilities: np.ndarray  # [class]
    unfamiliar: bool | None  # This and the next hold if they do for most of its images.
    other_site: bool | None


def task_of_groups(task: Task) -> Task:
    return task._replace(
        threshold=task.group_threshold, rule_out=task.group_rule_out, review_below=0
    )


def pool(task: Task, probabilities: np.ndarray) -> np.ndarray:
    """[class], from one group's [images, class]."""
    if len(probabilities) == 1 or not (task.severe_classes or task.negative_classes):
        return probabilities.mean(axis=0)
    count = min(max(math.ceil(task.group_share * len(probabilities)), 1), _MOST_IMAGES)
    return probabilities[np.argsort(-task.suspicion(probabilities), kind="stable")[:count]].mean(
        axis=0
    )


def pooled(task: Task, probabilities: np.ndarray, unfamiliar: Any, other_site: Any) -> Pooled:
    """The doubts are 1 or 0 for each image, or NaN where the model cannot tell."""
    shares = (np.mean(flags) for flags in (unfamiliar, other_site))
    first, second = (None if np.isnan(share) else bool(share > 0.5) for share in shares)
    return Pooled(pool(task, probabilities), first, second)


def truth(task: Task, labels: np.ndarray) -> int:
    """The most severe of a group's labels, and of equally severe ones the commonest."""
    return int(max(set(labels), key=lambda k: (task.ranks[k], (labels == k).sum(), -k)))


def members(groups: Iterable[Any]) -> dict[Any, list[int]]:
    rows: dict[Any, list[int]] = {}
    for row, group in enumerate(groups):
        rows.setdefault(group, []).append(row)
    return rows


def fit_groups(
    labels: np.ndarray, probabilities: np.ndarray, groups: np.ndarray, task: Task, tolerated: float
) -> tuple[Task, str | None]:
    """The task with its rule for groups, from held-out scores; and why that is cautious, if so."""
    rows = list(members(groups.tolist()).values())
    truths = np.array([truth(task, labels[each]) for each in rows], int)
    task = task._replace(group_share=_best_share(task, probabilities, rows, truths))
    scores = np.reshape([pool(task, probabilities[each]) for each in rows], (-1, len(task.classes)))
    limit = fit_rule_out(truths, scores, np.arange(len(rows)), task, tolerated)
    threshold = calibration.fit_threshold(truths, scores, task).value
    return task._replace(group_threshold=threshold, group_rule_out=limit.value), limit.reason


def _best_share(
    task: Task, probabilities: np.ndarray, rows: Sequence[list[int]], truths: np.ndarray
) -> float:
    positive = task.is_suspect[truths]
    if positive.all() or not positive.any():
        return _SHARES[0]

    def merit(share: float) -> float:
        trial = task._replace(group_share=share)
        scores = task.suspicion(np.array([pool(trial, probabilities[each]) for each in rows]))
        (auc,) = classification.roc_auc(positive, scores, np.ones((1, len(rows))))
        return auc + _CLEAR_GAIN * (share == _SHARES[0])

    return max(_SHARES, key=merit)
