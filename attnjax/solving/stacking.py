"""Joins the ridge regressions into one classifier, by their held-out predictions."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import special

from attnjax.nn.descriptors import TRAVELLING
from attnjax.nn.solved import Head
from attnjax.ops.arrays import matmul
from attnjax.solving import ridge

# Penalties, beside a loss in which each group counts once. So few groups leave the weights equal.
_PULL_TO_EQUAL, _PULL_TO_USUAL, _PULL_ON_BIASES = 2.0, 0.02, 0.1
_USUAL_TOTAL = 5.0  # It turns scores between 0 and 1 into logits.
_BARRIER = 0.01  # Keeps each weight above zero.
_NEWTON_STEPS = 25
_ROUNDING = 1024  # Of the rows. Compiling takes a hundred times as long as running.
_LARGEST_WEIGHT_RATIO = 10


def fit_head(
    described: Mapping[str, np.ndarray],
    rows: np.ndarray,
    labels: np.ndarray,
    groups: np.ndarray,
    classes: int,
    *,
    balanced: bool = False,
) -> tuple[Head, np.ndarray]:
    """The head, and its [rows, class] probabilities at home with each row's group held out."""
    truth = np.eye(classes, dtype=np.float32)[labels]
    names = sorted(described)
    # Five hundred frames of one video are more than one case, but far fewer than five hundred.
    votes = 1 / np.bincount(groups)[groups]
    fits = [ridge.fit(described[name], rows, truth, np.sqrt(votes), groups) for name in names]
    scores = np.stack([each.held_out for each in fits], axis=-1)
    # Nothing can predict a class without its only group, and the stack would learn to deny it.
    is_alone = np.array([len(set(groups[labels == k])) == 1 for k in range(classes)])[labels]
    for place, (name, each) in enumerate(zip(names, fits, strict=True)):
        scores[is_alone, :, place] = described[name][rows[is_alone]] @ each.kernel + each.bias
    if balanced:
        shares = votes @ truth
        rarity = np.minimum(shares.max() / shares[labels], _LARGEST_WEIGHT_RATIO)
        votes = votes * rarity / np.average(rarity, weights=votes)
    used = np.array([[True] * len(names), [name in TRAVELLING for name in names]])
    batch = [ridge.padded(each, _ROUNDING) for each in (scores, truth, votes.astype(np.float32))]
    weights, offsets = map(np.stack, zip(*(stack(*batch, each) for each in used), strict=True))
    kernels = {name: each.kernel for name, each in zip(names, fits, strict=True)}
    head = Head(kernels, np.stack([each.bias for each in fits]), weights, offsets)
    return head, special.softmax(scores @ weights[0] + offsets[0], axis=1)


@jax.jit
def stack(scores: Array, truth: Array, votes: Array, used: Array) -> tuple[Array, Array]:
    """The positive weights and class biases with the least log loss, by Newton's method.

    Args:
        scores: [rows, class, regression], held out.
        truth: [rows, class], one-hot.
        votes: [rows]: how much each counts.
        used: [regression]: the others get a weight of zero.
    """
    count, usual = scores.shape[2], _USUAL_TOTAL / used.sum()

    def objective(values: Array) -> Array:
        weights, biases = values[:count], values[count:]
        logits = matmul(scores, weights * used) + biases[None]
        loss = -matmul(votes, (truth * jax.nn.log_softmax(logits)).sum(axis=1))
        unequal = used * (weights - weights.mean(where=used))
        pull = _PULL_TO_EQUAL * unequal**2 + _PULL_TO_USUAL * (weights - usual) ** 2
        penalty = pull.sum() + _PULL_ON_BIASES * (biases**2).sum()
        return loss + penalty / 2 - _BARRIER * jnp.log(weights).sum()

    def newton(_: Array, values: Array) -> Array:
        step = ridge.solve(jax.hessian(objective)(values), 1e-4, jax.grad(objective)(values))
        lengths = np.r_[0.5 ** np.arange(12), 0].astype(np.float32)
        trials = values[None] - lengths[:, None] * step[None]
        return trials[jnp.nanargmin(jax.lax.map(objective, trials))]

    start = jnp.concatenate([jnp.full(count, usual), jnp.zeros(truth.shape[1])])
    values = jax.lax.fori_loop(0, _NEWTON_STEPS, newton, start)
    return values[:count] * used, values[count:]
