"""Cues other than the lesion from which the label follows."""

from collections.abc import Sequence

import numpy as np

from attnjax.data.images.field_of_view import circle
from attnjax.data.records import Finding, Record

_SHORTCUT_AUC = 0.8
_SHORTCUT_IMAGES = 3000


def shortcuts(
    records: Sequence[Record], thumbnails: np.ndarray, near: np.ndarray, field_of_view: str
) -> list[Finding]:
    """How well the label follows from things that are not the lesion.

    Only near-duplicates are held out together: a cue that tells which video a frame is from is one
    that training will seize on, even if it fails on new videos.
    """
    chosen = np.argsort([record.digest for record in records], kind="stable")[:_SHORTCUT_IMAGES]
    records, thumbnails, near = (
        [records[index] for index in chosen],
        thumbnails[chosen],
        near[chosen],
    )
    labels = np.unique([record.label for record in records], return_inverse=True)[1]
    clusters = np.array([record.cluster for record in records])
    if len(records) < 20 or labels.max() == 0 or len(set(near)) < 5:
        return []
    inside = circle(thumbnails.shape[1])
    sizes = np.array([(r.width, r.height, r.width / r.height) for r in records])
    mend = (
        "The circular field of view hides it from the model."
        if field_of_view == "circle"
        else "For round frames, hide it with --config.data.field_of_view=circle"
    )
    cues = {
        "border": (
            np.minimum(thumbnails.max(axis=-1)[:, ~inside], 32),
            "The shape of the black border",
            mend,
        ),
        "colour": (
            thumbnails[:, inside].mean(axis=1),
            "Mean colour",
            "Check that it is the disease, not the camera.",
        ),
        "size": (sizes, "Image size", "Check that the classes come from the same sources."),
    }
    findings = []
    for name, (features, subject, advice) in cues.items():
        auc = _held_out_auc(features, labels, near)
        message = f"{subject} alone predicts the label with AUC {auc:.2f}"
        if auc >= _SHORTCUT_AUC and 5 <= len(set(clusters)) < len(set(near)):
            message += f" ({_held_out_auc(features, labels, clusters):.2f} on unseen groups)"
        message += "."
        if auc >= _SHORTCUT_AUC:
            findings.append(Finding(f"shortcut_{name}", "warning", f"{message} {advice}"))
        else:
            findings.append(Finding(f"{name}_auc", "info", message))
    return findings


def _held_out_auc(features: np.ndarray, labels: np.ndarray, clusters: np.ndarray) -> float:
    from sklearn.ensemble import ExtraTreesClassifier
    from sklearn.metrics import roc_auc_score

    if not np.ptp(features, axis=0).any():
        return 0.5
    scores = np.zeros((len(labels), labels.max() + 1))
    folds = np.unique(clusters, return_inverse=True)[1]
    folds = np.random.default_rng(0).permutation(folds.max() + 1)[folds] % 5
    for held in (folds == number for number in range(5)):
        trees = ExtraTreesClassifier(
            30, min_samples_leaf=3, class_weight="balanced", random_state=0
        )
        trees.fit(features[~held], labels[~held])
        scores[np.ix_(held, trees.classes_)] = trees.predict_proba(features[held])
    return float(np.mean([roc_auc_score(labels == k, scores[:, k]) for k in np.unique(labels)]))
