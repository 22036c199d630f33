"""Runs a model over records and measures it: overall, by subgroup, and case by case."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from attnjax import console
from attnjax.data.records import Record
from attnjax.data.store import ImageStore
from attnjax.errors import InputError
from attnjax.inference import model as models
from attnjax.inference.explain import zoom_views
from attnjax.metrics import classification, intervals, localization
from attnjax.metrics.calibration import soften
from attnjax.metrics.classification import Metric
from attnjax.report.results import Case

_OCCLUDED_IMAGES = 200
_PATCH = 0.25  # Of the side.
_CASES_OF_EACH_KIND = 4
_MOST_AUTOMATIC_VALUES, _MOST_VALUES = 12, 100
_SUBGROUP_KEYS = ("accuracy", "balanced_accuracy", "auc", "sensitivity", "specificity", "pointing")
_OCCLUSION_KEYS = ("drop_peak_hidden", "drop_random_hidden", "drop_difference")


@dataclass
class Assessment:
    records: list[Record]
    labels: np.ndarray
    probabilities: np.ndarray
    branches: dict[str, np.ndarray]  # Empty for a model with one.
    per_image: dict[str, np.ndarray]  # NaN where a measure does not apply.
    metrics: dict[str, intervals.Estimate]


def assess(
    model: models.Model, records: Sequence[Record], store: ImageStore, *, thorough: bool
) -> Assessment:
    """Maps are measured as they stream by and not kept. `thorough` adds the occlusion test."""
    records = sorted(records, key=lambda record: record.identity)
    keys = localization.KEYS + (_OCCLUSION_KEYS if thorough else ())
    per_image = {key: np.full(len(records), np.nan) for key in keys}
    probabilities, branches, peaks = [], [], []
    stream = models.score(model, enumerate(map(store.image, records)))
    for row, scored in console.track(stream, len(records), "Evaluating"):
        probabilities.append(scored.probabilities)
        branches.append(scored.branches)
        peaks.append(divmod(int(scored.attention.argmax()), store.size))
        if records[row].is_localized:
            for key, value in localization.localization(
                scored.attention, store.mask(records[row]) > 0
            ).items():
                per_image[key][row] = value
    labels = np.array([model.classes.index(record.label) for record in records])
    names = branches[0] if len(branches[0]) > 1 else ()
    by_branch = {name: np.array([row[name] for row in branches]) for name in names}
    result = Assessment(records, labels, np.array(probabilities), by_branch, per_image, {})
    if thorough:
        _occlude(result, model, store, peaks)
    result.metrics = _estimates(result, model, np.arange(len(records)))
    result.metrics |= {
        "images": intervals.exact(len(records)),
        "groups": intervals.exact(len({record.cluster for record in records})),
        "images_with_boxes": intervals.exact(sum(record.is_localized for record in records)),
        "temperature": intervals.exact(model.temperature, model._unfitted.get("temperature")),
        "threshold": intervals.exact(
            model.threshold if model.negative_classes else None, model._unfitted.get("threshold")
        ),
    }
    return result


def _estimates(
    result: Assessment, model: models.Model, rows: np.ndarray
) -> dict[str, intervals.Estimate]:
    labels, task = result.labels[rows], models.task_of(model)

    def measure(weights: np.ndarray) -> dict[str, Metric]:
        metrics = classification.classification(labels, result.probabilities[rows], weights, task)
        for key, values in result.per_image.items():
            metrics[key] = classification.mean(
                values[rows], weights, "no image has a box or a mask"
            )
        for name, probabilities in result.branches.items():
            # The threshold was fitted on the softened mean, so a branch is softened alike.
            own = classification.classification(
                labels, soften(probabilities[rows], model.temperature), weights, task
            )
            metrics |= {f"branch/{name}/{key}": metric for key, metric in own.items()}
        return metrics

    return intervals.estimate(
        measure, labels, np.array([result.records[row].cluster for row in rows])
    )


def _occlude(
    result: Assessment, model: models.Model, store: ImageStore, peaks: list[tuple[int, int]]
) -> None:
    """How far confidence falls with the map's peak hidden, and with a random patch hidden."""
    side = round(_PATCH * store.size)

    def hidden() -> Iterator[tuple[tuple[str, int], np.ndarray]]:
        # The records are in the order of their hashes, so the first ones are a fair sample.
        for row, record in enumerate(result.records[:_OCCLUDED_IMAGES]):
            random = np.random.default_rng(int(record.digest, 16))
            corners = (
                np.array(peaks[row]) - side // 2,
                random.integers(store.size - side + 1, size=2),
            )
            for key, corner in zip(_OCCLUSION_KEYS, corners, strict=False):
                top, left = np.clip(corner, 0, store.size - side)
                image = store.image(record).copy()
                image[top : top + side, left : left + side] = image.mean(axis=(0, 1))
                yield (key, row), image

    total = 2 * min(len(peaks), _OCCLUDED_IMAGES)
    for (key, row), scored in console.track(models.score(model, hidden()), total, "Hiding patches"):
        before = result.probabilities[row]
        result.per_image[key][row] = before.max() - scored.probabilities[before.argmax()]
    peak, random, difference = _OCCLUSION_KEYS
    result.per_image[difference] = result.per_image[peak] - result.per_image[random]


def confusion_rows(result: Assessment, model: models.Model) -> list[dict[str, Any]]:
    return [
        {"branch": branch, "label": label}
        | {f"predicted_{name}": int(n) for name, n in zip(model.classes, row, strict=True)}
        for branch, probabilities in {"all": result.probabilities, **result.branches}.items()
        for label, row in zip(
            model.classes,
            classification.confusion_matrix(result.labels, probabilities),
            strict=True,
        )
    ]


def subgroups(
    result: Assessment, model: models.Model, by: Sequence[str], *, automatic: bool
) -> list[dict[str, Any]]:
    """A row for each value of each column: those asked for, and those with few values."""
    rows = []
    for column in dict.fromkeys(
        [*by, *(key for record in result.records for key in record.metadata)]
    ):
        values = [record.metadata.get(column, "") for record in result.records]
        if column in by:
            values = _banded(values)
            if len(set(values)) > _MOST_VALUES:
                raise InputError(
                    f"The column {column} has over {_MOST_VALUES} values, too many for a table."
                )
        elif not automatic or not 2 <= len(set(values)) <= min(
            _MOST_AUTOMATIC_VALUES, len(values) / 2
        ):
            continue
        for value in sorted(set(values)):
            members = np.flatnonzero([value == other for other in values])
            estimates = _estimates(result, model, members)
            row: dict[str, Any] = {
                "column": column,
                "value": value or "(blank)",
                "images": len(members),
            }
            row["groups"] = len({result.records[member].cluster for member in members})
            for key in _SUBGROUP_KEYS:
                found = estimates[key]
                row |= {
                    key: found["value"],
                    f"{key}_low": found["low"],
                    f"{key}_high": found["high"],
                }
            rows.append(row)
    return rows


def _banded(values: list[str]) -> list[str]:
    """Many different numbers, such as ages, as quartiles. Anything else as it is."""
    try:
        numbers = np.array(
            [float(value.replace(",", ".")) if value else math.nan for value in values]
        )
    except ValueError:
        return values
    if len(set(values)) <= _MOST_AUTOMATIC_VALUES:
        return values
    bands = np.searchsorted(np.nanquantile(numbers, [0.25, 0.5, 0.75]), numbers)
    known = np.isfinite(numbers)
    names = {
        b: f"{numbers[known & (bands == b)].min():g} to {numbers[known & (bands == b)].max():g}"
        for b in set(bands[known])
    }
    return [names[band] if is_known else "" for band, is_known in zip(bands, known, strict=True)]


def gallery(result: Assessment, model: models.Model, store: ImageStore) -> list[Case]:
    """Right cases of each class at random, the most confident errors, and the least sure."""
    confidence, right = (
        result.probabilities.max(axis=1),
        result.probabilities.argmax(axis=1) == result.labels,
    )
    by_confidence = np.argsort(confidence, kind="stable")
    unsure = by_confidence[: min(_CASES_OF_EACH_KIND, len(right) // 3)]
    rest = np.setdiff1d(np.arange(len(right)), unsure)
    hits = rest[right[rest]]
    turn = [
        (result.labels[hits[:index]] == result.labels[row]).sum() for index, row in enumerate(hits)
    ]
    hits = hits[np.lexsort((~models.task_of(model).is_finding[result.labels[hits]], turn))]
    errors = [row for row in by_confidence[::-1] if not right[row] and row not in unsure]
    kinds = {"right": hits, "wrong": errors, "unsure": unsure}
    chosen = [
        (kind, result.records[row])
        for kind, rows in kinds.items()
        for row in rows[:_CASES_OF_EACH_KIND]
    ]
    return [
        Case(
            kind=kind,
            record=record,
            predicted=model.classes[scored.probabilities.argmax()],
            confidence=float(scored.probabilities.max()),
            picture=store.picture(record),
            mask=store.mask(record) if record.masks else None,
            attention=scored.attention,
            maps=scored.maps,
            zoom=zoom_views(model, store.image(record)),
        )
        for (kind, record), scored in models.score(
            model, ((case, store.image(case[1])) for case in chosen)
        )
    ]
