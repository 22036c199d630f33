"""The one rule from probabilities and doubt to what the user acts on.

It uses only operators that NumPy and JAX share, so the CSV, Python, the page, the metrics and the
ONNX file all run these very lines.
"""

from typing import Any, NamedTuple

import numpy as np

from attnjax.metrics.classification import Task

REVIEW = "review"


class Decisions(NamedTuple):
    """Each is [images]."""

    finding_score: Any  # 1 - P(negative classes)
    finding: Any  # Whether that reaches the threshold.
    candidate: Any  # The index of the likeliest class on the threshold's side.
    confidence: Any  # The candidate's probability.
    decision: Any  # The candidate, or -1 for a review.
    has_lesion: Any  # Whether it gets an outline.


def decide(task: Task, probabilities: Any, unfamiliar: Any = False) -> Decisions:
    """For [images, class]. The task's cuts may be numbers, or have one value for each image."""
    is_finding = task.is_finding[None].astype(np.float32)
    score = (probabilities * is_finding).sum(axis=1)
    flagged = score >= (task.threshold if task.negative_classes else 0)
    on_its_side = flagged.astype(np.float32)[:, None] == is_finding
    candidates = on_its_side * (probabilities + 1) - 1
    index, confidence = candidates.argmax(axis=1), candidates.max(axis=1)
    is_doubtful = unfamiliar | (confidence < task.review_below)
    return Decisions(score, flagged, index, confidence, index - is_doubtful * (index + 1), flagged)


def cells(task: Task, probabilities: np.ndarray, unfamiliar: bool | None) -> dict[str, Any]:
    """One image's probabilities and decision, as predictions.csv names them."""
    classes, made = task.classes, decide(task, probabilities[None], bool(unfamiliar))
    row: dict[str, Any] = {"predicted": classes[probabilities.argmax()]}
    row |= {f"p_{name}": float(p) for name, p in zip(classes, probabilities, strict=True)}
    if task.negative_classes:
        row |= {"finding_score": float(made.finding_score[0]), "finding": int(made.finding[0])}
    return row | {"decision": REVIEW if made.decision[0] < 0 else classes[made.decision[0]]}
