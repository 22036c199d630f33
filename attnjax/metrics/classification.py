"""Classification metrics for many weightings of the same images at once.

`weights` is [resamples, images]. Each metric comes back as [resamples], NaN where it is
undefined. A bootstrap then costs a few matrix products, and not thousands of scikit-learn calls.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

CALIBRATION_BINS = 10
NO_NEGATIVE_CLASS = "no class is negative; name those that mean no finding in data.negative_classes"


class Metric(NamedTuple):
    values: np.ndarray
    if_undefined: str = "there are no images"
    # What it is made of, where that allows a better interval than a bootstrap's.
    shares: Sequence[np.ndarray] = ()  # It is the mean of their means. Each is 0, 1 or NaN.
    rankings: Sequence[tuple[np.ndarray, np.ndarray]] = ()  # It is the mean of their AUCs.
    paired: Sequence[np.ndarray] = ()  # It is the first's mean less the second's, as `shares`.


def classification(
    labels: np.ndarray,
    probabilities: np.ndarray,
    weights: np.ndarray,
    classes: Sequence[str],
    predicted: np.ndarray | None = None,
) -> dict[str, Metric]:
    """By default the likeliest class is the predicted one."""
    truth = np.eye(len(classes))[labels]
    guess = np.eye(len(classes))[probabilities.argmax(axis=1) if predicted is None else predicted]
    total = weights.sum(axis=1)
    actual = weights @ truth
    called = weights @ guess
    hits = weights @ (truth * guess)
    accuracy = ratio(hits.sum(axis=1), total)
    recall = ratio(hits, actual)
    by_chance = ratio((actual * called).sum(axis=1), total**2)
    spread = [1 - ratio(np.square(counts).sum(axis=1), total**2) for counts in (actual, called)]
    aucs = np.stack(
        [roc_auc(truth[:, k] > 0, probabilities[:, k], weights) for k in range(truth.shape[1])],
        axis=1,
    )
    one_class = "the images are all of one class"
    right = (truth * guess).sum(axis=1)
    of_class = [np.where(column > 0, right, np.nan) for column in truth.T]
    rankings = list(zip(truth.T > 0, probabilities.T, strict=True))
    present = np.unique(labels)
    squared_errors = np.square(probabilities - truth)
    # Two classes have the same error, and the usual Brier score counts it once.
    brier = squared_errors[:, 1] if len(classes) == 2 else squared_errors.sum(axis=1)
    metrics = {
        "accuracy": Metric(accuracy, shares=[right]),
        "majority_accuracy": Metric(ratio(actual.max(axis=1), total)),
        "balanced_accuracy": Metric(mean_of_defined(recall), shares=[of_class[k] for k in present]),
        "auc": Metric(mean_of_defined(aucs), one_class, rankings=[rankings[k] for k in present]),
        "macro_f1": Metric(mean_of_defined(ratio(2 * hits, actual + called))),
        "kappa": Metric(
            ratio(accuracy - by_chance, 1 - by_chance), "labels and predictions are all one class"
        ),
        "mcc": Metric(
            ratio(accuracy - by_chance, np.sqrt(spread[0] * spread[1])),
            "labels or predictions are all one class",
        ),
        "loss": mean(-np.log(np.maximum((truth * probabilities).sum(axis=1), 1e-12)), weights),
        "brier": mean(brier, weights),
        "calibration_error": Metric(_calibration_error(labels, probabilities, weights)),
    }
    for index, name in enumerate(classes):
        absent = f"no image is {name}"
        metrics[f"recall/{name}"] = Metric(recall[:, index], absent, shares=[of_class[index]])
        why = one_class if index in labels else absent
        metrics[f"auc/{name}"] = Metric(aucs[:, index], why, rankings=[rankings[index]])
    return metrics


def detection(
    positive: np.ndarray, scores: np.ndarray, flagged: np.ndarray, weights: np.ndarray
) -> dict[str, Metric]:
    """Of one question of yes and no. `flagged` says for which images the model answers yes."""
    correct = (flagged == positive).astype(float)
    one_sided = "the images are all findings, or all negative"
    auc = ranking(positive, scores, weights, one_sided)
    return {
        "accuracy_at_threshold": share(correct, weights),
        "sensitivity": share(
            np.where(positive, correct, np.nan), weights, "no image has a finding"
        ),
        "specificity": share(np.where(positive, np.nan, correct), weights, "no image is negative"),
        "precision": share(
            np.where(flagged, correct, np.nan), weights, "no image reaches the threshold"
        ),
        "npv": share(np.where(flagged, np.nan, correct), weights, "every image is flagged"),
        "finding_auc": auc,
        "pr_auc": Metric(
            np.where(np.isnan(auc.values), np.nan, average_precision(positive, scores, weights)),
            one_sided,
        ),
    }


def undefined(keys: Iterable[str], weights: np.ndarray, reason: str) -> dict[str, Metric]:
    return dict.fromkeys(keys, Metric(np.full(len(weights), np.nan), reason))


def mean(
    values: np.ndarray, weights: np.ndarray, if_undefined: str = "there are no images"
) -> Metric:
    """The mean over the images whose value is not NaN."""
    return Metric(
        ratio(weights @ np.nan_to_num(values), weights @ np.isfinite(values)), if_undefined
    )


def median(values: np.ndarray, weights: np.ndarray, if_undefined: str) -> Metric:
    """The median over the images whose value is not NaN, each repeated as its weight says."""
    order = np.argsort(values)[: np.isfinite(values).sum()]
    if not len(order):
        return Metric(np.full(len(weights), np.nan), if_undefined)
    counts = weights[:, order].cumsum(axis=1)
    half = counts[:, -1:] / 2
    middle = (values[order][side.argmax(axis=1)] for side in (counts >= half, counts > half))
    return Metric(np.where(half[:, 0] > 0, sum(middle) / 2, np.nan), if_undefined)


def share(
    outcomes: np.ndarray, weights: np.ndarray, if_undefined: str = "there are no images"
) -> Metric:
    """`mean`, for outcomes that are 0, 1 or NaN."""
    return mean(outcomes, weights, if_undefined)._replace(shares=[outcomes])


def confusion_matrix(labels: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """Counts as [true class, predicted class]."""
    return np.bincount(labels * classes + predicted, minlength=classes**2).reshape(classes, classes)


def ranking(
    positive: np.ndarray, scores: np.ndarray, weights: np.ndarray, if_undefined: str
) -> Metric:
    """The ROC AUC, over the images whose score is not NaN."""
    known = np.isfinite(scores)
    auc = roc_auc(positive[known], scores[known], weights[:, known])
    return Metric(auc, if_undefined, rankings=[(positive, scores)])


def roc_auc(positive: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    _, true, false = operating_points(positive, scores, weights)
    area = (np.diff(false) * (true[:, 1:] + true[:, :-1])).sum(axis=1) / 2
    return ratio(area, true[:, -1] * false[:, -1])


def average_precision(positive: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    _, true, false = operating_points(positive, scores, weights)
    precision = np.nan_to_num(ratio(true, true + false))
    return ratio((np.diff(true) * precision[:, 1:]).sum(axis=1), true[:, -1])


def operating_points(
    positive: np.ndarray, scores: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Thresholds from infinity down, and the true and false positives at or above each."""
    order = np.argsort(-scores)
    thresholds = np.r_[np.inf, scores[order]]
    last_of_ties = np.flatnonzero(np.diff(thresholds, append=-np.inf))
    true, false = (
        np.pad((weights * kind)[:, order].cumsum(axis=1), ((0, 0), (1, 0)))[:, last_of_ties]
        for kind in (positive, ~positive)
    )
    return thresholds[last_of_ties], true, false


def confidence_bins(probabilities: np.ndarray) -> np.ndarray:
    """One-hot [images, bins], by the probability of the predicted class."""
    bins = (probabilities.max(axis=1) * CALIBRATION_BINS).astype(int)
    return np.eye(CALIBRATION_BINS)[np.minimum(bins, CALIBRATION_BINS - 1)]


def ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    return numerator / np.where(denominator > 0, denominator, np.nan)


def _calibration_error(
    labels: np.ndarray, probabilities: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    gap = probabilities.max(axis=1) - (probabilities.argmax(axis=1) == labels)
    return ratio(
        np.abs(weights * gap @ confidence_bins(probabilities)).sum(axis=1), weights.sum(axis=1)
    )


def mean_of_defined(values: np.ndarray) -> np.ndarray:
    return ratio(np.nansum(values, axis=1), np.isfinite(values).sum(axis=1))
