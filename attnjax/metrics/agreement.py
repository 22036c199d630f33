"""How well measured diameters agree with the true ones, by Bland and Altman's method."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from attnjax.metrics.classification import Metric, mean, ratio

KEYS = ("diameter_bias", "diameter_lower_limit", "diameter_upper_limit")  # Each ends in its unit.
_FEWEST_PAIRS = 3


class Diameters(NamedTuple):
    """Arrays have an entry for each case, which is NaN unless its lesion was found."""

    found: np.ndarray
    true: np.ndarray
    unit: str


def diameters(sizes: Mapping[str, np.ndarray]) -> Diameters | None:
    """In millimetres if each lesion's pixels have a size. None if too few were found."""
    if not sizes:
        return None
    rows = sizes["diameter_px"] * sizes["true_px"] > 0
    has_mask = rows & np.isfinite(sizes["dice"])
    if has_mask.sum() >= _FEWEST_PAIRS:  # Masks are a better truth than boxes.
        rows = has_mask
    if rows.sum() < _FEWEST_PAIRS:
        return None
    unit = "mm" if np.isfinite(sizes["true_mm"][rows]).all() else "px"
    found, true = (np.where(rows, sizes[f"{key}_{unit}"], np.nan) for key in ("diameter", "true"))
    return Diameters(found, true, unit)


def limits(paired: Diameters, weights: np.ndarray) -> dict[str, Metric]:
    """The mean of the model's diameter less the true one, and that ± 1.96 standard deviations."""
    differences = (paired.found - paired.true).astype(float)
    count = weights @ np.isfinite(differences)
    bias = mean(differences, weights).values
    variance = np.maximum(mean(differences**2, weights).values - bias**2, 0)
    reach = 1.96 * np.sqrt(variance * ratio(count, count - 1))
    values = bias, bias - reach, bias + reach
    return {f"{key}_{paired.unit}": Metric(each) for key, each in zip(KEYS, values, strict=True)}
