"""`attnjax.adapt`: a model and a few images from a new site in; a new run out."""

import contextlib
import dataclasses
import os
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from attnjax import runs
from attnjax.commands import other_data, shifting
from attnjax.config import Config, DataConfig, ModelConfig, recipes
from attnjax.config.resolution import resolve_data
from attnjax.config.schema import flatten
from attnjax.data import listings, matching, synthetic
from attnjax.data.images.store import ImageStore
from attnjax.data.records import Catalogue, Finding
from attnjax.errors import InputError, some
from attnjax.evaluation import scores, validation
from attnjax.evaluation.results import write_results
from attnjax.inference import adapted, saved
from attnjax.inference.predictor import Goals, Predictor
from attnjax.metrics import Metrics
from attnjax.report import terminal
from attnjax.report.results import Adapted
from attnjax.runtime import console, storage
from attnjax.training import adaptation
from attnjax.training.adaptation import Level

_REFITTED = {
    Level.BIASES: "class biases",
    Level.CALIBRATION: "class biases and calibration",
    Level.CLASSIFIER: "class biases, calibration and classifier",
}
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
    settings, config = resolve_data(reading), _config(workdir, model, reading)
    goals = Goals(config.train.target_sensitivity or 0, config.train.tolerated_error or 0)
    model = dataclasses.replace(model, goals=goals).remembering(settings.caching)
    store = ImageStore(model.image_size, settings.caching, model.decoding)
    classes, negative = model.task.classes, model.task.negative_classes

    bare = None if unlabelled else listings.unlabelled_images(settings.source, classes)
    if unlabelled:
        bare = listings.gather([reading.path], settings.source, wants_cells=bool(model.joint))
    with _whole_or_not_at_all(folder) as draft:
        recipes.write_config(config, draft / "config.json")
        if bare:
            shifting.adapt_without_labels(model, bare, draft)
            console.say(f"Report: {folder / 'report.html'}")
            return runs.Run(folder, {})
        advice = (
            "If these are no labels, add --unlabelled. Or are they other names for its classes? "
        )
        site: Catalogue = other_data.labelled(settings.source, store, classes, advice)
        terminal.print_data(site := _with_split(site), negative)
        metrics = _adapt_with_labels(model, site, store, _known_fields(workdir, config), draft)
    terminal.print_results(
        metrics, folder, negative, site.layout == synthetic.LAYOUT, other="Before"
    )
    return runs.Run(folder, metrics)


def _adapt_with_labels(
    model: Predictor, data: Catalogue, store: ImageStore, fields: Mapping[str, Any], folder: Path
) -> Metrics:
    before = scores.assess(model, data.part("train"), store, with_vectors=True)
    logits = np.log(np.maximum(before.probabilities, 1e-38))
    vectors = adapted.classifier_inputs(before.vectors).astype(float)
    site = adaptation.Site(logits, vectors, before.labels, before.groups)
    refit, new, probabilities = adaptation.adapt(site), model, before.probabilities
    outcome = f"No refit on the site's {len(logits)} images helped, so the model scores as before."
    if refit.level != Level.NOTHING:
        outcome = (
            f"The model's {_REFITTED[refit.level]} were refitted on {len(logits)} labelled images "
            "from a new site, as chosen by cross-validation."
        )
        new = adapted.noted(adapted.refitted(model, before.vectors, *refit[1:]), outcome)
        probabilities = adaptation.out_of_fold(site)
        # On a few images, the most accurate threshold is mostly noise, and can halve sensitivity.
        new = validation.with_cuts(new, site.labels, probabilities, slack=len(logits) ** 0.5 / 2)
    new = adapted.at_home(new, before.vectors)
    console.say(outcome)
    saved.write(new, folder / "model")

    after = scores.rejudged(before, new, probabilities)
    gain = scores.compared(after, new.task, before, model.task)["difference/accuracy"]
    terminal.print_findings(cautions := _cautions(site, data, gain))
    data, assessed = data.with_findings(cautions), {"cv": after}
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
        adapted=Adapted(outcome=outcome, curve=adaptation.learning_curve(site, probabilities)),
    )


def _cautions(site: adaptation.Site, data: Catalogue, gain: Mapping[str, Any]) -> list[Finding]:
    messages = []
    if absent := [name for k, name in enumerate(data.classes) if k not in site.labels]:
        messages.append(
            f"No image is {some(absent)}. Such a class stays predictable, but untested."
        )
    if len(set(site.labels)) < 2:
        messages.append("Adapting with labels needs images of two classes or more.")
    elif not site.is_grouped:
        messages.append(
            "There are too few groups to hold any out, so images were held out one by one, and "
            "only the biases could be refitted. The figures may be too high."
        )
    low, high = gain["low"], gain["high"]
    is_unclear = low is not None and low <= 0 <= high and high - low > _WIDEST_TELLING_INTERVAL
    if is_unclear or len(site.labels) < Level.CALIBRATION:
        messages.append(
            f"{len(site.labels)} images are too few to tell whether adapting helps. Label more, "
            "or evaluate on other images from the site."
        )
    return [Finding("adaptation", "warning", message) for message in messages]


def _with_split(data: Catalogue) -> Catalogue:
    split = {r.name: "test" if data.split.get(r.name) == "test" else "train" for r in data.records}
    if "train" not in split.values():  # A site's data is often all called test.
        split = dict.fromkeys(split, "train")
    data = dataclasses.replace(data, split=split)
    return data.with_findings(matching.seen_in_training(data, data, data.part("test")))


def _config(workdir: Path, model: Predictor, reading: DataConfig) -> Config:
    """The original's, or what the model itself tells of it, with the site's data."""
    architecture = dataclasses.asdict(model.network.architecture)
    seen = {name: architecture.pop(name) for name in ("image_size", "field_of_view")}
    config = runs.read_config(workdir)
    if not config:
        config = Config(model=ModelConfig(**architecture))
        config.train.target_sensitivity, config.train.tolerated_error = (
            goal or None for goal in model.goals
        )
    path = reading.path or ""
    path = path if path.startswith("tfds:") else os.path.abspath(os.path.expanduser(path))
    negative = model.task.negative_classes
    seen |= {
        "inputs": tuple(c.name for c in model.inputs),
        "targets": tuple(t.column for t in model.targets),
    }
    data = dataclasses.replace(reading, path=path, negative_classes=negative, **seen)
    return dataclasses.replace(config, name="adapted", data=data)


def _known_fields(workdir: Path, config: Config) -> dict[str, Any]:
    return flatten(config) if runs.read_config(workdir) else {}


@contextlib.contextmanager
def _whole_or_not_at_all(folder: Path) -> Iterator[Path]:
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".") as scratch:
        storage.mark_output(draft := Path(scratch) / "run")
        yield draft
        draft.replace(folder)
