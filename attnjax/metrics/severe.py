"""How the classes that must not be missed fare, going by the decisions."""

import numpy as np

from attnjax.metrics.classification import Metric, mean, ranking, share

NO_SEVERE_CLASS = "no class is severe; name those that must not be missed in data.severe_classes"


def severe(
    positive: np.ndarray,
    has_finding: np.ndarray,
    scores: np.ndarray,
    cleared: np.ndarray,
    weights: np.ndarray,
) -> dict[str, Metric]:
    """`cleared` says which images are decided as a milder class. A review is not."""
    of_findings = np.where(has_finding, scores, np.nan)
    metrics = {
        "missed": share(np.where(positive, cleared, np.nan), weights, "no image is severe"),
        "specificity": share(np.where(positive, np.nan, cleared), weights, "every image is severe"),
        "precision": share(np.where(cleared, np.nan, positive), weights, "every image is cleared"),
        "npv": share(np.where(cleared, ~positive, np.nan), weights, "no image is cleared"),
        "auc": ranking(positive, scores, weights, "all images are severe, or none"),
        "auc_among_findings": ranking(
            positive, of_findings, weights, "all images with a finding are severe, or none"
        ),
        "brier": mean(np.square(scores - positive), weights),
    }
    return {f"severe/{key}": metric for key, metric in metrics.items()}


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
