"""The model's predictions for the images under review: stored by its run, or scored now."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from attnjax import runs
from attnjax.config import DataConfig
from attnjax.config.resolution import resolve_data
from attnjax.data.columns import clinical
from attnjax.data.files.given import GivenFiles
from attnjax.data.files.tree import Folder
from attnjax.data.images.decode import Pixels
from attnjax.data.readers import listings, slices
from attnjax.data.records import Record, exams
from attnjax.data.splitting.groups import of_given_files
from attnjax.data.store import ImageStore, Inspection
from attnjax.decisions.labels import Labels
from attnjax.errors import InputError, some
from attnjax.evaluation import stored
from attnjax.evaluation.scores import Scores, score
from attnjax.model import migration
from attnjax.model.scorer import Scorer
from attnjax.review.collection import Collection
from attnjax.review.corrections import as_one
from attnjax.review.queue import ImagePrediction
from attnjax.runtime import console


def out_of_fold(workdir: Path, labels: Labels) -> dict[str, ImagePrediction]:
    """By the digest of the image or the exam. Empty for a run that was not cross-validated."""
    scores = stored.read(workdir, runs.read_records(workdir), labels)
    if not scores:
        return {
            row["digest"]: ImagePrediction(
                dict(zip(labels.classes, row["probabilities"], strict=True)),
                labels.classes[np.argmax(row["probabilities"])],
                row["pointing"],
                row["unfamiliar"],
                row["is_close_call"],
            )
            for row in migration.out_of_fold(workdir, labels.classes)
        }
    return _predictions(scores)


def of_exam(exam: Sequence[Record], scorer: Scorer) -> ImagePrediction:
    (prediction,) = _predictions(score(scorer, exam, with_outlines=False)).values()
    return prediction


def _predictions(scores: Scores) -> dict[str, ImagePrediction]:
    images = scores.images or scores
    rows = {record.name: row for row, record in enumerate(images.records)}
    by_name = {exam[0].exam_name: exam for exam in exams(images.records)}
    found = {}
    for row, key in enumerate(scores.records):
        hit = scores.measures["pointing"][row]
        points = None if np.isnan(hit) else bool(hit)
        prediction = ImagePrediction.of(scores.labels, scores.decision(row), points)
        exam = by_name.get(key.exam_name, [key])
        if len(exam) > 1:
            of_images = images.probabilities[[rows[record.name] for record in exam]]
            prediction = prediction._replace(key=key.place, of_images=of_images)
        found[as_one(exam).digest] = prediction
    return found


def is_tested(exam: Sequence[Record], tested: set[str]) -> bool:
    """By the test images' digests. Strangers may share one picture, such as a blank slice."""
    digests = {record.digest for record in exam}
    return 2 * len(digests & tested) >= len(digests)


def score_into(
    images: Collection, found: Iterable[Sequence[Record]], total: int, scorer: Scorer
) -> None:
    """Each exam joins the collection as soon as it is scored."""
    store = scorer.images
    unreadable = []

    def readable(
        alone: Iterable[Sequence[Record]],
    ) -> Iterator[tuple[tuple[Record, np.ndarray], Pixels]]:
        for (record,) in alone:
            try:
                yield (record, store.mask(record)), store.pixels(record)
            except InputError as error:
                unreadable.append(str(error))

    def put_images(alone: Iterable[Sequence[Record]]) -> None:
        for (record, mask), answer in scorer.score(readable(alone), lambda tag: tag[0].metadata):
            hit = bool(mask.flat[answer.reading.attention.argmax()])
            points = hit if record.is_localized else None
            images.put([record], ImagePrediction.of(scorer.model.labels, answer.decisions, points))

    def put_exams(several: Iterable[Sequence[Record]]) -> None:
        for exam in several:
            try:
                images.put(exam, of_exam(exam, scorer))
            except InputError as error:
                unreadable.append(str(error))

    tracked = console.track(found, total, "Scoring")
    for is_alone, neighbours in itertools.groupby(tracked, lambda exam: len(exam) == 1):
        (put_images if is_alone else put_exams)(neighbours)
    if unreadable:
        images.notes.append(f"Could not read {len(unreadable)} images. {some(unreadable, 3)}")


def read_folder_into(images: Collection, scorer: Scorer, tested: set[str]) -> None:
    """Finds, reads and scores new images and exams. The run's test images stay out."""
    source = resolve_data(DataConfig()).source
    found = listings.gather([str(images.root)], source, wants_cells=True)
    cells = [(file, found.cells.get(file, {})) for file in found.files]
    notices = found.account.notices() + clinical.surprises(scorer.model.inputs, cells)
    images.notes += [notice.message for notice in notices if notice.severity != "info"]
    groups = of_given_files(found, guess=True)
    clusters: dict[object, int] = {}
    folder = Folder(images.root)
    left: dict[str, list[str]] = {}
    by_exam: dict[str | Path, list[Path]] = {}
    for file in found.files:
        by_exam.setdefault(found.exams.get(file, file), []).append(file)

    def readable() -> Iterator[list[Record]]:
        for number, files in enumerate(by_exam.values()):
            name = found.exams.get(files[0]) or folder.name(files[0])
            try:
                exam = [r for f in files for r in _unlabelled(f, found, images, scorer.images)]
            except InputError as error:
                left.setdefault("Unreadable files", []).append(f"{name} ({error})")
                continue
            if is_tested(exam, tested):
                left.setdefault("The run's test images", []).append(name)
                continue
            group = groups.get(files[0])
            cluster = clusters.setdefault(group or number, len(clusters))
            yield [
                dataclasses.replace(record, place=place, group=group, cluster=cluster)
                for place, record in enumerate(exam)
            ]

    score_into(images, readable(), len(by_exam), scorer)
    images.notes += [f"{what} are left out: {some(names, 3)}." for what, names in left.items()]


def _unlabelled(
    file: Path, found: GivenFiles, images: Collection, store: ImageStore
) -> list[Record]:
    """A file's image, or its slices or frames."""
    exam = found.exams.get(file, "")

    def record(name: Path, image: Inspection) -> Record:
        return Record(
            path=file,
            name=Folder(images.root).name(name),
            digest=image.digest,
            identity=image.digest,
            width=image.width,
            height=image.height,
            label="",
            exam=exam,
            metadata=found.cells.get(file, {}),
        )

    if file not in found.volumes and file not in found.clips:
        return [record(file, store.inspect(file))]
    volume = slices.read(store, file, ())
    images.notes += [f"{exam}: {note}" for note in volume.notes]
    return [
        dataclasses.replace(record(each.name, each.image), frame=frame, pixel_mm=volume.pixel_mm)
        for frame, each in enumerate(volume.images)
    ]
