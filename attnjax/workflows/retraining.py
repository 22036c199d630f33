"""What the page's button does: a new run from the corrections, compared with the model before."""

import contextlib
import copy
import datetime
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from attnjax import lineage, runs
from attnjax.config import Config, DataConfig, recipes
from attnjax.data.images.store import ImageStore, is_intact
from attnjax.data.records import Catalogue, Record
from attnjax.errors import InputError, some
from attnjax.evaluation import scores
from attnjax.model.predictor import Predictor
from attnjax.review import comparison, manifest
from attnjax.review.comparison import Comparison
from attnjax.review.corrections import UNTOUCHED, Correction
from attnjax.review.workspace import Workspace
from attnjax.runtime import console, storage
from attnjax.workflows.adapt import adapt
from attnjax.workflows.train import train_from

_GUIDED_RECIPES = ("guided", "guided_resnet", "tala_guided")

Show = Callable[[str, Comparison], None]


def learn(space: Workspace, own: Sequence[Record], new: Sequence[Record], show: Show) -> None:
    """Learns from all corrections: those of the run's own images, and then a new folder's.

    It always starts from the served run, so pressing the button again counts nothing twice.
    """
    latest, base = space.journal.latest(), ""
    at_home, at_the_site = (
        any(latest.get(record.digest, UNTOUCHED).verdict for record in records)
        for records in (own, new)
    )
    if at_home or not new:
        base = retrain(space, show)
    is_adapted = space.unadapted(space.choices.model) != space.choices.model
    if new and (at_the_site or is_adapted or not at_home):
        adapt_to(space, new, base)


def retrain(space: Workspace, show: Show) -> str:
    """Trains the run's recipe again, and names the new run. `show` gets the comparison early."""
    data, base = space.records(), space.unadapted(space.choices.model)
    assert space.config is not None
    if space.config.name == "adapted":
        raise InputError(
            "This run was adapted from these images, and adapting it again would count them "
            "twice. Serve the run that it came from, and open the images as a new folder."
        )
    # Only images that the run learned from can have a correction. The test labels stay as given.
    latest, test = space.journal.latest(), data.part("test")
    corrections = {r.digest: latest[r.digest] for r in data.taught if r.digest in latest}
    corrections = {key: corrections[key] for key in corrections.keys() - {r.digest for r in test}}
    records = [record for record in data.taught if not _is_left_out(record, corrections)] + test
    _check_intact(records)
    negative = space.served.task.negative_classes
    rows = list(manifest.rows(records, data.split, corrections, negative, space.folder))
    if gone := set(data.classes) - {row["label"] for row in rows if row["split"] != "test"}:
        raise InputError(f"No image of {some(sorted(gone))} is left to learn from. Keep some.")
    notes, made = [_changes(data.taught, corrections)], []

    def compare(model: Predictor) -> None:
        before = space.model(base).remembering(space.caching)
        lead, said, figures = _on_test_images(before, model, test, space)
        made.append(Comparison(base, False, _now(), [*lead, *notes, said], figures))
        show(folder.name, made[0])

    with _kept_if_whole(space.new_run("retrained")) as folder:
        storage.mark_output(folder)
        storage.write_csv(file := folder / "corrected.csv", rows)
        config = _config(space.config, file, data)
        task = space.served.task
        config.data.severe_classes, config.data.severity = task.severe_classes, task.severity
        if not config.train.map_weight:
            notes.append("This recipe does not learn from boxes, so only the labels counted.")
        train_from(config, folder, space.served, compare)
        store = ImageStore(space.served.image_size, space.caching, space.served.decoding)
        (own, _), (inherited, gaps) = (
            lineage.read(run, store) for run in (folder, space.path(base))
        )
        lineage.write(folder, own | inherited, gaps)
        comparison.write(made[0], folder)
    return folder.name


def adapt_to(space: Workspace, records: Sequence[Record], base: str) -> None:
    """Fits a model to new images: by the labels that they were given, or else without any."""
    corrections, negative = space.journal.latest(), space.served.task.negative_classes
    kept = [record for record in records if not _is_left_out(record, corrections)]
    labelled = [r for r in kept if corrections.get(r.digest, UNTOUCHED).verdict]
    _check_intact(labelled)
    rows = list(manifest.rows(labelled, {}, corrections, negative, space.folder))
    bare = [{"image": str(record.path), **record.metadata} for record in kept]
    if not kept:
        raise InputError("The new folder has no image to adapt to.")
    with _kept_if_whole(space.new_run("adapted")) as folder:
        # In a folder of its own, or the review's other files would be warned of as unread data.
        storage.make_folder(table := folder.with_suffix(".data"))
        storage.write_csv(file := table / "manifest.csv", rows or bare)
        reading = DataConfig(path=str(file), columns=dict(manifest.SIZES_OFF))
        metrics = adapt(space.path(base), reading, folder, unlabelled=not rows).metrics
        before, after = space.model(base), space.model(folder.name)
        made = after.adaptations[len(before.adaptations) :]
        notes = list(made) or [f"No refit on the {len(labelled)} labelled images helped."]
        if rows:
            site, tasks = runs.read_records(folder), (before.task, after.task)
            lead = comparison.decisions(metrics["cv"], *tasks, [r.label for r in site.taught])
            notes = [*lead, *notes, *_how_it_was_measured(site)]
        else:
            notes.append("Without labels, nothing measures whether this helps. Label about 50.")
        figures = comparison.rows(metrics["cv"]) if rows else []
        comparison.write(Comparison(base, True, _now(), notes, figures), folder)


def _how_it_was_measured(site: Catalogue) -> list[str]:
    unseen = "their patients" if any(record.group for record in site.records) else "them"
    caveat = "No patients are known, which may flatter it. " * (unseen == "them")
    return [
        *(f"Warning: {each.message}" for each in site.findings if each.severity != "info"),
        f"Both models are scored against your labels on these {len(site.taught)} images, the new "
        f"one without having seen {unseen}. {caveat}The queue favours hard images. Adapting does "
        "not move the maps or the outlines.",
    ]


def _config(original: Config, file: Path, data: Catalogue) -> Config:
    """The run's, for a manifest in which labels, groups and the split are already settled."""
    config, usual = copy.deepcopy(original), DataConfig()
    reading = ("encoding", "group_pattern", "split_files", "label_map", "unboxed_class")
    for name in (*reading, "folds", "fold", "box_fraction", "val_fraction", "test_fraction"):
        setattr(config.data, name, getattr(usual, name))
    config.data.path, config.data.columns = str(file), dict(manifest.SIZES_OFF)
    config.data.columns["group"] = "group" if any(r.group for r in data.part("all")) else ""
    config.train.require_boxes = False
    # `check` turns guidance off for data that has no box, and now there may be some.
    had_boxes = any(record.is_localized for record in data.taught)
    if config.name in _GUIDED_RECIPES and config.model.head != "plain" and not had_boxes:
        config.train.map_weight = recipes.get_config(config.name).train.map_weight
    return config


def _on_test_images(
    before: Predictor, after: Predictor, test: Sequence[Record], space: Workspace
) -> tuple[list[str], str, list[dict[str, object]]]:
    if not test:
        return [], "The run has no test images, so nothing can show fairly whether this helped.", []
    then, now = (
        scores.assess(
            m, test, ImageStore(m.image_size, space.caching, m.decoding), with_outlines=False
        )
        for m in (before, after)
    )
    figures = scores.estimates(now, after, np.arange(len(test)))
    figures |= scores.compared(now, after.task, then, before.task)
    said = (
        f"Both models are scored on the same {len(test)} test images. These are never in the queue "
        "or in training, and keep their labels, so agreeing with the model cannot raise a score."
    )
    lead = comparison.decisions(figures, before.task, after.task, [record.label for record in test])
    return lead, said, comparison.rows(figures)


def _changes(records: Sequence[Record], corrections: Mapping[str, Correction]) -> str:
    pairs = [(r, v) for r in records if (v := corrections.get(r.digest, UNTOUCHED).verdict)]
    kept = [(record, verdict) for record, verdict in pairs if not verdict.left_out]
    return (
        f"Images reviewed: {len(pairs)}."
        f" With a new label: {sum(r.label != v.label for r, v in kept)}."
        f" With new boxes: {sum(r.boxes != v.boxes and not v.outlines for r, v in kept)}."
        f" With an outline: {sum(bool(v.outlines) for _, v in kept)}."
        f" Left out: {len(pairs) - len(kept)}."
    )


def _is_left_out(record: Record, corrections: Mapping[str, Correction]) -> bool:
    verdict = corrections.get(record.digest, UNTOUCHED).verdict
    return bool(verdict and verdict.left_out)


def _check_intact(records: Sequence[Record]) -> None:
    tracked = console.track(records, len(records), "Checking the files")
    if changed := [record.name for record in tracked if not is_intact(record)]:
        raise InputError(
            f"{len(changed)} images are missing or changed: {some(changed, 3)}. "
            "Put them back, or leave them out in Review."
        )


def _now() -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")


@contextlib.contextmanager
def _kept_if_whole(folder: Path) -> Iterator[Path]:
    try:
        yield folder
    except BaseException:
        for made in (folder, folder.with_suffix(".data")):
            shutil.rmtree(made, ignore_errors=True)
        raise
