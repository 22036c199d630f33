"""The table of scores. Each image is scored once, and all else reads this."""

import dataclasses
import functools
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import cv2
import jax
import numpy as np

from attnjax.data.columns import clinical
from attnjax.data.files.tree import casefold
from attnjax.data.records import Record
from attnjax.decisions import patients
from attnjax.decisions.labels import Labels
from attnjax.decisions.rule import Decisions
from attnjax.evaluation import outlines
from attnjax.metrics import localization
from attnjax.model import batching
from attnjax.model.core import Model
from attnjax.model.forward import Reading
from attnjax.model.scorer import Scorer
from attnjax.runtime import console

_CHUNK = 256  # Images whose whole reading is in memory at once.

Columns = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Scores:
    """Every array in it has a row for each record."""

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

    @classmethod
    def joined(cls, tables: Sequence[Self]) -> Self:
        columns = jax.tree.map(lambda *each: np.concatenate(each), *(t.columns for t in tables))
        return cls(tables[0].labels, [r for table in tables for r in table.records], **columns)

    def rows(self, chosen: Sequence[int] | np.ndarray) -> Self:
        records = [self.records[row] for row in chosen]
        return type(self)(
            self.labels, records, **batching.rows(self.columns, np.array(chosen, int))
        )

    def restricted(self, records: Sequence[Record]) -> Self:
        """The rows of these records, in the order that `score` would give them."""
        places = {record.name: row for row, record in enumerate(self.records)}
        return self.rows([places[record.name] for record in _in_order(records)])

    @property
    def columns(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in dataclasses.fields(self)[2:]}

    @functools.cached_property
    def truth(self) -> np.ndarray:
        return self.labels.indices(record.label for record in self.records)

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
        worst = (self.labels.classes[self.labels.worst(self.truth[rows])] for rows in members)
        records = [
            dataclasses.replace(self.records[rows[0]], label=label)
            for rows, label in zip(members, worst, strict=True)
        ]
        table = type(self)(self.labels, records, batching.rows(self.of_patient, speakers))
        return table, list(map(len, members))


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
    images = scorer.images
    readings = scorer.read((record, images.pixels(record)) for record in _in_order(records))
    stream = iter(console.track(readings, len(records), "Evaluating"))

    def measured(record: Record, reading: Reading) -> dict[str, Any]:
        measures = dict.fromkeys(localization.KEYS, np.nan)
        if record.is_localized:
            measures |= localization.localization(reading.attention, images.mask(record) > 0)
        return {
            "peaks": np.array(divmod(reading.attention.argmax(), images.size)),
            "measures": measures,
            "sizes": outlines.measured(reading.outline, record) if with_outlines else {},
        }

    tables = []
    while chunk := list(itertools.islice(stream, _CHUNK)):
        reading = batching.stacked([each._replace(attention=None) for _, each in chunk])
        table = _decided(scorer.model, [record for record, _ in chunk], reading)
        kept = reading._replace(
            vectors=reading.vectors if with_vectors else {},
            maps={name: each.astype(np.float16) for name, each in reading.maps.items()},
            outline=reading.outline.astype(np.float16) if with_outlines else None,
        )
        columns = batching.stacked([measured(*each) for each in chunk])
        tables.append(dataclasses.replace(table, reading=kept, **columns))
    return _with_patients(Scores.joined(tables), scorer.model)


def redecided(scores: Scores, model: Model) -> Scores:
    """By another model with the same network, which need not run again."""
    kept = {name: scores.columns[name] for name in ("peaks", "measures", "sizes")}
    table = dataclasses.replace(_decided(model, scores.records, scores.reading), **kept)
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


def _in_order(records: Sequence[Record]) -> list[Record]:
    return sorted(records, key=lambda record: record.identity)
