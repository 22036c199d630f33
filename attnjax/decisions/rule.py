"""The one rule from probabilities and doubts to what the user acts on.

`decide` uses only operators that NumPy and JAX share, so the CSV, Python, the page, the metrics and
the ONNX file all run these very lines.
"""

from typing import Any, NamedTuple

import numpy as np

from attnjax.decisions.labels import Labels
from attnjax.errors import listed

REVIEW = "review"
CLOSE_CALL = "close call"
# The doubts that send a case to review, and how the tables word each.
_REASONS = {
    "unfamiliar": "unfamiliar",
    "out_of_range": "a clinical input is far outside the training range",
    "unreadable": "an image could not be read",
    "uncleared_image": "an image is not cleared",
}


class Cuts(NamedTuple):
    """A policy's thresholds. Each is a number, or has one for each case."""

    threshold: Any
    review_below: Any
    rule_out: Any
    stricter_elsewhere: float


class Doubts(NamedTuple):
    """Each is true or false for each case, or None where it cannot be told or cannot arise."""

    unfamiliar: Any = None
    other_site: Any = None
    out_of_range: Any = None
    missing_inputs: Any = None
    unreadable: Any = None  # This and the next are of patients who would else be cleared.
    uncleared_image: Any = None


class Decisions(NamedTuple):
    """For a batch of cases or, without the first axis, for one."""

    probabilities: Any  # [cases, class]
    finding: Any  # Whether the finding score reaches the threshold.
    candidate: Any  # The index of the likeliest class on the threshold's side.
    decision: Any  # The candidate, or -1 for a review.
    not_ruled_out: Any  # Whether the candidate is milder, though a severe class is too likely.
    doubts: Doubts

    @property
    def has_lesion(self) -> Any:
        """Whether it gets an outline."""
        return self.finding | self.not_ruled_out

    def cleared(self, labels: Labels) -> np.ndarray:
        """Whether it is decided as a class that is not suspect."""
        return (self.decision >= 0) & ~labels.is_suspect[self.candidate]

    def severity(self, labels: Labels) -> int:
        """One case's rank. A severe class that is not ruled out ranks above every milder one."""
        if self.not_ruled_out:
            return int(2 * labels.ranks[labels.is_severe].min() - 1)
        return int(2 * labels.ranks[self.candidate])


def decide(
    labels: Labels, cuts: Cuts, probabilities: Any, doubts: Doubts | None = None
) -> Decisions:
    """For calibrated [cases, class] probabilities."""
    doubts = doubts or Doubts()
    finding, candidate, confidence = candidates(labels, cuts.threshold, probabilities)
    is_severe = labels.is_severe[None].astype(np.float32)
    is_chosen = candidate[:, None] == np.arange(len(labels.classes), dtype=np.int32)[None]
    is_milder = (is_chosen * is_severe).sum(axis=1) == 0
    limit = cuts.rule_out
    if doubts.other_site is not None:
        limit = limit * (1 - (1 - cuts.stricter_elsewhere) * doubts.other_site)
    not_ruled_out = is_milder & ((probabilities * is_severe).sum(axis=1) >= limit)
    is_doubtful = not_ruled_out | (confidence < cuts.review_below)
    for name in _REASONS:
        if (flags := getattr(doubts, name)) is not None:
            is_doubtful |= flags
    decision = candidate - is_doubtful * (candidate + 1)
    return Decisions(probabilities, finding, candidate, decision, not_ruled_out, doubts)


def candidates(labels: Labels, threshold: Any, probabilities: Any) -> tuple[Any, Any, Any]:
    """Whether each case has a finding, the likeliest class on that side, and its probability."""
    is_finding = labels.is_finding[None].astype(np.float32)
    finding_score = (probabilities * is_finding).sum(axis=1)
    finding = finding_score >= (threshold if labels.negative_classes else 0)
    on_its_side = finding.astype(np.float32)[:, None] == is_finding
    eligible = on_its_side * (probabilities + 1) - 1
    return finding, eligible.argmax(axis=1), eligible.max(axis=1)


def with_unreadable(labels: Labels, made: Decisions) -> Decisions:
    """One exam's decision, if a part of it could not be read. Then it is not cleared."""
    if not made.cleared(labels):
        return made
    return made._replace(decision=np.int64(-1), doubts=made.doubts._replace(unreadable=np.True_))


def cells(labels: Labels, made: Decisions) -> dict[str, Any]:
    """One image's or one patient's results, as the tables name them."""
    probabilities = made.probabilities
    row: dict[str, Any] = {
        "decision": REVIEW if made.decision < 0 else labels.classes[made.decision],
        "reason": _reason(labels, made),
    }
    if np.isnan(probabilities).any():  # None of a patient's images could be read.
        return row
    row |= probability_cells(labels, probabilities)
    row["severe_score"] = (
        float(labels.severe_score(probabilities)) if labels.severe_classes else None
    )
    if labels.negative_classes:
        row["finding_score"] = float(labels.finding_score(probabilities))
        row["finding"] = int(made.finding)
    for name in ("unfamiliar", "other_site"):
        flag = getattr(made.doubts, name)
        row[name] = None if flag is None else int(flag)
    return row


def probability_cells(labels: Labels, probabilities: np.ndarray) -> dict[str, Any]:
    named = zip(labels.classes, probabilities.tolist(), strict=True)
    return {"predicted": labels.classes[probabilities.argmax()]} | {f"p_{c}": p for c, p in named}


def _reason(labels: Labels, made: Decisions) -> str:
    for name, reason in _REASONS.items():
        if getattr(made.doubts, name):
            return reason
    if made.not_ruled_out:
        return f"{listed(labels.severe_classes, 'or')} is not ruled out"
    return CLOSE_CALL if made.decision < 0 else ""
