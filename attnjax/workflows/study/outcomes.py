"""What a study keeps of each run: its test images' scores, so that tables need no model."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from attnjax import runs
from attnjax.config import recipes
from attnjax.config.resolution import resolve_data
from attnjax.config.settings import Caching
from attnjax.data.images.store import ImageStore
from attnjax.data.records import Record
from attnjax.decisions.calibration import soften
from attnjax.decisions.rule import decide
from attnjax.errors import InputError
from attnjax.evaluation.scores import assess
from attnjax.metrics import classification, severe
from attnjax.model import saved
from attnjax.runtime import storage

FORMAT_VERSION = 1
_PICTURED, _MAP_SIDE = 6, 56


@dataclass(frozen=True)
class Outcome:
    records: list[Record]
    task: classification.Task
    probabilities: dict[str, np.ndarray]  # By branch; "" is their mean.
    pointing: np.ndarray  # NaN for an image without boxes.
    doubts: np.ndarray  # [2, images]: unfamiliar, and like another site's.
    maps: dict[str, np.ndarray]  # Of a few images, by digest.
    store: ImageStore

    def measure(self, branch: str, weights: np.ndarray) -> dict[str, np.ndarray]:
        """Each metric under [resamples, images] weights."""
        labels, probabilities, task = self._labels, self.probabilities[branch], self.task
        made = decide(task, probabilities, *self.doubts)
        found = classification.classification(labels, probabilities, weights, task)
        found |= severe.severe(labels, made.severe_score, made.cleared(task), weights, task)
        found["pointing"] = classification.mean(self.pointing, weights, "")
        return {key: metric.values for key, metric in found.items()}

    def missed(self) -> tuple[int, int]:
        """How many severe images were decided as a milder class, and how many there are."""
        cleared = decide(self.task, self.probabilities[""], *self.doubts).cleared(self.task)
        return int(cleared[is_severe := self.task.is_severe[self._labels]].sum()), is_severe.sum()

    @property
    def _labels(self) -> np.ndarray:
        return np.array([self.task.classes.index(record.label) for record in self.records])


def record(workdir: Path) -> None:
    """Writes a finished run's outcome, unless it is there."""
    if (file := workdir / "outcome.json").is_file():
        return
    if not (records := runs.read_records(workdir).part("test")):
        raise InputError("The data has too few groups for a test split.")
    model = saved.read(workdir).remembering(caching := _caching(workdir))
    store = ImageStore(model.image_size, caching, model.decoding)
    result = assess(model, records, store)
    branches = {name: soften(p, model.temperature) for name, p in result.branches.items()}
    content = {
        "task": model.task._asdict(),
        "probabilities": {k: p.tolist() for k, p in {"": result.probabilities, **branches}.items()},
        "pointing": [None if np.isnan(hit) else hit for hit in result.per_image["pointing"]],
        "doubts": [result.unfamiliar.tolist(), result.other_site.tolist()],
        "maps": {
            r.digest: (255 * result.attention(result.records.index(r), _MAP_SIDE))
            .astype(int)
            .tolist()
            for r in pictured(records)
        },
    }
    storage.write_versioned(file, content, FORMAT_VERSION)


def pictured(records: list[Record]) -> list[Record]:
    """A few images, marked ones first, that spread over the groups and then over the classes."""
    rest, chosen = list(records), list[Record]()
    groups, classes = Counter[int](), Counter[str]()
    while rest and len(chosen) < _PICTURED:
        best = min(
            rest, key=lambda r: (not r.is_localized, groups[r.cluster], classes[r.label], r.digest)
        )
        rest.remove(best)
        chosen.append(best)
        groups[best.cluster] += 1
        classes[best.label] += 1
    return chosen


def read(workdir: Path) -> Outcome | None:
    if not (workdir / "outcome.json").is_file():
        return None
    content = storage.read_versioned(workdir / "outcome.json", FORMAT_VERSION)
    # In the order in which they were assessed.
    records = sorted(runs.read_records(workdir).part("test"), key=lambda record: record.identity)
    return Outcome(
        records,
        classification.Task(**content["task"]),
        {name: np.array(values) for name, values in content["probabilities"].items()},
        np.array(content["pointing"], float),
        np.array(content.get("doubts", [[False], [False]])),
        {digest: np.array(values) for digest, values in content["maps"].items()},
        _store(workdir),
    )


def _store(workdir: Path) -> ImageStore:
    config = recipes.get_config(workdir / "config.json")
    size = config.data.image_size or config.real.image_size
    return ImageStore(size, _caching(workdir))


def _caching(workdir: Path) -> Caching:
    return resolve_data(recipes.get_config(workdir / "config.json").data).caching
