"""The table of scores with one row for each patient or video."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from attnjax.data.files.tree import fold
from attnjax.decisions import patients
from attnjax.evaluation import scores
from attnjax.evaluation.scores import DOUBTS, Assessment
from attnjax.metrics.intervals import Estimate
from attnjax.model.predictor import Predictor


def by_group(result: Assessment, model: Predictor) -> tuple[Assessment, list[int]] | None:
    """With how many images each has. An image with no group is one; None if none has a group."""
    if not any(record.group for record in result.records):
        return None
    keys = (fold(r.group) if r.group else row for row, r in enumerate(result.records))
    rows = list(patients.members(keys).values())
    tasks = [patients.task_of_groups(result.task(model.task, each[0])) for each in rows]
    pooled = [
        patients.pooled(
            task, result.probabilities[each], *(result.per_image[k][each] for k in DOUBTS)
        )
        for task, each in zip(tasks, rows, strict=True)
    ]
    labels = np.array([patients.truth(model.task, result.labels[each]) for each in rows])
    records = [
        dataclasses.replace(result.records[each[0]], label=model.task.classes[label])
        for each, label in zip(rows, labels, strict=True)
    ]
    probabilities, *doubts = (np.array(column, float) for column in zip(*pooled, strict=True))
    names = ("threshold", "rule_out", "review_below")
    cuts = {name: np.array([getattr(task, name) for task in tasks]) for name in names}
    table = Assessment(
        records, labels, probabilities, dict(zip(DOUBTS, doubts, strict=True)), cuts=cuts
    )
    return table, list(map(len, rows))


def group_scores(result: Assessment, model: Predictor) -> dict[str, Estimate]:
    """Their part of one split in metrics.json."""
    if not (found := by_group(result, model)):
        return {}
    task, reason = patients.task_of_groups(model.task), model.unfitted.get("group_rule_out")
    judge = dataclasses.replace(model, task=task, unfitted={"rule_out": reason} if reason else {})
    measured = scores.summary(found[0], judge)
    of_images = ("dice", "box_dice", "diameter_error", "images_with_boxes", "temperature")
    return {f"per_group/{key}": value for key, value in measured.items() if key not in of_images}


def group_rows(result: Assessment, model: Predictor) -> Iterator[dict[str, Any]]:
    if not (found := by_group(result, model)):
        return
    table, counts = found
    for place, record in enumerate(table.records):
        row = {"group": record.group or record.name, "images": counts[place], "label": record.label}
        yield row | table.cells(model.task, place)
