"""Joins the ridge regressions into one classifier, by their held-out predictions."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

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
# What a descriptor counts for beside 1, until the labels say otherwise. `peak` is the only one that
# a lesion of a cell or two fills, and large lesions would outvote it.
_SAY = {"peak": 4.0}
_AXIS_GAIN = 3.0  # So that the usual total suits scores along the grades' axis too.
_BARRIER = 0.01  # Keeps each weight above zero.


class Question(NamedTuple):
    truth: np.ndarray  # Each row's class, or -1 if it is unknown.
    classes: int
    is_balanced: bool = False
    is_ordered: bool = False

    @property
    def codings(self) -> list[np.ndarray]:
        """[class, class]: what the regressions aim at for each class. The best one is kept.

        Along one axis, every image teaches every grade, so rare grades borrow from the others. Not
        every ordered scale is one axis, so the classes' own coding competes with that.
        """
        apart = np.eye(self.classes, dtype=np.float32)
        if not self.is_ordered:
            return [apart]
        places = np.linspace(-1, 1, self.classes, dtype=np.float32)
        along = _AXIS_GAIN * np.outer(places, places) / (places @ places)
        return [along, (along + apart) / 2, apart]


class _Stacked(NamedTuple):
    loss: float
    head: Head
    held_out: np.ndarray


def fit_heads(
    described: Mapping[str, np.ndarray],
    rows: np.ndarray,
    questions: Sequence[Question],
    groups: np.ndarray,
) -> list[tuple[Head | None, np.ndarray]]:
    """Each question's head, and its [rows, class] probabilities with each row's group held out.

    Questions that are answered on the same rows share their regressions, which are the slow part.
    A row with no answer is left out and gets NaN, and a question with none gets no head.
    """
    names = sorted(described)
    heads: list[Head | None] = [None] * len(questions)
    held_out = [np.full((len(rows), each.classes), np.nan) for each in questions]
    sharing: dict[bytes, list[int]] = {}
    for place, question in enumerate(questions):
        if (question.truth >= 0).any():
            sharing.setdefault((question.truth >= 0).tobytes(), []).append(place)
    for places in sharing.values():
        known = questions[places[0]].truth >= 0
        own = {k: questions[k]._replace(truth=questions[k].truth[known]) for k in places}
        trials = [(place, coding) for place in places for coding in own[place].codings]
        aims = np.hstack([coding[own[place].truth] for place, coding in trials])
        owners = np.repeat(range(len(trials)), [len(coding) for _, coding in trials])
        given = rows[known], aims, np.sqrt(_votes(groups[known])), groups[known]
        fits = {name: ridge.fit(described[name], *given, questions=owners) for name in names}
        stacks: dict[int, list[_Stacked]] = {place: [] for place in places}
        for number, (place, _) in enumerate(trials):
            parts = {name: fit.columns(owners == number) for name, fit in fits.items()}
            stacks[place].append(_stacked(described, rows[known], parts, own[place], groups[known]))
        for place, each in stacks.items():
            _, heads[place], held_out[place][known] = min(each, key=lambda one: one.loss)
    return list(zip(heads, held_out, strict=True))


def _votes(groups: np.ndarray) -> np.ndarray:
    """Five hundred frames of one video are more than one case, but far fewer than five hundred."""
    return 1 / np.bincount(groups)[groups]


def _stacked(
    described: Mapping[str, np.ndarray],
    rows: np.ndarray,
    by_name: Mapping[str, ridge.Fit],
    question: Question,
    groups: np.ndarray,
) -> _Stacked:
    labels, classes, balanced, _ = question
    truth = np.eye(classes, dtype=np.float32)[labels]
    names = list(by_name)
    fits = list(by_name.values())
    votes = _votes(groups)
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
    say = np.array([_SAY.get(name, 1) for name in names])
    weights[0], offsets[0] = stack(scores, labels, votes, say)
    weights[1, travels], offsets[1] = stack(scores[..., travels], labels, votes, say[travels])
    kernels = {name: each.kernel for name, each in zip(names, fits, strict=True)}
    head = Head(kernels, np.stack([each.bias for each in fits]), weights, offsets)
    logs = special.log_softmax(scores @ weights[0] + offsets[0], axis=1)
    return _Stacked(-votes @ (logs * truth).sum(axis=1), head, np.exp(logs))


def stack(
    scores: np.ndarray, labels: np.ndarray, votes: np.ndarray, say: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The positive weights and the class biases that suit [row, class, regression] scores.

    The weights are pulled toward the proportions of `say`.
    """
    rows, classes, count = scores.shape
    gains = say / say.mean()
    on_weights = _PULL_TO_EQUAL * (np.eye(count) - 1 / count) + _PULL_TO_USUAL * np.eye(count)
    is_weight = np.arange(count + classes) < count
    fitted = logistic.fit(
        scores * gains,
        np.ones((rows, 1)),
        np.eye(classes),
        labels,
        votes,
        prior=is_weight * _USUAL_TOTAL / count,
        penalty=linalg.block_diag(on_weights, _PULL_ON_BIASES * np.eye(classes)),
        barrier=is_weight * _BARRIER,
    )
    return fitted[:count] * gains, fitted[count:]
