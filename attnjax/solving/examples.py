"""What the solver is given: arrays, with a row for each image."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple, Protocol

import numpy as np


class Examples(NamedTuple):
    """An exam's images are neighbours, and share its truth, group, folds, targets and inputs."""

    exams: np.ndarray  # Counted from 0, in the order of the rows.
    truth: np.ndarray  # The class indices.
    groups: np.ndarray  # Images that share a number are not independent.
    is_finding: np.ndarray
    is_marked: np.ndarray  # Whether a box or a mask guides the locator.
    folds: np.ndarray  # Counted from 0. A model may leave one out.
    inner_folds: np.ndarray  # Not by site. Each model holds these out of its own images.
    aspects: np.ndarray  # The originals' width over their height.
    sharpness: np.ndarray  # [images, 1]
    targets: tuple[np.ndarray, ...]  # Each further question's class indices, or -1 if unknown.
    inputs: np.ndarray  # [images, slot], with NaN for what is missing.
    are_grades: bool = False  # Whether the classes are in order.

    @property
    def firsts(self) -> np.ndarray:
        """The row of each exam's first image."""
        return np.unique(self.exams, return_index=True)[1]


class Pictures(Protocol):
    """Arrays that are too large to hold at once. Each is asked for by its image's row."""

    def patches(self, rows: Iterable[int]) -> Iterator[np.ndarray]:
        """[cells, cells, width] for each, as they are stored."""

    def image(self, row: int) -> np.ndarray:
        """uint8 [size, size, 3]."""


class Features(Pictures, Protocol):
    def zoomed(self, aims: Iterable[tuple[int, np.ndarray]]) -> Iterator[tuple[int, np.ndarray]]:
        """[regions, width], for each row with its [regions, axis, 2]."""

    def finding_masks(self, row: int) -> Mapping[int, np.ndarray]:
        """The same as `mask`, for each of several findings that has marks of its own there."""

    def mask(self, row: int) -> np.ndarray:
        """[size, size]: above 0 on the marked lesions."""

    def table(self, *shape: int) -> np.ndarray:
        """Zeros in float16, for the solver to fill."""
