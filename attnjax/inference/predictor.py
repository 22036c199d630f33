"""A trained network with its calibration, and streaming images through it."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from attnjax.config.settings import Caching
from attnjax.data.images import decode
from attnjax.data.records import Record
from attnjax.errors import InputError
from attnjax.inference import batching
from attnjax.inference.features import NO_CACHING, FeatureStore
from attnjax.inference.forward import forward, from_features
from attnjax.metrics.calibration import soften
from attnjax.metrics.classification import Task
from attnjax.models.heads.ensemble import Ensemble
from attnjax.models.heads.network import Network
from attnjax.models.weights import Variables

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
    store: FeatureStore | None = field(default=None, repr=False)  # See `remembering`.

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

    def score(self, items: Iterable[tuple[Tag, np.ndarray]]) -> Iterator[tuple[Tag, Scored]]:
        """Streams tagged [S, S, 3] images through the model, in order."""
        if isinstance(self.network, Ensemble):
            function, inputs = from_features, self.features(items)
        else:
            function, inputs = forward, iter(items)
        compute = functools.partial(function, self.network, self._placed)
        for tag, scores in batching.batched(compute, inputs, batching.batch_size(on_a_cpu=8)):
            probabilities = soften(np.mean([*scores.branches.values()], axis=0), self.temperature)
            if not np.isfinite(probabilities).all():
                raise InputError(
                    "The model's scores are not finite, so its weights are damaged. "
                    "Copy model.safetensors again from its source."
                )
            yield tag, Scored(probabilities, scores.branches, scores.attention, scores.maps)

    def features(self, items: Iterable[tuple[Tag, np.ndarray]]) -> Iterator[tuple[Tag, Any]]:
        """For an ensemble: each image's `Features`, as a list with one for each view."""
        store = self.store or self._own_store
        views = ((tag, view) for tag, image in items for view in store.views(image))
        stream = store.features(views, self.variables["batch_stats"]["locator_readout"])
        for tag, first in stream:
            mirrored = [next(stream)[1]] if self.network.architecture.mirror else []
            yield tag, [first, *mirrored]

    def remembering(self, caching: Caching) -> Self:
        """The same model. If it is an ensemble, it keeps the features that it computes."""
        if not isinstance(self.network, Ensemble):
            return self
        return dataclasses.replace(self, store=FeatureStore(self.network, self.variables, caching))

    @functools.cached_property
    def _own_store(self) -> FeatureStore:
        assert isinstance(self.network, Ensemble)
        return FeatureStore(self.network, self.variables, NO_CACHING)

    @functools.cached_property
    def _placed(self) -> Variables:
        # An ensemble's backbone runs in its store.
        skipped = "backbone" if isinstance(self.network, Ensemble) else None
        return batching.on_devices(
            {
                kind: {name: part for name, part in tree.items() if name != skipped}
                for kind, tree in self.variables.items()
            }
        )


# Models, each with records that it did not learn from: one a fold, or one with a validation split.
HeldOut = Sequence[tuple[Predictor, Sequence[Record]]]
