"""One file or series that was dropped on the page, and what one model makes of it."""

import dataclasses
import functools
import itertools
import uuid
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from attnjax.data.columns import clinical
from attnjax.data.files import given
from attnjax.data.images import decode
from attnjax.data.records import Outline
from attnjax.data.splitting import groups
from attnjax.decisions import rule
from attnjax.decisions.labels import Labels
from attnjax.decisions.patients import Patient
from attnjax.decisions.rule import Decisions
from attnjax.model import batching, lesions, rows, video
from attnjax.model.core import Answer, Model
from attnjax.model.exam_masks import VolumeMasks
from attnjax.model.scorer import Scorer
from attnjax.runtime import console
from attnjax.web import pictures, strips
from attnjax.web.jobs import Job
from attnjax.web.uploads import Upload

_LONGEST_SIDE = 2048  # Of the pictures, which are held in memory.
_MOST_STRETCHES = 12  # Of a video, to show.
_MOST_CLIP_BYTES = 2**27  # Of a clip with more, only the frames to look at are kept.
_ALONE = "This is one image, and the model learned from exams. Drop a series' files together."


class View(NamedTuple):
    """An image, a volume's slice, or a video's frame."""

    row: rows.Row
    size: tuple[int, int]
    picture: bytes
    heat: pictures.Heat
    outlines: list[Outline]

    @classmethod
    def of(cls, item: rows.Item, answer: Answer, row: rows.Row, picture: bytes) -> "View":
        outlines = pictures.rings(item.outlined.mask, item.size) if item.outlined else []
        return cls(row, item.size, picture, pictures.heat(answer.reading), outlines)

    @property
    def bytes_held(self) -> int:
        return len(self.picture) + sum(map(len, self.heat.values()))

    def described(self, number: int) -> dict[str, Any]:
        return {"number": number, "row": self.row, "size": self.size, "outlines": self.outlines}


@dataclasses.dataclass
class Trial:
    id: str  # The upload's identity.
    upload: Upload
    cells: Mapping[str, str]
    version: str = dataclasses.field(default_factory=lambda: uuid.uuid4().hex)
    table: list[rows.Row] = dataclasses.field(default_factory=list)
    views: list[View] = dataclasses.field(default_factory=list)
    leading: list[int] = dataclasses.field(default_factory=list)  # The views to look at first.
    notes: list[str] = dataclasses.field(default_factory=list)
    is_clip: bool = False
    is_exam: bool = False
    exam_row: rows.Row = dataclasses.field(default_factory=dict)  # Of exams.csv.
    strip: dict[str, Any] | None = None  # If there is a view of each of its several images.
    headline: rows.Row | None = None  # Of a clip: what groups.csv would say of it.
    group: str | None = None
    severity: float | None = None  # Of its worst result. It only orders the list.
    job: Job = dataclasses.field(init=False)

    @property
    def name(self) -> str:
        return self.upload.name

    def listed(self) -> dict[str, Any]:
        """Enough to tell whether a result is current. Each scoring has its own version."""
        return {
            "id": self.id,
            "version": self.version,
            "name": self.name,
            "tickets": self.upload.tickets,
            "job": self.job.described(),
        }

    def described(self) -> dict[str, Any]:
        listed = self.listed()
        table = self.table if listed["job"]["state"] == "done" else []
        return listed | {
            "inputs": self.cells,
            "notes": self.notes,
            "severity": self.severity,
            "group": None if self.group == self.name else self.group,
            "headline": self.headline,
            "error": table[-1].get("error", "") if table else "",
            "decisions": Counter(row["decision"] for row in table if "decision" in row),
            "exam_row": self.exam_row if self.is_exam and self.leading else None,
            "exam": self.strip,
            "views": [self.views[number].described(number) for number in self.leading],
        }


def score(trial: Trial, scorer: Scorer) -> None:
    model = scorer.model
    upload = trial.upload
    surprises = clinical.surprises(model.inputs, [(upload.name, trial.cells)])
    trial.notes += [*upload.notes, *(each.message for each in surprises)]
    sources = given.gather(list(map(str, upload.names)))
    file = sources.files[0]
    sources = sources._replace(cells={file: trial.cells})
    trial.is_clip = bool(sources.clips)
    trial.is_exam = bool(sources.exams)
    group = groups.of_given_files(sources).get(file)
    trial.group = trial.name if group == str(file) else group
    own = {"exam": trial.name, "group": trial.group}
    gatherer = _Clip(trial, model, file) if trial.is_clip else _Still(trial, model, file)
    scored = rows.scored_rows(scorer, sources)
    for item, answer, row in console.track(scored, None, "Scoring frames"):
        row |= own | _renamed(row, upload, "image", "error")
        trial.table.append(row)
        gatherer.add(item, answer, row)
        if exam := item.exam:
            trial.exam_row = exam.row | own | _renamed(exam.row, upload, "key_image", "error")
            trial.notes += item.notes
            if exam.answer:
                gatherer.conclude(exam.key, exam.answer)
    if len(trial.views) == trial.exam_row["images"] > 1:
        trial.strip = _strip(model.labels, trial)


def _renamed(row: rows.Row, upload: Upload, *columns: str) -> rows.Row:
    return {column: upload.renamed(row[column]) for column in columns if column in row}


def _strip(labels: Labels, trial: Trial) -> dict[str, Any]:
    views = trial.views
    probabilities = np.array([[view.row[f"p_{name}"] for name in labels.classes] for view in views])
    # A volume is judged as a whole, and each of a clip's frames by itself.
    judged = [view.row if trial.is_clip else trial.exam_row for view in views]
    sizes = [view.size for view in views]
    marked = [bool(view.outlines) for view in views]
    strip = strips.described(labels, trial.leading[0], probabilities, sizes, marked)
    for image in itertools.compress(strip["images"], (row["unfamiliar"] for row in judged)):
        image |= {"score": None, "is_marked": False}
    return strip


class _Still:
    """One image, or the slices of one volume."""

    def __init__(self, trial: Trial, model: Model, file: Path) -> None:
        self._trial = trial
        self._model = model
        self._file = file
        self._masks = VolumeMasks()

    def add(self, item: rows.Item, answer: Answer, row: rows.Row) -> None:
        if item.geometry:
            self._masks.add(item)
            self._trial.views.append(_frame(item, answer, row))
        elif not item.error:
            picture = pictures.original(self._file, self._model.decoding, _LONGEST_SIDE)
            self._trial.views.append(View.of(item, answer, row, picture))

    def conclude(self, key: int, exam: Answer) -> None:
        trial = self._trial
        trial.severity = _severity(self._model.labels, exam.decisions)
        if self._masks:
            (mask,) = self._masks.values()
            trial.exam_row |= mask.sizes()._asdict()
        elif self._model.exam_pooling:
            trial.notes.append(_ALONE)
        trial.leading = [key]


class _Clip:
    """One video's frames, gathered as they stream by."""

    def __init__(self, trial: Trial, model: Model, file: Path) -> None:
        self._trial = trial
        self._model = model
        self._file = file
        self._patient = Patient(model.labels, model.pooling)
        self._review = video.Review(trial.name, model.labels)
        self._bytes = 0

    def add(self, item: rows.Item, answer: Answer, row: rows.Row) -> None:
        rows.add_to(self._patient, self._model, item, answer)
        if item.error:
            return
        draw = functools.cache(functools.partial(_frame, item, answer, row))
        self._review.add(item.time or 0, answer.decisions, draw)
        if self._bytes <= _MOST_CLIP_BYTES:
            self._trial.views.append(draw())
            self._bytes += draw().bytes_held

    def conclude(self, key: int, exam: Answer) -> None:
        trial = self._trial
        labels = self._model.labels
        made = batching.rows(self._patient.decided(), 0)
        trial.headline = rule.cells(labels, made)
        trial.severity = _severity(labels, made)
        stretches = self._review.stretches
        flagged = [each.frame for each in stretches[:_MOST_STRETCHES]]
        frames = list(dict.fromkeys([key, *flagged]))
        note = "It opens on its key frame."
        if flagged:
            note += (
                f" Flagged stretches: {len(stretches)}. The most severe frame of the top "
                f"{len(flagged)} is listed."
            )
        elif labels.can_clear:
            note += " No frame is flagged."
        if len(trial.views) < len(self._review.scores):
            kept = self._review.pictures
            trial.views = [kept.get(frame) or self._key_view(key, exam) for frame in frames]
            frames = list(range(len(frames)))
            note += " It is too long to go through here. The CSV has every frame."
        trial.leading = frames
        trial.notes.append(note)

    def _key_view(self, key: int, exam: Answer) -> View:
        """It is decoded again, since only the clip's end tells which frame that is."""
        frames = given.frames(self._file, self._model.decoding)
        _, picture = next(itertools.islice(frames, key, None))
        row = self._trial.table[key]
        view = _frame(rows.Item(self._file, picture, picture.size), exam, row)
        if not row["diameter_px"]:
            return view
        mask = lesions.mask(exam.reading.outline, picture.size)
        return view._replace(outlines=pictures.rings(mask, picture.size))


def _severity(labels: Labels, made: Decisions) -> float:
    """By the decision's class, and then by the score. A review comes just after the most severe."""
    rank = labels.ranks[made.decision] if made.decision >= 0 else labels.ranks.max() - 0.5
    return float(2 * rank + labels.suspicion(made.probabilities) / 2)


def _frame(item: rows.Item, answer: Answer, row: rows.Row) -> View:
    assert item.picture is not None
    picture = pictures.jpeg(decode.shrink(item.picture, _LONGEST_SIDE))
    return View.of(item, answer, row, picture)
