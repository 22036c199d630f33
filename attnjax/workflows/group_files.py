"""The rows of the groups.csv that `predict` writes."""

import array
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from attnjax.data.files.tree import fold
from attnjax.decisions import patients, rule
from attnjax.metrics.classification import Task
from attnjax.model.predictor import Scored


class GroupScores:
    """Keeps a few numbers for each image, until all have streamed by."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._names: dict[str, str] = {}
        self._values: dict[str, array.array[float]] = defaultdict(lambda: array.array("d"))

    def add(self, group: str, scored: Scored) -> None:
        self._names.setdefault(fold(group), group)
        doubts = np.array([scored.unfamiliar, scored.other_site], float)
        self._values[fold(group)].extend([*scored.probabilities, *doubts])

    def rows(self) -> Iterator[dict[str, Any]]:
        for key, name in self._names.items():
            table = np.reshape(self._values[key], (-1, len(self._task.classes) + 2))
            pooled = patients.pooled(self._task, table[:, :-2], table[:, -2], table[:, -1])
            cells = rule.cells(patients.task_of_groups(self._task), *pooled)
            yield {"group": name, "images": len(table)} | cells
