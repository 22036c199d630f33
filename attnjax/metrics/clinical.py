"""What journals ask of a risk score: its calibration line, and its net benefit."""

from typing import Any

import numpy as np
import scipy

from attnjax.metrics.classification import Metric

KEYS = ("calibration_slope", "calibration_intercept")
# A step that moves no logit further than this always raises the likelihood.
_SAFE_STEP = 1.75
_MOST_STEPS = 200
_CONVERGED = 1e-4  # After so small a step, the error is about its square.


def calibration_line(
    events: np.ndarray, risks: np.ndarray, weights: np.ndarray
) -> dict[str, Metric]:
    """Logistic regressions of the event on the risk's logit; for the intercept, at a slope of 1."""
    logits = scipy.special.logit(np.clip(risks, 1e-9, 1 - 1e-9))
    inputs = np.stack([np.ones_like(logits), logits])
    # Each is [side, resample]. With no case on a side, the least is inf and the greatest -inf.
    is_drawn = (weights > 0) & np.stack([events != 0, events == 0])[:, None]
    least = np.where(is_drawn, logits, np.inf).min(axis=2)
    greatest = np.where(is_drawn, logits, -np.inf).max(axis=2)
    slope, intercept = np.full((2, len(weights)), np.nan)
    if (overlap := (least < greatest[::-1]).all(axis=0)).any():
        slope[overlap] = _regressed(events, inputs, 0, weights[overlap])[:, 1]
    if (has_both := (least <= greatest).all(axis=0)).any():
        intercept[has_both] = _regressed(events, inputs[:1], logits, weights[has_both])[:, 0]
    return {
        KEYS[0]: Metric(slope, "the scores part the images perfectly, or not at all"),
        KEYS[1]: Metric(intercept, "the images are all findings, or all negative"),
    }


def net_benefit(events: np.ndarray, risks: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Vickers and Elkin's: true positives per image, less false ones at each threshold's odds."""
    acted = risks >= thresholds[:, None]
    true, false = ((acted & side).mean(axis=1) for side in (events, ~events))
    return true - false * thresholds / (1 - thresholds)


def _regressed(
    events: np.ndarray, inputs: np.ndarray, offsets: Any, weights: np.ndarray
) -> np.ndarray:
    """The [resample, input] coefficients by Newton's method, or NaN where they are too large."""
    products = (inputs[:, None] * inputs).reshape(-1, len(events))
    identity = np.eye(len(inputs))

    def fitted(weights: np.ndarray, start: np.ndarray) -> np.ndarray:
        found = np.tile(start, (len(weights), 1))
        moving = np.arange(len(weights))
        converged = np.zeros(len(weights), bool)
        for _ in range(_MOST_STEPS):
            risks = scipy.special.expit(found[moving] @ inputs + offsets)
            own = weights[moving]
            gradient = (own * (events - risks)) @ inputs.T
            hessian = ((own * risks * (1 - risks)) @ products.T).reshape(-1, *identity.shape)
            steps = np.linalg.solve(hessian + 1e-12 * identity, gradient[..., None])[..., 0]
            reach = abs(steps) @ abs(inputs).max(axis=1)
            found[moving] += steps / np.maximum(reach / _SAFE_STEP, 1)[:, None]
            converged[moving] = reach < _CONVERGED
            moving = np.flatnonzero(~converged)
            if not len(moving):
                break
        return np.where(converged[:, None], found, np.nan)

    # Each resample's line is near that of all of them, so its search starts there.
    (usual,) = fitted(weights.mean(axis=0)[None], np.zeros(len(inputs)))
    return fitted(weights, np.nan_to_num(usual))
