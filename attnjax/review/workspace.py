"""A served run, and the folder beside its results that holds all that a review adds."""

import dataclasses
import functools
import hashlib
import itertools
import os
from pathlib import Path
from typing import NamedTuple

from attnjax import runs
from attnjax.config import DataConfig
from attnjax.config.resolution import resolve_data
from attnjax.data.records import Catalogue
from attnjax.data.splitting import splits
from attnjax.data.store import is_intact
from attnjax.errors import InputError
from attnjax.model import saved
from attnjax.review import comparison
from attnjax.review.corrections import Journal
from attnjax.runtime import storage

FORMAT_VERSION = 1
OWN = "own"  # This and the next name the two collections: the run's images, and a new folder's.
NEW = "new"
_SAMPLE = 20  # Files that are tried, to tell whether the data is where it was.


class Choices(NamedTuple):
    """What was chosen on the page. Each is empty until then."""

    model: str = ""  # A run in the review's folder.
    data: str = ""  # Where the run's images lie now.
    new_images: str = ""


class Workspace:
    def __init__(self, run: Path) -> None:
        self.run = Path(os.path.abspath(run))
        self.model = functools.lru_cache(maxsize=2)(lambda name: saved.read(self.path(name)))
        self.served = self.model("")
        has_records = (self.run / "records.json").is_file()
        self.config = runs.read_config(self.run) if has_records else None
        # A model's own folder must hold nothing about any record.
        is_bare = (self.run / "model.json").is_file()
        self.folder = Path(f"{self.run}-review") if is_bare else self.run / "review"
        self.key = hashlib.sha256(bytes(self.folder)).hexdigest()[:16]
        self.journal = Journal(self.folder / "corrections.jsonl")
        self.journal.latest()  # Refuses a damaged one now.
        self._file = self.folder / "choices.json"
        stored = storage.read_versioned(self._file, FORMAT_VERSION) if self._file.is_file() else {}
        self.choices = Choices(**stored)
        if self.choices.model not in self.comparisons():
            self.choices = self.choices._replace(model="")
        caching = resolve_data(self.config.data if self.config else DataConfig()).caching
        self.caching = dataclasses.replace(caching, memory_cache_mb=0)

    def choose(self, **choices: str) -> None:
        changed = self.choices._replace(**choices)
        storage.mark_output(self.folder)
        storage.write_versioned(self._file, changed._asdict(), FORMAT_VERSION)
        self.choices = changed

    def path(self, model: str) -> Path:
        return self.folder / model if model else self.run

    @property
    def title(self) -> str:
        return self.run.parent.name if self.run.name == "model" else self.run.name

    def comparisons(self) -> dict[str, comparison.Comparison]:
        return comparison.read_all(self.folder)

    def unadapted(self, model: str) -> str:
        """The model itself or, if the page adapted it, the one that it came from."""
        made = self.comparisons().get(model)
        return made.base if made and made.is_adapted else model

    def new_run(self, kind: str) -> Path:
        storage.mark_output(self.folder)
        names = (self.folder / f"{kind}-{number}" for number in itertools.count(1))
        path = next(name for name in names if not name.exists())
        path.mkdir(storage.PRIVATE_FOLDER)
        return path

    def records(self, place: str = "") -> Catalogue:
        """The run's own, wherever they lie. The images need not be there."""
        if not self.config:
            raise InputError(
                "This model came without its run folder. Reviewing its own images needs that "
                "folder, with records.json. You can still try images, or review a new folder."
            )
        place = place or self.choices.data
        own = runs.read_own_records(self.run, self.config, Path(place) if place else None)
        # As cross-validation does, so that a retraining gains no box that nobody drew.
        share = self.config.data.box_fraction if self.config.model.members else 1
        val = splits.thin_boxes(own.part("val"), dict.fromkeys(own.split, "train"), share)
        thinned = {record.name: record for record in val}
        return dataclasses.replace(own, records=tuple(thinned.get(r.name, r) for r in own.records))


def is_there(data: Catalogue) -> bool:
    return any(map(is_intact, data.records[:: len(data.records) // _SAMPLE + 1]))
