"""A run's out-of-fold scores on disk."""

import dataclasses
from pathlib import Path
from typing import Any

from flax import serialization

from attnjax.data.records import Catalogue
from attnjax.decisions.labels import Labels
from attnjax.decisions.rule import Decisions, Doubts
from attnjax.errors import InputError
from attnjax.evaluation.scores import Scores
from attnjax.model.forward import Reading
from attnjax.runtime import storage

FORMAT_VERSION = 1
_FILE = "cv_scores.msgpack"


def write(scores: Scores, workdir: Path) -> None:
    content = {"format_version": FORMAT_VERSION, **_plain(scores)}
    storage.write_bytes(workdir / _FILE, serialization.msgpack_serialize(content))


def read(workdir: Path, data: Catalogue, labels: Labels) -> Scores | None:
    """The rows of those images that `data` has. None if the run stores no such table."""
    file = workdir / _FILE
    if not file.is_file():
        return None
    try:
        content = serialization.msgpack_restore(file.read_bytes())
        storage.check_version(file, content["format_version"], FORMAT_VERSION)
        return _table(content, data, labels)
    except storage.NewerFormatError:
        raise
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{file} is damaged. Restore it, or delete it.") from None


def _plain(scores: Scores) -> dict[str, Any]:
    reading = scores.reading._replace(vectors={}, outline=None)
    return {
        "images": [record.name for record in scores.records],
        "digests": [record.digest for record in scores.records],
        "columns": serialization.to_state_dict(scores.columns | {"reading": reading, "sizes": {}}),
        "of_images": scores.images and _plain(scores.images),
    }


def _table(content: dict[str, Any], data: Catalogue, labels: Labels) -> Scores:
    by_digest = {record.digest: record for record in data.records}
    by_name = {(record.name, record.digest): record for record in data.records}
    names = zip(content["images"], content["digests"], strict=True)
    records: list[Any] = [by_name.get(key) or by_digest.get(key[1]) for key in names]
    table = Scores(labels, records, **_typed(content["columns"]))
    known = table.rows([row for row, record in enumerate(records) if record])
    images = content.get("of_images")
    return dataclasses.replace(known, images=images and _table(images, data, labels))


def _typed(columns: dict[str, Any]) -> dict[str, Any]:
    def decisions(fields: dict[str, Any]) -> Decisions:
        return Decisions(**fields | {"doubts": Doubts(**fields["doubts"])})

    for name in ("decisions", "of_patient"):
        columns[name] = columns[name] and decisions(columns[name])
    for name in ("targets", "ablations"):
        columns[name] = {key: decisions(fields) for key, fields in columns[name].items()}
    return columns | {"reading": Reading(**columns["reading"])}
