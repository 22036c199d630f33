"""The one rule from probabilities and doubts to what the user acts on.

`decide` uses only operators that NumPy and JAX share, so the CSV, Python, the page, the metrics and
the ONNX file all run these very lines.
"""

from collections.abc import Sequence
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from attnjax.data import findings
from attnjax.decisions.labels import Labels
from attnjax.errors import listed

REVIEW = "review"
CLOSE_CALL = "close call"
_ANSWERS = {1: "yes", 0: "no", -1: REVIEW}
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
    by_finding: Any = None  # [cases, finding], if there can be several: 1, 0, or -1 for a review.

    @property
    def has_lesion(self) -> Any:
        """Whether it gets an outline."""
        return self.finding | self.not_ruled_out

    def cleared(self, labels: Labels) -> np.ndarray:
        """Whether it is decided as a class that is not suspect."""
        return (self.decision >= 0) & ~labels.is_suspect[self.candidate]

    def predicted(self, labels: Labels) -> str:
        """One case's likeliest class, its median grade, or the findings that were found."""
        if not labels.findings:
            return labels.classes[labels.predicted(self.probabilities)]
        found = [labels.findings[place] for place in np.flatnonzero(self.by_finding == 1)]
        return findings.label(found, (), *labels.negative_classes)

    def lesion_class(self, labels: Labels) -> str:
        """What one case's lesion is taken for, if it has one."""
        if self.finding and labels.kind != "classes":
            return labels.classes[self.candidate]
        among = labels.is_severe if labels.findings else labels.is_finding
        return labels.classes[np.where(among, self.probabilities, -1).argmax()]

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
    decision = _unless_doubted(candidate, is_doubtful, doubts)
    return Decisions(probabilities, finding, candidate, decision, not_ruled_out, doubts)


def of_findings(labels: Labels, probabilities: Any, by_finding: Any, doubts: Doubts) -> Decisions:
    """From the decision on each finding. The most severe of those that are there is the candidate.

    A case goes to review if any of its findings does, unless it has a severe one anyway.
    """
    is_severe = labels.is_severe[None].astype(np.float32)
    is_there = labels.by_class((by_finding == 1).astype(np.float32))
    is_open = labels.by_class((by_finding == -1).astype(np.float32))
    urgency = is_there * (1 + probabilities + is_severe) + ~labels.is_finding[None] / np.float32(2)
    candidate = urgency.argmax(axis=1)
    is_milder = (is_there * is_severe).sum(axis=1) == 0
    not_ruled_out = is_milder & ((is_open * is_severe).sum(axis=1) > 0)
    decision = _unless_doubted(candidate, is_milder & (is_open.sum(axis=1) > 0), doubts)
    finding = is_there.sum(axis=1) > 0
    return Decisions(probabilities, finding, candidate, decision, not_ruled_out, doubts, by_finding)


def joined_probabilities(labels: Labels, each: Sequence[Any], xp: ModuleType = np) -> Any:
    """[cases, class], from each finding's [cases, 2] probabilities of no and yes."""
    no, yes = (xp.stack([one[:, answer] for one in each], axis=1) for answer in (0, 1))
    none = xp.exp(xp.log(no + 1e-37).sum(axis=1, keepdims=True))
    return labels.by_class(yes) + none * (~labels.is_finding[None]).astype(np.float32)


def _unless_doubted(candidate: Any, is_doubtful: Any, doubts: Doubts) -> Any:
    for name in _REASONS:
        if (flags := getattr(doubts, name)) is not None:
            is_doubtful = is_doubtful | flags
    return candidate - is_doubtful * (candidate + 1)


def candidates(labels: Labels, threshold: Any, probabilities: Any) -> tuple[Any, Any, Any]:
    """Whether each case has a finding, the likeliest class on that side, and its probability.

    Of grades, it takes the one on that side which is nearest to the median.
    """
    is_finding = labels.is_finding[None].astype(np.float32)
    finding_score = (probabilities * is_finding).sum(axis=1)
    finding = finding_score >= (threshold if labels.negative_classes else 0)
    on_its_side = finding.astype(np.float32)[:, None] == is_finding
    places = np.arange(len(labels.classes), dtype=np.int32)[None]
    merit = probabilities + 1
    if labels.kind == "grades":
        merit = len(labels.classes) - abs(places - labels.predicted(probabilities)[:, None])
    candidate = (on_its_side * merit).argmax(axis=1)
    return finding, candidate, (probabilities * (candidate[:, None] == places)).sum(axis=1)


def with_unreadable(labels: Labels, made: Decisions) -> Decisions:
    """One exam's decision, if a part of it could not be read. Then it is not cleared."""
    if not (made.cleared(labels) or labels.findings):  # One finding rules out no other.
        return made
    return made._replace(decision=np.int64(-1), doubts=made.doubts._replace(unreadable=np.True_))


def cells(labels: Labels, made: Decisions) -> dict[str, Any]:
    """One image's or one patient's results, as the tables name them."""
    probabilities = made.probabilities
    row: dict[str, Any] = {"decision": REVIEW, "reason": _reason(labels, made)}
    if made.decision >= 0:
        named = labels.classes[made.decision]
        row["decision"] = made.predicted(labels) if labels.findings else named
    if np.isnan(probabilities).any():  # None of a patient's images could be read.
        return row
    row |= probability_cells(labels, made)
    if labels.kind == "grades":
        row["expected_grade"] = float(probabilities @ labels.grade_values)
    for place, name in enumerate(labels.findings):
        row[f"decision_{name}"] = REVIEW if _doubt(made) else _ANSWERS[int(made.by_finding[place])]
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


def probability_cells(labels: Labels, made: Decisions) -> dict[str, Any]:
    named = zip(labels.classes, made.probabilities.tolist(), strict=True)
    return {"predicted": made.predicted(labels)} | {f"p_{name}": p for name, p in named}


def _doubt(made: Decisions) -> str:
    return next((reason for name, reason in _REASONS.items() if getattr(made.doubts, name)), "")


def _reason(labels: Labels, made: Decisions) -> str:
    if doubt := _doubt(made):
        return doubt
    if made.not_ruled_out:
        names: Sequence[str] = labels.severe_classes
        if labels.findings:
            names = [name for name in names if made.by_finding[labels.findings.index(name)] < 0]
        return f"{listed(names, 'or')} is not ruled out"
    return CLOSE_CALL if made.decision < 0 else ""
