"""Multinomial logistic regression by Newton's method.

    logits = scores · slopes + inputs · matrix · mixing

The coefficients are the slopes, which all classes share, and then the matrix, row by row.
"""

import numpy as np
import scipy
from numpy.typing import ArrayLike

_CONVERGED = 1e-6
_MOST_STEPS = 200  # No step moves a coefficient by more than 1.


def fit(
    scores: np.ndarray,
    inputs: np.ndarray,
    mixing: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    *,
    prior: np.ndarray,
    penalty: np.ndarray,
    barrier: ArrayLike = 0,
    bounds: tuple[ArrayLike, ArrayLike] = (-np.inf, np.inf),
) -> np.ndarray:
    """The coefficients c with the least cost.

        cost = log loss + (c - prior) · penalty · (c - prior) / 2 - barrier · log(c)

    Args:
        scores: [row, class, slope].
        inputs: [row, input].
        mixing: [column, class]: what each column of the matrix adds to each class.
        labels: [row].
        weights: [row].
        prior: [coefficient]. The search starts here.
        penalty: [coefficient, coefficient].
        barrier: [coefficient]. Where it is not zero, it keeps the coefficient positive.
        bounds: The least and the greatest value of each coefficient.
    """
    design = _design(scores, inputs, mixing, labels)
    identity = np.eye(len(prior))
    fitted = prior.astype(float)
    step = np.zeros_like(fitted)
    least = np.inf
    for _ in range(_MOST_STEPS):
        trial = np.clip(fitted + step, *bounds)
        cost, gradient, hessian = _log_loss(trial, weights, *design)
        pull = (trial - prior) @ penalty
        guarded = np.where(barrier, np.maximum(trial, 1e-100), 1)
        cost += (pull * (trial - prior) / 2 - barrier * np.log(guarded)).sum()
        if not (cost <= least + 1e-9 and (guarded > 1e-100).all()):  # It overshot.
            step /= 2
            continue
        fitted = trial
        least = cost
        gradient += pull - barrier / guarded
        hessian += penalty + np.diag(barrier / guarded**2)
        # A coefficient that presses against its bound stays there.
        is_free = np.where(gradient > 0, trial > bounds[0], trial < bounds[1])
        hessian = np.where(np.outer(is_free, is_free), hessian, identity)
        hessian += identity * (1e-30 + 1e-12 * np.abs(hessian))  # Never singular.
        newton = -np.linalg.solve(hessian, gradient * is_free)
        size = np.abs(newton).max()
        step = newton / max(size, 1)
        if size < _CONVERGED:
            return np.clip(fitted + step, *bounds)
    return fitted


def _design(
    scores: np.ndarray, inputs: np.ndarray, mixing: np.ndarray, labels: np.ndarray
) -> tuple[np.ndarray, ...]:
    """The arrays of `_log_loss`. Logits are relative to the first class, which is then left out."""
    _, classes, slopes = scores.shape
    features = [np.c_[scores[:, k] - scores[:, 0], inputs].T for k in range(1, classes)]
    factors = [
        scipy.linalg.block_diag(np.eye(slopes), np.kron(np.eye(inputs.shape[1]), column))
        for column in mixing.T[1:] - mixing.T[0]
    ]
    return np.array(features, float, order="C"), np.array(factors), np.eye(classes)[1:, labels]


def _log_loss(
    coefficients: np.ndarray,  # [coefficient]
    weights: np.ndarray,  # [row]
    features: np.ndarray,  # [class, feature, row]
    factors: np.ndarray,  # [class, feature, coefficient]: what each feature is multiplied by.
    truth: np.ndarray,  # [class, row]
) -> tuple[float, np.ndarray, np.ndarray]:
    """The loss, with its gradient and its Hessian."""
    logits = np.einsum("kf,kfr->kr", factors @ coefficients, features)
    top = logits.max(axis=0, initial=0)
    odds = np.exp(logits - top)
    total = odds.sum(axis=0) + np.exp(-top)
    probabilities = odds / total
    loss = weights @ (np.log(total) + top - (logits * truth).sum(axis=0))
    errors = (probabilities - truth) * weights
    gradient = (errors[:, None] @ features.mT @ factors).sum(axis=(0, 1))

    # The Hessian is the covariance of the features over the classes, summed over the rows.
    shares = probabilities[:, None] * features
    weighted = shares * weights
    within = (factors.mT @ (weighted @ features.mT) @ factors).sum(axis=0)
    between = weighted.reshape(-1, len(weights)) @ shares.reshape(-1, len(weights)).T
    stacked = np.concatenate(factors)
    return loss, gradient, within - stacked.T @ between @ stacked
