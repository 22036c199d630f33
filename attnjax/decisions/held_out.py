"""The scores that a policy is fitted on, and how to resample them by groups."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from attnjax.decisions.labels import Labels

_FOLDS = 5


class Fitted(NamedTuple):
    value: float
    reason: str = ""  # Why it is not simply what the held-out scores show to be best.


@dataclass(frozen=True)
class HeldOut:
    """Probabilities from a model that never saw these cases. Arrays have a row for each."""

    labels: Labels
    truth: np.ndarray
    probabilities: np.ndarray
    groups: np.ndarray  # Cases that share a number are not independent.
    unit: str = "images"  # What a case is, for messages.

    def __len__(self) -> int:
        return len(self.truth)

    def rows(self, chosen: np.ndarray) -> Self:
        return dataclasses.replace(
            self,
            truth=self.truth[chosen],
            probabilities=self.probabilities[chosen],
            groups=self.groups[chosen],
        )


def folds(truth: np.ndarray, groups: np.ndarray) -> Iterator[np.ndarray]:
    """Masks of held-out cases. Whole groups are dealt in turn, class by class."""
    _, first, members = np.unique(groups, return_index=True, return_inverse=True)
    turns = np.argsort(np.lexsort((-np.bincount(members), truth[first]))) % _FOLDS
    return (turns[members] == fold for fold in np.unique(turns))


def is_clear_gain(gains: np.ndarray, groups: np.ndarray, evidence: float) -> bool:
    """Whether the cases' gains sum to more than `evidence` standard errors, going by groups."""
    members = np.unique(groups, return_inverse=True)[1]
    by_group = np.bincount(members, gains - gains.mean())
    return bool(gains.sum() > evidence * np.linalg.norm(by_group))
