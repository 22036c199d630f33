"""What the strip under an exam shows: a score for each of its images, and which are marked."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from attnjax.data.images.decode import Size
from attnjax.decisions.labels import Labels
from attnjax.errors import listed


def described(
    labels: Labels,
    key: int,
    probabilities: np.ndarray | None,
    sizes: Sequence[Size],
    are_marked: Sequence[bool],
) -> dict[str, Any]:
    """`probabilities` are [images, classes], or None if the exam could not be scored."""
    meaning = ""
    scores = [None] * len(sizes)
    if probabilities is not None:
        meaning, found = _scored(labels, probabilities, key)
        scores = found.tolist()
    images = [
        {"size": size, "score": score, "is_marked": is_marked}
        for size, score, is_marked in zip(sizes, scores, are_marked, strict=True)
    ]
    return {"key": key, "meaning": meaning, "images": images}


def _scored(labels: Labels, probabilities: np.ndarray, key: int) -> tuple[str, np.ndarray]:
    if labels.negative_classes:
        return "a finding", labels.finding_score(probabilities)
    if labels.severe_classes:
        return listed(labels.severe_classes, "or"), labels.severe_score(probabilities)
    predicted = labels.predicted(probabilities[key])
    return labels.classes[predicted], probabilities[:, predicted]
