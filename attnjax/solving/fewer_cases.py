"""Solves a fold's heads again on fewer of its groups, for a learning curve."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from scipy import special

from attnjax.nn.solved import Head
from attnjax.solving.examples import Examples
from attnjax.solving.stacking import Question, fit_heads


def drawn(examples: Examples, rows: np.ndarray, share: float, seed: int) -> np.ndarray:
    """That share of the rows' groups, class by class. A smaller share lies within a larger one."""
    groups = examples.groups[rows]
    truth = examples.truth[rows]
    # A group counts under its rarest class, so that every class keeps a group.
    by_rarity = np.argsort(np.bincount(truth)[truth], kind="stable")
    names, firsts = np.unique(groups[by_rarity], return_index=True)
    classes = truth[by_rarity][firsts]
    random = np.random.default_rng(seed)
    members = (random.permutation(names[classes == label]) for label in np.unique(classes))
    kept = np.concatenate([each[: math.ceil(share * len(each))] for each in members])
    return rows[np.isin(groups, kept)]


def predicted(
    described: Mapping[str, np.ndarray],
    examples: Examples,
    questions: Sequence[Question],
    learned: np.ndarray,
    held_out: np.ndarray,
) -> list[np.ndarray]:
    """Each question's probabilities for the `held_out` rows, by heads from the `learned` ones."""
    own = [question._replace(truth=question.truth[learned]) for question in questions]
    answers = fit_heads(described, examples.exams[learned], own, examples.groups[learned])
    vectors = {name: described[name][examples.exams[held_out]] for name in sorted(described)}

    def probabilities(head: Head | None, classes: int) -> np.ndarray:
        if not head:
            return np.full((len(held_out), classes), 1 / classes)
        kernels, biases, weights, offsets = head
        scores = np.stack([vectors[name] @ kernels[name] for name in vectors], axis=-1) + biases.T
        return special.softmax(scores @ weights[0] + offsets[0], axis=1)  # As at the home site.

    pairs = zip(answers, questions, strict=True)
    return [probabilities(head, question.classes) for (head, _), question in pairs]
