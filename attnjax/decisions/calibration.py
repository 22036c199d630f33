"""The temperature, which makes probabilities mean what they say."""

from types import ModuleType
from typing import Any

import numpy as np

from attnjax.decisions.held_out import Fitted

FEWEST_CASES = 30


def soften(probabilities: Any, temperature: float, offsets: Any = 0, xp: ModuleType = np) -> Any:
    """softmax((log(p) + offsets) / T). The temperature never changes the predicted class."""
    wide = probabilities.astype(np.float64 if xp is np else np.float32)
    return softmax((xp.log(xp.maximum(wide, 1e-37)) + offsets) / temperature, xp)


def softmax(logits: Any, xp: ModuleType = np) -> Any:
    # Rounded, so that it has no gradient: under jit, that of a maximum can be 0 / 0.
    shift = xp.ceil(logits.max(axis=-1, keepdims=True))
    powers = xp.exp(logits - shift)
    return powers / powers.sum(axis=-1, keepdims=True)


def fit_temperature(truth: np.ndarray, probabilities: np.ndarray) -> Fitted:
    """The temperature from 0.25 to 10 with the least cross entropy."""
    from scipy.optimize import minimize_scalar

    if len(truth) < FEWEST_CASES or len(set(truth)) < 2:
        return Fitted(1.0, f"not fitted: it needs {FEWEST_CASES} validation images, of two classes")
    if (probabilities.argmax(axis=1) == truth).all():
        return Fitted(1.0, "not fitted: with no validation error, it would only inflate confidence")

    def loss(temperature: float) -> float:
        right = soften(probabilities, temperature)[np.arange(len(truth)), truth]
        return -np.log(right).mean()

    return Fitted(float(minimize_scalar(loss, bounds=(0.25, 10), method="bounded").x))
