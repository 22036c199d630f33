"""The questions of yes and no for which a paper gives a sensitivity, a ROC curve and a risk."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from attnjax.decisions.labels import Labels
from attnjax.errors import listed


class Event(NamedTuple):
    name: str
    having: str  # It follows a noun, as in "images labelled malignant".
    holds: np.ndarray  # For each class, whether its cases have it.
    risk: Callable[[np.ndarray], np.ndarray]  # From [cases, class] probabilities.
    prefix: str = ""  # Of the keys of its calibration in metrics.json.

    @property
    def heading(self) -> str:
        return self.having[0].upper() + self.having[1:]


def severe(labels: Labels) -> Event | None:
    if not labels.severe_classes:
        return None
    name = "grade " * (labels.kind == "grades") + listed(labels.severe_classes, "or")
    having = {"grades": "of", "findings": "with"}.get(labels.kind, "labelled")
    return Event(name, f"{having} {name}", labels.is_severe, labels.severe_score, "severe/")


def detected(labels: Labels) -> Event | None:
    """What the keys with no prefix are about, such as `sensitivity` and `calibration_slope`."""
    if labels.negative_classes:
        return Event("any finding", "with a finding", labels.is_finding, labels.finding_score)
    if labels.severe_classes or len(labels.classes) > 2:
        return severe(labels)
    name = labels.classes[1]
    return Event(name, f"labelled {name}", np.array([False, True]), lambda each: each[:, 1])


def foremost(labels: Labels) -> Event | None:
    """What matters most to a patient."""
    return severe(labels) or detected(labels)


def ruled_out(labels: Labels) -> Event | None:
    """`foremost`, if one threshold decides it. Several findings have one each."""
    has_threshold = labels.severe_classes or (labels.negative_classes and not labels.findings)
    return foremost(labels) if has_threshold else None


def calibrated(labels: Labels) -> Event | None:
    """The one whose predicted and observed risks a report draws."""
    return ruled_out(labels) if labels.findings else foremost(labels)
