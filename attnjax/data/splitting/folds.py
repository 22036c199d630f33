"""The folds of cross-validation, over all images outside the test split."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from attnjax.config.settings import Splitting
from attnjax.data import findings
from attnjax.data.audit.leaks import ALLOW_SHARED
from attnjax.data.columns.cells import cell, nearest_column
from attnjax.data.files.tree import casefold
from attnjax.data.records import Catalogue, Notice, Record
from attnjax.data.splitting import splits
from attnjax.errors import InputError, some

_FOLDS = 5
_MOST_VALUES = 20


@dataclass(frozen=True)
class Folds:
    parts: Mapping[str, Sequence[Record]]  # By name: a number from 1, or a value of the column.
    column: str  # Empty if they were dealt.
    notices: tuple[Notice, ...]

    def __len__(self) -> int:
        return len(self.parts)

    @property
    def records(self) -> list[Record]:
        return [record for part in self.parts.values() for record in part]

    def indices(self, records: Sequence[Record]) -> np.ndarray:
        """Each record's fold, by its position."""
        places = {r.name: place for place, part in enumerate(self.parts.values()) for r in part}
        return np.array([places[record.name] for record in records])

    def places_for(self, others: Sequence[Record]) -> list[list[Record]]:
        """Shares further records out, each to a fold whose model never saw its group."""
        places = {r.cluster: place for place, part in enumerate(self.parts.values()) for r in part}
        parts: list[list[Record]] = [[] for _ in self.parts]
        for record in others:
            parts[places.get(record.cluster, record.cluster % len(self))].append(record)
        return parts


def make_folds(data: Catalogue, settings: Splitting) -> Folds:
    """Fewer than two folds mean that the data cannot be cross-validated."""
    # Training learns from validation images too, so their boxes are as scarce as was asked.
    val = data.part("val")
    val = list(splits.thin_boxes(val, {r.name: "train" for r in val}, settings.box_fraction))
    pool = sorted(data.part("train") + val, key=lambda record: record.identity)
    column = settings.fold_by
    parts = _by_column(pool, column) if column else _dealt(pool, settings.split_seed)
    notices = []
    if not column and len(parts) != _FOLDS:
        outcome = f"cross-validation has {len(parts)} folds instead of {_FOLDS}"
        if len(parts) == 1:
            outcome = "nothing is cross-validated"
        groups = len({record.cluster for record in pool})
        message = f"Independent groups outside the test split: only {groups}. So {outcome}."
        notices.append(Notice("few_folds", "warning", message))
    held = [
        {name for record in part for name in findings.classes_of(record.label, data.classes)}
        for part in parts.values()
    ]
    lonely = [name for name in data.classes if sum(name in each for each in held) == 1]
    if lonely and len(parts) > 1:
        message = (
            f"All images of {some(lonely)} lie in one fold, so no head that has seen such a class "
            "can be scored on it. Its cross-validated scores are too low."
        )
        notices.append(Notice("class_in_one_fold", "warning", message))
    return Folds(parts, column, tuple(notices))


def unstratified(records: Sequence[Record]) -> np.ndarray:
    """A fold for each record, which no label decides. Clusters stay whole."""
    places: dict[int, int] = {}
    # Blank slices are in many clusters, and would put them all in one fold.
    counts = Counter(record.picture for record in records if record.exam)
    for record in sorted(records, key=lambda record: (counts[record.picture], record.order)):
        places.setdefault(record.cluster, int(record.picture, 16) % _FOLDS)
    return np.array([places[record.cluster] for record in records])


def shared_between_folds(data: Catalogue, settings: Splitting) -> list[Notice]:
    """Folds by a column may part a patient's images, or a picture from its copy."""
    if not settings.fold_by:
        return []
    places: dict[int, dict[str, Record]] = defaultdict(dict)
    for name, part in _by_column(data.development, settings.fold_by).items():
        for record in part:
            places[record.cluster].setdefault(name, record)
    if not (shared := [each for each in places.values() if len(each) > 1]):
        return []
    allowed = settings.allow_shared_groups
    message = (
        f"Patients, videos or sets of near-duplicates with more than one {settings.fold_by}, and "
        f"so in several folds: {len(shared)}. "
    ) + (
        "That was allowed, and makes the cross-validated scores too high."
        if allowed
        else "Give each one value, or leave config.data.fold_by out. To accept cross-validated "
        f"scores that are too high, add {ALLOW_SHARED}"
    )
    images = tuple(record.name for each in shared for record in each.values())
    lines = tuple(
        "; ".join(f"{r.group or 'no group'}: {r.name} ({name})" for name, r in each.items())
        for each in shared
    )
    kind = "groups_across_folds"
    return [Notice(kind, "warning" if allowed else "error", message, images, lines)]


def _dealt(pool: Sequence[Record], seed: int) -> dict[str, list[Record]]:
    shares = [(place, 1 / _FOLDS) for place in range(_FOLDS)]
    # By their pixels, so that the same pictures give the same model in any format.
    places = splits.deal(pool, shares, seed, order=lambda record: record.order)
    return {
        str(number): [record for record in pool if places[record.name] == place]
        for number, place in enumerate(sorted(set(places.values())), start=1)
    }


def _by_column(pool: Sequence[Record], column: str) -> dict[str, list[Record]]:
    subject = f"config.data.fold_by is {column}"
    spellings: dict[str, str] = {}
    parts = defaultdict(list)
    for record in pool:
        value = cell(record.metadata, column)
        name = spellings.setdefault(casefold(value), value)
        parts[name].append(record)
    if set(parts) == {""}:
        advice = nearest_column(column, pool)
        raise InputError(f"{subject}, and the data has no such column. {advice}".strip())
    if blank := [record.name for record in parts.get("", ())]:
        raise InputError(f"{subject}, which is blank for {some(blank, 3)}. Fill it in.")
    if not 2 <= len(parts) <= _MOST_VALUES:
        raise InputError(
            f"{subject}, which needs from 2 to {_MOST_VALUES} values outside the test split. "
            f"It has {len(parts)}: {some(sorted(parts))}."
        )
    return dict(sorted(parts.items()))
