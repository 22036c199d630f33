"""Solves a model from all images, and one more without each fold.

Each of these is fitted from nothing, locator and threshold included. So the labels and boxes of a
fold reach nothing that scores it.
"""

import collections
import contextlib
import dataclasses
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from threadpoolctl import threadpool_limits

from attnjax.config.settings import Training
from attnjax.data.columns import clinical
from attnjax.data.columns.targets import BLANK, Target
from attnjax.data.images.store import ImageStore
from attnjax.data.records import Record
from attnjax.data.splitting.folds import Folds
from attnjax.decisions import calibration, familiarity
from attnjax.metrics.classification import Task
from attnjax.model import batching
from attnjax.model.predictor import HeldOut, Predictor
from attnjax.nn.solved import SITE_AXES, Solved, head_name
from attnjax.runtime import console, hosts
from attnjax.solving import describing, locator, outlines
from attnjax.solving.joint import fit_joint
from attnjax.solving.stacking import Examples, fit_head


def encode(model: Predictor, records: list[Record], store: ImageStore) -> None:
    """Stores the features. Processes share the work, and the results if they share a cache."""
    assert model.store is not None
    own = records[jax.process_index() :: jax.process_count()]
    stream = model.store.patches((None, store.image(record)) for record in own)
    for _ in console.track(stream, len(own), "Computing features"):
        pass
    if hosts.is_leader():
        stored = max(len(own) - model.store.computed, 0)
        console.say(f"Features of {len(own)} images are ready; {stored} were stored already.")
    hosts.total(np.zeros(1))


@contextlib.contextmanager
def encoding_ahead(model: Predictor, records: list[Record], store: ImageStore) -> Iterator[None]:
    """Stores these features meanwhile, on the cores that compiling and Python leave idle."""
    assert model.store is not None
    done = threading.Event()
    images = ((None, store.image(record)) for record in records if not done.is_set())
    with ThreadPoolExecutor(1) as thread:
        # An error here is raised again by whatever needs the features.
        thread.submit(collections.deque, model.store.patches(images), 0)
        try:
            yield
        finally:
            done.set()


def solve(
    model: Predictor, folds: Folds, store: ImageStore, training: Training
) -> tuple[Predictor, HeldOut]:
    """The model, and each fold's own with the records that it never saw.

    `model` has only its encoder's weights, and remembers its features.
    """
    network, features, task = model.network, model.store, model.task
    assert isinstance(network, Solved) and features is not None
    # In an order that no label or box decides.
    records, index = sorted(folds.records, key=lambda record: record.digest), folds.index
    labels = np.array([task.classes.index(record.label) for record in records])
    images = locator.Images(
        np.array([index[record.name] for record in records]),
        labels,
        np.array([record.cluster for record in records]),
        task.is_finding[labels],
        np.array([record.is_localized and bool(training.map_weight) for record in records]),
    )
    left_out = np.arange(-1, len(folds) if len(folds) > 1 else 0)
    learns_from = left_out[:, None] != np.arange(len(folds))

    locators = locator.fit_locators(
        network,
        images,
        learns_from,
        lambda rows: (x for _, x in features.patches((r, store.image(records[r])) for r in rows)),
        lambda row: store.mask(records[row]),
        training.seed,
    )
    pixels = console.track(map(store.pixels, records), len(records), "Looking for lesions")
    described = describing.describe(network, features, pixels, len(records), locators)
    traits = network.traits(described.of_images["whole"], described.of_images["spread"])
    sharpness = [familiarity.sharpness(store.image(record)[None])[0] for record in records]
    sites = familiarity.summarise({**traits, "sharpness": np.stack(sharpness)}, images.folds)

    def fit(number: int) -> Predictor:
        rows = np.flatnonzero(learns_from[number, images.folds])
        own = dataclasses.replace(model, familiarity=sites[number] if sites else None)
        fitted = {"locator": locators[number], "site": _site(own)}
        lesson = _Lesson([records[row] for row in rows], rows, described.of_model(number))
        return lesson.learned_by(own, fitted, balanced=training.balance != "none")

    # Each model has a core. BLAS's own threads would spin, waiting for one that is busy.
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(batching.lanes()) as threads:
        solved = threads.map(fit, range(len(learns_from)))
        whole, *partial = console.track(solved, len(learns_from), "Solving")
    return whole, list(zip(partial, folds.parts.values(), strict=False))


def with_outlines(model: Predictor, marked: list[Record], store: ImageStore) -> Predictor:
    """With a decoder. The folds' models get none, so their outlines are not scored."""
    network, fitted = model.network, model.variables["batch_stats"]
    assert isinstance(network, Solved) and model.store is not None
    decoder = outlines.fit_decoder(network, model.store, store, marked, fitted["locator"])
    variables = model.variables | {"batch_stats": fitted | {"decoder": decoder}}
    return dataclasses.replace(model, network=network.clone(outlines=True), variables=variables)


@dataclasses.dataclass(frozen=True)
class _Lesson:
    """What one model learns from."""

    records: list[Record]
    rows: np.ndarray
    described: dict[str, np.ndarray]

    def learned_by(self, model: Predictor, fitted: dict[str, Any], *, balanced: bool) -> Predictor:
        classes, groups = model.task.classes, np.array([r.cluster for r in self.records])
        labels = np.array([classes.index(record.label) for record in self.records])
        examples = Examples(self.rows, labels, groups)
        head, held_out = fit_head(self.described, examples, len(classes), balanced=balanced)
        heads = model.variables["batch_stats"]["heads"] | {head_name(0): head._asdict()}
        targets = list(model.targets)
        for place, target in enumerate(model.targets):
            if (known := (answers := target.labels(self.records)) != BLANK).any():
                own = Examples(self.rows[known], answers[known], groups[known])
                head, found = fit_head(self.described, own, len(target.classes))
                heads[head_name(1 + place)] = head._asdict()
                targets[place] = _with_threshold(target, own.labels, found)
        joint = None
        if model.joint:
            joint = fit_joint(model.inputs, self.records, held_out, labels)
            held_out = joint.joined(held_out, clinical.of_records(model.inputs, self.records))
        fitted = model.variables["batch_stats"] | fitted | {"heads": heads}
        variables = model.variables | {"batch_stats": fitted}
        model = dataclasses.replace(model, variables=variables, joint=joint, targets=tuple(targets))
        return model.with_cuts(labels, held_out, groups, by_groups=True)


def _with_threshold(target: Target, labels: np.ndarray, probabilities: np.ndarray) -> Target:
    task = Task(target.classes, target.negative_classes)
    return target._replace(threshold=calibration.fit_threshold(labels, probabilities, task).value)


def _site(model: Predictor) -> dict[str, np.ndarray]:
    """The cloud of the training site's textures, in units of its limit. With none, all is home."""
    if not (known := model.familiarity):
        return model.variables["batch_stats"]["site"]
    limit, axes = np.maximum(known.limits["elsewhere"], 1e-9), known.axes["texture"]
    return {
        "centre": known.centres["texture"][0],
        "scale": known.scales["texture"] / limit**2,
        "axes": np.pad(axes / limit, [(0, 0), (0, SITE_AXES - axes.shape[1])]),
    }
