"""Cross-validation on stored features: every fold's heads train together, in the one step."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np

from attnjax.config.settings import Architecture, Training
from attnjax.data.folds import Folds
from attnjax.data.images.field_of_view import circle
from attnjax.data.images.store import ImageStore
from attnjax.data.pipeline import Arrays, Pipeline
from attnjax.data.records import Record
from attnjax.inference import batching
from attnjax.inference.features import FeatureStore
from attnjax.inference.predictor import HeldOut, Predictor
from attnjax.metrics import History
from attnjax.models.heads.ensemble import Ensemble
from attnjax.models.heads.members import Features, probed
from attnjax.models.weights import Variables
from attnjax.runtime import console, hosts
from attnjax.training import objective
from attnjax.training.fit import fit
from attnjax.training.fusion import fit_fusion
from attnjax.training.locator import fit_locators


def supported(
    architecture: Architecture, folds: Folds, classes: Sequence[str], *, guided: bool
) -> tuple[Architecture, tuple[int, ...]]:
    """The architecture with only those members that the data can teach, and the boxed classes."""
    marked = [record for record in folds.records if record.is_localized and guided]
    boxed = tuple(sorted({classes.index(record.label) for record in marked}))
    index = folds.index
    can_locate = len({index[record.name] for record in marked}) > 1
    can = {
        "attention": True,
        "patches": bool(boxed),
        "locator": can_locate,
        "zoom": can_locate and len(boxed) > 1,
    }
    members = tuple(name for name in architecture.members if can[name] and len(folds) > 1)
    return dataclasses.replace(architecture, members=members), boxed


@dataclass(frozen=True)
class CrossValidation:
    """`model` is an untrained ensemble that remembers its features."""

    model: Predictor
    folds: Folds
    images: ImageStore
    training: Training

    def run(
        self, validate: Callable[[HeldOut], dict[str, float | None]], workdir: Path
    ) -> tuple[Predictor, HeldOut, History]:
        """The mean of the folds, and each fold's own model with the records that it never saw."""
        self._extract()
        whole, locators = self._locators()
        extras = self._located(locators)
        initial = {
            "params": self.model.variables["params"]["heads"],
            "batch_stats": self._statistics(extras),
        }
        heads, history = fit(
            self._network.trainable(),
            initial,
            Pipeline(self.folds.records, functools.partial(self._example, extras), self.training),
            self._class_counts,
            lambda heads: validate(self._held_out(self._with(heads), locators)),
            self.training,
            workdir,
        )
        say, biases = self._fusion(heads, extras), self._prior_shift()
        model = self._with(heads, locator_readout=whole, fusion_scale=say, fusion_bias=biases)
        return model, self._held_out(model, locators), history

    def _extract(self) -> None:
        """Processes share out the work, and read each other's results if they share a cache."""
        own = self.folds.records[jax.process_index() :: jax.process_count()]
        total = len(own) * self._view_count
        for _ in console.track(self._store.patches(self._views(own)), total, "Computing features"):
            pass
        stored = max(total - self._store.computed, 0)
        if hosts.is_leader():
            console.say(f"Features of {total} views are ready; {stored} were stored already.")
        hosts.total(np.zeros(1))

    def _locators(self) -> tuple[np.ndarray, np.ndarray]:
        unfitted = self.model.variables["batch_stats"]["locator_readout"]
        if not self._network.locates:
            return unfitted, np.tile(unfitted, (len(self.folds), 1))
        marked = ((r, self.images.image(r)) for r in self.folds.records if r.is_localized)
        examples = (
            (self._index[record.name], patches, self._mask(record))
            for record, patches in self._store.patches(marked)
        )
        return fit_locators(examples, len(self.folds), len(unfitted))

    def _located(self, locators: np.ndarray) -> "_Extras":
        """Each view's features but the patches, aimed by the locator that never saw its fold."""
        stream = (
            (key, features._replace(patches=None))
            for part, locator in zip(self.folds.parts.values(), locators, strict=True)
            for key, features in self._store.features(self._views(part), locator)
        )
        total = len(self.folds.records) * self._view_count
        return dict(console.track(stream, total, "Looking for lesions"))

    def _statistics(self, extras: "_Extras") -> Variables:
        stacked = jax.tree.map(lambda *rows: np.stack(rows), *extras.values())
        vectors = jax.device_get(probed(stacked, self._network.architecture.members))
        return {
            f"{name}_{kind}": statistic(vector, axis=0)
            for name, vector in vectors.items()
            for kind, statistic in (("mean", np.mean), ("var", np.var))
        }

    def _example(self, extras: "_Extras", record: Record, random: np.random.Generator) -> Arrays:
        view = int(random.integers(self._view_count))
        image, mask = (
            self._store.views(pixels)[view]
            for pixels in (self.images.image(record), self._mask(record))
        )
        ((_, patches),) = self._store.patches([(None, image)])
        label = np.array(self.model.task.classes.index(record.label), np.int32)
        taught = self._taught[:, self._rows[record.name]]
        further = np.array([target.labels([record])[0] for target in self.model.targets], np.int32)
        features: Any = extras[record.name, view]
        return features._replace(patches=patches), label, mask, taught.astype(np.float32), further

    def _fusion(self, heads: Variables, extras: "_Extras") -> np.ndarray:
        records = self.folds.records
        stream: Any = self._store.patches(((r.name, 0), self.images.image(r)) for r in records)
        features = ((key[0], extras[key]._replace(patches=patches)) for key, patches in stream)
        read = functools.partial(_member_logits, self._network, batching.on_devices(heads))
        rows = [
            {member: each[self._index[name]] for member, each in logits.items()}
            for name, logits in batching.batched(read, features, batching.batch_size(on_a_cpu=8))
        ]
        counts = self._class_counts
        if self.training.balance == "none":
            counts = np.ones_like(counts)
        by_class = np.apply_along_axis(objective.class_weights, -1, counts)
        logits = jax.tree.map(lambda *each: np.stack(each), *rows)
        weights = self._taught * by_class[:, self._labels]
        return fit_fusion(self._network, logits, self._labels, weights)

    def _prior_shift(self) -> np.ndarray:
        """[fold, class]: makes each class as likely beforehand as it is among the groups."""
        if self.training.balance != "none":
            return np.zeros(self._class_counts.shape, np.float32)
        of_class = np.eye(self._network.classes)[self._labels]
        groups = (self._taught > 0) / self._group_sizes @ of_class
        shift = np.log((groups + 1e-9) / (self._class_counts + 1e-9))
        return (shift - shift.mean(axis=1, keepdims=True)).astype(np.float32)

    def _with(self, heads: Variables, **fitted: np.ndarray) -> Predictor:
        """The model with these heads."""
        variables = {kind: dict(tree) for kind, tree in self.model.variables.items()}
        variables["params"]["heads"] = heads["params"]
        variables["batch_stats"] |= {"heads": heads["batch_stats"], **fitted}
        return dataclasses.replace(self.model, variables=variables)

    def _held_out(self, model: Predictor, locators: np.ndarray) -> HeldOut:
        def only(fold: int) -> Predictor:
            own = functools.partial(jax.tree.map, lambda stack: stack[fold : fold + 1])
            params, fitted = model.variables["params"], model.variables["batch_stats"]
            fusion = own({name: fitted[name] for name in ("fusion_scale", "fusion_bias")})
            variables = {
                "params": params | {"heads": own(params["heads"])},
                "batch_stats": fitted | fusion | {"locator_readout": locators[fold]},
            }
            network = self._network.clone(folds=1)
            return dataclasses.replace(model, network=network, variables=variables)

        return [(only(fold), part) for fold, part in enumerate(self.folds.parts.values())]

    def _views(self, records: Sequence[Record]) -> Iterator[tuple[tuple[str, int], np.ndarray]]:
        for record in records:
            for view, image in enumerate(self._store.views(self.images.image(record))):
                yield (record.name, view), image

    def _mask(self, record: Record) -> np.ndarray:
        mask = self.images.mask(record)
        is_round = self._network.architecture.field_of_view == "circle"
        # Attention must not be guided to what the model cannot see.
        return mask * self._circle if is_round else mask

    @property
    def _network(self) -> Ensemble:
        assert isinstance(self.model.network, Ensemble)
        return self.model.network

    @property
    def _store(self) -> FeatureStore:
        assert self.model.store is not None
        return self.model.store

    @property
    def _view_count(self) -> int:
        return 1 + self._network.architecture.mirror

    @functools.cached_property
    def _circle(self) -> np.ndarray:
        return circle(self.images.size)

    @functools.cached_property
    def _index(self) -> dict[str, int]:
        return self.folds.index

    @functools.cached_property
    def _rows(self) -> dict[str, int]:
        return {record.name: row for row, record in enumerate(self.folds.records)}

    @functools.cached_property
    def _labels(self) -> np.ndarray:
        return np.array([self.model.task.classes.index(r.label) for r in self.folds.records])

    @functools.cached_property
    def _group_sizes(self) -> np.ndarray:
        clusters = np.array([record.cluster for record in self.folds.records])
        return np.bincount(clusters)[clusters]

    @functools.cached_property
    def _taught(self) -> np.ndarray:
        """[fold, image]: how much each image counts, and 0 in the fold that holds it out."""
        own = np.array([self._index[record.name] for record in self.folds.records])
        # Five hundred frames of one video are more than one case, but far fewer than five hundred.
        weights = self._group_sizes**-0.5
        return (np.arange(len(self.folds))[:, None] != own) * weights / weights.mean()

    @property
    def _class_counts(self) -> np.ndarray:
        """[fold, class]"""
        return self._taught @ np.eye(self._network.classes)[self._labels]


_Extras = dict[tuple[str, int], Features]  # By a record's name and a view's number.


@functools.partial(jax.jit, static_argnums=0)
def _member_logits(network: Ensemble, heads: Variables, features: Features) -> Any:
    outputs: Any = network.trainable().apply(heads, features)
    return outputs.logits
