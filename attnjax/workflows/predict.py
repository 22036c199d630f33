"""`attnjax predict`: files, folders and videos in; a row for each image or frame out."""

import dataclasses
import functools
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from attnjax import runs
from attnjax.config import DataConfig
from attnjax.config.resolution import resolve_data
from attnjax.data import volumes
from attnjax.data.columns import clinical
from attnjax.data.files import given
from attnjax.data.files.tree import casefold
from attnjax.data.images import decode, pixel_size
from attnjax.data.readers import listings
from attnjax.data.splitting.groups import of_given_files
from attnjax.decisions import rule
from attnjax.decisions.patients import Patient
from attnjax.errors import InputError
from attnjax.evaluation.doubts import batch_notices
from attnjax.metrics.classification import NO_NEGATIVE_CLASS
from attnjax.model import batching, rows, saved, video
from attnjax.model.core import Answer, Model
from attnjax.model.exam_masks import VolumeMasks
from attnjax.model.scorer import Scorer
from attnjax.report import pictures, terminal
from attnjax.report.titles import ROUGH
from attnjax.runtime import console, outputs, storage
from attnjax.workflows.mask_files import COCO_FILE, NIFTI, MaskFiles

Place = str | os.PathLike[str]


def predict(
    run: Place | runs.Run,
    files: Place | Sequence[Place],
    out: Place = "predictions",
    *,
    overlays: bool = False,
    masks: bool = False,
) -> dict[Path, str]:
    """Scores files into tables, as `attnjax predict` does. For arrays, use `Model.predict`.

    Args:
        run: A run folder, or its model/ folder alone.
        files: Images, videos, folders, or tables that list them.
        out: The folder for predictions.csv and the other results.
        overlays: Save each image with its attention and its outline.
        masks: Save each lesion's mask, and lesions.json in the COCO format.

    Returns:
        Each file that could not be read, with the cause.
    """
    model = saved.read(runs.folder_of(run))
    paths = [os.fspath(f) for f in ([files] if isinstance(files, str | os.PathLike) else files)]
    sources = listings.gather(
        paths,
        resolve_data(DataConfig()).source,
        wants_cells=bool(model.fusion),
        pixel_column=model.provenance.pixel_column,
    )
    out = Path(out).expanduser()
    if (out / "metrics.json").exists():
        raise InputError(f"{out} holds an evaluation. Choose another --out.")
    cells = [(file, sources.cells.get(file, {})) for file in sources.files]
    terminal.print_notices(sources.account.notices() + clinical.surprises(model.inputs, cells))
    if model.is_rough and (masks or overlays):
        console.say(f"The outlines are rough: {ROUGH}")
    is_reviewed = bool(sources.clips) and model.labels.can_clear
    names = [
        "predictions.csv",
        *["findings.csv", "review.html"] * is_reviewed,
        *[COCO_FILE] * masks,
    ]
    with outputs.renewed(out, names) as output:
        writer = _Writer(model, sources, output, overlays)
        if masks:
            root = given.folder_of([*paths, *sources.files])
            writer.masks = MaskFiles(output, root, model.labels.classes, rough=model.is_rough)
        writer.write()
    if sources.clips and not is_reviewed:
        console.say(f"There are no findings to review: {NO_NEGATIVE_CLASS}.")
    console.say(f"Predictions: {out / 'predictions.csv'}")
    return writer.failures


class _Writer:
    """Writes each image's results as it streams by, and then each patient's and each video's."""

    def __init__(
        self, model: Model, sources: given.GivenFiles, output: outputs.Output, overlays: bool
    ) -> None:
        self.masks: MaskFiles | None = None
        self.failures: dict[Path, str] = {}
        self._model = model
        self._sources = sources
        self._output = output
        self._overlays = overlays
        self._groups = of_given_files(sources)
        self._patients: dict[str, tuple[str, Patient]] = {}  # By their names, in any letter case.
        clips = sources.clips if model.labels.can_clear else []
        self._reviews = {file: video.Review(str(file), model.labels) for file in clips}
        self._counts = Counter[str]()
        self._copies = Counter[str]()  # Of the pictures' names.
        self._images = Counter[Patient]()
        self._files_of_exams = Counter(sources.exams.values())
        self._exams: list[rows.Row] = []
        self._volumes = VolumeMasks()  # Of the exam at hand.
        self._noted: dict[str, pixel_size.Grid] = {}

    def write(self) -> None:
        model = self._model
        sources = self._sources
        header = rows.header(
            model,
            exams=bool(sources.exams),
            clips=bool(sources.clips),
            overlays=self._overlays,
            masks=bool(self.masks),
        )
        total = None if sources.clips or sources.volumes else len(sources.files)
        stream = console.track(rows.scored_rows(Scorer(model), sources), total, "Predicting")
        with storage.csv_writer(self._output.claim("predictions.csv"), header) as write:
            for item, answer, row in stream:
                row["group"] = self._groups.get(item.file)
                if self._groups:
                    rows.add_to(self._patient(item.file), model, item, answer)
                if item.error:
                    self.failures[item.file] = item.error
                else:
                    self._add(item, answer, row)
                if item.exam and sources.exams:
                    self._add_exam(item.exam, row["group"])
                write(row)
        if self.masks:
            self.masks.finish(model.labels.negative_classes)
        self._write_pooled()
        totals = (self._counts[key] for key in ("images", "unfamiliar", "other_site"))
        terminal.print_notices(batch_notices(model, *totals) + pixel_size.notices(self._noted))
        if self._reviews:
            self._write_review()

    def _write_pooled(self) -> None:
        if self._exams:
            header = rows.exam_header(self._model, masks=bool(self.masks))
            file = self._output.claim("exams.csv")
            with storage.csv_writer(file, header) as write:
                for row in self._exams:
                    write(row)
            console.say(f"Exams: {file}")
        if self._groups:
            by_group = (
                {"group": name, "images": self._images[patient]} | self._headline(patient)
                for name, patient in self._patients.values()
            )
            storage.write_csv(self._output.claim("groups.csv"), by_group)

    def _add_exam(self, exam: rows.ScoredExam, group: str | None) -> None:
        row = exam.row | {"group": group}
        for file, mask in self._volumes.items():
            name = None
            if self.masks:
                stem = self._volume_stem(exam.row["exam"], file)
                name = self._free_name(f"masks/{stem}", NIFTI)
                self.masks.add_volume(name, mask)
            if file == exam.key_file:
                row |= mask.sizes()._asdict() | {"mask": name}
        self._volumes.clear()
        self._exams.append(row)

    def _volume_stem(self, exam: str, file: Path) -> str:
        """The exam's name, and the volume's too if it has several."""
        stem = volumes.stem(Path(exam))[:60]
        if self._files_of_exams[exam] <= 1:
            return stem
        own = volumes.stem(file) if volumes.is_volume_file(file) else file.parent.name
        return f"{stem}-{own[:60]}"

    def _add(self, item: rows.Item, answer: Answer, row: rows.Row) -> None:
        assert item.picture is not None and item.outlined is not None
        made = answer.decisions
        attention = answer.reading.attention
        outlined = item.outlined
        self._counts.update(
            images=1, unfamiliar=row["unfamiliar"] or 0, other_site=row["other_site"] or 0
        )
        if outlined.size_note:
            self._noted[str(item.file)] = outlined.grid
        if self._groups:
            self._images[self._patient(item.file)] += 1
        is_saved = item.frame is None or video.is_flagged(self._model.labels, made)
        stem = item.file.stem[:60]
        if item.geometry:
            self._volumes.add(item)
            is_saved = bool(outlined.label)
            stem = self._volume_stem(row["exam"], item.file)
        if item.frame == 0:
            for note in item.notes:
                console.say(f"Warning: {row['exam']}: {note}")
        stem += "" if item.frame is None else f"-{item.frame:06}"
        if self._overlays and is_saved:
            row["overlay"] = self._free_name(f"overlays/{stem}", ".png")
            drawn = _overlay(_full_picture(item, self._model), attention, outlined.mask)
            pictures.save(drawn, self._output.claim(row["overlay"]))
        if self.masks and is_saved and not item.geometry:
            row["mask"] = self._free_name(f"masks/{stem}", ".png")
            self.masks.add(row["mask"], item.file if item.frame is None else None, outlined, row)
        if item.file in self._reviews:
            draw = functools.partial(_review_pictures, item.picture, attention, outlined.mask)
            self._reviews[item.file].add(item.time or 0, made, draw)

    def _patient(self, file: Path) -> Patient:
        alone = self._sources.exams.get(file, str(file))
        name = self._groups.get(file, alone)
        key = name if name in (alone, str(file)) else casefold(name)
        if key not in self._patients:
            self._patients[key] = name, Patient(self._model.labels, self._model.pooling)
        return self._patients[key][1]

    def _headline(self, patient: Patient) -> rows.Row:
        return rule.cells(self._model.labels, batching.rows(patient.decided(), 0))

    def _free_name(self, stem: str, suffix: str) -> str:
        """Counted by stem, since every patient's folder may use the same names."""
        while True:
            self._copies[stem.casefold()] += 1
            copy = self._copies[stem.casefold()]
            name = f"{stem}-{copy}{suffix}" if copy > 1 else stem + suffix
            if self._output.is_free(name):
                return name

    def _write_review(self) -> None:
        from attnjax.report import page

        header = ["video", "rank", *(field.name for field in dataclasses.fields(video.Stretch))]
        videos = []
        with storage.csv_writer(self._output.claim("findings.csv"), header) as write:
            for file, review in self._reviews.items():
                review.error = self.failures.get(file, "")
                group = self._groups[file]
                patient = "" if group == str(file) else group
                videos.append((review, patient, self._headline(self._patient(file))))
                for rank, stretch in enumerate(review.stretches, start=1):
                    write({"video": review.name, "rank": rank, **dataclasses.asdict(stretch)})
        file = self._output.claim("review.html")
        model = self._model
        page.write_page(
            "review.html", file, videos=videos, labels=model.labels, policy=model.policy
        )
        count = sum(len(review.stretches) for review in self._reviews.values())
        console.say(f"Findings: {count}. Review: {file}")


def _overlay(picture: Image.Image, attention: np.ndarray, mask: np.ndarray) -> Image.Image:
    return pictures.with_outline(pictures.overlay(picture, attention), mask, pictures.PREDICTED)


def _review_pictures(
    frame: Image.Image, attention: np.ndarray, mask: np.ndarray
) -> list[Image.Image]:
    tile = pictures.tile(frame, frame.size)
    return [tile, _overlay(tile, attention, mask)]


def _full_picture(item: rows.Item, model: Model) -> Image.Image:
    if item.picture is not None and item.picture.size == item.size:
        return item.picture.convert("RGB")
    return decode.decode(item.file, max(item.size), model.decoding)[0]
