"""From files to the rows of predictions.csv: one for each image, frame or failure."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from PIL import Image

from attnjax.data import volumes
from attnjax.data.columns import clinical
from attnjax.data.columns.cells import Cells
from attnjax.data.files import given
from attnjax.data.images import decode, pixel_size
from attnjax.data.records import Box
from attnjax.data.volumes.stacks import Stack
from attnjax.decisions.labels import Labels
from attnjax.decisions.patients import Patient
from attnjax.decisions.rule import Decisions, with_unreadable
from attnjax.errors import InputError
from attnjax.model import batching, lesions
from attnjax.model.core import Answer, Model
from attnjax.model.exams import Exam
from attnjax.model.scorer import Scorer
from attnjax.runtime import console

_PEAK_COLUMNS = ("peak_xmin", "peak_ymin", "peak_xmax", "peak_ymax")

Row = dict[str, Any]


class Outlined(NamedTuple):
    label: str | None  # None, with an empty mask, where the decision is no finding.
    mask: np.ndarray  # [h, w], at the grid's size.
    grid: pixel_size.Grid

    @classmethod
    def of(cls, label: str | None, logits: np.ndarray, grid: pixel_size.Grid) -> "Outlined":
        if not label:
            return cls(None, np.zeros(grid.size[::-1], bool), grid)
        return cls(label, lesions.mask(logits, grid.size), grid)

    @property
    def diameter(self) -> tuple[float | None, float | None]:
        """In pixels and in millimetres."""
        return lesions.diameter(self.mask, self.grid) if self.label else (None, None)

    @property
    def size_note(self) -> str:
        return self.grid.note if self.label else ""


class ScoredExam(NamedTuple):
    answer: Answer | None  # With the maps of its key image. None if no image could be read.
    key: int  # That image's place in the exam.
    key_file: Path | None
    row: Row  # Of exams.csv.


class Item(NamedTuple):
    """An image, a slice, a frame, or a failure to read one."""

    file: Path
    picture: Image.Image | None = None
    size: decode.Size = (0, 0)
    frame: int | None = None
    time: float | None = None  # Only a clip's frame has one.
    error: str = ""
    name: str = ""  # If that is not its file's.
    geometry: volumes.Geometry | None = None  # Of a slice's volume.
    notes: tuple[str, ...] = ()  # About that volume.
    grid: pixel_size.Grid | None = None  # If that is not to be read from its file.
    # Once it is scored. The last item of an exam also has the exam's result.
    outlined: Outlined | None = None
    exam: ScoredExam | None = None


def lesion_class(labels: Labels, made: Decisions) -> str | None:
    """The class that an outline stands for. With no finding there is no outline."""
    return labels.likeliest_finding(made.probabilities) if made.has_lesion else None


def add_to(patient: Patient, model: Model, item: Item, answer: Answer) -> None:
    """A model that learned from exams pools a patient's exams, and any other their images."""
    if item.error:
        patient.add_unreadable()
    elif not model.exam_pooling:
        patient.add(answer.decisions)
    if model.exam_pooling and item.exam and item.exam.answer:
        patient.add(item.exam.answer.decisions)


def header(
    model: Model, *, exams: bool, clips: bool, overlays: bool = False, masks: bool = False
) -> list[str]:
    """Of predictions.csv."""
    return [
        "image",
        *(["exam", "frame"] if exams or clips else []),
        *(["time"] if clips else []),
        *_results(model),
        *("diameter_px", "diameter_mm", "size_note"),
        *_PEAK_COLUMNS,
        *(["overlay"] if overlays else []),
        *(["mask"] if masks else []),
        "error",
    ]


def exam_header(model: Model, *, masks: bool = False) -> list[str]:
    sizes = ("lesions", "diameter_mm", "volume_ml", *["mask"] * masks)
    return ["exam", "images", "key_image", "key_frame", *_results(model), *sizes, "error"]


def _results(model: Model) -> list[str]:
    def of_classes(labels: Labels, prefix: str = "") -> list[str]:
        return [f"{prefix}predicted", *(f"{prefix}p_{name}" for name in labels.classes)]

    of_targets = (of_classes(labels, f"{name}/") for name, labels in model.target_labels.items())
    return [
        *("group", "decision", "reason"),
        *of_classes(model.labels),
        "severe_score",
        *(["finding_score", "finding"] if model.labels.negative_classes else []),
        *("unfamiliar", "other_site"),
        *itertools.chain(*of_targets),
    ]


def scored_rows(scorer: Scorer, sources: given.GivenFiles) -> Iterator[tuple[Item, Answer, Row]]:
    """In order. For an item with no picture, only the row means anything."""
    model = scorer.model

    def cells(file: Path) -> Cells:
        return sources.cells.get(file, {})

    stream = scorer.score(_squares(sources, model), lambda item: cells(item.file))

    def exam_name(pair: tuple[Item, Answer]) -> str:
        return sources.exams.get(pair[0].file, str(pair[0].file))

    for name, pairs in itertools.groupby(stream, exam_name):
        yield from ExamRows(model, name, cells).of(pairs)


class ExamRows:
    """Slices and views wait for their exam's decision, which says where outlines are drawn.

    A clip may be too long for that, so each of its frames goes by its own decision.
    """

    def __init__(self, model: Model, name: str, cells: Callable[[Path], Cells]) -> None:
        self._model = model
        self._cells_of = cells
        self._name = name
        self._exam = Exam(model)
        self._places: list[tuple[Path, str, int | None]] = []  # Each one's file, name and frame.
        self._errors: list[str] = []
        self._cells: Cells = {}
        self._grids = functools.lru_cache(1)(self._read_grids)  # A clip's header is read once.

    def of(self, pairs: Iterable[tuple[Item, Answer]]) -> Iterator[tuple[Item, Answer, Row]]:
        waiting: list[tuple[Item, Answer, int]] = []
        for item, answer in pairs:
            if waiting and waiting[-1][0].time is not None:
                frame, its_answer, _ = waiting.pop()
                label = lesion_class(self._model.labels, its_answer.decisions)
                yield self._scored(frame, its_answer, label)
            waiting.append((item, answer, len(self._exam)))
            self._add(item, answer)
        exam = self._concluded()
        label = lesion_class(self._model.labels, exam.answer.decisions) if exam.answer else None
        shown = self._exam.showing(exam.answer.decisions) if exam.answer else np.zeros(0)
        for number, (item, answer, place) in enumerate(waiting, start=1):
            own = lesion_class(self._model.labels, answer.decisions)
            if item.time is None and not item.error:
                own = (label or own) if shown[place] else None
            is_last = number == len(waiting)
            yield self._scored(item._replace(exam=exam if is_last else None), answer, own)

    def _add(self, item: Item, answer: Answer) -> None:
        if item.error:
            self._errors.append(item.error)
            return
        self._exam.add(answer)
        self._places.append((item.file, item.name or str(item.file), item.frame))
        self._cells = self._cells_of(item.file)

    def _concluded(self) -> ScoredExam:
        model = self._model
        row: Row = {"exam": self._name, "images": len(self._exam), "error": "; ".join(self._errors)}
        if not len(self._exam):
            return ScoredExam(None, 0, None, row)
        key, reading = self._exam.concluded()
        inputs = clinical.encode(model.inputs, [(self._name, self._cells)])
        answer = batching.rows(model.answer(batching.stacked([reading]), inputs), 0)
        if self._errors:
            answer = answer._replace(decisions=with_unreadable(model.labels, answer.decisions))
        file, row["key_image"], row["key_frame"] = self._places[key]
        return ScoredExam(answer, key, file, row | model.cells(answer.decisions, answer.targets))

    def _scored(self, item: Item, answer: Answer, label: str | None) -> tuple[Item, Answer, Row]:
        row: Row = {"image": item.name or str(item.file), "exam": self._name}
        row |= {"frame": item.frame, "time": item.time}
        if item.error:
            return item, answer, row | {"error": item.error}
        outlined = Outlined.of(label, answer.reading.outline, self._grid(item))
        row |= self._model.cells(answer.decisions, answer.targets)
        row |= dict(zip(_PEAK_COLUMNS, peak_box(answer.reading.attention, item.size), strict=True))
        row["diameter_px"], row["diameter_mm"] = outlined.diameter
        row["size_note"] = outlined.size_note
        return item._replace(outlined=outlined), answer, row

    def _grid(self, item: Item) -> pixel_size.Grid:
        if item.grid:
            return item.grid
        if geometry := item.geometry:
            return pixel_size.Grid((geometry.shape[2], geometry.shape[1]), geometry.pixel_mm)
        of_frames = self._grids(item.file, item.size)
        return of_frames[min(item.frame or 0, len(of_frames) - 1)]

    def _read_grids(self, file: Path, size: decode.Size) -> list[pixel_size.Grid]:
        return pixel_size.grids(file, size, self._cells_of(file))


def peak_box(attention: np.ndarray, size: decode.Size) -> Box:
    """In the image's pixels, the box of the region around the peak that is at least half as hot."""
    _, regions, extents, _ = cv2.connectedComponentsWithStats(
        (attention >= attention.max() / 2).astype(np.uint8)
    )
    left, top, width, height = extents[regions.flat[attention.argmax()], :4].tolist()
    x = size[0] / attention.shape[1]
    y = size[1] / attention.shape[0]
    return (
        math.floor(left * x),
        math.floor(top * y),
        min(math.ceil((left + width) * x), size[0]),
        min(math.ceil((top + height) * y), size[1]),
    )


def _squares(sources: given.GivenFiles, model: Model) -> Iterator[tuple[Item, decode.Pixels]]:
    size = model.image_size
    side = decode.working_side(size)
    clips = set(sources.clips)
    stacks = set(sources.volumes)

    def items(file: Path) -> Iterator[Item]:
        if file in stacks:
            yield from slices(file, model)
        elif file in clips:
            yield from frames(file, model)
        else:
            yield Item(file, *decode.decode(file, side, model.decoding))

    for file in sources.files:
        try:
            for item in items(file):
                yield item, pixels(item, model)
        except InputError as error:  # A blank keeps the failure's place in the order.
            yield Item(file, error=str(error)), decode.Pixels(np.zeros((size, size, 3), np.uint8))


def pixels(item: Item, model: Model) -> decode.Pixels:
    assert item.picture is not None
    picture = item.picture
    if item.frame is not None:
        picture = decode.shrink(picture.convert("RGB"), decode.working_side(model.image_size))
    return decode.Pixels.of(picture, item.size, model.image_size)


def frames(file: Path, model: Model) -> Iterator[Item]:
    for frame, (time, picture) in enumerate(given.frames(file, model.decoding)):
        yield Item(file, picture, picture.size, frame, time)


def slices(file: Path, model: Model) -> Iterator[Item]:
    stack = Stack(file, model.window, model.decoding)
    volume = stack.volume
    assert volume
    for frame, picture in enumerate(stack.pictures()):
        # Its rows wait for its last slice, so only this lets the page show progress and cancel.
        console.report("Scoring slices", frame, len(volume.slices))
        name = str(volumes.slice_name(file, frame, volume.files))
        item = Item(file, picture, picture.size, frame, name=name)
        yield item._replace(geometry=volume.geometry, notes=volume.notes)
