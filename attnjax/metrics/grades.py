"""How near the predicted grades come. Grades are places on the scale, counted from 0."""

from collections.abc import Sequence

import numpy as np

from attnjax.metrics.classification import Metric, mean, ranking, ratio, share

KEYS = ("weighted_kappa", "grade_error", "within_one")


def agreement(
    truth: np.ndarray,
    predicted: np.ndarray,
    probabilities: np.ndarray,
    weights: np.ndarray,
    names: Sequence[str],
) -> dict[str, Metric]:
    """Under [resamples, cases] weights."""
    errors = np.abs(truth - predicted).astype(float)
    moments = (mean(each, weights).values for each in (truth**2 + predicted**2, truth, predicted))
    squares, of_truth, of_predicted = moments
    by_chance = squares - 2 * of_truth * of_predicted  # The squared error of random pairs.
    kappa = 1 - ratio(mean(errors**2, weights).values, by_chance.round(12))
    metrics = {
        "weighted_kappa": Metric(kappa, "labels and predictions are all one grade"),
        "grade_error": mean(errors, weights),
        "within_one": share((errors <= 1).astype(float), weights),
    }
    for cut, name in enumerate(names[1:], start=1):
        scores = probabilities[:, cut:].sum(axis=1)
        why = f"the images all lie on one side of {name}"
        metrics[f"auc/at_least/{name}"] = ranking(truth >= cut, scores, weights, why)
    return metrics
