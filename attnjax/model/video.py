"""Merges a video's suspicious frames into stretches to look at."""

import array
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from attnjax.decisions import rule
from attnjax.decisions.labels import Labels
from attnjax.decisions.rule import Decisions

_LONGEST_GAP = 4  # Frames that are not flagged, which one stretch may span.
_MOST_PICTURES = 50
_TIMELINE_POINTS = 1000


@dataclass(slots=True, kw_only=True)
class Stretch:
    """Neighbouring flagged frames. All but its start and its end are its most severe frame's."""

    score: float
    predicted: str
    frame: int
    time: float
    start_frame: int
    end_frame: int
    start_time: float
    end_time: float
    decision: str
    reason: str
    severity: int  # Higher for a more severe decision.
    severe_score: float | None

    @property
    def urgency(self) -> tuple[int, float]:
        return self.severity, self.severe_score or self.score


def is_flagged(labels: Labels, frame: Decisions) -> bool:
    """Whether it shows a finding, or a severe class is not ruled out in it."""
    if labels.negative_classes:
        return bool(frame.has_lesion)
    return bool(frame.not_ruled_out or labels.is_severe[frame.candidate])


class Review:
    """One video's stretches, gathered as it streams by. Only the most urgent keep a picture."""

    def __init__(self, name: str, labels: Labels) -> None:
        self.name = name
        self.error = ""
        self.duration = 0.0
        self.to_review = 0  # Frames.
        self.scores = array.array("d")  # Of any finding or, with no negative class, a severe one.
        self.pictures: dict[int, Any] = {}  # By a stretch's frame.
        self._labels = labels
        self._urgencies: dict[int, tuple[int, float]] = {}  # Of the frames that have a picture.
        self._stretches: list[Stretch] = []

    @property
    def stretches(self) -> list[Stretch]:
        """The most severe first, so that none hides under a surer but milder one."""
        return sorted(self._stretches, key=lambda stretch: stretch.urgency, reverse=True)

    def add(self, time: float, made: Decisions, draw: Callable[[], Any]) -> None:
        """The next frame. `draw` makes its pictures, and is called only if they may be shown."""
        labels = self._labels
        frame = len(self.scores)
        cells = rule.cells(labels, made)
        self.duration = time
        self.scores.append(cells.get("finding_score", cells["severe_score"] or 0))
        self.to_review += cells["decision"] == rule.REVIEW
        if not is_flagged(labels, made):
            return
        alone = Stretch(
            score=self.scores[-1],
            predicted=made.lesion_class(labels),
            frame=frame,
            time=time,
            start_frame=frame,
            end_frame=frame,
            start_time=time,
            end_time=time,
            decision=cells["decision"],
            reason=cells["reason"],
            severity=made.severity(labels),
            severe_score=cells["severe_score"],
        )
        last = self._stretches[-1] if self._stretches else None
        if last and frame - last.end_frame <= _LONGEST_GAP + 1:
            last.end_frame = frame
            last.end_time = time
            if alone.urgency <= last.urgency:
                return
            self._forget(self._stretches.pop().frame)
            alone.start_frame = last.start_frame
            alone.start_time = last.start_time
        self._stretches.append(alone)
        self._picture(alone, draw)

    def timeline(self) -> list[float]:
        """The highest score of each short span, so that one suspicious frame still shows."""
        parts = np.array_split(np.asarray(self.scores), min(len(self.scores), _TIMELINE_POINTS))
        return [float(part.max()) for part in parts]

    def _picture(self, stretch: Stretch, draw: Callable[[], Any]) -> None:
        if len(self.pictures) == _MOST_PICTURES:
            weakest = min(reversed(self._urgencies), key=self._urgencies.__getitem__)
            if stretch.urgency <= self._urgencies[weakest]:
                return
            self._forget(weakest)
        self.pictures[stretch.frame] = draw()
        self._urgencies[stretch.frame] = stretch.urgency

    def _forget(self, frame: int) -> None:
        self.pictures.pop(frame, None)
        self._urgencies.pop(frame, None)
