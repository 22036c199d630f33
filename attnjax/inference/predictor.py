"""A trained network with its calibration, and streaming images through it."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from attnjax.config.settings import Caching
from attnjax.data import clinical
from attnjax.data.cells import Cells
from attnjax.data.images import decode
from attnjax.data.records import Record
from attnjax.data.targets import Target
from attnjax.errors import InputError
from attnjax.inference import batching
from attnjax.inference.familiarity import Familiarity, sharpness
from attnjax.inference.features import NO_CACHING, FeatureStore
from attnjax.inference.forward import Scores, forward, from_features
from attnjax.inference.joint import Joint
from attnjax.metrics.calibration import soften
from attnjax.metrics.classification import Task
from attnjax.models.heads.ensemble import Ensemble
from attnjax.models.heads.network import Network
from attnjax.models.weights import Variables

Tag = TypeVar("Tag")
REVIEW = "review"


class Scored(NamedTuple):
    """One image's results."""

    probabilities: np.ndarray
    branches: dict[str, np.ndarray]
    attention: np.ndarray
    maps: dict[str, np.ndarray]
    vectors: dict[str, np.ndarray]
    unfamiliar: bool | None  # This and the next are None where the model cannot tell.
    other_site: bool | None
    targets: dict[str, np.ndarray]  # Each further column's probabilities.
    # With clinical inputs: the probabilities from "image_only", "inputs_only" and "without/<name>".
    parts: dict[str, np.ndarray]


class Goals(NamedTuple):
    """What the threshold and the band of close calls are fitted for. Zero means none."""

    target_sensitivity: float = 0.0
    tolerated_error: float = 0.0


@dataclass(frozen=True, eq=False)
class Predictor:
    """A model as the rest of attnjax sees it. Users get `Model`, which shows far less."""

    network: Network
    variables: Variables = field(repr=False)
    task: Task
    temperature: float = 1.0
    unfitted: Mapping[str, str] = field(default_factory=dict)  # Why a default was kept, by name.
    decoding: int = decode.VERSION
    goals: Goals = field(default_factory=Goals)
    familiarity: Familiarity | None = field(default=None, repr=False)
    # What adapting adds to the logits: a "bias", and a matrix on each vector that it names.
    correction: Mapping[str, np.ndarray] = field(default_factory=dict, repr=False)
    adaptations: tuple[str, ...] = ()  # In words, for a report's methods.
    joint: Joint | None = field(default=None, repr=False)
    targets: tuple[Target, ...] = ()
    store: FeatureStore | None = field(default=None, repr=False)  # See `remembering`.

    @property
    def image_size(self) -> int:
        return self.network.architecture.image_size

    @property
    def inputs(self) -> tuple[clinical.Column, ...]:
        return self.joint.columns if self.joint else ()

    def target_columns(self, found: Mapping[str, np.ndarray]) -> dict[str, Any]:
        """One image's further cells in predictions.csv."""
        row: dict[str, Any] = {}
        for column, classes, *_ in self.targets:
            row[f"target/{column}/predicted"] = classes[found[column].argmax()]
            for name, p in zip(classes, found[column], strict=True):
                row[f"target/{column}/p_{name}"] = float(p)
        return row

    def columns(
        self, probabilities: np.ndarray, unfamiliar: bool | None, other_site: bool | None
    ) -> dict[str, Any]:
        """One image's cells in predictions.csv."""
        classes = self.task.classes
        row: dict[str, Any] = {"predicted": classes[probabilities.argmax()]}
        row |= {f"p_{name}": float(p) for name, p in zip(classes, probabilities, strict=True)}
        if self.task.negative_classes:
            score = float(self.task.finding_score(probabilities))
            row |= {"finding_score": score, "finding": int(score >= self.task.threshold)}
        (index,) = self.task.decide(probabilities[None], np.array([bool(unfamiliar)]))
        row["decision"] = REVIEW if index < 0 else classes[index]
        doubts = {"unfamiliar": unfamiliar, "other_site": other_site}
        return row | {name: None if flag is None else int(flag) for name, flag in doubts.items()}

    def offsets(self, vectors: Mapping[str, Any]) -> Any:
        """What adapting adds to a batch's logits, in NumPy or in JAX."""
        return sum(
            weights[None] if name == "bias" else vectors[name] @ weights
            for name, weights in self.correction.items()
        )

    def score(
        self, items: Iterable[tuple[Tag, np.ndarray]], cells: Callable[[Tag], Cells] = lambda _: {}
    ) -> Iterator[tuple[Tag, Scored]]:
        """Streams tagged [S, S, 3] images through the model, in order.

        `cells` gives a tag's clinical columns.
        """
        measured = (((tag, sharpness(image[None])[0]), image) for tag, image in items)
        if isinstance(self.network, Ensemble):
            function, inputs = from_features, self.features(measured)
        else:
            function, inputs = forward, measured
        compute = functools.partial(function, self.network, self._placed)
        size = batching.batch_size(on_a_cpu=8)
        for (tag, sharp), scores in batching.batched(compute, inputs, size):
            values = clinical.encode(self.inputs, [(tag, cells(tag))])
            yield tag, self._scored(scores, scores.vectors | {"sharpness": sharp}, values)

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

    def _scored(self, scores: Scores, vectors: dict[str, np.ndarray], values: np.ndarray) -> Scored:
        batch = {name: vector[None] for name, vector in vectors.items()}
        mean = np.mean([*scores.branches.values()], axis=0, keepdims=True)

        def calibrated(found: np.ndarray) -> np.ndarray:
            return soften(found, self.temperature, self.offsets(batch))[0]

        joint, parts = self.joint, {}
        probabilities = calibrated(joint.joined(mean, values) if joint else mean)
        if joint:
            parts["image_only"] = calibrated(joint.image_only(mean))
            parts["inputs_only"] = joint.inputs_only(values)[0]
            for name in (column.name for column in joint.columns):
                parts[f"without/{name}"] = calibrated(
                    joint.joined(mean, joint.without(name, values))
                )
        if not np.isfinite(probabilities).all():
            raise InputError(
                "The model's scores are not finite, so its weights are damaged. "
                "Copy model.safetensors again from its source."
            )
        unfamiliar = other_site = None
        if self.familiarity:
            unfamiliar = bool(self.familiarity.is_unfamiliar(batch)[0])
            other_site = bool(self.familiarity.is_other_site(batch)[0])
        targets, maps = {}, dict(scores.maps)
        for target, (found, seen) in zip(self.targets, scores.targets, strict=True):
            targets[target.column] = soften(found, target.temperature)
            maps[f"target/{target.column}"] = seen
        doubts = vectors, unfamiliar, other_site
        return Scored(
            probabilities, scores.branches, scores.attention, maps, *doubts, targets, parts
        )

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


def stacked(vectors: Sequence[Mapping[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """Several images' `Scored.vectors` as one batch."""
    return {name: np.stack([each[name] for each in vectors]) for name in vectors[0]}
