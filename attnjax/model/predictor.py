"""A trained network with its calibration, and streaming images through it."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, NamedTuple, Self, TypeVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from attnjax.config.settings import Architecture, Caching
from attnjax.data.columns import clinical
from attnjax.data.columns.cells import Cells
from attnjax.data.columns.targets import Target
from attnjax.data.images import decode
from attnjax.data.records import Record
from attnjax.decisions import calibration, patients, rule
from attnjax.decisions.calibration import soften
from attnjax.decisions.familiarity import Familiarity, sharpness
from attnjax.decisions.rule_out import fit_rule_out
from attnjax.errors import InputError
from attnjax.metrics.classification import Task
from attnjax.model import batching
from attnjax.model.features import NO_CACHING, FeatureStore
from attnjax.model.forward import Scores, forward, from_features, from_pixels
from attnjax.model.joint import Joint
from attnjax.nn import building
from attnjax.nn.backbones.base import Backbone
from attnjax.nn.solved import Solved
from attnjax.nn.weights import Variables

Tag = TypeVar("Tag")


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
    outline: np.ndarray  # [side, side] logits over the whole image, whatever the decision is.


class Goals(NamedTuple):
    """What the thresholds and the band of close calls are fitted for. Zero means none."""

    target_sensitivity: float = 0.0
    tolerated_error: float = 0.0
    tolerated_miss: float = 0.05


@dataclass(frozen=True, eq=False)
class Predictor:
    """A model as the rest of attnjax sees it. Users get `Model`, which shows far less."""

    architecture: Architecture
    network: nn.Module  # Built from the architecture.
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
    pixel_column: str = ""  # The training table's column of pixel sizes.
    store: FeatureStore | None = field(default=None, repr=False)  # See `remembering`.

    @property
    def image_size(self) -> int:
        return self.architecture.image_size

    @property
    def backbone(self) -> Backbone:
        return self.network.backbone

    @property
    def is_rough(self) -> bool:
        """Whether its outlines are only cut from the attention map."""
        return not (isinstance(self.network, Solved) and self.network.outlines)

    def lesion_class(self, scored: Scored) -> str | None:
        """The class that an image's outline stands for. With no finding, it gets no outline."""
        task, probabilities = self.task, scored.probabilities
        made = rule.decide(task, probabilities[None], other_site=bool(scored.other_site))
        return task.classes[self.likeliest_finding(scored)] if made.has_lesion[0] else None

    def likeliest_finding(self, scored: Scored) -> int:
        return int(np.where(self.task.is_finding, scored.probabilities, -1).argmax())

    def in_dtype(self, dtype: str) -> Self:
        """The same model, with its backbone's products in another precision."""
        architecture = dataclasses.replace(self.architecture, dtype=dtype)
        network = self.network.clone(backbone=building.configured(self.backbone, architecture))
        return dataclasses.replace(self, architecture=architecture, network=network)

    def apply(
        self,
        variables: Variables,
        images: Array,
        inputs: Array | None = None,
        aspect: Any = 1.0,
        *,
        grad_cam: bool = True,
    ) -> tuple[Array, Scores]:
        """The calibrated probabilities and the network's scores, as a pure function of a batch."""
        mirror = self.architecture.mirror
        scores = forward(self.network, variables, images, aspect, mirror=mirror, grad_cam=grad_cam)
        mean = sum(scores.branches.values()) / len(scores.branches)
        with jax.default_matmul_precision("highest"):
            if self.joint and inputs is None:
                mean = self.joint.image_only(mean, jnp)
            elif self.joint:
                mean = self.joint.joined(mean, inputs, jnp)
            return self.calibrated(mean, scores.vectors, jnp), scores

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
        return rule.cells(self.task, probabilities, unfamiliar, other_site)

    def with_cuts(
        self, labels: np.ndarray, probabilities: np.ndarray, groups: np.ndarray, *, by_groups: bool
    ) -> Self:
        """With all its thresholds, from calibrated held-out probabilities.

        With `by_groups`, the threshold for a finding also needs enough groups.
        """
        (sensitivity, error, _), task = self.goals, self.task
        threshold = calibration.fit_threshold(labels, probabilities, task, sensitivity)
        if by_groups and not (sensitivity or threshold.reason):
            threshold = calibration.unless_few_groups(threshold, task.is_finding[labels], groups)
        band = calibration.fit_review_band(
            labels, probabilities, task._replace(threshold=threshold.value), error
        )
        fitted = self.with_fits(threshold=threshold, review_below=band)
        return fitted.with_rule_out(labels, probabilities, groups)

    def with_rule_out(
        self, labels: np.ndarray, probabilities: np.ndarray, groups: np.ndarray
    ) -> Self:
        """With its threshold for the severe classes, and its rule for groups."""
        held_out, miss = (labels, probabilities, groups), self.goals.tolerated_miss
        task, caution = patients.fit_groups(*held_out, self.task, miss)
        return dataclasses.replace(self, task=task).with_fits(
            rule_out=fit_rule_out(*held_out, task, miss),
            group_rule_out=calibration.Fit(task.group_rule_out, caution),
        )

    def with_fits(self, **fits: calibration.Fit) -> Self:
        """With these fields of its task, and with why any of them is only a default."""
        values: Any = {name: fit.value for name, fit in fits.items()}
        reasons = {**self.unfitted, **{name: fit.reason for name, fit in fits.items()}}
        unfitted = {name: reason for name, reason in reasons.items() if reason}
        return dataclasses.replace(self, task=self.task._replace(**values), unfitted=unfitted)

    def calibrated(
        self, probabilities: Any, vectors: Mapping[str, Any], xp: ModuleType = np
    ) -> Any:
        """A batch's probabilities after the temperature and any adapting, in NumPy or in JAX."""
        offsets = sum(
            weights[None] if name == "bias" else vectors[name] @ weights
            for name, weights in self.correction.items()
        )
        return soften(probabilities, self.temperature, offsets, xp)

    def score(
        self,
        items: Iterable[tuple[Tag, decode.Pixels | np.ndarray]],
        cells: Callable[[Tag], Cells] = lambda _: {},
    ) -> Iterator[tuple[Tag, Scored]]:
        """Streams tagged images through the model, in order. An array is [S, S, 3].

        `cells` gives a tag's clinical columns.
        """
        images = ((t, x if isinstance(x, decode.Pixels) else decode.Pixels(x)) for t, x in items)
        measured = (((tag, sharpness(each.square[None])[0]), each) for tag, each in images)
        function, options = from_pixels, {"mirror": self.architecture.mirror}
        inputs: Any = ((tag, each.square) for tag, each in measured)
        if store := self.store or self._own_store:
            function, options = from_features, {}
            inputs = store.features(measured, self.variables["batch_stats"]["locator"])
        compute = functools.partial(function, self.network, self._placed, **options)
        size = batching.batch_size(on_a_cpu=4)
        for (tag, sharp), scores in batching.batched(compute, inputs, size):
            values = clinical.encode(self.inputs, [(tag, cells(tag))])
            yield tag, self._scored(scores, scores.vectors | {"sharpness": sharp}, values)

    def remembering(self, caching: Caching) -> Self:
        """The same model. If its features can be stored, it keeps those that it computes."""
        if not isinstance(self.network, Solved):
            return self
        return dataclasses.replace(self, store=FeatureStore(self.network, self.variables, caching))

    def _scored(self, scores: Scores, vectors: dict[str, np.ndarray], values: np.ndarray) -> Scored:
        batch = {name: vector[None] for name, vector in vectors.items()}
        mean = np.mean([*scores.branches.values()], axis=0, keepdims=True)

        def calibrated(found: np.ndarray) -> np.ndarray:
            return self.calibrated(found, batch)[0]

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
            probabilities,
            scores.branches,
            scores.attention,
            maps,
            *doubts,
            targets,
            parts,
            scores.outline,
        )

    @functools.cached_property
    def _own_store(self) -> FeatureStore | None:
        return self.remembering(NO_CACHING).store

    @functools.cached_property
    def _placed(self) -> Variables:
        skipped = "backbone" if self.store or self._own_store else None  # It runs in the store.
        return batching.on_devices(
            {
                kind: {name: part for name, part in tree.items() if name != skipped}
                for kind, tree in self.variables.items()
            }
        )


# Each fold's model, with the records that it did not learn from.
HeldOut = Sequence[tuple[Predictor, Sequence[Record]]]


def stacked(vectors: Sequence[Mapping[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """Several images' `Scored.vectors` as one batch."""
    return {name: np.stack([each[name] for each in vectors]) for name in vectors[0]}
