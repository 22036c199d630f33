"""Refits as much of a model as a site's few labels support, and measures that out of fold."""

import enum
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

from attnjax.decisions.held_out import folds, is_clear_gain
from attnjax.solving import ridge
from attnjax.solving.regression import regress

# The gain turns errors in probability into logits.
_USUAL_GAIN = 4.0
_PULL = 0.5
# In standard errors: what a refit must gain, and what it may lose.
_EVIDENCE = 0.5
_HARM = 2.0
_CURVE = (10, 20, 50, 100, 200, 400)
_DRAWS = 4


class Level(enum.IntEnum):
    """How much is refitted. Its value is the fewest images that it needs."""

    NOTHING = 0
    BIASES = 4
    CALIBRATION = 20
    CLASSIFIER = 30


@dataclass(frozen=True)
class Site:
    logits: np.ndarray  # [image, class], calibrated
    vectors: np.ndarray  # [image, n]; n is 0 for a model that offers none
    labels: np.ndarray
    groups: np.ndarray

    def rows(self, chosen: np.ndarray) -> Self:
        return type(self)(*(array[chosen] for array in vars(self).values()))

    @property
    def is_grouped(self) -> bool:
        """Whether a group can be held out with two classes still left to learn from."""
        spread = [len(set(self.groups[self.labels == k])) for k in np.unique(self.labels)]
        return sum(count > 1 for count in spread) > 1


class Refit(NamedTuple):
    level: Level
    slope: float
    bias: np.ndarray  # [class]
    matrix: np.ndarray  # [n, class]

    def log_probabilities(self, site: Site) -> np.ndarray:
        return log_softmax(self.slope * site.logits + self.bias + site.vectors @ self.matrix, 1)


def adapt(site: Site) -> Refit:
    """The level that cross-validation supports, fitted on all of the site's images."""
    levels = [level for level in Level if level <= len(site.labels)]
    if not site.vectors.shape[1]:
        levels = [level for level in levels if level != Level.CLASSIFIER]
    if not site.is_grouped:  # Nothing could show that a refit holds for another patient.
        levels = levels[:1]
    losses = np.zeros((len(levels), len(site.labels)))
    for held in folds(site.labels, site.groups) if len(levels) > 1 else ():
        seen = site.rows(~held)
        scored = site.rows(held)
        for row, level in enumerate(levels):
            found = fit(seen, level).log_probabilities(scored)
            losses[row, held] = -found[np.arange(len(found)), scored.labels]
    best = int(losses.mean(axis=1).argmin())
    if not is_clear_gain(losses[0] - losses[best], site.groups, _EVIDENCE):
        return fit(site, Level.NOTHING)
    # Each level is held near the one below, so more is refitted unless that clearly does harm.
    harms = is_clear_gain(losses[-1] - losses[best], site.groups, _HARM)
    return fit(site, levels[best] if harms else levels[-1])


def learning_curve(site: Site, with_all: np.ndarray) -> dict[int, float]:
    """Out-of-fold accuracy by the number of labels. `with_all` has the probabilities for all."""
    held_out = list(folds(site.labels, site.groups))

    def accuracy(count: int, seed: int) -> float:
        random = np.random.default_rng(seed)
        right = 0
        for held in held_out:
            seen = np.sort(random.permutation(np.flatnonzero(~held))[:count])
            found = adapt(site.rows(seen)).log_probabilities(site.rows(held))
            right += (found.argmax(axis=1) == site.labels[held]).sum()
        return right / len(site.labels)

    most = round(np.mean([(~held).sum() for held in held_out]))
    curve = {0: float(np.mean(site.logits.argmax(axis=1) == site.labels))}
    for count in (count for count in _CURVE if 1.2 * count < most):
        curve[count] = float(np.mean([accuracy(count, seed) for seed in range(_DRAWS)]))
    return curve | {most: float(np.mean(with_all.argmax(axis=1) == site.labels))}


def out_of_fold(site: Site) -> np.ndarray:
    """Each image's probabilities, from a refit that was chosen and fitted without its group."""
    log_probabilities = log_softmax(site.logits, 1)
    for held in folds(site.labels, site.groups):
        if not held.all():
            log_probabilities[held] = adapt(site.rows(~held)).log_probabilities(site.rows(held))
    return np.exp(log_probabilities)


def fit(site: Site, level: Level) -> Refit:
    classes = site.logits.shape[1]
    width = site.vectors.shape[1]
    if level == Level.NOTHING:
        return Refit(level, 1.0, np.zeros(classes), np.zeros((width, classes)))
    slopes = (0.2, 5) if level >= Level.CALIBRATION else (1, 1)
    slope, bias, _ = regress(site.logits, site.vectors[:, :0], site.labels, 0, slopes)
    if level < Level.CLASSIFIER:
        return Refit(level, slope, bias, np.zeros((width, classes)))
    # A ridge regression on what the model still gets wrong, so the stored weights are its prior.
    logits = slope * site.logits + bias
    truth = np.eye(classes)[site.labels]
    errors = (truth - softmax(logits, 1)).astype(np.float32)
    rows = np.arange(len(truth))
    weights = np.bincount(site.groups)[site.groups] ** -0.5
    mend = ridge.fit(site.vectors, rows, errors, weights, site.groups)

    def loss(gain: float) -> float:
        misfit = -(truth * log_softmax(logits + gain * mend.held_out, 1)).sum()
        return misfit + _PULL * (gain - _USUAL_GAIN) ** 2 / 2

    gain = minimize_scalar(loss, bounds=(0, 4 * _USUAL_GAIN), method="bounded").x
    return Refit(level, slope, bias + gain * mend.bias, gain * mend.kernel)
