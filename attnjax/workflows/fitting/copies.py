"""The tuned copies of an encoder, and which of them never learned from each fold."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from attnjax.data.records import Record
from attnjax.data.splitting.folds import Folds
from attnjax.errors import InputError
from attnjax.model.core import Model
from attnjax.nn.solved import Solved
from attnjax.nn.tuned import Tuning
from attnjax.runtime import storage

FORMAT_VERSION = 1
_FILE = "tuning.json"
_MOST = 3


@dataclass(frozen=True)
class Copies:
    """The folds take turns among the copies: each copy left out every third one."""

    tuning: Tuning
    params: dict[str, Any]  # By each copy's number.
    folds: Folds

    @staticmethod
    def left_out_by(folds: Folds) -> np.ndarray:
        """[copy, fold]."""
        count = min(len(folds), _MOST)
        return np.arange(count)[:, None] == np.arange(len(folds)) % count

    def shares(self, learns_from: np.ndarray) -> np.ndarray:
        """[copy]: how much each counts for a model of these folds, which a mask names."""
        is_blind = self.left_out_by(self.folds)[:, ~learns_from].all(axis=1)
        return (is_blind / is_blind.sum()).astype(np.float32)

    def blind_to(self, records: Sequence[Record]) -> np.ndarray:
        """For each record, the number of the copy that never learned from it."""
        return self.left_out_by(self.folds).argmax(axis=0)[self.folds.indices(records)]

    def added_to(self, network: Solved) -> Solved:
        return network.clone(tuning=self.tuning, descriptors=network.descriptors.with_tuned())

    def write_folds(self, workdir: Path) -> None:
        """They name images, so they lie in the run's folder and not in the model's."""
        records = self.folds.records
        names = (record.name for record in records)
        places = dict(zip(names, self.folds.indices(records).tolist(), strict=True))
        content = {"folds": {**self.folds.earlier, **places}}
        storage.write_versioned(workdir / _FILE, content, FORMAT_VERSION)

    @classmethod
    def inherited(cls, model: Model, workdir: Path, network: Solved, dealt: Folds) -> Self:
        """An earlier run's, for `network`. Each image stays in the fold that it had there."""
        earlier: Any = model.network
        places = _read_folds(workdir / _FILE)
        parts: dict[str, list[Record]] = {str(n + 1): [] for n in range(max(places.values()) + 1)}
        for record in dealt.records:
            if record.name in places:
                parts[str(places[record.name] + 1)].append(record)
        folds = dataclasses.replace(dealt, parts=parts, earlier=places)
        new = [record for record in dealt.records if record.name not in places]
        for part, more in zip(parts.values(), folds.places_for(new), strict=True):
            part += more
        if earlier.class_counts != network.class_counts or not all(parts.values()):
            raise InputError(
                f"The layers that were tuned in {workdir} no longer suit the data: a whole class "
                "or fold is gone. Export the corrections, and run attnjax train on them."
            )
        return cls(earlier.tuning, model.variables["params"]["tuned"], folds)


def _read_folds(file: Path) -> dict[str, int]:
    places = storage.read_versioned(file, FORMAT_VERSION).get("folds")
    if not (isinstance(places, dict) and places and set(map(type, places.values())) == {int}):
        raise InputError(f"{file} is damaged. Restore it from a backup.")
    return places
