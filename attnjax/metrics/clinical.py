"""What journals ask of a risk score: its calibration line, and its net benefit."""

import numpy as np
import scipy

from attnjax.metrics.classification import Metric

KEYS = ("calibration_slope", "calibration_intercept")
_MOST_STEPS = 25
_CONVERGED = 1e-6


def calibration_line(
    events: np.ndarray, risks: np.ndarray, weights: np.ndarray
) -> dict[str, Metric]:
    """Logistic regressions of the event on the risk's logit; for the intercept, at a slope of 1."""
    logits = scipy.special.logit(np.clip(risks, 1e-9, 1 - 1e-9))
    ones = np.ones_like(logits)
    slope = _regress(np.stack([logits, ones], axis=1), 0 * logits, events, weights)
    intercept = _regress(ones[:, None], logits, events, weights)
    return {
        KEYS[0]: Metric(slope, "the scores part the images perfectly, or not at all"),
        KEYS[1]: Metric(intercept, "the images are all findings, or all negative"),
    }


def net_benefit(events: np.ndarray, risks: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Vickers and Elkin's: true positives per image, less false ones at each threshold's odds."""
    acted = risks >= thresholds[:, None]
    true, false = ((acted & side).mean(axis=1) for side in (events, ~events))
    return true - false * thresholds / (1 - thresholds)


def _regress(
    inputs: np.ndarray, offset: np.ndarray, events: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Each weighting's first coefficient, by Newton's method; NaN where that finds none."""
    width = inputs.shape[1]
    products = np.einsum("ni,nj->nij", inputs, inputs).reshape(len(inputs), -1)
    fitted, moving = np.zeros((len(weights), width)), np.arange(len(weights))
    for _ in range(_MOST_STEPS):
        own, p = weights[moving], scipy.special.expit(fitted[moving] @ inputs.T + offset)
        curvature = (own * p * (1 - p) @ products).reshape(-1, width, width)
        gradient = own * (events - p) @ inputs
        curvature += np.eye(width) * (1e-30 + 1e-12 * curvature)  # Never singular.
        step = np.linalg.solve(curvature, gradient[..., None])[..., 0]
        size = np.abs(step).max(axis=1)
        fitted[moving] += step / np.maximum(size, 1)[:, None]  # Far off, a whole step overshoots.
        if not len(moving := moving[size > _CONVERGED]):
            break
    fitted[moving] = np.nan
    is_flat = width > 1 and np.ptp(inputs[:, 0]) == 0
    return fitted[:, 0] + (np.nan if is_flat else 0)
