"""What the page's button does: a new run from the corrections, compared with the model before."""

import contextlib
import copy
import dataclasses
import datetime
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from attnjax import lineage, runs
from attnjax.config import Config, DataConfig, recipes
from attnjax.data import dataset
from attnjax.data.files.accounting import Account
from attnjax.data.files.given import GivenFiles
from attnjax.data.images.store import is_intact
from attnjax.data.records import Catalogue, Record
from attnjax.decisions.labels import Labels
from attnjax.errors import InputError, some
from attnjax.evaluation import summary
from attnjax.evaluation.scores import score
from attnjax.model.scorer import Scorer
from attnjax.review import comparison, manifest
from attnjax.review.comparison import Comparison
from attnjax.review.corrections import UNTOUCHED, Correction
from attnjax.review.workspace import Workspace
from attnjax.runtime import console, storage
from attnjax.workflows.adapting.adapt import Adaptation
from attnjax.workflows.train import Retraining, train_from

_GUIDED_RECIPES = ("guided", "guided_resnet", "tala_guided")

Show = Callable[[str, Comparison], None]


def learn(space: Workspace, own: Sequence[Record], new: Sequence[Record], show: Show) -> None:
    """Learns from all corrections: those of the run's own images, and then a new folder's.

    It always starts from the served run, so pressing the button again counts nothing twice.
    """
    latest = space.journal.latest()
    base = ""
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
    data = space.records()
    base = space.unadapted(space.choices.model)
    assert space.config is not None
    if space.config.name == "adapted":
        raise InputError(
            "This run was adapted from these images, and adapting it again would count them "
            "twice. Serve the run that it came from, and open the images as a new folder."
        )
    # Only images that the run learned from can have a correction. The test labels stay as given.
    test = data.part("test")
    reviewable = {record.digest for record in data.development} - {record.digest for record in test}
    corrections = {key: each for key, each in space.journal.latest().items() if key in reviewable}
    used = dataclasses.replace(data, records=(*data.development, *test))
    corrected = _corrected(used, corrections, space.served.labels)
    if gone := set(data.classes) - {record.label for record in corrected.development}:
        raise InputError(f"No image of {some(sorted(gone))} is left to learn from. Keep some.")
    config = _config(space.config, data, space.served.labels)
    notes = [_changes(data.development, corrections)]
    if not config.train.map_weight:
        notes.append("This recipe does not learn from boxes, so only the labels counted.")
    before = Scorer(space.model(base), space.caching)
    made = []

    def compare(after: Scorer) -> None:
        lead, said, figures = _on_test_images(before, after, test)
        made.append(Comparison(base, False, _now(), [*lead, *notes, said], figures))
        show(folder.name, made[0])

    with _kept_if_whole(space.new_run("retrained")) as folder:
        storage.mark_output(folder)
        train_from(config, folder, Retraining(corrected, space.served, compare))
        own, _ = lineage.read(folder, before.images)
        inherited, gaps = lineage.read(space.path(base), before.images)
        lineage.write(folder, own | inherited, gaps)
        comparison.write(made[0], folder)
    return folder.name


def adapt_to(space: Workspace, records: Sequence[Record], base: str) -> None:
    """Fits a model to new images: by the labels that they were given, or else without any."""
    labels = space.served.labels
    root = Path(space.choices.new_images)
    images = Catalogue(root, "reviewed images", labels.classes, tuple(records), {}, ())
    corrections = space.journal.latest()
    files = {r.path: r.metadata for r in records if not _is_left_out(r, corrections)}
    if not files:
        raise InputError("The new folder has no image to adapt to.")
    labelled = _corrected(images, corrections, labels)
    with _kept_if_whole(space.new_run("adapted")) as folder:
        adaptation = Adaptation(space.path(base), DataConfig(path=str(root)), folder)
        if labelled.records:
            site = dataset.from_records(labelled, adaptation.scorer.images)
            metrics = adaptation.with_labels(site).metrics["cv"]
        else:
            adaptation.without_labels(
                GivenFiles(list(files), [], Account.of(list(files), {}, str), files)
            )
        before = space.model(base)
        after = space.model(folder.name)
        notes = list(after.provenance.adaptations[len(before.provenance.adaptations) :])
        figures = []
        if labelled.records:
            learned = runs.read_records(folder)
            lead = comparison.decisions(
                metrics, before, after, [r.label for r in learned.development]
            )
            notes = [*lead, *notes, *_how_it_was_measured(learned)]
            figures = comparison.rows(metrics)
        else:
            notes.append("Without labels, nothing measures whether this helps. Label about 50.")
        comparison.write(Comparison(base, True, _now(), notes, figures), folder)


def _corrected(data: Catalogue, corrections: Mapping[str, Correction], labels: Labels) -> Catalogue:
    """Without the images that have no label, or that were left out.

    The queue shows the hardest cancers first. A threshold that was fitted without those would miss
    more, so a severe image that is left out stays among the cases that set it.
    """
    kept = []
    left_out = list(data.left_out)
    for record in data.records:
        verdict = corrections.get(record.digest, UNTOUCHED).verdict
        new = manifest.corrected(record, verdict, labels.negative_classes) if verdict else record
        if verdict and verdict.left_out:
            left_out += [each for each in (new, record) if each.label in labels.severe_classes][:1]
        elif new.label:
            kept.append(new)
    _check_intact(kept)
    split = {record.name: data.split[record.name] for record in kept if record.name in data.split}
    readable = tuple(filter(is_intact, left_out))
    return dataclasses.replace(data, records=tuple(kept), split=split, left_out=readable)


def _how_it_was_measured(site: Catalogue) -> list[str]:
    unseen = "their patients" if any(record.group for record in site.records) else "them"
    caveat = "No patients are known, which may flatter it. " * (unseen == "them")
    return [
        *(f"Warning: {each.message}" for each in site.notices if each.severity != "info"),
        f"Both models are scored against your labels on these {len(site.development)} images, the "
        f"new one without having seen {unseen}. {caveat}The queue favours hard images. Adapting "
        "does not move the maps or the outlines.",
    ]


def _config(original: Config, data: Catalogue, labels: Labels) -> Config:
    """The run's, for records whose labels, marks and split are already settled."""
    config = copy.deepcopy(original)
    for name in ("folds", "fold", "box_fraction", "val_fraction", "test_fraction"):
        setattr(config.data, name, getattr(DataConfig(), name))
    config.data.path = config.data.path and str(data.root)
    config.data.negative_classes = labels.negative_classes
    config.data.severe_classes = labels.severe_classes
    config.data.severity = labels.severity
    config.train.require_boxes = False
    # `check` turns guidance off for data that has no box, and now there may be some.
    had_boxes = any(record.is_localized for record in data.development)
    if config.name in _GUIDED_RECIPES and config.model.head != "plain" and not had_boxes:
        config.train.map_weight = recipes.get_config(config.name).train.map_weight
    return config


def _on_test_images(
    before: Scorer, after: Scorer, test: Sequence[Record]
) -> tuple[list[str], str, list[dict[str, object]]]:
    if not test:
        return [], "The run has no test images, so nothing can show fairly whether this helped.", []
    then, now = (score(scorer, test, with_outlines=False) for scorer in (before, after))
    figures = summary.estimates(now) | summary.compared(now, then)
    said = (
        f"Both models are scored on the same {len(test)} test images. These are never in the queue "
        "or in training, and keep their labels, so agreeing with the model cannot raise a score."
    )
    lead = comparison.decisions(
        figures, before.model, after.model, [record.label for record in test]
    )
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
        shutil.rmtree(folder, ignore_errors=True)
        raise
