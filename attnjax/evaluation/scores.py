"""The table of scores. Each image is scored once, and all else reads this."""

import dataclasses
import functools
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import cv2
import jax
import numpy as np

from attnjax.data.columns import clinical
from attnjax.data.files.tree import casefold
from attnjax.data.records import Record, exams
from attnjax.decisions import patients
from attnjax.decisions.labels import Labels
from attnjax.decisions.rule import Decisions
from attnjax.evaluation import outlines
from attnjax.metrics import findings, localization
from attnjax.model import batching
from attnjax.model.core import FINDING, Answer, Model
from attnjax.model.exams import Exam
from attnjax.model.forward import Reading
from attnjax.model.scorer import Scorer
from attnjax.runtime import console, cores

_CHUNK = 256  # Exams whose whole reading is in memory at once.

Columns = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Scores:
    """Every array in it has a row for each exam. An exam's record is that of its key image."""

    labels: Labels
    records: list[Record]
    decisions: Decisions
    targets: Mapping[str, Decisions] = field(default_factory=dict)
    ablations: Mapping[str, Decisions] = field(default_factory=dict)
    of_patient: Decisions | None = None  # The decision on each image's patient or video.
    # Without its attention. Its outline is None for images that a decoder learned from.
    reading: Any = None
    peaks: Any = None  # [images, 2]: the row and the column where attention is strongest.
    measures: Columns = field(default_factory=dict)  # Of the maps. NaN where one does not apply.
    sizes: Columns = field(default_factory=dict)  # Each of `outlines.KEYS`, if there are outlines.
    # A table with a row for each image, if any exam has several. Only those of its images that get
    # an outline have a size.
    images: "Scores | None" = None

    @classmethod
    def joined(cls, tables: Sequence[Self]) -> Self:
        columns = jax.tree.map(lambda *each: np.concatenate(each), *(t.columns for t in tables))
        records = [record for table in tables for record in table.records]
        images = None
        if any(table.images for table in tables):
            parts: Any = [table.images or table.as_images() for table in tables]
            images = cls.joined(parts)
        return cls(tables[0].labels, records, **columns, images=images)

    def rows(self, chosen: Sequence[int] | np.ndarray) -> Self:
        records = [self.records[row] for row in chosen]
        columns = batching.rows(self.columns, np.array(chosen, int))
        images = None
        if self.images:
            kept = {record.exam_name for record in records}
            images = self.images.rows(
                [n for n, r in enumerate(self.images.records) if r.exam_name in kept]
            )
        return type(self)(self.labels, records, **columns, images=images)

    def restricted(self, records: Sequence[Record]) -> Self:
        """The rows of these images' exams, in the order that `score` would give them."""
        places = {record.exam_name: row for row, record in enumerate(self.records)}
        return self.rows([places[exam[0].exam_name] for exam in _in_order(records)])

    @property
    def columns(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in dataclasses.fields(self)[2:-1]}

    def as_images(self) -> Self:
        """The part that a table of images keeps."""
        reading = self.reading._replace(maps={}, outline=None)
        return type(self)(
            self.labels,
            self.records,
            self.decisions,
            self.targets,
            reading=reading,
            sizes=self.sizes,
        )

    @functools.cached_property
    def answers(self) -> np.ndarray:
        return self.labels.answers(record.label for record in self.records)

    @functools.cached_property
    def truth(self) -> np.ndarray:
        return self.labels.leading(self.answers)

    @property
    def is_right(self) -> np.ndarray:
        """1 or 0: whether the prediction is the label. NaN where nothing of that is known."""
        if self.labels.findings:
            return findings.all_right(self.answers, self.decisions.by_finding == 1)
        return (self.labels.predicted(self.probabilities) == self.truth).astype(float)

    @property
    def confidence(self) -> np.ndarray:
        """The probability of the prediction."""
        found = self.decisions.by_finding
        return self._probability_of(
            self.labels.predicted(self.probabilities) if found is None else 1 * (found == 1)
        )

    @property
    def plausibility(self) -> np.ndarray:
        """The probability of the label."""
        return self._probability_of(self.answers)

    def _probability_of(self, answers: np.ndarray) -> np.ndarray:
        """Of several findings, that of the least likely answer."""
        if not self.labels.findings:
            return self.probabilities[np.arange(len(answers)), answers]
        each = self.probabilities[:, self.labels.is_finding]
        return np.select([answers == 1, answers == 0], [each, 1 - each], 1).min(axis=1)

    @functools.cached_property
    def groups(self) -> np.ndarray:
        return np.array([record.cluster for record in self.records], int)

    @property
    def probabilities(self) -> np.ndarray:
        return self.decisions.probabilities

    @property
    def cleared(self) -> np.ndarray:
        return self.decisions.cleared(self.labels)

    def doubt(self, name: str) -> np.ndarray:
        """1 or 0 for each image, or NaN where the model cannot tell."""
        flags = getattr(self.decisions.doubts, name)
        return np.full(len(self.records), np.nan) if flags is None else flags.astype(float)

    def decision(self, row: int) -> Decisions:
        return batching.rows(self.decisions, row)

    def attention(self, row: int, size: int) -> np.ndarray:
        """[size, size]: the mean of an image's maps, but for those of further targets."""
        own = (maps[row] for name, maps in self.reading.maps.items() if name not in self.targets)
        return np.mean([cv2.resize(each.astype(np.float32), (size, size)) for each in own], axis=0)

    def by_patient(self) -> tuple[Self, list[int]] | None:
        """A row for each patient or video, and how many images each has. None with no group."""
        if not (self.of_patient and any(record.group for record in self.records)):
            return None
        members = patient_rows(self.records)
        # Folds by a column may part a patient. Then a fold that does not clear them speaks.
        cleared = self.of_patient.cleared(self.labels)
        speakers = np.array([min(rows, key=cleared.__getitem__) for rows in members])
        worst = (self.labels.of_patient([self.records[r].label for r in rows]) for rows in members)
        records = [
            dataclasses.replace(self.records[rows[0]], label=label)
            for rows, label in zip(members, worst, strict=True)
        ]
        table = type(self)(self.labels, records, batching.rows(self.of_patient, speakers))
        sizes = Counter(record.exam_name for record in (self.images or self).records)
        return table, [sum(sizes[self.records[row].exam_name] for row in rows) for rows in members]


def patient_rows(records: Sequence[Record]) -> list[list[int]]:
    return patients.members(casefold(record.group) if record.group else None for record in records)


def score(
    scorer: Scorer,
    records: Sequence[Record],
    *,
    with_vectors: bool = False,
    with_outlines: bool = True,
) -> Scores:
    """With its vectors, a table can be `redecided` by a model that doubts or was adapted."""
    model = scorer.model
    ordered = _in_order(records)
    flat = [record for exam in ordered for record in exam]
    pixels = ((record, scorer.images.pixels(record)) for record in flat)
    gatherer = _Gatherer(scorer, with_vectors, with_outlines)
    rows: Iterator[_Row]
    if len(flat) == len(ordered):  # Then nothing needs an image's answer before the table does.
        readings = console.track(scorer.read(pixels), len(flat), "Evaluating")
        # The next images are read while these are measured.
        chunks = (
            cores.mapped(lambda pair: gatherer.of_image(*pair), itertools.islice(readings, _CHUNK))
            for _ in range(0, len(flat), _CHUNK)
        )
        rows = itertools.chain.from_iterable(chunks)
    else:
        answers = console.track(scorer.score(pixels, lambda r: r.metadata), len(flat), "Evaluating")
        rows = (gatherer.of_exam(itertools.islice(answers, len(exam))) for exam in ordered)
    tables = []
    while chunk := list(itertools.islice(rows, _CHUNK)):
        tables.append(gatherer.table(chunk))
    return _with_patients(Scores.joined(tables), model)


class _Row(NamedTuple):
    record: Record  # Of the exam's key image.
    reading: Reading
    columns: dict[str, Any]
    images: Scores | None = None


@dataclass(frozen=True)
class _Gatherer:
    scorer: Scorer
    with_vectors: bool
    with_outlines: bool

    def table(self, rows: Sequence[_Row]) -> Scores:
        records, readings, columns, images = zip(*rows, strict=True)
        reading = batching.stacked(readings)
        table = _decided(self.scorer.model, list(records), reading)
        return dataclasses.replace(
            table,
            reading=self._kept(reading),
            images=Scores.joined(images) if images[0] else None,
            **batching.stacked(columns),
        )

    def of_image(self, record: Record, reading: Reading) -> _Row:
        columns = self._of_map(record, reading) | {"sizes": self._sizes(record, reading)}
        return _Row(record, reading._replace(attention=None), columns)

    def of_exam(self, images: Iterable[tuple[Record, Answer]]) -> _Row:
        model = self.scorer.model
        exam = Exam(model)
        records = []
        answers = []
        sizes = []
        for record, answer in images:
            exam.add(answer)
            records.append(record)
            small = answer.reading._replace(maps={}, attention=None, outline=None)
            answers.append(answer._replace(reading=self._kept(small)))
            sizes.append(self._sizes(record, answer.reading))
        place, reading = exam.concluded()
        key = records[place]
        columns = self._of_map(key, reading)
        has_marks = any(record.is_localized for record in records)
        columns["measures"]["key_image"] = float(key.is_localized) if has_marks else np.nan
        made = _decided(model, [key], batching.stacked([reading])).decision(0)
        shown = exam.showing(made)
        outlined = outlines.as_decided(batching.stacked(sizes), shown)
        columns["sizes"] = outlines.of_exam(outlined)
        of_images, decisions, targets = batching.stacked(answers)
        table = Scores(model.labels, records, decisions, targets, reading=of_images, sizes=outlined)
        return _Row(key, reading._replace(attention=None), columns, table)

    def _sizes(self, record: Record, reading: Reading) -> dict[str, float]:
        return outlines.measured(reading.outline, record) if self.with_outlines else {}

    def _of_map(self, record: Record, reading: Reading) -> dict[str, Any]:
        peak = np.array(divmod(reading.attention.argmax(), len(reading.attention)))
        return {"measures": self._measures(record, reading), "peaks": peak}

    def _measures(self, record: Record, reading: Reading) -> Any:
        measures = dict.fromkeys(localization.KEYS, np.nan)
        for name in self.scorer.model.labels.findings:
            own = record.marked_as(name)
            hit = self._points_at(own, reading.maps[FINDING + name]) if own.is_localized else np.nan
            measures[f"pointing/{name}"] = hit
        if not record.is_localized:
            return measures
        lesion = self.scorer.images.mask(record) > 0
        return measures | localization.localization(reading.attention, lesion)

    def _points_at(self, record: Record, seen: np.ndarray) -> float:
        lesion = self.scorer.images.mask(record) > 0
        return float(lesion.flat[cv2.resize(seen, lesion.shape).argmax()])

    def _kept(self, reading: Reading) -> Reading:
        maps, outline = jax.tree.map(
            lambda each: each.astype(np.float16), (reading.maps, reading.outline)
        )
        return reading._replace(
            vectors=reading.vectors if self.with_vectors else {},
            maps=maps,
            outline=outline if self.with_outlines else None,
        )


def redecided(scores: Scores, model: Model) -> Scores:
    """By another model with the same network, which need not run again."""
    kept = {name: scores.columns[name] for name in ("peaks", "measures", "sizes")}
    table = dataclasses.replace(_decided(model, scores.records, scores.reading), **kept)
    if images := scores.images:
        again = dataclasses.replace(
            _decided(model, images.records, images.reading), sizes=images.sizes
        )
        table = dataclasses.replace(table, images=again.as_images())
    return _with_patients(table, model)


def _decided(model: Model, records: list[Record], reading: Reading) -> Scores:
    inputs = clinical.encode(model.inputs, ((record.name, record.metadata) for record in records))
    _, decisions, targets = model.answer(reading, inputs)
    ablations = model.ablations(reading, inputs)
    return Scores(model.labels, records, decisions, targets, ablations, reading=reading)


def _with_patients(scores: Scores, model: Model) -> Scores:
    answers = []
    owners = np.zeros(len(scores.records), int)
    for number, rows in enumerate(patient_rows(scores.records)):
        patient = patients.Patient(model.labels, model.pooling)
        for row in rows:
            patient.add(scores.decision(row))
        answers.append(batching.rows(patient.decided(), 0))
        owners[rows] = number
    return dataclasses.replace(scores, of_patient=batching.rows(batching.stacked(answers), owners))


def _in_order(records: Sequence[Record]) -> list[list[Record]]:
    return sorted(exams(records), key=lambda exam: exam[0].identity)
