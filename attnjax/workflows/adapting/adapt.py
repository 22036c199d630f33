"""`attnjax.adapt`: a model and a few images from a new site in; a new run out."""

import contextlib
import dataclasses
import os
import tempfile
from collections.abc import Iterator, Mapping
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from attnjax import lineage, runs
from attnjax.config import Config, DataConfig, ModelConfig, recipes
from attnjax.config.resolution import resolve_data
from attnjax.config.schema import flatten
from attnjax.data.dataset import Dataset
from attnjax.data.files.given import GivenFiles
from attnjax.data.readers import frames, listings
from attnjax.data.records import Catalogue, Notice
from attnjax.data.splitting import learned
from attnjax.data.splitting.learned import Learned
from attnjax.data.store import ImageStore
from attnjax.decisions.policy import Goals
from attnjax.errors import InputError, some
from attnjax.evaluation import rows, stored, summary
from attnjax.evaluation.results import Adapted
from attnjax.evaluation.scores import score
from attnjax.metrics import Metrics
from attnjax.model import saved
from attnjax.model.core import Model
from attnjax.model.scorer import Scorer
from attnjax.report import terminal
from attnjax.runtime import console, storage
from attnjax.solving.adaptation import Level
from attnjax.workflows import other_data
from attnjax.workflows.adapting import screening, with_labels, without_labels
from attnjax.workflows.reporting import Request, write_results

_WIDEST_TELLING_INTERVAL = 0.1


def adapt(
    run: str | os.PathLike[str] | runs.Run,
    data: str | os.PathLike[str] | frames.DataFrame | DataConfig,
    out: str | os.PathLike[str],
    *,
    unlabelled: bool = False,
) -> runs.Run:
    """Fits a trained model to a new site. The original stays as it is.

    Args:
        run: A run folder, or its model/ folder alone.
        data: The site's images, with or without labels, as a path or a pandas DataFrame. Those
            that it calls test are only scored.
        out: A new folder for the adapted run.
        unlabelled: Take `data` as a folder of images, whatever may look like labels in it.
    """
    workdir = runs.folder_of(run)
    reading, frame = frames.separated(other_data.reading_config(workdir, data))
    adaptation = Adaptation(workdir, reading, Path(out).expanduser())
    model = adaptation.scorer.model
    source = frames.attached(resolve_data(reading), frame).source
    source = other_data.for_model(source, model.labels)
    bare: GivenFiles | None
    if unlabelled:
        bare = listings.gather([source.path], source, wants_cells=bool(model.fusion))
    else:
        bare = listings.unlabelled_images(source, model.labels.classes)
    if bare:
        return adaptation.without_labels(bare)
    advice = "If these are no labels, add --unlabelled. Or are they other names for its classes? "
    images = adaptation.scorer.images
    return adaptation.with_labels(other_data.labelled(source, images, model.labels, advice))


class Adaptation:
    """From a stored run to a new one, which is written whole or not at all."""

    def __init__(self, workdir: Path, reading: DataConfig, out: Path) -> None:
        model = saved.read(workdir)
        if not reading.path:
            raise InputError("Name the site's images: data.path is empty.")
        if out.exists() and (not out.is_dir() or any(out.iterdir())):
            raise InputError(f"{out} is not empty. Choose a new --out.")
        other_data.refuse_inert(reading, workdir, model.labels)
        self._out = out
        self.screened: list[Notice] = []  # Without labels, no records are stored to hold these.
        self._config = _config(workdir, model, reading)
        self._fields = flatten(self._config) if runs.read_config(workdir) else {}
        goals = Goals(*(getattr(self._config.train, name) or 0 for name in Goals._fields))
        provenance = dataclasses.replace(model.provenance, goals=goals)
        model = dataclasses.replace(model, provenance=provenance)
        self.scorer = Scorer(model, resolve_data(reading).caching)
        self._inherited, self._gaps = lineage.read(workdir, self.scorer.images)

    def without_labels(self, images: GivenFiles) -> runs.Run:
        with self._draft() as draft:
            self.screened = without_labels.adapt_without_labels(self.scorer, images, draft)
            lineage.write(draft, self._inherited, self._gaps)
        terminal.print_report(self._out)
        return runs.Run(self._out, {})

    def with_labels(self, site: Dataset) -> runs.Run:
        labels = self.scorer.model.labels
        images = self.scorer.images
        site = _with_split(site, self._inherited, images, self._config.data.allow_shared_groups)
        site = site.with_notices(self._gaps)
        terminal.print_data(site, labels.negative_classes)
        with self._draft() as draft:
            metrics = self._refit(site, draft)
            seen = Learned.from_store([*site.development, *site.left_out], images)
            lineage.write(draft, self._inherited | seen, self._gaps)
        terminal.print_report(self._out)
        return runs.Run(self._out, metrics)

    def _refit(self, data: Catalogue, folder: Path) -> Metrics:
        old = self.scorer
        before = score(old, data.part("train"), with_vectors=True)
        names = [record.exam_name for record in before.records]
        kept, screened = screening.screen(old.model, names, before.reading.vectors)
        before = before.rows(np.flatnonzero(kept))
        data = _without(data, set(compress(names, ~kept)))
        left_out = score(old, data.left_out, with_vectors=True) if data.left_out else None
        model, after, outcome, curve = with_labels.refit(old.model, before, left_out)
        console.say(outcome)
        saved.write(model, folder / "model")

        gain = summary.compared(after, before)["difference/accuracy"]
        notices = screened + _cautions(len(before.records), data, gain)
        terminal.print_notices(notices)
        data = data.with_notices(notices)
        storage.write_csv(folder / "cv_predictions.csv", rows.predictions(after, model))
        stored.write(after, folder)
        runs.write_records(folder, data)
        runs.write_history(folder, [])
        new = old.with_model(model)
        splits = {"cv": after}
        if test := data.part("test"):
            splits["test"] = score(new, test)
            before = score(old, test)
        adapted = Adapted(outcome=outcome, curve=curve)
        request = Request(fields=self._fields, own=data, against=before, adapted=adapted)
        return write_results(new, data, splits, folder, request)

    @contextlib.contextmanager
    def _draft(self) -> Iterator[Path]:
        storage.make_folder(self._out.parent)
        with tempfile.TemporaryDirectory(dir=self._out.parent, prefix=".") as scratch:
            draft = Path(scratch) / "run"
            storage.mark_output(draft)
            recipes.write_config(self._config, draft / "config.json")
            yield draft
            draft.replace(self._out)


def _cautions(count: int, data: Catalogue, gain: Mapping[str, Any]) -> list[Notice]:
    messages = []
    if absent := [name for name, cases in data.counts()["train"].items() if not cases]:
        messages.append(
            f"No image is {some(absent)}. Such a class stays predictable, but untested."
        )
    low = gain["low"]
    high = gain["high"]
    is_unclear = low is not None and low <= 0 <= high and high - low > _WIDEST_TELLING_INTERVAL
    if is_unclear or count < Level.CALIBRATION:
        messages.append(
            f"{count} images are too few to tell whether adapting helps. Label more, "
            "or evaluate on other images from the site."
        )
    return [Notice("adaptation", "warning", message) for message in messages]


def _without(data: Catalogue, names: set[str]) -> Catalogue:
    records = tuple(record for record in data.records if record.exam_name not in names)
    split = {record.name: data.split[record.name] for record in records}
    return dataclasses.replace(data, records=records, split=split)


def _with_split(
    data: Dataset, inherited: Learned, store: ImageStore, allow_shared_groups: bool
) -> Dataset:
    """Every image of the site is scored, out of fold at least, so none may be known already."""
    split = {r.name: "test" if data.split.get(r.name) == "test" else "train" for r in data.records}
    if "train" not in split.values():  # A site's data is often all called test.
        split = dict.fromkeys(split, "train")
    data = data.with_split(split, allow_shared_groups)
    data.refuse()
    data = learned.without_learned(data, data.part("all"), inherited, store, allow_shared_groups)
    learned.require_some(data, "train", "to adapt to")
    return data


def _config(workdir: Path, model: Model, reading: DataConfig) -> Config:
    """The original's, or what the model itself tells of it, with the site's data."""
    architecture = dataclasses.asdict(model.architecture)
    del architecture["is_solved"]
    seen = {name: architecture.pop(name) for name in ("image_size", "field_of_view")}
    config = runs.read_config(workdir)
    if not config:
        config = Config(model=ModelConfig(**architecture))
        for name, goal in model.provenance.goals._asdict().items():
            setattr(config.train, name, goal or None)
    path = os.fspath(reading.path or "")
    path = path if path.startswith("tfds:") else os.path.abspath(os.path.expanduser(path))
    negative = model.labels.negative_classes
    seen |= {
        "window": model.window,
        "ordinal": model.labels.kind == "grades",
        "multilabel": bool(model.labels.findings),
        "severe_classes": model.labels.severe_classes,
        "inputs": tuple(c.name for c in model.inputs),
        "targets": tuple(t.column for t in model.targets),
    }
    data = dataclasses.replace(reading, path=path, negative_classes=negative, **seen)
    return dataclasses.replace(config, name="adapted", data=data)
