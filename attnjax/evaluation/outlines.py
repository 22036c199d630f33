"""How well outlines overlap the marked lesions, and how well they measure them."""

from collections.abc import Mapping

import numpy as np

from attnjax.data.images import marks, pixel_size
from attnjax.data.records import Record
from attnjax.metrics import classification
from attnjax.metrics.classification import Metric
from attnjax.model import lesions

# Of one image, whatever its decision is. NaN where a measure does not apply.
KEYS = ("dice", "box_dice", "diameter_px", "diameter_mm", "true_px", "true_mm")
IN_SAMPLE = "outlines are scored only on images that the decoder never saw, such as the test split"


def measured(logits: np.ndarray, record: Record) -> dict[str, float]:
    """At the original's size. Where the truth is a box, its longer side is the true diameter."""
    grid = pixel_size.grid(record.path, (record.width, record.height), record.metadata)
    found = lesions.mask(logits, grid.size)
    values: dict[str, float | None] = dict.fromkeys(KEYS)
    values["diameter_px"], values["diameter_mm"] = lesions.diameter(found, grid)
    if record.is_outlined:
        values["dice"] = _dice(found, truth := marks.outlined(record, grid.size))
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


def metrics(sizes: Mapping[str, np.ndarray], weights: np.ndarray) -> dict[str, Metric]:
    """From `as_decided`, which is empty for images that the decoder learned from."""
    if not sizes:
        undefined = Metric(np.full(len(weights), np.nan), IN_SAMPLE)
        return dict.fromkeys(("dice", "box_dice", "diameter_error"), undefined)
    why = "no image has a mask or a drawn outline"
    why += ", so box_dice scores the boxes" * bool(np.isfinite(sizes["box_dice"]).any())
    truth = np.where(np.isfinite(sizes["dice"]), sizes["true_px"], np.nan)
    errors = classification.ratio(abs(sizes["diameter_px"] - truth), truth)
    return {
        "dice": classification.mean(sizes["dice"], weights, why),
        "box_dice": classification.mean(sizes["box_dice"], weights, "no image has only a box"),
        "diameter_error": classification.median(errors, weights, why),
    }


def _dice(found: np.ndarray, truth: np.ndarray) -> float:
    total = int(np.count_nonzero(found) + np.count_nonzero(truth))
    return 2 * np.count_nonzero(found & truth) / max(total, 1)
