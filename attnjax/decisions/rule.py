"""The one rule from probabilities and doubts to what the user acts on.

It uses only operators that NumPy and JAX share, so the CSV, Python, the page, the metrics and the
ONNX file all run these very lines.
"""

from typing import Any, NamedTuple

import numpy as np

from attnjax.errors import listed
from attnjax.metrics.classification import Task

REVIEW = "review"
# Cancers score lower at a site that the model has not seen, by how much nobody can know.
STRICTER_ELSEWHERE = 0.75


class Decisions(NamedTuple):
    """Each is [images]."""

    finding_score: Any  # 1 - P(negative classes)
    finding: Any  # Whether that reaches the threshold.
    candidate: Any  # The index of the likeliest class on the threshold's side.
    confidence: Any  # The candidate's probability.
    decision: Any  # The candidate, or -1 for a review.
    severe_score: Any  # P(severe classes)
    not_ruled_out: Any  # Whether the candidate is milder, though that score is too high for it.

    @property
    def has_lesion(self) -> Any:
        """Whether it gets an outline."""
        return self.finding | self.not_ruled_out

    def cleared(self, task: Task) -> np.ndarray:
        """Whether it is decided as a class that is not severe."""
        return (self.decision >= 0) & ~task.is_severe[self.candidate]


def decide(
    task: Task, probabilities: Any, unfamiliar: Any = False, other_site: Any = False
) -> Decisions:
    """For [images, class]. The task's cuts may be numbers, or have one value for each image."""
    is_finding, is_severe = (x[None].astype(np.float32) for x in (task.is_finding, task.is_severe))
    score, severe = ((probabilities * each).sum(axis=1) for each in (is_finding, is_severe))
    flagged = score >= (task.threshold if task.negative_classes else 0)
    on_its_side = flagged.astype(np.float32)[:, None] == is_finding
    candidates = on_its_side * (probabilities + 1) - 1
    index, confidence = candidates.argmax(axis=1), candidates.max(axis=1)
    is_milder = ((candidates + 1) * is_severe).max(axis=1) < confidence + 1
    limit = task.rule_out * (1 - (1 - STRICTER_ELSEWHERE) * other_site)
    not_ruled_out = is_milder & (severe >= limit)
    is_doubtful = unfamiliar | (confidence < task.review_below) | not_ruled_out
    decision = index - is_doubtful * (index + 1)
    return Decisions(score, flagged, index, confidence, decision, severe, not_ruled_out)


def cells(
    task: Task, probabilities: np.ndarray, unfamiliar: bool | None, other_site: bool | None
) -> dict[str, Any]:
    """One image's or one group's results, as the tables name them."""
    classes, made = (
        task.classes,
        decide(task, probabilities[None], bool(unfamiliar), bool(other_site)),
    )
    row: dict[str, Any] = {"predicted": classes[probabilities.argmax()]}
    row |= {f"p_{name}": float(p) for name, p in zip(classes, probabilities, strict=True)}
    if task.negative_classes:
        row |= {"finding_score": float(made.finding_score[0]), "finding": int(made.finding[0])}
    row["decision"] = REVIEW if made.decision[0] < 0 else classes[made.decision[0]]
    doubts = {"unfamiliar": unfamiliar, "other_site": other_site}
    row |= {name: None if flag is None else int(flag) for name, flag in doubts.items()}
    reasons = {
        "unfamiliar": unfamiliar,
        f"{listed(task.severe_classes, 'or')} is not ruled out": made.not_ruled_out[0],
        "close call": made.decision[0] < 0,
    }
    severe_score = float(made.severe_score[0]) if task.severe_classes else None
    return row | {"severe_score": severe_score, "reason": next(filter(reasons.get, reasons), "")}
