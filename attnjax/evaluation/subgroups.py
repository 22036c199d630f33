"""Scores by the values of a column, such as the site."""

import itertools
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from attnjax.data.columns import quantities
from attnjax.data.columns.cells import cell
from attnjax.errors import InputError
from attnjax.evaluation.disclosure import Disclosure, Partition
from attnjax.evaluation.scores import Scores
from attnjax.evaluation.summary import estimates
from attnjax.metrics import grades

_MOST_AUTOMATIC_VALUES = 12
_MOST_VALUES = 100
_SUBGROUP_KEYS = (
    "accuracy",
    "balanced_accuracy",
    "auc",
    "sensitivity",
    "specificity",
    "pointing",
    "severe/missed",
    "severe/specificity",
    *grades.KEYS,
)


def subgroups(scores: Scores, by: Sequence[str], disclosure: Disclosure) -> list[dict[str, Any]]:
    """A row for each value of each column: those asked for, and those with few values."""
    rows = []
    records = scores.records
    # A column with few values may still hold names, so a shareable report has only those asked for.
    others = [] if disclosure.shareable else [key for r in records for key in r.metadata]
    for column in dict.fromkeys([*by, *others]):
        values = [record.metadata.get(column, "") for record in records]
        count = len(set(values))
        if column not in by and not 2 <= count <= min(_MOST_AUTOMATIC_VALUES, len(values) / 2):
            continue
        texts = [cell(record.metadata, column) for record in records]
        is_banded = count > _MOST_AUTOMATIC_VALUES and is_numeric(texts)
        if count > _MOST_VALUES and not is_banded:
            raise InputError(
                f"The column {column} has over {_MOST_VALUES} values, too many for a table."
            )
        partition = _quartile_bands(numbers(texts)) if is_banded else _by_value(values)
        partition = disclosure.coarsened(records, partition, ordered=is_banded)
        if len(partition) < min(count, 2) and disclosure.shareable:
            disclosure.withheld.append(f"the table by {column}")
        else:
            rows += _rows(scores, column, partition)
    return rows


def subgroup_rows(scores: Scores, column: str, values: Sequence[str]) -> list[dict[str, Any]]:
    """A row for each distinct one of `values`, which has one for each record."""
    return _rows(scores, column, _by_value(values))


def numbers(texts: Sequence[str]) -> np.ndarray:
    """In the commonest unit. NaN for a cell that holds no number, or one of another measure."""
    parsed = [quantities.parse(text) for text in texts]
    units = Counter(each.unit for each in parsed if each)
    unit = max(units, key=units.__getitem__, default="")
    factors = {other: quantities.factor(other, unit) or np.nan for other in units}
    return np.array([each.value * factors[each.unit] if each else np.nan for each in parsed])


def is_numeric(texts: Sequence[str]) -> bool:
    """Among many different numbers, words are notes. Among a few, they are grades such as 4a."""
    found = numbers([text for text in texts if text])
    known = np.isfinite(found)
    distinct = len(np.unique(found[known]))
    if known.all():
        return distinct > 2
    return distinct > _MOST_AUTOMATIC_VALUES and bool(known.mean() > 0.5)


def _by_value(values: Sequence[str]) -> Partition:
    cells = np.array(values)
    return {value or "(blank)": cells == value for value in sorted(set(values))}


def _quartile_bands(found: np.ndarray) -> Partition:
    """They are named by their cuts, since the least and the greatest value are one patient's."""
    cuts = np.unique(np.nanquantile(found, [0.25, 0.5, 0.75], method="lower"))
    bands = {f"up to {cuts[0]:g}": found <= cuts[0]}
    for low, high in itertools.pairwise(cuts):
        bands[f"over {low:g} to {high:g}"] = (low < found) & (found <= high)
    return bands | {f"over {cuts[-1]:g}": found > cuts[-1], "(no number)": np.isnan(found)}


def _rows(scores: Scores, column: str, partition: Partition) -> list[dict[str, Any]]:
    rows = []
    for value, mask in partition.items():
        members = np.flatnonzero(mask)
        measured = estimates(scores.rows(members))
        row: dict[str, Any] = {"column": column, "value": value, "images": len(members)}
        row["groups"] = len({scores.records[member].cluster for member in members})
        for key in filter(measured.__contains__, _SUBGROUP_KEYS):
            found = measured[key]
            row |= {
                key: found["value"],
                f"{key}_low": found["low"],
                f"{key}_high": found["high"],
            }
        rows.append(row)
    return rows
