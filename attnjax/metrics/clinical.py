"""What journals ask of a risk score: its calibration line, and its net benefit."""

import numpy as np
import scipy

from attnjax.metrics import logistic
from attnjax.metrics.classification import Metric

KEYS = ("calibration_slope", "calibration_intercept")
_BLOCK = 30_000  # Weights at a time, so that the work stays in the CPU's cache.
_MOST_STEPS = 25  # A slope that is still rising then has no finite value.


def calibration_line(
    events: np.ndarray, risks: np.ndarray, weights: np.ndarray
) -> dict[str, Metric]:
    """Logistic regressions of the event on the risk's logit; for the intercept, at a slope of 1."""
    logits = scipy.special.logit(np.clip(risks, 1e-9, 1 - 1e-9))
    blocks = np.array_split(weights, min(len(weights), 1 + weights.size // _BLOCK))

    def lines(slope: float | None) -> np.ndarray:
        # Each resample's line is near that of all of them, so its search starts there.
        first = np.array([slope or 0, 0])
        (usual,) = _line(events, logits, weights.mean(axis=0)[None], first, slope).T
        start = first if np.isnan(usual).any() else usual
        return np.hstack([_line(events, logits, block, start, slope) for block in blocks])

    slope = lines(None)[0]
    intercept = lines(1)[1]
    if np.ptp(logits) == 0:
        slope[:] = np.nan
    return {
        KEYS[0]: Metric(slope, "the scores part the images perfectly, or not at all"),
        KEYS[1]: Metric(intercept, "the images are all findings, or all negative"),
    }


def net_benefit(events: np.ndarray, risks: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Vickers and Elkin's: true positives per image, less false ones at each threshold's odds."""
    acted = risks >= thresholds[:, None]
    true, false = ((acted & side).mean(axis=1) for side in (events, ~events))
    return true - false * thresholds / (1 - thresholds)


def _line(
    events: np.ndarray,
    logits: np.ndarray,
    weights: np.ndarray,
    start: np.ndarray,
    slope: float | None,
) -> np.ndarray:
    """The slopes and the intercepts, or NaN where there are none. A given slope stays fixed."""
    slack = np.array([0 if slope else np.inf, np.inf])
    fitted, converged = logistic.fit(
        np.outer(logits, [0, 1])[..., None],
        np.ones((len(logits), 1)),
        np.array([[0, 1]]),
        events.astype(int),
        weights,
        prior=start,
        penalty=np.zeros((2, 2)),
        bounds=(start - slack, start + slack),
        most_steps=_MOST_STEPS,
    )
    return np.where(converged, fitted.T, np.nan)
