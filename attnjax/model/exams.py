"""One answer for an exam, from the answers for its images."""

from types import ModuleType
from typing import Any

import numpy as np

from attnjax.decisions.calibration import softmax
from attnjax.decisions.exam_pooling import ExamPooling
from attnjax.decisions.rule import Decisions
from attnjax.model import batching
from attnjax.model.core import FINDING, MAIN, Answer, Model
from attnjax.model.forward import Reading
from attnjax.nn.solved import OVERALL, STRENGTH, head_name


def pooled(model: Model, images: Reading, xp: ModuleType = np) -> tuple[Any, Any]:
    """The exam's `branches` and `targets`, as a batch of one, from a batch of its images.

    The heads are linear, so pooling their logits is the same as pooling their descriptors.
    """
    assert model.exam_pooling
    weights = model.exam_pooling.weights(images.vectors[STRENGTH][:, 0], xp)

    def of_head(number: int, probabilities: Any) -> Any:
        overall = images.vectors[OVERALL + head_name(number)]
        focal = xp.log(probabilities + 1e-37) - overall
        return softmax(weights[None] @ focal + overall.mean(axis=0, keepdims=True), xp)

    return {MAIN: of_head(0, images.branches[MAIN])}, {
        name: of_head(number, images.targets[name])
        for number, name in enumerate(model.further, start=1)
    }


def strongest_findings(images: Reading, xp: ModuleType = np) -> dict[str, Any]:
    """For an exam that is not pooled: each finding as the image that shows it best has it."""
    return {
        name: each[xp.argmax(each[:, 1], keepdims=True)]
        for name, each in images.targets.items()
        if name.startswith(FINDING)
    }


class Exam:
    """Gathers one exam's images as they stream by. Of all but two, it keeps a few numbers.

    A model that learned from single images, or from far smaller exams, gives an exam the answer of
    its most urgent image. So the exam is cleared only if each of its images is.
    """

    def __init__(self, model: Model) -> None:
        self._model = model
        self._readings: list[Reading] = []
        self._have_lesions: list[bool] = []  # By each image's own decision.
        self._strongest: tuple[Any, int, Reading] | None = None
        self._most_urgent: tuple[Any, int, Reading] | None = None

    def __len__(self) -> int:
        return len(self._readings)

    def add(self, image: Answer) -> None:
        labels = self._model.labels
        reading, made, _ = image
        place = len(self)
        small = {name: each for name, each in reading.vectors.items() if _is_pooled(name)}
        self._readings.append(Reading(reading.branches, reading.targets, small, {}))
        self._have_lesions.append(made.has_lesion)
        suspicion = (
            labels.suspicion(made.probabilities) if labels.can_clear else made.probabilities.max()
        )
        urgency = not made.cleared(labels), made.severity(labels), suspicion
        if not self._most_urgent or urgency > self._most_urgent[0]:
            self._most_urgent = urgency, place, reading
        strength = reading.vectors.get(STRENGTH, [0])[0]
        if not self._strongest or strength > self._strongest[0]:
            self._strongest = strength, place, reading

    def concluded(self) -> tuple[int, Reading]:
        """The place of its key image, and that image's reading with the exam's probabilities."""
        assert self._most_urgent and self._strongest
        if not self._pooling:
            _, place, key = self._most_urgent
            if len(self) == 1 or not self._model.labels.findings:
                return place, key
            found = batching.rows(strongest_findings(batching.stacked(self._readings)), 0)
            return place, key._replace(targets=key.targets | found)
        _, place, key = self._strongest
        images = batching.stacked(self._readings)
        branches, targets = batching.rows(pooled(self._model, images), 0)
        # One blurred view of two, or half of a volume, leaves the exam in doubt.
        sharpness = np.quantile(images.vectors["sharpness"], 0.5, axis=0, method="lower")
        vectors = key.vectors | {"sharpness": sharpness}
        return place, key._replace(branches=branches, targets=targets, vectors=vectors)

    def showing(self, exam: Decisions) -> np.ndarray:
        """Which of its images get an outline, given the decision on the exam."""
        pooling = self._pooling
        if not pooling:
            return np.array(self._have_lesions, bool)
        strength = np.array([reading.vectors[STRENGTH][0] for reading in self._readings])
        return exam.has_lesion & (strength >= min(pooling.level, strength.max()))

    @property
    def _pooling(self) -> ExamPooling | None:
        pooling = self._model.exam_pooling
        return pooling if pooling and 1 < len(self) <= pooling.most_images else None


def _is_pooled(vector: str) -> bool:
    return vector in (STRENGTH, "sharpness") or vector.startswith(OVERALL)
