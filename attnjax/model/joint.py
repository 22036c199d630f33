"""Joins what the image says with the clinical inputs. Attention never sees those."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any, Self

import numpy as np

from attnjax.data.columns.clinical import NUMBER, Column

_FARTHEST = 4  # Deviations. A slip of the keyboard must not decide a case.
_OUTLYING = 10  # Deviations: about where the limits of an evenly spread column lie.
_NO_LIMITS = (np.finfo(np.float32).min, np.finfo(np.float32).max)


@dataclass(frozen=True)
class Joint:
    """The mean of some regressions: one now, and one for each fold in release 2.

    Functions with an `xp` run in NumPy, or in JAX for ONNX.
    """

    columns: tuple[Column, ...]
    # Each is [regression, ...]: the slots' "centre" and "scale"; "slope", "bias" and "matrix"; the
    # last two again with "alone_" for the inputs alone; and the image's own "temperature".
    arrays: Mapping[str, np.ndarray]

    @property
    def slots(self) -> list[str]:
        return [slot for column in self.columns for slot in column.slots]

    def with_limits(self) -> Self:
        """Each number that has no limits gets them from its mean and deviation."""
        centre, scale = (
            dict(zip(self.slots, self.arrays[name].T, strict=True)) for name in ("centre", "scale")
        )

        def limited(column: Column) -> Column:
            if column.kind != NUMBER or column.limits or not scale[column.name].all():
                return column
            reach = _OUTLYING / scale[column.name]
            low, high = centre[column.name] - reach, centre[column.name] + reach
            return replace(column, limits=(float(low.min()), float(high.max())))

        return replace(self, columns=tuple(map(limited, self.columns)))

    def joined(self, probabilities: Any, values: Any, xp: ModuleType = np) -> Any:
        """[images, class]. An image with no value at all is judged alone."""
        # ONNX is given numbers, which no column has looked at.
        limits = [column.limits or _NO_LIMITS for column in self.columns for _ in column.slots]
        low, high = np.array(limits, np.float32).T
        values = xp.where((values < low[None]) | (values > high[None]), np.nan, values)
        logits = xp.log(probabilities + 1e-37)[None] * self.arrays["slope"][:, None, None]
        both = _mean_softmax(logits + self._evidence("", values, xp), xp)
        is_bare = xp.isnan(values).astype(np.float32).min(axis=1, keepdims=True) > 0
        return xp.where(is_bare, self.image_only(probabilities, xp), both)

    def image_only(self, probabilities: Any, xp: ModuleType = np) -> Any:
        logits = xp.log(probabilities + 1e-37)[None] / self.arrays["temperature"][:, None, None]
        return _mean_softmax(logits, xp)

    def inputs_only(self, values: np.ndarray) -> np.ndarray:
        return _mean_softmax(self._evidence("alone_", values, np), np)

    def without(self, name: str, values: np.ndarray) -> np.ndarray:
        """The values with one column at its mean."""
        own = [column.name == name for column in self.columns for _ in column.slots]
        return np.where(own, self.arrays["centre"].mean(axis=0), values)

    def _evidence(self, prefix: str, values: Any, xp: ModuleType) -> Any:
        centre, scale = (self.arrays[name][:, None] for name in ("centre", "scale"))
        inputs = standardised(values[None], centre, scale, xp)
        return inputs @ self.arrays[f"{prefix}matrix"] + self.arrays[f"{prefix}bias"][:, None]


def standardised(values: Any, centre: np.ndarray, scale: np.ndarray, xp: ModuleType = np) -> Any:
    """A missing value is filled with the mean."""
    return xp.where(xp.isnan(values), 0, xp.clip((values - centre) * scale, -_FARTHEST, _FARTHEST))


def _mean_softmax(logits: Any, xp: ModuleType) -> Any:
    powers = xp.exp(logits - logits.max(axis=-1, keepdims=True))
    return (powers / powers.sum(axis=-1, keepdims=True)).mean(axis=0)
