"""The public face of a trained model: `attnjax.load`, and what it returns."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from attnjax.data.images import decode, limits
from attnjax.errors import InputError
from attnjax.inference import saved
from attnjax.inference.predictor import Predictor


@dataclass(frozen=True)
class Prediction:
    """What `Model.predict` returns for n images."""

    classes: tuple[str, ...]  # The columns of `probabilities`.
    probabilities: np.ndarray  # [n, class]
    attention: np.ndarray  # [n, S, S] in [0, 1], covering the whole upright image.
    maps: dict[str, np.ndarray]  # [n, h, w] at each map's own size, with a peak of 1.
    decision: list[str]  # What to act on: a class, or "review".
    unfamiliar: list[bool | None]  # None where the model cannot tell.
    finding: list[bool | None]  # This and the next are None for a model with no negative class.
    finding_score: list[float | None]

    @property
    def predicted(self) -> list[str]:
        """The most probable class of each image."""
        return [self.classes[index] for index in self.probabilities.argmax(axis=1)]


class Model:
    """Open one with `attnjax.load`."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor

    def __repr__(self) -> str:
        shown = ("classes", "negative_classes", "image_size", "temperature", "threshold")
        return f"Model({', '.join(f'{name}={getattr(self, name)!r}' for name in shown)})"

    @property
    def classes(self) -> tuple[str, ...]:
        return self._predictor.task.classes

    @property
    def negative_classes(self) -> tuple[str, ...]:
        return self._predictor.task.negative_classes

    @property
    def image_size(self) -> int:
        return self._predictor.image_size

    @property
    def temperature(self) -> float:
        return self._predictor.temperature

    @property
    def threshold(self) -> float:
        return self._predictor.task.threshold

    def predict(self, images: Any) -> Prediction:
        """Scores one image or many: paths, PIL images, or arrays of shape [h, w] or [h, w, 3]."""
        results = [scored for _, scored in self._predictor.score(enumerate(self._squares(images)))]
        if not results:
            raise InputError("predict needs at least one image.")
        rows = [self._predictor.columns(r.probabilities, r.unfamiliar) for r in results]
        return Prediction(
            self.classes,
            np.stack([result.probabilities for result in results]),
            np.stack([result.attention for result in results]),
            {name: np.stack([result.maps[name] for result in results]) for name in results[0].maps},
            decision=[row["decision"] for row in rows],
            unfamiliar=[result.unfamiliar for result in results],
            finding=[bool(row["finding"]) if "finding" in row else None for row in rows],
            finding_score=[row.get("finding_score") for row in rows],
        )

    def _squares(self, images: Any) -> Iterator[np.ndarray]:
        shape: tuple[int, ...] = getattr(images, "shape", ())
        side, version = decode.working_side(self.image_size), self._predictor.decoding
        is_one_array = len(shape) == 2 or (len(shape) == 3 and shape[2] in (1, 3, 4))
        if is_one_array or isinstance(images, str | os.PathLike | Image.Image):
            images = [images]
        for index, image in enumerate(images):
            is_path = isinstance(image, str | os.PathLike)
            with limits.naming(image if is_path else f"image {index}"):
                if is_path:
                    picture = decode.decode(Path(image).expanduser(), side, version)[0]
                else:
                    picture = decode.shrink(decode.from_array(image, version), side)
            yield decode.square(picture, self.image_size)


def load(path: str | os.PathLike[str]) -> Model:
    """Opens a run folder, or its model/ folder alone."""
    return Model(saved.read(path))
