"""How well outlines overlap the marked lesions, and how well they measure them."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from attnjax.data.images import marks, pixel_size
from attnjax.data.records import Record
from attnjax.evaluation.disclosure import Partition
from attnjax.evaluation.results import SizeBand
from attnjax.metrics import agreement, classification, small_samples
from attnjax.metrics.classification import Metric
from attnjax.metrics.intervals import Estimate
from attnjax.model import lesions

# Of one image, whatever its decision is. NaN where a measure does not apply.
KEYS = (
    "dice",
    "box_dice",
    "diameter_px",
    "diameter_mm",
    "true_px",
    "true_mm",
    "true_at_detector",
    "area",
    "overlap",
    "true_area",
)
IN_SAMPLE = "outlines are scored only on images that the decoder never saw, such as the test split"


def measured(logits: np.ndarray, record: Record) -> dict[str, float]:
    """At the original's size. Where the truth is a box, its longer side is the true diameter."""
    grid = pixel_size.of_record(record)
    found = lesions.mask(logits, grid.size)
    values: dict[str, Any] = dict.fromkeys(KEYS)
    values["diameter_px"], values["diameter_mm"] = lesions.diameter(found, grid)
    values["true_at_detector"] = grid.is_at_detector
    values["area"] = np.count_nonzero(found)
    if record.is_outlined:
        truth = marks.outlined(record, grid.size)
        values["dice"] = _dice(found, truth)
        values["overlap"] = np.count_nonzero(found & truth)
        values["true_area"] = np.count_nonzero(truth)
        values["true_px"], values["true_mm"] = lesions.diameter(truth, grid)
    elif record.boxes:
        values["box_dice"] = _dice(lesions.boxes(found), marks.boxed(record, grid.size))
        extents = np.diff(np.reshape(record.boxes, (-1, 2, 2)), axis=1)[:, 0]
        sides = extents * grid.size / (record.width, record.height)
        values["true_px"] = sides.max()
        values["true_mm"] = (sides * grid.pixel_mm).max() if grid.pixel_mm else None
    return {key: np.nan if value is None else value for key, value in values.items()}


def as_decided(sizes: Mapping[str, np.ndarray], has_finding: np.ndarray) -> dict[str, np.ndarray]:
    """An image that is decided to have no finding gets no outline, so its lesion scores 0."""
    return {k: v if k.startswith("true") else v * has_finding for k, v in sizes.items()}


def of_exam(images: Mapping[str, np.ndarray]) -> dict[str, float]:
    """From `as_decided` of its images. Dice is over the whole volume, and a size is the largest."""
    if not images:
        return {}
    found = {key: np.fmax.reduce(values) for key, values in images.items()}
    if np.isfinite(images["dice"]).any():
        total = images["area"].sum() + np.nansum(images["true_area"])
        found["dice"] = 2 * np.nansum(images["overlap"]) / max(total, 1)
    if np.isfinite(images["box_dice"]).any():
        found["box_dice"] = np.nanmean(images["box_dice"])
    return found


def metrics(sizes: Mapping[str, np.ndarray], weights: np.ndarray) -> dict[str, Metric]:
    """From `as_decided`, which is empty for images that the decoder learned from."""
    if not sizes:
        undefined = Metric(np.full(len(weights), np.nan), IN_SAMPLE)
        return dict.fromkeys(("dice", "box_dice", "diameter_error"), undefined)
    why = "no image has a mask or a drawn outline"
    why += ", so box_dice scores the boxes" * bool(np.isfinite(sizes["box_dice"]).any())
    truth = np.where(np.isfinite(sizes["dice"]), sizes["true_px"], np.nan)
    errors = classification.ratio(abs(sizes["diameter_px"] - truth), truth)
    paired = agreement.diameters(sizes)
    return {
        "dice": classification.mean(sizes["dice"], weights, why),
        "box_dice": classification.mean(sizes["box_dice"], weights, "no image has only a box"),
        "diameter_error": classification.median(errors, weights, why),
        **(agreement.limits(paired, weights) if paired else {}),
    }


def by_size(
    sizes: Mapping[str, np.ndarray],
    groups: np.ndarray,
    severe: np.ndarray,
    cleared: np.ndarray,
    named: np.ndarray,
    coarsened: Callable[[Partition], Partition],
) -> list[SizeBand]:
    """How the severe lesions fare: up to 10 mm, to 20 and beyond, or else by thirds in pixels."""
    if not sizes:
        return []
    rows = severe & np.isfinite(sizes["true_px"])
    if not rows.any():
        return []
    unit = "mm" if np.isfinite(sizes["true_mm"][rows]).mean() > 0.5 else "px"
    lengths = sizes[f"true_{unit}"]
    low, high = (10, 20) if unit == "mm" else np.quantile(lengths[rows], [1 / 3, 2 / 3]).round()
    words = pixel_size.unit_in_words(unit, sizes["true_at_detector"][rows])
    bands = {
        f"Up to {low:g} {words}": lengths <= low,
        f"Over {low:g}, to {high:g} {words}": (low < lengths) & (lengths <= high),
        f"Over {high:g} {words}": lengths > high,
        "Unknown": np.isnan(lengths),
    }

    def measured(band: str, inside: np.ndarray) -> SizeBand:
        found = (~cleared[inside]).astype(float)
        low, high = small_samples.proportion(found, groups[inside])
        sensitivity = Estimate(value=float(found.mean()), low=low, high=high)
        return SizeBand(band, len(found), int(found.sum()), int(named[inside].sum()), sensitivity)

    shown = coarsened({band: each & severe for band, each in bands.items()})
    return [measured(band, inside) for band, inside in shown.items()]


def _dice(found: np.ndarray, truth: np.ndarray) -> float:
    total = int(np.count_nonzero(found) + np.count_nonzero(truth))
    return 2 * np.count_nonzero(found & truth) / max(total, 1)
