"""What a question's answers can be."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Labels:
    classes: tuple[str, ...]
    negative_classes: tuple[str, ...] = ()  # Those that mean no finding.
    severe_classes: tuple[str, ...] = ()  # Those that must not be missed.
    severity: tuple[str, ...] = ()  # Those that the user ranked, the most severe last.

    def indices(self, names: Iterable[str]) -> np.ndarray:
        return np.array([self.classes.index(name) for name in names], int)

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

    def severe_score(self, probabilities: np.ndarray) -> np.ndarray:
        return probabilities[..., self.is_severe].sum(axis=-1)

    def suspicion(self, probabilities: np.ndarray) -> np.ndarray:
        return probabilities[..., self.is_suspect].sum(axis=-1)

    def finding_score(self, probabilities: np.ndarray) -> np.ndarray:
        """1 - P(negative classes)."""
        return probabilities[..., self.is_finding].sum(axis=-1)

    def likeliest_finding(self, probabilities: np.ndarray) -> str:
        return self.classes[np.where(self.is_finding, probabilities, -1).argmax()]

    def risk(
        self, truth: np.ndarray, probabilities: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """Each image's event and its probability: any finding, or else the last of two classes."""
        if self.negative_classes:
            return self.is_finding[truth], self.finding_score(probabilities)
        return (truth == 1, probabilities[:, 1]) if len(self.classes) == 2 else None
