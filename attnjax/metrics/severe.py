"""How the classes that must not be missed fare, going by the decisions."""

import numpy as np

from attnjax.metrics.classification import Metric, ranking, share

KEYS = ("severe/missed", "severe/specificity", "severe/auc")
NO_SEVERE_CLASS = "no class is severe; name those that must not be missed in data.severe_classes"


def severe(
    positive: np.ndarray, scores: np.ndarray, cleared: np.ndarray, weights: np.ndarray
) -> dict[str, Metric]:
    """`cleared` says which images are decided as a milder class. A review is not."""
    return {
        KEYS[0]: share(np.where(positive, cleared, np.nan), weights, "no image is severe"),
        KEYS[1]: share(np.where(positive, np.nan, cleared), weights, "every image is severe"),
        KEYS[2]: ranking(positive, scores, weights, "all images are severe, or none"),
    }


def counts(positive: np.ndarray, cleared: np.ndarray, review: np.ndarray) -> dict[str, int]:
    """The numbers behind `severe`, for sentences such as "12 of 98 were missed"."""
    chosen = {
        "count": positive,
        "missed_count": positive & cleared,
        "review_count": positive & review,
        "others_count": ~positive,
        "others_cleared_count": ~positive & cleared,
        "others_review_count": ~positive & review,
    }
    return {f"severe/{key}": int(rows.sum()) for key, rows in chosen.items()}
