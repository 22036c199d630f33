"""How well each of several findings is found. Where one is unknown, that case does not count."""

from collections.abc import Sequence

import numpy as np

from attnjax.metrics.classification import (
    Metric,
    mean_of_defined,
    ranking,
    ratio,
    share,
    undefined,
)

_OF_ONE_CLASS = ("majority_accuracy", "kappa", "mcc", "calibration_error")


def multilabel(
    presence: np.ndarray,
    found: np.ndarray,
    probabilities: np.ndarray,
    weights: np.ndarray,
    names: Sequence[str],
) -> dict[str, Metric]:
    """The arrays are [cases, finding]. In `presence`, 1 is there, 0 is not and -1 is unknown."""
    is_known = presence >= 0
    is_there = presence == 1
    right = np.where(is_known, found == is_there, np.nan)
    metrics: dict[str, Metric] = {}
    for name, there, called, hits, scores in zip(
        names,
        is_there.T,
        found.T,
        right.T,
        np.where(is_known, probabilities, np.nan).T,
        strict=True,
    ):
        metrics |= {
            f"auc/{name}": ranking(there, scores, weights, f"all images have {name}, or none"),
            f"recall/{name}": share(np.where(there, hits, np.nan), weights, f"none has {name}"),
            f"specificity/{name}": share(np.where(there, np.nan, hits), weights, "all have it"),
            f"precision/{name}": share(
                np.where(called, hits, np.nan), weights, "it is never named"
            ),
        }

    def of_each(*keys: str) -> list[Metric]:
        return [metrics[f"{key}/{name}"] for key in keys for name in names]

    def macro(parts: Sequence[Metric]) -> np.ndarray:
        return mean_of_defined(np.stack([part.values for part in parts], axis=1))

    two_sided = is_there.any(axis=0) & (presence == 0).any(axis=0)
    rankings = [of_each("auc")[place].rankings[0] for place in np.flatnonzero(two_sided)]
    f1 = ratio(2 * weights @ (found & is_there), weights @ (1 * (found & is_known) + is_there))
    of_truth = np.where(is_there, probabilities, 1 - probabilities)

    def per_answer(values: np.ndarray) -> Metric:
        return Metric(ratio(weights @ (values * is_known).sum(1), weights @ is_known.sum(1)))

    return {
        "accuracy": share(all_right(presence, found), weights),
        "balanced_accuracy": Metric(macro(of_each("recall", "specificity"))),
        "auc": Metric(
            macro(of_each("auc")), "no finding is in only some images", rankings=rankings
        ),
        "macro_f1": Metric(mean_of_defined(f1)),
        "loss": per_answer(-np.log(np.maximum(of_truth, 1e-12))),
        "brier": per_answer((1 - of_truth) ** 2),
        **undefined(_OF_ONE_CLASS, weights, "it needs one class for each image"),
        **metrics,
    }


def all_right(presence: np.ndarray, found: np.ndarray) -> np.ndarray:
    """1 or 0 for each case: whether all of its known findings are. NaN if none is known."""
    is_wrong = (presence >= 0) & (found != (presence == 1))
    return np.where((presence >= 0).any(axis=1), ~is_wrong.any(axis=1), np.nan)
