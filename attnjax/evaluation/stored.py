"""A run's out-of-fold scores on disk."""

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
    columns = scores.columns | {"reading": scores.reading._replace(vectors={}, outline=None)}
    content = {
        "format_version": FORMAT_VERSION,
        "images": [record.name for record in scores.records],
        "digests": [record.digest for record in scores.records],
        "columns": serialization.to_state_dict(columns | {"sizes": {}}),
    }
    storage.write_bytes(workdir / _FILE, serialization.msgpack_serialize(content))


def read(workdir: Path, data: Catalogue, labels: Labels) -> Scores | None:
    """The rows of those images that `data` has. None if the run stores no such table."""
    file = workdir / _FILE
    if not file.is_file():
        return None
    try:
        content = serialization.msgpack_restore(file.read_bytes())
        storage.check_version(file, content["format_version"], FORMAT_VERSION)
        columns = _typed(content["columns"])
        by_digest = {record.digest: record for record in data.records}
        by_name = {(record.name, record.digest): record for record in data.records}
        names = zip(content["images"], content["digests"], strict=True)
        records: list[Any] = [by_name.get(key) or by_digest.get(key[1]) for key in names]
    except storage.NewerFormatError:
        raise
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{file} is damaged. Restore it, or delete it.") from None
    return Scores(labels, records, **columns).rows([row for row, r in enumerate(records) if r])


def _typed(columns: dict[str, Any]) -> dict[str, Any]:
    def decisions(fields: dict[str, Any]) -> Decisions:
        return Decisions(**fields | {"doubts": Doubts(**fields["doubts"])})

    for name in ("decisions", "of_patient"):
        columns[name] = decisions(columns[name])
    for name in ("targets", "ablations"):
        columns[name] = {key: decisions(fields) for key, fields in columns[name].items()}
    return columns | {"reading": Reading(**columns["reading"])}
