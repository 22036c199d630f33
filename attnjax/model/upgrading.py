"""Gives a model of releases 1 and 2 what it lacks: its severe classes, and their threshold."""

import csv
import dataclasses
import json
from pathlib import Path

import numpy as np

from attnjax.config import DataConfig, recipes
from attnjax.config.resolution import resolve_data
from attnjax.data.columns import severity
from attnjax.model.predictor import Predictor
from attnjax.runtime import storage


def with_rule_out(model: Predictor, run: Path) -> Predictor:
    """From the run's out-of-fold scores if it has any. Its test scores are never read."""
    config = run / "config.json"
    data = recipes.get_config(config).data if config.is_file() else DataConfig()
    classes, negative = model.task.classes, model.task.negative_classes
    order = severity.ranked(classes, resolve_data(data).source)
    task = model.task._replace(
        severe_classes=severity.guessed(classes, negative, order), severity=order
    )
    return dataclasses.replace(model, task=task).with_rule_out(*_out_of_fold(run, classes))


def _out_of_fold(run: Path, classes: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Labels, probabilities and groups."""
    try:
        records = json.loads((run / "records.json").read_bytes())["records"]
        known = {row["name"]: (classes.index(row["label"]), row["cluster"]) for row in records}
        with (run / "cv_predictions.csv").open(encoding="utf-8", newline="") as stream:
            rows = list(csv.DictReader(stream))
        labels, groups = np.transpose([known[storage.unguarded(row["image"])] for row in rows])
        return labels, np.array([[float(row[f"p_{c}"]) for c in classes] for row in rows]), groups
    except (OSError, KeyError, TypeError, ValueError, csv.Error):  # The threshold then says so.
        return np.zeros(0, int), np.zeros((0, len(classes))), np.zeros(0, int)
