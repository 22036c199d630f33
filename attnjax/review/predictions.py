"""The model's predictions for the images under review: stored by its run, or scored now."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np

from attnjax import runs
from attnjax.config import DataConfig
from attnjax.config.resolution import resolve_data
from attnjax.data.columns import clinical
from attnjax.data.files.tree import Folder
from attnjax.data.images.decode import Pixels
from attnjax.data.images.store import ImageStore
from attnjax.data.readers import listings
from attnjax.data.records import Record
from attnjax.data.splitting.groups import of_given_files
from attnjax.decisions.labels import Labels
from attnjax.errors import InputError, some
from attnjax.evaluation import stored
from attnjax.model import migration
from attnjax.model.scorer import Scorer
from attnjax.review.collection import Collection
from attnjax.review.queue import ImagePrediction
from attnjax.runtime import console


def out_of_fold(workdir: Path, labels: Labels) -> dict[str, ImagePrediction]:
    """By the image's digest. Empty for a run that was not cross-validated."""
    scores = stored.read(workdir, runs.read_records(workdir), labels)
    if not scores:
        return {
            row["digest"]: ImagePrediction(
                dict(zip(labels.classes, row["probabilities"], strict=True)),
                row["pointing"],
                row["unfamiliar"],
                row["is_close_call"],
            )
            for row in migration.out_of_fold(workdir, labels.classes)
        }
    points = (None if np.isnan(hit) else bool(hit) for hit in scores.measures["pointing"])
    return {
        record.digest: ImagePrediction.of(labels, scores.decision(row), hit)
        for row, (record, hit) in enumerate(zip(scores.records, points, strict=True))
    }


def score_into(images: Collection, records: Iterable[Record], total: int, scorer: Scorer) -> None:
    """Each record joins the collection as soon as it is scored."""
    store = scorer.images
    unreadable = []

    def readable() -> Iterator[tuple[tuple[Record, np.ndarray], Pixels]]:
        for record in console.track(records, total, "Scoring"):
            try:
                yield (record, store.mask(record)), store.pixels(record)
            except InputError as error:
                unreadable.append(str(error))

    for (record, mask), answer in scorer.score(readable(), lambda tag: tag[0].metadata):
        points = bool(mask.flat[answer.reading.attention.argmax()]) if record.is_localized else None
        images.put(record, ImagePrediction.of(scorer.model.labels, answer.decisions, points))
    if unreadable:
        images.notes.append(f"Could not read {len(unreadable)} images. {some(unreadable, 3)}")


def read_folder_into(images: Collection, scorer: Scorer, barred: set[str]) -> None:
    """Finds, reads and scores new images. Those whose digest is `barred` stay out."""
    source = resolve_data(DataConfig()).source
    found = listings.gather([str(images.root)], source, wants_cells=True)
    cells = [(file, found.cells.get(file, {})) for file in found.files]
    notices = found.account.notices() + clinical.surprises(scorer.model.inputs, cells)
    images.notes += [notice.message for notice in notices if notice.severity != "info"]
    groups = of_given_files(found, guess=True)
    clusters: dict[object, int] = {}
    clips = set(found.clips)
    folder = Folder(images.root)
    left: dict[str, list[str]] = {}

    def records() -> Iterator[Record]:
        for number, (file, metadata) in enumerate(cells):
            name = folder.name(file)
            if file in clips:
                left.setdefault("Videos, which belong in Try,", []).append(name)
                continue
            try:
                record = _unlabelled(file, name, metadata, scorer.images)
            except InputError as error:
                left.setdefault("Unreadable files", []).append(f"{name} ({error})")
                continue
            if record.digest in barred:
                left.setdefault("The run's test images", []).append(name)
            else:
                group = groups.get(file)
                cluster = clusters.setdefault(group or number, len(clusters))
                yield dataclasses.replace(record, group=group, cluster=cluster)

    score_into(images, records(), len(cells), scorer)
    images.notes += [f"{what} are left out: {some(names, 3)}." for what, names in left.items()]


def _unlabelled(file: Path, name: str, metadata: Mapping[str, str], store: ImageStore) -> Record:
    digest, width, height, _ = store.inspect(file)
    return Record(
        path=file,
        name=name,
        digest=digest,
        identity=digest,
        width=width,
        height=height,
        label="",
        metadata=metadata,
    )
