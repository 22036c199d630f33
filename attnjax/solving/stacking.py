"""Joins the ridge regressions into one classifier, by their held-out predictions."""

from collections.abc import Mapping

import numpy as np
from scipy import linalg, special

from attnjax.metrics import logistic
from attnjax.nn.descriptors import TRAVELLING
from attnjax.nn.objective import balancing_weights
from attnjax.nn.solved import Head
from attnjax.solving import ridge

# Penalties, beside a loss in which each group counts once. So few groups leave the weights equal.
_PULL_TO_EQUAL = 2.0
_PULL_TO_USUAL = 0.02
_PULL_ON_BIASES = 0.1
_USUAL_TOTAL = 5.0  # It turns scores between 0 and 1 into logits.
_BARRIER = 0.01  # Keeps each weight above zero.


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
        votes = votes * balancing_weights(votes @ truth)[labels]
    weights = np.zeros((2, len(names)), np.float32)  # At home, and away.
    offsets = np.zeros((2, classes), np.float32)
    travels = np.isin(names, TRAVELLING)
    weights[0], offsets[0] = stack(scores, labels, votes)
    weights[1, travels], offsets[1] = stack(scores[..., travels], labels, votes)
    kernels = {name: each.kernel for name, each in zip(names, fits, strict=True)}
    head = Head(kernels, np.stack([each.bias for each in fits]), weights, offsets)
    return head, special.softmax(scores @ weights[0] + offsets[0], axis=1)


def stack(scores: np.ndarray, labels: np.ndarray, votes: np.ndarray) -> list[np.ndarray]:
    """The positive weights and the class biases that suit [row, class, regression] scores."""
    rows, classes, count = scores.shape
    on_weights = _PULL_TO_EQUAL * (np.eye(count) - 1 / count) + _PULL_TO_USUAL * np.eye(count)
    is_weight = np.arange(count + classes) < count
    (fitted,), _ = logistic.fit(
        scores,
        np.ones((rows, 1)),
        np.eye(classes),
        labels,
        votes[None],
        prior=is_weight * _USUAL_TOTAL / count,
        penalty=linalg.block_diag(on_weights, _PULL_ON_BIASES * np.eye(classes)),
        barrier=is_weight * _BARRIER,
    )
    return np.split(fitted, [count])
