"""Merges a video's suspicious frames into findings."""

import array
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from attnjax.decisions.rule import REVIEW

_LONGEST_GAP = 4  # Frames below the threshold that one finding may span.
_MOST_PICTURES = 50
_TIMELINE_POINTS = 1000


@dataclass(slots=True, kw_only=True)
class Finding:
    """A stretch of suspicious frames. All but its start and its end are its best frame's."""

    score: float
    predicted: str
    frame: int
    time: float
    start_frame: int
    end_frame: int
    start_time: float
    end_time: float
    decision: str = ""
    severity: int = 0  # Higher for a more severe class.


class Review:
    """One video's findings, gathered as it streams by. Only the best ones keep a picture."""

    def __init__(self, name: str, threshold: float) -> None:
        self.name, self.error, self.duration = name, "", 0.0
        self.to_review = 0  # Frames.
        self.scores = array.array("d")
        self.pictures: dict[int, Any] = {}  # By the best frame of a finding.
        self._threshold = threshold
        self._merits: dict[int, tuple[int, float]] = {}  # Of the frames that have a picture.
        self._findings: list[Finding] = []

    @property
    def findings(self) -> list[Finding]:
        """The most severe first, so that none hides under a surer but milder one."""
        return sorted(self._findings, key=lambda finding: (-finding.severity, -finding.score))

    def add(
        self,
        time: float,
        score: float,
        predicted: str,
        decision: str,
        draw: Callable[[], Any],
        severity: int = 0,
    ) -> None:
        """The next frame. `draw` makes its pictures, and is called only if they may be shown."""
        frame, self.duration = len(self.scores), time
        self.scores.append(score)
        self.to_review += decision == REVIEW
        if score < self._threshold:
            return
        if not self._findings or frame - self._findings[-1].end_frame > _LONGEST_GAP + 1:
            self._findings.append(
                Finding(
                    score=-1,
                    predicted="",
                    frame=frame,
                    time=time,
                    start_frame=frame,
                    end_frame=frame,
                    start_time=time,
                    end_time=time,
                )
            )
        current = self._findings[-1]
        current.end_frame, current.end_time = frame, time
        if (merit := (severity, score)) > (current.severity, current.score):
            self._forget(current.frame)
            current.severity, current.score, current.frame, current.time = *merit, frame, time
            current.predicted, current.decision = predicted, decision
            if len(self.pictures) == _MOST_PICTURES:
                weakest = min(reversed(self._merits), key=self._merits.__getitem__)
                if merit <= self._merits[weakest]:
                    return
                self._forget(weakest)
            self.pictures[frame], self._merits[frame] = draw(), merit

    def _forget(self, frame: int) -> None:
        self.pictures.pop(frame, None)
        self._merits.pop(frame, None)

    def timeline(self) -> list[float]:
        """The highest score of each stretch, so that one suspicious frame still shows."""
        parts = np.array_split(np.asarray(self.scores), min(len(self.scores), _TIMELINE_POINTS))
        return [float(part.max()) for part in parts]
