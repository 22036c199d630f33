"""Cues other than the lesion from which the label follows."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from attnjax.config.settings import DataSettings
from attnjax.data import findings
from attnjax.data.audit.exam_copies import telling
from attnjax.data.images.field_of_view import DARK, are_round, circle
from attnjax.data.records import Notice, Record, exams
from attnjax.errors import flag
from attnjax.metrics.classification import roc_auc
from attnjax.runtime.cache import DiskCache

_SHORTCUT_AUC = 0.8
_SHORTCUT_IMAGES = 3000


class Cues:
    """A bounded sample of the exams, one image of each, to which small classifiers are fitted.

    Only near-duplicates are held out together: a cue that tells which video a frame is from is one
    that training will seize on, even if it fails on new videos.
    """

    def __init__(
        self, records: Sequence[Record], thumbnails: np.ndarray, near: np.ndarray, disk: DiskCache
    ) -> None:
        positions = {record.name: row for row, record in enumerate(records)}
        lengths = {}  # Of each exam, by the row of the image that stands for it.
        for exam in exams(records):
            own = [positions[record.name] for record in exam]
            chosen = telling([thumbnails[row] for row in own]) if len(own) > 1 else [0]
            lengths[own[chosen[len(chosen) // 2]]] = len(own)
        rows = sorted(lengths, key=lambda row: records[row].digest)[:_SHORTCUT_IMAGES]
        self._lengths = np.array([[lengths[row]] for row in rows])
        self._records = [records[row] for row in rows]
        self._thumbnails = thumbnails[rows]
        self._near = near[rows]
        self._disk = disk
        # Of several findings the rarest stands for its image, since most combinations occur once.
        strata = [findings.strata(record.label) for record in self._records]
        counts = Counter(name for names in strata for name in names)
        rarest = [min(names, key=counts.__getitem__) for names in strata]
        self._labels = np.unique(rarest, return_inverse=True)[1]
        self._are_enough = len(rows) >= 20 and self._labels.any() and len(set(self._near)) >= 5
        self._inside = circle(thumbnails.shape[1])
        self._border = np.minimum(self._thumbnails.max(axis=-1)[:, ~self._inside], DARK)

    def field_of_view(self, settings: DataSettings) -> tuple[str, list[Notice]]:
        """The circle, where frames are round and the shape of their border gives the label away."""
        if settings.field_of_view == "circle":
            return "circle", []
        is_round = self._are_enough and are_round(self._thumbnails)
        auc = self._auc(self._border, self._near) if is_round else 0
        if auc < _SHORTCUT_AUC:
            return "full", []
        cue = (
            "The frames are round, and their black border alone predicts the label "
            f"(AUC {auc:.2f})."
        )
        if settings.field_of_view == "auto":
            message = f"{cue} So the model sees only the circle within it."
            return "circle", [Notice("field_of_view", "info", message)]
        message = (
            f"{cue} Hide it with {flag('data.field_of_view', 'circle')} or, to accept scores that "
            f"are too high, add {flag('data.allow_border_shortcut', 'true')}"
        )
        refusal = Notice("field_of_view", "error", message)
        return "full", [] if settings.allow_border_shortcut else [refusal]

    def notices(self, field_of_view: str) -> list[Notice]:
        """How well the label follows from each cue that the model sees."""
        if not self._are_enough:
            return []
        colours = self._thumbnails[:, self._inside].mean(axis=1)
        sizes = np.array([(r.width, r.height, r.width / r.height) for r in self._records])
        same_sources = "Check that the classes come from the same sources."
        cues = {
            "border": (self._border, "The shape of the black border", same_sources),
            "colour": (colours, "Mean colour", "Check that it is the disease, not the camera."),
            "size": (sizes, "Image size", same_sources),
        }
        if self._lengths.max() > 1:
            cues["slices"] = (self._lengths, "The number of slices or frames", same_sources)
        if field_of_view == "circle":
            del cues["border"]
        return [self._notice(name, *cue) for name, cue in cues.items()]

    def _notice(self, name: str, features: np.ndarray, subject: str, advice: str) -> Notice:
        auc = self._auc(features, self._near)
        message = f"{subject} alone predicts the label with AUC {auc:.2f}"
        if auc < _SHORTCUT_AUC:
            return Notice(f"{name}_auc", "info", f"{message}.")
        clusters = np.array([record.cluster for record in self._records])
        if 5 <= len(set(clusters)) < len(set(self._near)):
            message += f" ({self._auc(features, clusters):.2f} on unseen groups)"
        return Notice(f"shortcut_{name}", "warning", f"{message}. {advice}")

    def _auc(self, features: np.ndarray, units: np.ndarray) -> float:
        return self._disk.remembered("shortcut-1", _mean_auc, features, self._labels, units).item()


def held_out_aucs(
    classifier: Any, features: np.ndarray, labels: np.ndarray, folds: np.ndarray
) -> np.ndarray:
    """Each class's AUC against the rest, out of fold. A fold may lack a class."""
    scores = np.zeros((len(labels), labels.max() + 1))
    for held in (folds == fold for fold in np.unique(folds)):
        classifier.fit(features[~held], labels[~held])
        scores[np.ix_(held, classifier.classes_)] = classifier.predict_proba(features[held])
    everyone = np.ones((1, len(labels)))
    return np.array([roc_auc(labels == k, each, everyone)[0] for k, each in enumerate(scores.T)])


def _mean_auc(features: np.ndarray, labels: np.ndarray, units: np.ndarray) -> np.ndarray:
    from sklearn.ensemble import ExtraTreesClassifier

    if not np.ptp(features, axis=0).any():
        return np.array([0.5])
    numbers = np.unique(units, return_inverse=True)[1]
    folds = np.random.default_rng(0).permutation(numbers.max() + 1)[numbers] % 5
    trees = ExtraTreesClassifier(30, min_samples_leaf=3, class_weight="balanced", random_state=0)
    return held_out_aucs(trees, features, labels, folds).mean(keepdims=True)
