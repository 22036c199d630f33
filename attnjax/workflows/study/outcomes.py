"""What a study keeps of each run: its test or out-of-fold scores, so that tables need no model."""

import dataclasses
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from attnjax import runs
from attnjax.config import recipes
from attnjax.config.resolution import resolve_data
from attnjax.config.settings import Caching
from attnjax.data.records import Record
from attnjax.data.store import ImageStore
from attnjax.decisions.labels import Labels
from attnjax.decisions.policy import Policy
from attnjax.decisions.rule import Cuts, Decisions, Doubts, decide
from attnjax.errors import InputError
from attnjax.evaluation import stored, summary
from attnjax.evaluation.scores import Scores, score
from attnjax.metrics import classification
from attnjax.model import saved
from attnjax.model.scorer import Scorer
from attnjax.runtime import storage

FORMAT_VERSION = 2  # Version 1 has thresholds in place of decisions.
_PICTURED = 6
_MAP_SIDE = 56


@dataclass(frozen=True)
class Outcome:
    records: list[Record]
    labels: Labels
    decisions: dict[str, Decisions]  # By branch; "" is their mean.
    pointing: np.ndarray  # NaN for an image without boxes.
    maps: dict[str, np.ndarray]  # Of a few images, by digest.
    store: ImageStore

    def measure(self, branch: str, weights: np.ndarray) -> dict[str, np.ndarray]:
        """Each metric under [resamples, images] weights."""
        found = summary.measure_decisions(
            self.labels, self._answers, self.decisions[branch], weights
        )
        found["pointing"] = classification.mean(self.pointing, weights, "")
        return {key: metric.values for key, metric in found.items()}

    def missed(self) -> tuple[int, int]:
        """How many severe images were decided as a milder class, and how many there are."""
        is_severe = self.labels.is_severe[self.labels.leading(self._answers)]
        return int(self.decisions[""].cleared(self.labels)[is_severe].sum()), is_severe.sum()

    @property
    def _answers(self) -> np.ndarray:
        return self.labels.answers(record.label for record in self.records)


def record(workdir: Path) -> None:
    """Writes a finished run's outcome, unless it is there."""
    file = workdir / "outcome.json"
    if file.is_file():
        return
    result = _scores(workdir)
    ablations = result.ablations.items()
    branches = {k.removeprefix("branch/"): v for k, v in ablations if k.startswith("branch/")}
    content = {
        "labels": dataclasses.asdict(result.labels),
        "images": [record.name for record in result.records],
        "decisions": {
            name: [column.tolist() for column in made if isinstance(column, np.ndarray)]
            for name, made in {"": result.decisions, **branches}.items()
        },
        "pointing": [None if np.isnan(hit) else hit for hit in result.measures["pointing"]],
        "maps": {
            r.digest: (255 * result.attention(result.records.index(r), _MAP_SIDE))
            .astype(int)
            .tolist()
            for r in pictured(result.records)
        },
    }
    storage.write_versioned(file, content, FORMAT_VERSION)


def _scores(workdir: Path) -> Scores:
    data = runs.read_records(workdir)
    model = saved.read(workdir)
    if test := data.part("test"):
        return score(Scorer(model, _caching(workdir)), test)
    is_meant = not recipes.get_config(workdir / "config.json").data.test_fraction
    if is_meant and (out_of_fold := stored.read(workdir, data, model.labels)):
        return out_of_fold
    raise InputError("The data has too few groups to hold any out.")


def pictured(records: list[Record]) -> list[Record]:
    """A few images, marked ones first, that spread over the groups and then over the classes."""
    rest = list(records)
    chosen = list[Record]()
    groups = Counter[int]()
    classes = Counter[str]()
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
    data = runs.read_records(workdir)
    by_name = {record.name: record for record in data.records}
    # An exam's record is its key image's. Earlier files name none, and are in this order.
    records = [by_name[name] for name in content.get("images", ())]
    records = records or sorted(data.part("test"), key=lambda record: record.identity)
    return Outcome(
        records,
        *(_decisions(content) if "decisions" in content else _decided_again(content)),
        np.array(content["pointing"], float),
        {digest: np.array(values) for digest, values in content["maps"].items()},
        _store(workdir),
    )


def _decisions(content: dict[str, Any]) -> tuple[Labels, dict[str, Decisions]]:
    def made(columns: list[Any]) -> Decisions:
        fields: list[Any] = list(map(np.array, columns))
        fields.insert(Decisions._fields.index("doubts"), Doubts())
        return Decisions(*fields)

    return Labels(**content["labels"]), {k: made(v) for k, v in content["decisions"].items()}


def _decided_again(content: dict[str, Any]) -> tuple[Labels, dict[str, Decisions]]:
    task = content["task"]
    labels = Labels(task["classes"], task["negative_classes"], task.get("severe_classes", ()))
    cuts = Policy(**{name: task[name] for name in Cuts._fields if name in task}).cuts
    doubts = Doubts(*np.array(content.get("doubts", [[False], [False]])))
    probabilities = content["probabilities"].items()
    return labels, {name: decide(labels, cuts, np.array(p), doubts) for name, p in probabilities}


def _store(workdir: Path) -> ImageStore:
    config = recipes.get_config(workdir / "config.json")
    size = config.data.image_size or config.real.image_size
    return ImageStore(size, _caching(workdir), window=resolve_data(config.data).source.window)


def _caching(workdir: Path) -> Caching:
    return resolve_data(recipes.get_config(workdir / "config.json").data).caching
