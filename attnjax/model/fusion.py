"""Joins what the image says with the clinical inputs. Attention never sees those."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from attnjax.data.columns import clinical
from attnjax.decisions.calibration import softmax

IMAGE_ONLY = "image_only"
INPUTS_ONLY = "inputs_only"
FARTHEST = 4  # Deviations. A slip of the keyboard must not decide a case.


@dataclass(frozen=True)
class TabularFusion:
    """The mean of some regressions: one now, and one for each fold in release 2.

    `values` is [images, slot], with NaN for what is missing. `xp` is NumPy, or JAX for ONNX.
    """

    columns: tuple[clinical.Column, ...]
    # Each is [regression, ...]: the slots' "centre" and "scale"; "slope", "bias" and "matrix"; the
    # last two again with "alone_" for the inputs alone; and the image's own "temperature".
    arrays: Mapping[str, np.ndarray]
    farthest: float = FARTHEST

    @property
    def slots(self) -> list[str]:
        return [slot for column in self.columns for slot in column.slots]

    def usable(self, values: Any, xp: ModuleType = np) -> Any:
        return xp.where(clinical.out_of_range(self.columns, values), np.nan, values)

    def joined(self, probabilities: Any, values: Any, xp: ModuleType = np) -> Any:
        """[images, class]. An image with no value at all is judged alone."""
        logits = xp.log(probabilities + 1e-37)[None] * self.arrays["slope"][:, None, None]
        both = softmax(logits + self._evidence("", values, xp), xp).mean(axis=0)
        return xp.where(_is_bare(values, xp)[:, None], self.image_only(probabilities, xp), both)

    def image_only(self, probabilities: Any, xp: ModuleType = np) -> Any:
        logits = xp.log(probabilities + 1e-37)[None] / self.arrays["temperature"][:, None, None]
        return softmax(logits, xp).mean(axis=0)

    def inputs_only(self, values: np.ndarray) -> np.ndarray:
        return softmax(self._evidence("alone_", values, np)).mean(axis=0)

    def ablated(self, probabilities: np.ndarray, values: np.ndarray) -> dict[str, np.ndarray]:
        """The probabilities with all inputs left out, and with each in turn at its mean."""
        means = self.arrays["centre"].mean(axis=0)
        return {IMAGE_ONLY: self.image_only(probabilities)} | {
            name: self.joined(probabilities, np.where(own, means, values))
            for name, own in self._ablations.items()
        }

    def gaps(self, values: Any, xp: ModuleType = np) -> dict[str, Any]:
        """For each key of `ablated`, whether each image really lacks what that leaves out."""
        is_known = 1 - xp.isnan(values).astype(np.float32)
        return {IMAGE_ONLY: _is_bare(values, xp)} | {
            name: (is_known * own[None].astype(np.float32)).sum(axis=1) == 0
            for name, own in self._ablations.items()
            if own.any()
        }

    @property
    def _ablations(self) -> dict[str, np.ndarray]:
        """A mask of each column's slots."""
        owners = np.array([column.name for column in self.columns for _ in column.slots])
        return {f"without/{column.name}": owners == column.name for column in self.columns}

    def _evidence(self, prefix: str, values: Any, xp: ModuleType) -> Any:
        centre = self.arrays["centre"][:, None]
        scale = self.arrays["scale"][:, None]
        inputs = standardised(values[None], centre, scale, self.farthest, xp)
        return inputs @ self.arrays[f"{prefix}matrix"] + self.arrays[f"{prefix}bias"][:, None]


def standardised(
    values: Any, centre: np.ndarray, scale: np.ndarray, farthest: float, xp: ModuleType = np
) -> Any:
    """A missing value is filled with the mean."""
    return xp.where(xp.isnan(values), 0, xp.clip((values - centre) * scale, -farthest, farthest))


def _is_bare(values: Any, xp: ModuleType) -> Any:
    return xp.isnan(values).astype(np.float32).min(axis=1) > 0
