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
from attnjax.data.records import Catalogue, Record, exams, units
from attnjax.data.store import is_intact
from attnjax.decisions.labels import Labels
from attnjax.errors import InputError, some
from attnjax.evaluation import summary
from attnjax.evaluation.scores import score
from attnjax.model.scorer import Scorer
from attnjax.review import comparison, manifest, predictions
from attnjax.review.comparison import Comparison
from attnjax.review.corrections import Correction, Verdict, as_one, of_exam
from attnjax.review.workspace import Workspace
from attnjax.runtime import console, storage
from attnjax.workflows.adapting.adapt import Adaptation
from attnjax.workflows.fitting.common import Earlier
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
        any(of_exam(exam, latest).verdict for exam in exams(records)) for records in (own, new)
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
    tested = {record.digest for record in test}
    untested = (e for e in exams(data.development) if not predictions.is_tested(e, tested))
    reviewable = {as_one(exam).digest for exam in untested}
    corrections = {key: each for key, each in space.journal.latest().items() if key in reviewable}
    used = dataclasses.replace(data, records=(*data.development, *test))
    corrected = _corrected(used, corrections, space.served.labels)
    counts = dataclasses.replace(corrected, records=tuple(corrected.development)).counts().values()
    needed = space.served.labels.scored_classes
    if gone := [name for name in needed if not any(row[name] for row in counts)]:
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
        train_from(
            config, folder, Retraining(corrected, Earlier(space.served, space.path("")), compare)
        )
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
    kept = [r for exam in exams(records) if not _is_left_out(exam, corrections) for r in exam]
    if not kept:
        raise InputError("The new folder has no image to adapt to.")
    labelled = _corrected(images, corrections, labels)
    with _kept_if_whole(space.new_run("adapted")) as folder:
        adaptation = Adaptation(space.path(base), DataConfig(path=str(root)), folder)
        if labelled.records:
            site = dataset.from_records(labelled, adaptation.scorer.images)
            metrics = adaptation.with_labels(site).metrics["cv"]
        else:
            adaptation.without_labels(_as_given(kept))
        before = space.model(base)
        after = space.model(folder.name)
        notes = list(after.provenance.adaptations[len(before.provenance.adaptations) :])
        figures = []
        if labelled.records:
            learned = runs.read_records(folder)
            lead = comparison.decisions(metrics, before, after, learned.development)
            notes = [*lead, *notes, *_how_it_was_measured(learned)]
            figures = comparison.rows(metrics)
        else:
            notes.append("Without labels, nothing measures whether this helps. Label about 50.")
        comparison.write(Comparison(base, True, _now(), notes, figures), folder)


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


def _how_it_was_measured(site: Catalogue) -> list[str]:
    unseen = "their patients" if any(record.group for record in site.records) else "them"
    caveat = "No patients are known, which may flatter it. " * (unseen == "them")
    count = len(exams(site.development))
    unit = units(site.development)
    return [
        *(f"Warning: {each.message}" for each in site.notices if each.severity != "info"),
        f"Both models are scored against your labels on these {count} {unit}, the "
        f"new one without having seen {unseen}. {caveat}The queue favours hard {unit}. Adapting "
        "does not move the maps or the outlines.",
    ]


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


def _on_test_images(
    before: Scorer, after: Scorer, test: Sequence[Record]
) -> tuple[list[str], str, list[dict[str, object]]]:
    if not test:
        return [], "The run has no test images, so nothing can show fairly whether this helped.", []
    then, now = (score(scorer, test, with_outlines=False) for scorer in (before, after))
    figures = summary.estimates(now) | summary.compared(now, then)
    said = (
        f"Both models are scored on the same {len(exams(test))} test {units(test)}. These are "
        "never in the queue or in training, and keep their labels, so agreeing with the model "
        "cannot raise a score."
    )
    lead = comparison.decisions(figures, before.model, after.model, test)
    return lead, said, comparison.rows(figures)


def _changes(records: Sequence[Record], corrections: Mapping[str, Correction]) -> str:
    pairs = [(e, v) for e in exams(records) if (v := of_exam(e, corrections).verdict)]
    kept = [(exam, verdict) for exam, verdict in pairs if not verdict.left_out]
    return (
        f"{units(records).capitalize()} reviewed: {len(pairs)}."
        f" With a new label: {sum(exam[0].label != v.label for exam, v in kept)}."
        f" With new boxes: {sum(_has_new_boxes(exam, v) for exam, v in kept)}."
        f" With an outline: {sum(_has_outlines(v) for _, v in kept)}."
        f" Left out: {len(pairs) - len(kept)}."
    )


def _has_new_boxes(exam: Sequence[Record], verdict: Verdict) -> bool:
    if len(exam) == 1:
        return exam[0].boxes != verdict.boxes and not verdict.outlines
    return any(exam[m.place].boxes != m.boxes and not m.outlines for m in verdict.images)


def _has_outlines(verdict: Verdict) -> bool:
    return bool(verdict.outlines) or any(marks.outlines for marks in verdict.images)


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


def _now() -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")


@contextlib.contextmanager
def _kept_if_whole(folder: Path) -> Iterator[Path]:
    try:
        yield folder
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
