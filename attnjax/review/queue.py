"""Where a clinician's minute helps most: why an image is in the queue, and in what order."""

import enum
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from attnjax.data.records import Record, units
from attnjax.decisions import rule
from attnjax.decisions.labels import Labels
from attnjax.decisions.rule import Decisions

_SUSPECT_BELOW = 0.25  # The probability that the model leaves to the label.
_CLOSE_WITHIN = 0.2  # Between the two likeliest classes.


class ImagePrediction(NamedTuple):
    """What the model says of an image or exam; if possible, from before it learned from it."""

    probabilities: Mapping[str, float]
    predicted: str
    points: bool | None = None  # Whether the map peaks on the marked lesion, if there is one.
    unfamiliar: bool = False
    is_close_call: bool = False
    key: int = 0  # The place of an exam's key image.
    of_images: np.ndarray | None = None  # [images, classes], for an exam.

    @classmethod
    def of(cls, labels: Labels, made: Decisions, points: bool | None = None) -> "ImagePrediction":
        probabilities = dict(zip(labels.classes, made.probabilities.tolist(), strict=True))
        is_close_call = rule.cells(labels, made)["reason"] == rule.CLOSE_CALL
        unfamiliar = bool(made.doubts.unfamiliar)
        return cls(probabilities, made.predicted(labels), points, unfamiliar, is_close_call)


class Reason(enum.StrEnum):
    """In the order in which they take turns."""

    WRONG_LABEL = "Suspect label"
    MISSED_BOX = "Map misses the box"
    CLOSE_CALL = "Close call"
    NO_BOX = "No box"
    UNFAMILIAR = "Unfamiliar"
    NO_LABEL = "No label"


def reasons(
    record: Record, prediction: ImagePrediction | None, labels: Labels
) -> dict[Reason, float]:
    """Each reason that holds, with an urgency that ranks the image among others of that reason."""
    found = {}
    if prediction and not prediction.unfamiliar:  # Or its probabilities mean nothing.
        second, first = sorted(prediction.probabilities.values())[-2:]
        of_label = _plausibility(record.label, prediction, labels)
        if of_label < _SUSPECT_BELOW and record.label != prediction.predicted:
            found[Reason.WRONG_LABEL] = -of_label
        if prediction.points is False:
            found[Reason.MISSED_BOX] = -of_label
        # Neighbouring grades are nearly always close, and several findings do not compete.
        is_tied = labels.kind == "classes" and first - second < _CLOSE_WITHIN
        if is_tied or prediction.is_close_call:
            found[Reason.CLOSE_CALL] = second - first
    # Neither of these is ranked by the model: a fair sample teaches it what is usual.
    if record.label and not record.is_localized and record.label not in labels.negative_classes:
        found[Reason.NO_BOX] = 0
    if prediction and prediction.unfamiliar:
        found[Reason.UNFAMILIAR] = 0
    if not record.label:
        found[Reason.NO_LABEL] = 0
    return found


def _plausibility(label: str, prediction: ImagePrediction, labels: Labels) -> float:
    """The label's probability. Of several findings, the least of any that the model disputes."""
    chances = prediction.probabilities
    if not (labels.findings and label):
        return chances.get(label, 1)
    stated, found = labels.answers([label, prediction.predicted])
    each = np.array([chances[name] for name in labels.findings])
    return np.where(stated, each, 1 - each)[(stated >= 0) & (stated != found)].min(initial=1)


def order(records: Sequence[Record], found: Sequence[Mapping[Reason, float]]) -> list[int]:
    """All positions, with the reasons taking turns, so that no kind of trouble buries another."""
    fair = sorted(range(len(records)), key=lambda row: records[row].digest)
    turns = []
    for place, reason in enumerate(Reason):
        ranked = sorted((r for r in fair if reason in found[r]), key=lambda r: -found[r][reason])
        turns += [(turn, place, row) for turn, row in enumerate(_spread(ranked, records))]
    return list(dict.fromkeys([*(row for *_, row in sorted(turns)), *fair]))


def explained(reason: Reason, record: Record, prediction: ImagePrediction | None) -> str:
    """In a sentence for the reviewer."""
    chances = prediction.probabilities if prediction else {}
    predicted = prediction.predicted if prediction else ""
    ranked = sorted(chances, key=lambda name: -chances[name])
    match reason:
        case Reason.WRONG_LABEL:
            return f"It is labelled {record.label}, and the model takes it for {predicted}."
        case Reason.MISSED_BOX:
            return "The model looked outside the marked lesion. Is the mark right, and whole?"
        case Reason.CLOSE_CALL:
            return f"The model wavers between {ranked[0]} and {ranked[1]}."
        case Reason.NO_BOX:
            return "A box around the lesion teaches the model where to look."
        case Reason.UNFAMILIAR:
            return f"It is unlike the {units([record])} that the model learned from."
        case Reason.NO_LABEL:
            return "Your label helps to fit the model to these images."


def _spread(rows: list[int], records: Sequence[Record]) -> list[int]:
    """Every group's first before any group's second: one video must not fill the queue."""
    seen = Counter[int]()
    rounds = {}
    for row in rows:
        rounds[row] = seen[records[row].cluster]
        seen[records[row].cluster] += 1
    return sorted(rows, key=rounds.__getitem__)
