"""The groups of images that have no labels, and the groups.csv that `predict` writes for them."""

import array
import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from attnjax.data.files import inputs
from attnjax.data.files.tree import Folder, fold
from attnjax.data.splitting import groups
from attnjax.decisions import patients, rule
from attnjax.metrics.classification import Task
from attnjax.model.predictor import Scored


def groups_of(sources: inputs.Inputs) -> dict[Path, str]:
    """What a column, DICOM's tags or the paths say in so many words. Each video is a group."""
    files = [Path(os.path.abspath(file)) for file in sources.files]
    folder = Folder(Path(os.path.commonpath([file.parent for file in files]))) if files else None
    cells = [sources.cells.get(file, {}) for file in sources.files]
    names = groups.of_unlabelled(files, [folder.name(f) for f in files if folder], cells)
    named = {file: name for file, name in zip(sources.files, names, strict=True) if name}
    return {file: str(file) for file in sources.clips} | named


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
