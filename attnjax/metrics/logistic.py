"""Multinomial logistic regression by Newton's method, for many weightings of the rows at once.

    logits = scores · slopes + inputs · matrix · mixing

The coefficients are the slopes, which all classes share, and then the matrix, row by row.
"""

import numpy as np
import scipy
from numpy.typing import ArrayLike

_CONVERGED = 1e-6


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
    most_steps: int = 200,
) -> tuple[np.ndarray, np.ndarray]:
    """The [weighting, coefficient] values c with the least cost, and whether each converged.

        cost = log loss + (c - prior) · penalty · (c - prior) / 2 - barrier · log(c)

    Args:
        scores: [row, class, slope].
        inputs: [row, input].
        mixing: [column, class]: what each column of the matrix adds to each class.
        labels: [row].
        weights: [weighting, row].
        prior: [coefficient]. The search starts here.
        penalty: [coefficient, coefficient].
        barrier: [coefficient]. Where it is not zero, it keeps the coefficient positive.
        bounds: The least and the greatest value of each coefficient.
        most_steps: No step moves a coefficient by more than 1.
    """
    design = _design(scores, inputs, mixing, labels)
    identity = np.eye(len(prior))
    fitted = np.tile(prior.astype(float), (len(weights), 1))
    steps = np.zeros_like(fitted)
    least = np.full(len(weights), np.inf)
    converged = np.zeros(len(weights), bool)
    for _ in range(most_steps):
        moving = np.flatnonzero(~converged)
        trial = np.clip(fitted[moving] + steps[moving], *bounds)
        cost, gradient, hessian = _log_loss(trial, weights[moving], *design)
        pull = (trial - prior) @ penalty
        guarded = np.where(barrier, np.maximum(trial, 1e-100), 1)
        cost += (pull * (trial - prior) / 2 - barrier * np.log(guarded)).sum(axis=1)
        gradient += pull - barrier / guarded
        hessian += penalty + identity * (barrier / guarded**2)[:, None]
        # A coefficient that presses against its bound stays there.
        is_free = np.where(gradient > 0, trial > bounds[0], trial < bounds[1])
        hessian = np.where(is_free[:, None] & is_free[..., None], hessian, identity)
        hessian += identity * (1e-30 + 1e-12 * np.abs(hessian))  # Never singular.
        newton = -np.linalg.solve(hessian, (gradient * is_free)[..., None])[..., 0]
        size = np.abs(newton).max(axis=1, keepdims=True)

        is_better = (cost <= least[moving] + 1e-9) & (guarded > 1e-100).all(axis=1)
        better = moving[is_better]
        fitted[better] = trial[is_better]
        least[better] = cost[is_better]
        converged[better] = size[is_better, 0] < _CONVERGED
        steps /= 2  # Where the step overshot.
        steps[better] = (newton / np.maximum(size, 1))[is_better]
        if converged.all():
            break
    return np.clip(fitted + steps * converged[:, None], *bounds), converged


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
    coefficients: np.ndarray,  # [weighting, coefficient]
    weights: np.ndarray,  # [weighting, row]
    features: np.ndarray,  # [class, feature, row]
    factors: np.ndarray,  # [class, feature, coefficient]: what each feature is multiplied by.
    truth: np.ndarray,  # [class, row]
) -> tuple[np.ndarray, ...]:
    """The loss of each weighting, with its gradient and its Hessian."""
    logits = coefficients @ factors.mT @ features  # [class, weighting, row]
    top = logits.max(axis=0, initial=0)
    odds = np.exp(logits - top)
    total = odds.sum(axis=0) + np.exp(-top)
    probabilities = odds / total
    loss = np.vecdot(weights, np.log(total) + top - np.einsum("kwr,kr->wr", logits, truth))
    errors = (probabilities - truth[:, None]) * weights
    gradient = (errors @ features.mT @ factors).sum(axis=0)

    # The Hessian is the covariance of the features over the classes, summed over the rows.
    shares = probabilities.swapaxes(0, 1)[:, :, None] * features
    weighted = shares * weights[:, None, None]
    within = (factors.mT @ (weighted @ features.mT) @ factors).sum(axis=1)
    flat = (len(weights), -1, weights.shape[1])
    between = weighted.reshape(flat) @ shares.reshape(flat).mT
    stacked = np.concatenate(factors)
    return loss, gradient, within - stacked.T @ between @ stacked
