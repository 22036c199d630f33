"""A trained network with its calibration, and streaming images through it."""

import functools
import itertools
import operator
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np

from attnjax.data.images import decode
from attnjax.errors import InputError
from attnjax.inference.forward import forward
from attnjax.metrics.calibration import soften
from attnjax.metrics.classification import Task
from attnjax.models.heads.network import Network
from attnjax.models.weights import Variables
from attnjax.runtime import sharding

Tag = TypeVar("Tag")


class Scored(NamedTuple):
    """One image's results."""

    probabilities: np.ndarray
    branches: dict[str, np.ndarray]
    attention: np.ndarray
    maps: dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Predictor:
    """A model as the rest of attnjax sees it. Users get `Model`, which shows far less."""

    network: Network
    variables: Variables = field(repr=False)
    task: Task
    temperature: float = 1.0
    unfitted: Mapping[str, str] = field(default_factory=dict)  # Why a default was kept, by name.
    decoding: int = decode.VERSION

    @property
    def image_size(self) -> int:
        return self.network.architecture.image_size

    def columns(self, probabilities: np.ndarray) -> dict[str, Any]:
        """One image's cells in predictions.csv."""
        classes = self.task.classes
        row: dict[str, Any] = {"predicted": classes[probabilities.argmax()]}
        row |= {f"p_{name}": float(p) for name, p in zip(classes, probabilities, strict=True)}
        if self.task.negative_classes:
            score = float(self.task.finding_score(probabilities))
            row |= {"finding_score": score, "finding": int(score >= self.task.threshold)}
        return row

    def score(
        self, items: Iterable[tuple[Tag, np.ndarray]], per_device: int | None = None
    ) -> Iterator[tuple[Tag, Scored]]:
        """Streams tagged [S, S, 3] images through the model, in order."""
        mesh, variables = self._placed
        size = (per_device or (8 if jax.default_backend() == "cpu" else 64)) * mesh.size

        def launch(chunk: list[tuple[Tag, np.ndarray]]) -> Any:
            # Always a full batch: it compiles once, and no result depends on its neighbours.
            images = np.zeros((size, self.image_size, self.image_size, 3), np.uint8)
            for row, (_, image) in enumerate(chunk):
                images[row] = image
            placed = jax.device_put(images, sharding.by_example(mesh))
            return chunk, forward(self.network, variables, placed)

        def collect(chunk: list[tuple[Tag, Any]], scores: Any) -> Iterator[tuple[Tag, Scored]]:
            branches, maps, attention = jax.device_get(scores)
            probabilities = soften(np.mean(list(branches.values()), axis=0), self.temperature)
            if not np.isfinite(probabilities[: len(chunk)]).all():
                raise InputError(
                    "The model's scores are not finite, so its weights are damaged. "
                    "Copy model.safetensors again from its source."
                )
            batch = Scored(probabilities, branches, attention, maps)
            for row, (tag, _) in enumerate(chunk):
                yield tag, jax.tree.map(operator.itemgetter(row), batch)

        # The device works on one batch while the host reads the next.
        items, running = iter(items), None
        while chunk := list(itertools.islice(items, size)):
            finished, running = running, launch(chunk)
            if finished:
                yield from collect(*finished)
        if running:
            yield from collect(*running)

    @functools.cached_property
    def _placed(self) -> tuple[jax.sharding.Mesh, Variables]:
        mesh = sharding.data_mesh(jax.local_devices())
        return mesh, jax.device_put(self.variables, sharding.replicated(mesh))
