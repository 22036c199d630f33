"""The model's opinions of the images under review: stored by its run, or scored now."""

import csv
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
from attnjax.data.splitting.groups import of_inputs
from attnjax.errors import InputError, some
from attnjax.model.predictor import Predictor
from attnjax.review.collection import Collection
from attnjax.review.queue import Opinion
from attnjax.runtime import console, storage


def out_of_fold(workdir: Path, classes: Iterable[str]) -> dict[str, Opinion]:
    """By the image's digest. Empty for a run that was not cross-validated."""
    if not (file := workdir / "cv_predictions.csv").is_file():
        return {}
    digests = {record.name: record.digest for record in runs.read_records(workdir).records}
    try:
        with file.open(encoding="utf-8", newline="") as stream:
            return {
                digests[name]: Opinion(
                    {each: float(row[f"p_{each}"]) for each in classes},
                    {"0": False, "1": True}.get(row.get("pointing", "")),
                    row["unfamiliar"] == "1",
                )
                for row in csv.DictReader(stream)
                if (name := storage.unguarded(row["image"])) in digests
            }
    except (KeyError, TypeError, ValueError, csv.Error):
        return {}  # It was saved again from a spreadsheet, and the images are scored instead.


def score_into(
    images: Collection, records: Iterable[Record], total: int, model: Predictor, store: ImageStore
) -> None:
    """Each record joins the collection as soon as it has its opinion."""
    unreadable = []

    def readable() -> Iterator[tuple[tuple[Record, np.ndarray], Pixels]]:
        for record in console.track(records, total, "Scoring"):
            try:
                yield (record, store.mask(record)), store.pixels(record)
            except InputError as error:
                unreadable.append(str(error))

    for (record, mask), scored in model.score(readable(), lambda tag: tag[0].metadata):
        chances = dict(zip(model.task.classes, scored.probabilities.tolist(), strict=True))
        points = bool(mask.flat[scored.attention.argmax()]) if record.is_localized else None
        images.put(record, Opinion(chances, points, bool(scored.unfamiliar)))
    if unreadable:
        images.notes.append(f"Could not read {len(unreadable)} images. {some(unreadable, 3)}")


def read_folder_into(
    images: Collection, model: Predictor, store: ImageStore, barred: set[str]
) -> None:
    """Finds, reads and scores new images. Those whose digest is `barred` stay out."""
    source = resolve_data(DataConfig()).source
    found = listings.gather([str(images.root)], source, wants_cells=True)
    cells = [(file, found.cells.get(file, {})) for file in found.files]
    findings = found.account.findings() + clinical.surprises(model.inputs, cells)
    images.notes += [finding.message for finding in findings if finding.severity != "info"]
    groups, clusters = of_inputs(found, guess=True), dict[object, int]()
    clips, folder = set(found.clips), Folder(images.root)
    left: dict[str, list[str]] = {}

    def records() -> Iterator[Record]:
        for number, (file, metadata) in enumerate(cells):
            name = folder.name(file)
            if file in clips:
                left.setdefault("Videos, which belong in Try,", []).append(name)
                continue
            try:
                record = _unlabelled(file, name, metadata, store)
            except InputError as error:
                left.setdefault("Unreadable files", []).append(f"{name} ({error})")
                continue
            if record.digest in barred:
                left.setdefault("The run's test images", []).append(name)
            else:
                group = groups.get(file)
                cluster = clusters.setdefault(group or number, len(clusters))
                yield dataclasses.replace(record, group=group, cluster=cluster)

    score_into(images, records(), len(cells), model, store)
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
