"""A run's memory of what it and its ancestors learned from. It is never part of `model/`."""

import json
from pathlib import Path

import numpy as np
import safetensors.numpy

from attnjax import runs
from attnjax.data.records import Notice
from attnjax.data.splitting.learned import Learned
from attnjax.data.store import ImageStore, is_intact
from attnjax.errors import InputError
from attnjax.runtime import storage

FORMAT_VERSION = 1
_FILE = "learned.safetensors"


def write(workdir: Path, learned: Learned, gaps: list[Notice]) -> None:
    """`gaps` are what `read` could not tell about an ancestor."""
    notes = {
        "format_version": FORMAT_VERSION,
        "digests": sorted(learned.digests),
        "groups": sorted(learned.groups),
        "gaps": [notice.message for notice in gaps],
    }
    arrays = {"sketches": learned.sketches, "notes": np.frombuffer(json.dumps(notes).encode(), "B")}
    storage.write_bytes(workdir / _FILE, safetensors.numpy.save(arrays))


def read(workdir: Path, store: ImageStore) -> tuple[Learned, list[Notice]]:
    """What was learned, and a finding for each part of that which is not known."""
    if workdir.name == "model" and (workdir.parent / "config.json").is_file():
        workdir = workdir.parent
    file = workdir / _FILE
    if not file.is_file():
        return _from_records(workdir, store)
    try:
        arrays = safetensors.numpy.load(file.read_bytes())
        notes = json.loads(arrays["notes"].tobytes())
        storage.check_version(file, notes["format_version"], FORMAT_VERSION)
        known = frozenset(notes["digests"]), frozenset(notes["groups"])
        return Learned(*known, arrays["sketches"]), [
            Notice("unchecked", "warning", message) for message in notes["gaps"]
        ]
    except (safetensors.SafetensorError, KeyError, json.JSONDecodeError, UnicodeError):
        raise InputError(f"{file} is damaged. Restore it, or delete it.") from None


def _from_records(workdir: Path, store: ImageStore) -> tuple[Learned, list[Notice]]:
    """For a run that keeps no sketches, they are drawn from those of its images that are there."""
    config = runs.read_config(workdir)
    if not config or not (workdir / "records.json").is_file():
        return Learned(), [_gap("A model came without its run's records")]
    records = runs.read_own_records(workdir, config).development
    intact = list(filter(is_intact, records))
    sketches = list(Learned.from_store(intact, store).sketches)
    gaps = {
        "Some of the run's images are gone, and are known only by their bytes": len(intact)
        < len(records),
        "The run does not record which run it was adapted from": config.name == "adapted",
    }
    return Learned.of(records, sketches), [_gap(cause) for cause, holds in gaps.items() if holds]


def _gap(cause: str) -> Notice:
    return Notice(
        "unchecked", "warning", f"{cause}, so overlap with its training data may go unseen."
    )
