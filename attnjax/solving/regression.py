"""A penalised logistic regression on top of a model's own logits, which it stays near."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

_BIAS_PENALTY, _SLOPE_PENALTY = 0.5, 4.0
_MOST_FALL = 1.0  # Of the logit of a class that the images lack, so that it stays predictable.


def regress(
    logits: np.ndarray,
    inputs: np.ndarray,
    labels: np.ndarray,
    penalty: float,
    slopes: tuple[float, float],
) -> tuple[float, np.ndarray, np.ndarray]:
    """The slope, [class] bias and [n, class] matrix of slope * logits + bias + inputs @ matrix."""
    classes = logits.shape[1]
    penalties = np.r_[_BIAS_PENALTY, np.full(inputs.shape[1], penalty)][:, None]
    inputs, truth = np.c_[np.ones(len(labels)), inputs], np.eye(classes)[labels]
    present = truth.any(axis=0)
    # The present classes move only against each other, or together they could drown the rest.
    among = np.eye(classes) - np.outer(present, present) / present.sum()

    def objective(values: np.ndarray) -> tuple[float, np.ndarray]:
        slope, weights = values[0], values[1:].reshape(-1, classes)
        found = log_softmax(slope * logits + inputs @ weights @ among, 1)
        errors = np.exp(found) - truth
        cost = _SLOPE_PENALTY * (slope - 1) ** 2 + (penalties * weights**2).sum()
        by_slope = (errors * logits).sum() + _SLOPE_PENALTY * (slope - 1)
        by_weights = inputs.T @ errors @ among + penalties * weights
        return cost / 2 - (truth * found).sum(), np.r_[by_slope, by_weights.ravel()]

    bounds = np.tile([-np.inf, np.inf], (inputs.shape[1], classes, 1))
    bounds[:, ~present] = 0
    bounds[0, ~present, 0] = -_MOST_FALL
    start = np.r_[1, np.zeros(inputs.shape[1] * classes)]
    values = minimize(objective, start, jac=True, bounds=[slopes, *bounds.reshape(-1, 2)]).x
    weights = values[1:].reshape(-1, classes) @ among
    return float(values[0]), weights[0], weights[1:]
