"""Scores by the values of a column, such as the site."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from attnjax.errors import InputError
from attnjax.evaluation.scores import Assessment, estimates
from attnjax.model.predictor import Predictor

_MOST_AUTOMATIC_VALUES, _MOST_VALUES = 12, 100
_SUBGROUP_KEYS = (
    "accuracy",
    "balanced_accuracy",
    "auc",
    "sensitivity",
    "specificity",
    "pointing",
    "severe/missed",
    "severe/specificity",
)


def subgroups(
    result: Assessment, model: Predictor, by: Sequence[str], *, automatic: bool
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
        rows += subgroup_rows(result, model, column, values)
    return rows


def subgroup_rows(
    result: Assessment, model: Predictor, column: str, values: Sequence[str]
) -> list[dict[str, Any]]:
    """A row for each distinct one of `values`, which has one for each record."""
    rows = []
    for value in sorted(set(values)):
        members = np.flatnonzero([value == other for other in values])
        measured = estimates(result, model, members)
        row: dict[str, Any] = {
            "column": column,
            "value": value or "(blank)",
            "images": len(members),
        }
        row["groups"] = len({result.records[member].cluster for member in members})
        for key in _SUBGROUP_KEYS:
            found = measured[key]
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
