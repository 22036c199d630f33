"""What the page's button does: a new run from the corrections, compared with the model in use."""

import contextlib
import copy
import dataclasses
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from attnjax import lineage
from attnjax.config import Config, DataConfig, recipes
from attnjax.data import dataset
from attnjax.data.files.accounting import Account
from attnjax.data.files.given import GivenFiles
from attnjax.data.records import Catalogue, Record, exams, units
from attnjax.data.store import is_intact
from attnjax.decisions.labels import Labels
from attnjax.errors import InputError, some
from attnjax.model.scorer import Scorer
from attnjax.review import comparison, lessons, manifest, predictions
from attnjax.review.card import Card
from attnjax.review.comparison import Comparison
from attnjax.review.corrections import Correction, as_one, of_exam
from attnjax.review.lessons import Lesson
from attnjax.review.workspace import NEW, OWN, Workspace
from attnjax.runtime import console, storage
from attnjax.workflows.adapting.adapt import Adaptation
from attnjax.workflows.train import Retraining, train_from

_GUIDED_RECIPES = ("guided", "guided_resnet", "tala_guided")

Show = Callable[[str, Comparison], None]


def learn(space: Workspace, own: Sequence[Record], new: Sequence[Record], show: Show) -> None:
    """Learns from all corrections: those of the run's own images, and then a new folder's.

    It always starts from the served run, so pressing the button again counts nothing twice. Only
    the last model that it makes gets a card.
    """
    card = Card(space, [*own, *new])
    at_home, at_the_site = (
        any(of_exam(exam, card.corrections).verdict for exam in exams(records))
        for records in (own, new)
    )
    is_adapted = space.unadapted(card.against) != card.against
    if not (new and (at_the_site or is_adapted or not at_home)):
        retrain(space, show, card)
    elif not at_home:
        _adapt(space, new, "", card)
    else:
        with _kept_if_whole(space.new_run("retrained")) as folder:
            _train(space, folder, card, lambda _: None)
            try:
                _adapt(space, new, folder.name, card)
            except InputError as error:  # What it learned at home is still worth offering.
                card.warnings.append(f"It could not be adapted to the new folder. {error}")
                comparison.write(card.of_run(folder), folder)


def retrain(space: Workspace, show: Show, card: Card | None = None) -> str:
    """Trains the run's recipe again, and names the new run. `show` gets the comparison early."""
    card = card or Card(space)
    early = []

    def compare(after: Scorer) -> None:
        if card.test:  # Scores out of fold can be read only from the finished run.
            early.append(card.of_run(folder, after))
            show(folder.name, early[0])

    with _kept_if_whole(space.new_run("retrained")) as folder:
        _train(space, folder, card, compare)
        comparison.write(early[0] if early else card.of_run(folder), folder)
    return folder.name


def _train(
    space: Workspace, folder: Path, card: Card, once_it_decides: Callable[[Scorer], None]
) -> None:
    data = space.records()
    assert space.config is not None
    if space.config.name == "adapted":
        raise InputError(
            "This run was adapted from these images, and adapting it again would count them "
            "twice. Serve the run that it came from, and open the images as a new folder."
        )
    # Only images that the run learned from can have a correction. The test labels stay as given.
    test = data.part("test")
    tested = {record.digest for record in test}
    untested = (e for e in exams(data.development) if not predictions.is_tested(e, tested))
    reviewable = {as_one(exam).digest for exam in untested}
    corrections = {key: each for key, each in card.corrections.items() if key in reviewable}
    used = dataclasses.replace(data, records=(*data.development, *test))
    corrected = _corrected(used, corrections, space.served.labels)
    counts = dataclasses.replace(corrected, records=tuple(corrected.development)).counts().values()
    needed = space.served.labels.scored_classes
    if gone := [name for name in needed if not any(row[name] for row in counts)]:
        raise InputError(f"No image of {some(sorted(gone))} is left to learn from. Keep some.")
    config = _config(space.config, data, space.served.labels)
    card.lessons[folder] = Lesson(OWN, data.development, corrections)
    if not config.train.map_weight:
        card.notes.append("This recipe does not learn from boxes, so only the labels counted.")
    storage.mark_output(folder)
    train_from(config, folder, Retraining(corrected, space.served, once_it_decides))
    images = card.in_use.scorer.images
    own, _ = lineage.read(folder, images)
    inherited, gaps = lineage.read(space.path(space.unadapted(card.against)), images)
    lineage.write(folder, own | inherited, gaps)


def _adapt(space: Workspace, records: Sequence[Record], base: str, card: Card) -> None:
    """Fits a model to new images: by the labels that they were given, or else without any."""
    labels = space.served.labels
    root = Path(card.new_images)
    images = Catalogue(root, "reviewed images", labels.classes, tuple(records), {}, ())
    kept = [r for exam in exams(records) if not _is_left_out(exam, card.corrections) for r in exam]
    if not kept:
        raise InputError("The new folder has no image to adapt to.")
    labelled = _corrected(images, card.corrections, labels)
    lesson = Lesson(NEW, records, card.corrections)
    with _kept_if_whole(space.new_run("adapted")) as folder:
        adaptation = Adaptation(space.path(base), DataConfig(path=str(root)), folder)
        if labelled.records:
            adaptation.with_labels(dataset.from_records(labelled, adaptation.scorer.images))
            card.lessons[folder] = lesson
        else:
            videos = {str(r.path): lessons.VIDEO for r in kept if _is_frame(r)}
            adaptation.without_labels(_as_given([r for r in kept if not _is_frame(r)]))
            causes = videos | lessons.named_causes(adaptation.screened)
            card.omissions += lesson.omissions_without_labels(causes)
        comparison.write(card.of_run(folder, adapted_from=base), folder)


def _is_frame(record: Record) -> bool:
    return record.frame is not None and record.pixel_mm is None


def _as_given(records: Sequence[Record]) -> GivenFiles:
    cells = {record.path: record.metadata for record in records}
    files = list(cells)
    volumes = {record.path for record in records if record.frame is not None}
    names = {record.path: record.exam for record in records if record.exam}
    return GivenFiles(files, [], Account.of(files, {}, str), cells, volumes, names)


def _corrected(data: Catalogue, corrections: Mapping[str, Correction], labels: Labels) -> Catalogue:
    """Without the exams that have no label, or that were left out.

    The queue shows the hardest cancers first. A threshold that was fitted without those would miss
    more, so a severe exam that is left out stays among the cases that set it.
    """
    kept: list[Record] = []
    left_out = list(data.left_out)
    for exam in exams(data.records):
        verdict = of_exam(exam, corrections).verdict
        new = manifest.corrected(exam, verdict, labels.negative_classes) if verdict else exam
        if verdict and verdict.left_out:
            left_out += next((e for e in (new, exam) if _is_severe(e[0].label, labels)), [])
        elif new[0].label:
            kept += new
    _check_intact(kept)
    split = {record.name: data.split[record.name] for record in kept if record.name in data.split}
    readable = tuple(r for exam in exams(left_out) if all(map(is_intact, exam)) for r in exam)
    return dataclasses.replace(data, records=tuple(kept), split=split, left_out=readable)


def _is_severe(label: str, labels: Labels) -> bool:
    return bool(label) and labels.is_severe[labels.indices([label])[0]]


def _config(original: Config, data: Catalogue, labels: Labels) -> Config:
    """The run's, for records whose labels, marks and split are already settled."""
    config = copy.deepcopy(original)
    for name in ("folds", "fold", "box_fraction", "val_fraction", "test_fraction"):
        setattr(config.data, name, getattr(DataConfig(), name))
    if not original.data.test_fraction:  # Else the usual share would be drawn anew.
        config.data.test_fraction = 0
    config.data.path = config.data.path and str(data.root)
    config.data.negative_classes = labels.negative_classes
    config.data.severe_classes = labels.severe_classes
    config.data.severity = labels.severity
    config.data.ordinal = labels.kind == "grades"
    config.data.multilabel = bool(labels.findings)
    config.train.require_boxes = False
    # `check` turns guidance off for data that has no box, and now there may be some.
    had_boxes = any(record.is_localized for record in data.development)
    if config.name in _GUIDED_RECIPES and config.model.head != "plain" and not had_boxes:
        config.train.map_weight = recipes.get_config(config.name).train.map_weight
    return config


def _is_left_out(exam: Sequence[Record], corrections: Mapping[str, Correction]) -> bool:
    verdict = of_exam(exam, corrections).verdict
    return bool(verdict and verdict.left_out)


def _check_intact(records: Sequence[Record]) -> None:
    tracked = console.track(records, len(records), "Checking the files")
    if changed := list(dict.fromkeys(r.exam_name for r in tracked if not is_intact(r))):
        raise InputError(
            f"{len(changed)} {units(records)} are missing or changed: {some(changed, 3)}. "
            "Put them back, or leave them out in Review."
        )


@contextlib.contextmanager
def _kept_if_whole(folder: Path) -> Iterator[Path]:
    try:
        yield folder
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
