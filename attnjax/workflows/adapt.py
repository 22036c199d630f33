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
from attnjax.data import synthetic
from attnjax.data.dataset import Dataset
from attnjax.data.images.store import ImageStore
from attnjax.data.readers import listings
from attnjax.data.records import Catalogue, Finding
from attnjax.data.splitting import learned
from attnjax.data.splitting.learned import Learned
from attnjax.decisions.familiarity import FEWEST_AT_A_SITE
from attnjax.errors import InputError, some
from attnjax.evaluation import scores
from attnjax.evaluation.results import Adapted
from attnjax.metrics import Metrics
from attnjax.model import adapted, saved
from attnjax.model.predictor import Goals, Predictor
from attnjax.report import terminal
from attnjax.runtime import console, storage
from attnjax.solving.adaptation import Level
from attnjax.workflows import other_data, refitting, screening, shifting
from attnjax.workflows.reporting import write_results

_WIDEST_TELLING_INTERVAL = 0.1


def adapt(
    run: str | os.PathLike[str] | runs.Run,
    data: str | os.PathLike[str] | DataConfig,
    out: str | os.PathLike[str],
    *,
    unlabelled: bool = False,
) -> runs.Run:
    """Fits a trained model to a new site. The original stays as it is.

    Args:
        run: A run folder, or its model/ folder alone.
        data: The site's images, with or without labels. Those that it calls test are only scored.
        out: A new folder for the adapted run.
        unlabelled: Take `data` as a folder of images, whatever may look like labels in it.
    """
    workdir, folder = runs.folder_of(run), Path(out).expanduser()
    model, reading = saved.read(workdir), other_data.reading_config(workdir, data)
    if not reading.path:
        raise InputError("Name the site's images: data.path is empty.")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is not empty. Choose a new --out.")
    other_data.refuse_inert(reading, workdir, model.task)
    settings, config = resolve_data(reading), _config(workdir, model, reading)
    goals = Goals(*(getattr(config.train, name) or 0 for name in Goals._fields))
    model = dataclasses.replace(model, goals=goals).remembering(settings.caching)
    store = ImageStore(model.image_size, settings.caching, model.decoding)
    classes, negative = model.task.classes, model.task.negative_classes

    bare = None if unlabelled else listings.unlabelled_images(settings.source, classes)
    if unlabelled:
        bare = listings.gather([reading.path], settings.source, wants_cells=bool(model.joint))
    inherited, gaps = lineage.read(workdir, store)
    with _whole_or_not_at_all(folder) as draft:
        recipes.write_config(config, draft / "config.json")
        if bare:
            shifting.adapt_without_labels(model, bare, draft)
            lineage.write(draft, inherited, gaps)
            console.say(f"Report: {folder / 'report.html'}")
            return runs.Run(folder, {})
        advice = (
            "If these are no labels, add --unlabelled. Or are they other names for its classes? "
        )
        site = other_data.labelled(settings.source, store, classes, advice)
        site = _with_split(site, inherited, store, reading.allow_shared_groups).with_findings(gaps)
        terminal.print_data(site, negative)
        metrics = _adapt_with_labels(model, site, store, _known_fields(workdir, config), draft)
        lineage.write(draft, inherited | Learned.from_store(site.taught, store), gaps)
    terminal.print_results(
        metrics, folder, model.task, site.layout == synthetic.LAYOUT, other="Before"
    )
    return runs.Run(folder, metrics)


def _adapt_with_labels(
    model: Predictor, data: Catalogue, store: ImageStore, fields: Mapping[str, Any], folder: Path
) -> Metrics:
    before = scores.assess(model, data.part("train"), store, with_vectors=True)
    names = [record.name for record in before.records]
    kept, screened = screening.screen(model, names, before.vectors)
    before = before.restricted(list(compress(before.records, kept)))
    data = _without(data, set(compress(names, ~kept)))
    # The site comes first, so that the out-of-fold rows are judged with it known.
    is_enough = len(names) >= FEWEST_AT_A_SITE
    new, after, outcome, curve = refitting.refit(
        adapted.with_site(model, before.vectors) if is_enough else model, before
    )
    console.say(outcome)
    saved.write(new, folder / "model")

    gain = scores.compared(after, new.task, before, model.task)["difference/accuracy"]
    terminal.print_findings(findings := screened + _cautions(before.labels, data, gain))
    data, assessed = data.with_findings(findings), {"cv": after}
    storage.write_csv(folder / "cv_predictions.csv", scores.prediction_rows(after, new))
    if test := data.part("test"):
        assessed["test"], before = (scores.assess(each, test, store) for each in (new, model))
    runs.write_records(folder, data)
    runs.write_history(folder, [])
    return write_results(
        new,
        data,
        store,
        assessed,
        folder,
        fields=fields,
        history=[],
        against=(model, before),
        adapted=Adapted(outcome=outcome, curve=curve),
    )


def _cautions(labels: np.ndarray, data: Catalogue, gain: Mapping[str, Any]) -> list[Finding]:
    messages = []
    if absent := [name for k, name in enumerate(data.classes) if k not in labels]:
        messages.append(
            f"No image is {some(absent)}. Such a class stays predictable, but untested."
        )
    low, high = gain["low"], gain["high"]
    is_unclear = low is not None and low <= 0 <= high and high - low > _WIDEST_TELLING_INTERVAL
    if is_unclear or len(labels) < Level.CALIBRATION:
        messages.append(
            f"{len(labels)} images are too few to tell whether adapting helps. Label more, "
            "or evaluate on other images from the site."
        )
    return [Finding("adaptation", "warning", message) for message in messages]


def _without(data: Catalogue, names: set[str]) -> Catalogue:
    records = tuple(record for record in data.records if record.name not in names)
    split = {name: part for name, part in data.split.items() if name not in names}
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


def _config(workdir: Path, model: Predictor, reading: DataConfig) -> Config:
    """The original's, or what the model itself tells of it, with the site's data."""
    architecture = dataclasses.asdict(model.architecture)
    seen = {name: architecture.pop(name) for name in ("image_size", "field_of_view")}
    config = runs.read_config(workdir)
    if not config:
        config = Config(model=ModelConfig(**architecture))
        for name, goal in model.goals._asdict().items():
            setattr(config.train, name, goal or None)
    path = reading.path or ""
    path = path if path.startswith("tfds:") else os.path.abspath(os.path.expanduser(path))
    negative = model.task.negative_classes
    seen |= {
        "severe_classes": model.task.severe_classes,
        "inputs": tuple(c.name for c in model.inputs),
        "targets": tuple(t.column for t in model.targets),
    }
    data = dataclasses.replace(reading, path=path, negative_classes=negative, **seen)
    return dataclasses.replace(config, name="adapted", data=data)


def _known_fields(workdir: Path, config: Config) -> dict[str, Any]:
    return flatten(config) if runs.read_config(workdir) else {}


@contextlib.contextmanager
def _whole_or_not_at_all(folder: Path) -> Iterator[Path]:
    storage.make_folder(folder.parent)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".") as scratch:
        storage.mark_output(draft := Path(scratch) / "run")
        yield draft
        draft.replace(folder)
