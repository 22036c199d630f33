"""A fitted model, and the one way from its network's reading to an answer."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from attnjax.config.settings import Architecture
from attnjax.data.columns import clinical
from attnjax.data.columns.targets import Target
from attnjax.data.images import decode
from attnjax.data.records import Record
from attnjax.decisions import rule
from attnjax.decisions.calibration import soften
from attnjax.decisions.exam_pooling import ExamPooling
from attnjax.decisions.familiarity import Familiarity
from attnjax.decisions.labels import Labels
from attnjax.decisions.patients import Pooling
from attnjax.decisions.policy import Goals, Policy
from attnjax.decisions.rule import Cuts, Decisions, Doubts, decide
from attnjax.model.forward import Reading, forward
from attnjax.model.fusion import IMAGE_ONLY, INPUTS_ONLY, TabularFusion
from attnjax.nn import factory
from attnjax.nn.backbones.base import Backbone
from attnjax.nn.classifier import Network
from attnjax.nn.weights import Variables

MAIN = "main"  # The question that the labels answer, beside any further targets.
FINDING = "finding/"  # Each of several findings is a further question, whose name starts so.


class Answer(NamedTuple):
    """For a batch or, without the first axis, for one image."""

    reading: Reading
    decisions: Decisions
    targets: dict[str, Decisions]  # By the keys of `Model.further`.


@dataclass(frozen=True)
class Provenance:
    """How a model came about."""

    goals: Goals = field(default_factory=Goals)
    version: str = ""  # Of attnjax. This and the next are empty where they were not recorded.
    dtype: str = ""
    adaptations: tuple[str, ...] = ()  # In words, for a report's methods.
    pixel_column: str = ""  # The training table's column of pixel sizes.


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """All that answers depend on. Users get `public.Model`, which shows far less."""

    architecture: Architecture
    network: Network
    variables: Variables
    labels: Labels
    policy: Policy = field(default_factory=Policy)
    pooling: Pooling = field(default_factory=Pooling)
    # For further questions and for images that lack inputs: by the keys of `probabilities`.
    other_policies: Mapping[str, Policy] = field(default_factory=dict)
    exam_pooling: ExamPooling | None = None  # None if it learned from single images.
    targets: tuple[Target, ...] = ()
    fusion: TabularFusion | None = None
    familiarity: Familiarity | None = None
    # What adapting adds to a question's logits: a "bias", and a matrix on each named vector.
    corrections: Mapping[str, Mapping[str, np.ndarray]] = field(default_factory=dict)
    decoding: int = decode.VERSION
    window: tuple[float, ...] = ()  # For CT: its centre and its width.
    provenance: Provenance = field(default_factory=Provenance)

    @property
    def image_size(self) -> int:
        return self.architecture.image_size

    @property
    def backbone(self) -> Backbone:
        return self.network.backbone

    @property
    def is_rough(self) -> bool:
        """Whether its outlines are only cut from the attention map."""
        return "decoder" not in self.variables["params"]

    @property
    def inputs(self) -> tuple[clinical.Column, ...]:
        return self.fusion.columns if self.fusion else ()

    @property
    def target_labels(self) -> dict[str, Labels]:
        """By the prefix that each target has in the results."""
        return {f"target/{t.column}": Labels(t.classes, t.negative_classes) for t in self.targets}

    @functools.cached_property
    def further(self) -> dict[str, Labels]:
        """The questions besides `MAIN`, each with a head, a map and a policy of its own."""
        labels = self.labels
        of_findings = {FINDING + name: labels.of_finding(name) for name in labels.findings}
        return of_findings | self.target_labels

    @property
    def questions(self) -> dict[str, Labels]:
        """Those that have a policy. With several findings, `MAIN` only gathers their answers."""
        return self.further if self.labels.findings else {MAIN: self.labels, **self.further}

    def truths(self, records: Sequence[Record]) -> dict[str, np.ndarray]:
        """For `MAIN` and each further question: the records' class indices, or `UNKNOWN`."""
        main = self.labels.indices(record.label for record in records)
        further = further_truths(self.labels, self.targets, records)
        return {MAIN: main} | dict(zip(self.further, further, strict=True))

    def policy_of(self, question: str) -> Policy:
        return self.policy if question == MAIN else self.other_policies.get(question, Policy())

    def with_policies(self, policies: Mapping[str, Policy]) -> Self:
        """By the keys of `probabilities` and `ablations`. The others stay."""
        others = {**self.other_policies, **policies}
        main = others.pop(MAIN, self.policy)
        return dataclasses.replace(self, policy=main, other_policies=others)

    @property
    def program(self) -> tuple[Network, tuple[str, ...], bool]:
        """The static arguments of `forward`. A solved network's encoder does its own mirroring."""
        mirror = self.architecture.mirror and not self.architecture.is_solved
        return self.network, tuple(self.further), mirror

    def in_dtype(self, dtype: str) -> Self:
        """The same model, with its backbone's products in another precision."""
        architecture = dataclasses.replace(self.architecture, dtype=dtype)
        network = self.network.clone(backbone=factory.configured(self.backbone, architecture))
        return dataclasses.replace(self, architecture=architecture, network=network)

    def apply(
        self, variables: Variables, images: Array, inputs: Any = None, aspect: Any = 1.0
    ) -> Answer:
        """A pure function of a batch. `aspect` is the originals' width over their height."""
        reading = forward(*self.program, variables, images, aspect)
        if inputs is None and self.fusion:
            inputs = jnp.full((len(images), len(self.fusion.slots)), np.nan)
        with jax.default_matmul_precision("highest"):
            return self.answer(reading, inputs, jnp)

    def answer(self, reading: Reading, inputs: Any, xp: ModuleType = np) -> Answer:
        """In NumPy or in JAX. `inputs` is [batch, slot], as `clinical.encode` gives it."""
        probabilities = self.probabilities(reading, inputs, xp)
        doubts = Doubts()
        cuts = self.policy.cuts
        if known := self.familiarity:
            doubts = Doubts(
                known.is_unfamiliar(reading.vectors), known.is_other_site(reading.vectors)
            )
        if fusion := self.fusion:
            gaps = fusion.gaps(fusion.usable(inputs, xp), xp)
            cuts = self._cuts_with_gaps(gaps, xp)
            out_of_range = clinical.out_of_range(fusion.columns, inputs).astype(np.float32)
            missing = sum(gap.astype(np.float32) for gap in gaps.values())
            doubts = doubts._replace(
                out_of_range=out_of_range.sum(1) > 0, missing_inputs=missing > 0
            )
        at_the_site = Doubts(other_site=doubts.other_site)
        further = {
            name: decide(labels, self.policy_of(name).cuts, probabilities[name], at_the_site)
            for name, labels in self.further.items()
        }
        if not self.labels.findings:
            return Answer(reading, decide(self.labels, cuts, probabilities[MAIN], doubts), further)
        each = xp.stack([further[FINDING + name].decision for name in self.labels.findings], axis=1)
        made = rule.of_findings(self.labels, probabilities[MAIN], each, doubts)
        return Answer(reading, made, further)

    def probabilities(self, reading: Reading, inputs: Any, xp: ModuleType = np) -> dict[str, Any]:
        """Calibrated, for `MAIN` and for each further question."""
        further = {
            name: self._calibrated(found, reading, xp, name)
            for name, found in reading.targets.items()
        }
        if self.labels.findings:
            each = [further[FINDING + name] for name in self.labels.findings]
            return {MAIN: rule.joined_probabilities(self.labels, each, xp)} | further
        mean = _mean_of_branches(reading)
        if self.fusion:
            mean = self.fusion.joined(mean, self.fusion.usable(inputs, xp), xp)
        return {MAIN: self._calibrated(mean, reading, xp)} | further

    def ablations(self, reading: Reading, inputs: np.ndarray) -> dict[str, Decisions]:
        """What each part of the model would decide alone: a branch, the image or the inputs."""
        parts = {}
        if len(reading.branches) > 1:
            parts = {f"branch/{name}": each for name, each in reading.branches.items()}
        if self.fusion:
            inputs = self.fusion.usable(inputs)
            parts |= self.fusion.ablated(_mean_of_branches(reading), inputs)
        parts = {name: self._calibrated(each, reading, np) for name, each in parts.items()}
        if self.fusion:
            parts[INPUTS_ONLY] = self.fusion.inputs_only(inputs)
        return {
            name: decide(self.labels, self.other_policies.get(name, self.policy).cuts, each)
            for name, each in parts.items()
        }

    def cells(self, decisions: Decisions, targets: Mapping[str, Decisions]) -> dict[str, Any]:
        """One image's results, as predictions.csv names them."""
        row = rule.cells(self.labels, decisions)
        for prefix, labels in self.target_labels.items():
            own = rule.probability_cells(labels, targets[prefix])
            row |= {f"{prefix}/{name}": value for name, value in own.items()}
        return row

    def _calibrated(
        self, probabilities: Any, reading: Reading, xp: ModuleType, question: str = MAIN
    ) -> Any:
        labels = self.further.get(question, self.labels)
        offsets = sum(
            weights[None] if name == "bias" else reading.vectors[name] @ weights
            for name, weights in self.corrections.get(question, {}).items()
        )
        # Adapting is fitted on probabilities that have one peak, and may give them a second.
        probabilities = labels.with_one_peak(probabilities, xp)
        softened = soften(probabilities, self.policy_of(question).temperature, offsets, xp)
        return labels.with_one_peak(softened, xp)

    def _cuts_with_gaps(self, gaps: Mapping[str, Any], xp: ModuleType) -> Cuts:
        """Scores that lack an input meet the thresholds that were fitted on such scores."""
        cuts = self.policy.cuts
        alone = self.other_policies.get(IMAGE_ONLY, self.policy)
        rule_out = cuts.rule_out
        for name, gap in gaps.items():
            limit = self.other_policies.get(name, self.policy).rule_out
            rule_out = xp.where(gap, xp.minimum(rule_out, limit), rule_out)
        return cuts._replace(
            threshold=xp.where(gaps[IMAGE_ONLY], alone.threshold, cuts.threshold),
            review_below=xp.where(gaps[IMAGE_ONLY], alone.review_below, cuts.review_below),
            rule_out=rule_out,
        )


def further_truths(
    labels: Labels, targets: Sequence[Target], records: Sequence[Record]
) -> tuple[np.ndarray, ...]:
    """In the order of `Model.further`."""
    presence = labels.answers(record.label for record in records).T if labels.findings else ()
    return (*presence, *(target.indices(records) for target in targets))


def _mean_of_branches(reading: Reading) -> Any:
    return sum(reading.branches.values()) / len(reading.branches)
