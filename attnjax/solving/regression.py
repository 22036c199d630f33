"""A penalised logistic regression on top of a model's own logits, which it stays near."""

import numpy as np

from attnjax.metrics import logistic

_BIAS_PENALTY = 0.5
_SLOPE_PENALTY = 4.0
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
    inputs = np.c_[np.ones(len(labels)), inputs]
    present = np.bincount(labels, minlength=classes) > 0
    # The present classes move only against each other, or together they could drown the rest.
    among = np.eye(classes) - np.outer(present, present) / present.sum()
    highest = np.tile(np.where(present, np.inf, 0), (inputs.shape[1], 1))
    lowest = -highest
    lowest[0, ~present] = -_MOST_FALL
    penalties = np.repeat([_BIAS_PENALTY, penalty], [classes, highest.size - classes])
    fitted = logistic.fit(
        logits[..., None],
        inputs,
        among,
        labels,
        np.ones(len(labels)),
        prior=np.r_[1, np.zeros(highest.size)],
        penalty=np.diag(np.r_[_SLOPE_PENALTY, penalties]),
        bounds=(np.append(slopes[0], lowest), np.append(slopes[1], highest)),
    )
    matrix = fitted[1:].reshape(-1, classes) @ among
    return float(fitted[0]), matrix[0], matrix[1:]
