"""What a question's answers can be."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any, Literal

import numpy as np

from attnjax.data import findings

UNKNOWN = -1  # In place of a class's index, or of whether a finding is there.


@dataclass(frozen=True)
class Labels:
    """There are four kinds of question.

    - `classes`: each case has one of them.
    - `grades`: the same, and they are in order, from the mildest.
    - `findings`: a case has any number of them, or else the one negative class. Each finding has
      a probability of its own, so these do not add up to 1.
    - `presence`: whether one of those findings is there.
    """

    classes: tuple[str, ...]
    negative_classes: tuple[str, ...] = ()  # Those that mean no finding.
    severe_classes: tuple[str, ...] = ()  # Those that must not be missed.
    severity: tuple[str, ...] = ()  # Those that the user ranked, the most severe last.
    kind: Literal["classes", "grades", "findings", "presence"] = "classes"

    def knows(self, label: str) -> bool:
        named = findings.named(label)
        return label in self.classes or bool(named and named <= set(self.findings))

    def answers(self, names: Iterable[str]) -> np.ndarray:
        """Each label's class index or, for several findings, its [finding] of 1, 0 or `UNKNOWN`."""
        if not self.findings:
            return np.array([self.classes.index(name) for name in names], int)
        places = {name: place for place, name in enumerate(self.findings)}
        names = list(names)
        found = np.zeros((len(names), len(places)), int)
        for row, label in zip(found, names, strict=True):
            if label not in self.negative_classes:
                row[[places[name] for name in findings.present(label)]] = 1
                row[[places[name] for name in findings.unknown(label)]] = UNKNOWN
        return found

    def leading(self, answers: np.ndarray) -> np.ndarray:
        """One class index for each case. Of several findings, the most severe stands for it."""
        if not self.findings:
            return answers
        is_there = self.by_class(answers == 1) + ~self.is_finding
        return (is_there * (self.ranks + 1)).argmax(axis=1)

    def indices(self, names: Iterable[str]) -> np.ndarray:
        return self.leading(self.answers(names))

    @property
    def is_finding(self) -> np.ndarray:
        return np.array([name not in self.negative_classes for name in self.classes])

    @property
    def is_severe(self) -> np.ndarray:
        return np.array([name in self.severe_classes for name in self.classes])

    @property
    def is_suspect(self) -> np.ndarray:
        """The severe classes or, with none, the findings."""
        return self.is_severe if self.severe_classes else self.is_finding

    @property
    def can_clear(self) -> bool:
        """Whether some class is known to be less suspect than another."""
        return bool(self.severe_classes or self.negative_classes)

    @property
    def ranks(self) -> np.ndarray:
        """Higher for a more severe class. Those that nothing tells apart are level."""
        stated = [self.severity.index(c) + 1 if c in self.severity else 0 for c in self.classes]
        return (len(self.classes) + 1) * (1 * self.is_finding + self.is_severe) + stated

    def worst(self, truth: np.ndarray) -> int:
        """The most severe of some class indices, and of equally severe ones the commonest."""
        ranks = self.ranks
        return int(max(set(truth), key=lambda k: (ranks[k], (truth == k).sum(), -k)))

    def of_patient(self, names: Sequence[str]) -> str:
        """From the labels of their images."""
        if self.findings:
            return findings.united(names, *self.negative_classes)
        return self.classes[self.worst(self.indices(names))]

    def predicted(self, probabilities: Any) -> Any:
        """The likeliest class's index, or the median grade's. In NumPy or in JAX."""
        if self.kind != "grades":
            return probabilities.argmax(axis=-1)
        count = len(self.classes)
        up_to = probabilities @ np.triu(np.ones((count, count - 1), np.float32))
        return (up_to < 0.5).astype(np.int32).sum(axis=-1)

    def severe_score(self, probabilities: np.ndarray) -> np.ndarray:
        return self._of_any(probabilities[..., self.is_severe])

    def suspicion(self, probabilities: np.ndarray) -> np.ndarray:
        return self._of_any(probabilities[..., self.is_suspect])

    def finding_score(self, probabilities: np.ndarray) -> np.ndarray:
        """1 - P(negative classes)."""
        return self._of_any(probabilities[..., self.is_finding])

    def _of_any(self, probabilities: np.ndarray) -> np.ndarray:
        """Classes exclude each other, and findings are taken to be independent."""
        if self.findings:
            return 1 - (1 - probabilities).prod(axis=-1)
        return probabilities.sum(axis=-1)

    # Grades

    @property
    def grade_values(self) -> np.ndarray:
        """The grades' own numbers if they are whole numbers, and else their places from 0."""
        are_numbers = all(name.removeprefix("-").isdecimal() for name in self.classes)
        return np.array(self.classes, int) if are_numbers else np.arange(len(self.classes))

    def with_one_peak(self, probabilities: Any, xp: ModuleType = np) -> Any:
        """[cases, class]. No grade stays less likely than both a milder and a more severe one."""
        if self.kind != "grades":
            return probabilities
        up_to = np.tril(np.ones((len(self.classes),) * 2, np.float32))
        sides = ((probabilities[:, None] * side[None]).max(axis=2) for side in (up_to, up_to.T))
        filled = xp.minimum(*sides)
        return filled / filled.sum(axis=1, keepdims=True)

    # Several findings

    @property
    def findings(self) -> tuple[str, ...]:
        """Empty unless a case can have several."""
        if self.kind != "findings":
            return ()
        return tuple(name for name in self.classes if name not in self.negative_classes)

    @property
    def scored_classes(self) -> tuple[str, ...]:
        """Those that have a recall and an AUC of their own."""
        return self.findings or self.classes

    def of_finding(self, name: str) -> "Labels":
        severe = ("yes",) if name in self.severe_classes else ()
        return Labels(("no", "yes"), ("no",), severe, kind="presence")

    def by_class(self, of_findings: Any) -> Any:
        """[cases, class] from [cases, finding], with zeros for the negative class."""
        return of_findings @ np.eye(len(self.classes), dtype=np.float32)[self.is_finding]
