"""Cues other than the lesion from which the label follows."""

from collections.abc import Sequence

import numpy as np

from attnjax.config.settings import DataSettings
from attnjax.data.images.field_of_view import DARK, are_round, circle
from attnjax.data.records import Notice, Record
from attnjax.errors import flag
from attnjax.runtime.cache import DiskCache

_SHORTCUT_AUC = 0.8
_SHORTCUT_IMAGES = 3000


def field_of_view(
    records: Sequence[Record],
    thumbnails: np.ndarray,
    near: np.ndarray,
    settings: DataSettings,
    disk: DiskCache,
) -> tuple[str, list[Notice]]:
    """The circle, where frames are round and the shape of their border gives the label away."""
    asked = settings.field_of_view
    if asked == "circle":
        return asked, []
    records, thumbnails, near, labels = _sample(records, thumbnails, near)
    if not len(records) or not are_round(thumbnails):
        return "full", []
    if (auc := _auc(disk, _border(thumbnails), labels, near)) < _SHORTCUT_AUC:
        return "full", []
    cue = f"The frames are round, and their black border alone predicts the label (AUC {auc:.2f})."
    if asked == "auto":
        message = f"{cue} So the model sees only the circle within it."
        return "circle", [Notice("field_of_view", "info", message)]
    message = (
        f"{cue} Hide it with {flag('data.field_of_view', 'circle')} or, to accept scores that "
        f"are too high, add {flag('data.allow_border_shortcut', 'true')}"
    )
    return "full", [Notice("field_of_view", "error", message)] * (
        not settings.allow_border_shortcut
    )


def shortcuts(
    records: Sequence[Record],
    thumbnails: np.ndarray,
    near: np.ndarray,
    field_of_view: str,
    disk: DiskCache,
) -> list[Notice]:
    """How well the label follows from things that are not the lesion.

    Only near-duplicates are held out together: a cue that tells which video a frame is from is one
    that training will seize on, even if it fails on new videos.
    """
    records, thumbnails, near, labels = _sample(records, thumbnails, near)
    if not records:
        return []
    clusters = np.array([record.cluster for record in records])
    sizes = np.array([(r.width, r.height, r.width / r.height) for r in records])
    same_sources = "Check that the classes come from the same sources."
    cues = {
        "border": (_border(thumbnails), "The shape of the black border", same_sources),
        "colour": (
            thumbnails[:, circle(thumbnails.shape[1])].mean(axis=1),
            "Mean colour",
            "Check that it is the disease, not the camera.",
        ),
        "size": (sizes, "Image size", same_sources),
    }
    if field_of_view == "circle":  # The model does not see it.
        del cues["border"]
    notices = []
    for name, (features, subject, advice) in cues.items():
        auc = _auc(disk, features, labels, near)
        message = f"{subject} alone predicts the label with AUC {auc:.2f}"
        if auc >= _SHORTCUT_AUC and 5 <= len(set(clusters)) < len(set(near)):
            message += f" ({_auc(disk, features, labels, clusters):.2f} on unseen groups)"
        message += "."
        if auc >= _SHORTCUT_AUC:
            notices.append(Notice(f"shortcut_{name}", "warning", f"{message} {advice}"))
        else:
            notices.append(Notice(f"{name}_auc", "info", message))
    return notices


def _sample(
    records: Sequence[Record], thumbnails: np.ndarray, near: np.ndarray
) -> tuple[list[Record], np.ndarray, np.ndarray, np.ndarray]:
    """A bounded sample with its labels' numbers; none of a set that is too small to judge."""
    chosen = np.argsort([record.digest for record in records], kind="stable")[:_SHORTCUT_IMAGES]
    labels = np.unique([records[row].label for row in chosen], return_inverse=True)[1]
    if len(chosen) < 20 or labels.max() == 0 or len(set(near[chosen])) < 5:
        chosen = labels = chosen[:0]
    return [records[row] for row in chosen], thumbnails[chosen], near[chosen], labels


def _border(thumbnails: np.ndarray) -> np.ndarray:
    return np.minimum(thumbnails.max(axis=-1)[:, ~circle(thumbnails.shape[1])], DARK)


def _auc(disk: DiskCache, *arrays: np.ndarray) -> float:
    return disk.remembered("shortcut-1", lambda *a: np.array([_held_out_auc(*a)]), *arrays).item()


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
