"""Does an input give the label away, as a biopsy's result would?"""

import itertools
from collections.abc import Sequence

import numpy as np

from attnjax.data.audit.shortcuts import held_out_aucs
from attnjax.data.columns import clinical
from attnjax.data.files.tree import casefold
from attnjax.data.records import Notice, Record
from attnjax.errors import InputError, flag, suggestion

_TELLING_AUC = 0.95
_FEWEST_IMAGES = 5
_FEWEST_FILLED = 30  # Of fewer, a harmless column may sort the classes by chance.


def giveaways(
    columns: Sequence[clinical.Column], records: Sequence[Record], allowed: Sequence[str] = ()
) -> list[Notice]:
    """An error for each column that tells the label, unless it is among the `allowed`."""
    names = [column.name for column in columns]
    for name in allowed:
        if casefold(name) not in map(casefold, names):
            raise InputError(
                f"config.data.allow_leaky_inputs names {name}, which is not in config.data.inputs. "
                + (suggestion(name, names) if names else "")
            )
    leaks = {column.name: leak for column in columns if (leak := _leak(column, records))}
    refused = [name for name in leaks if casefold(name) not in map(casefold, allowed)]
    mends = (
        f"To leave it out: {flag('data.inputs', [n for n in names if n not in refused])}",
        "If it is known before the diagnosis: "
        + flag("data.allow_leaky_inputs", [*allowed, *refused]),
    )
    return [
        Notice("input_leak", "error", f"{leak}, so it gives the label away.", details=mends)
        if name in refused
        else Notice("input_leak", "info", f"{leak}. config.data.allow_leaky_inputs allows it.")
        for name, leak in leaks.items()
    ]


def _leak(column: clinical.Column, records: Sequence[Record]) -> str | None:
    """In words. Blanks may tell the label too, or may hide that every filled cell does."""
    if not column.slots:
        return None
    values = clinical.of_records([column], records)
    is_filled = ~np.isnan(values).all(axis=1)
    parts = {"alone": np.ones_like(is_filled)}
    if _FEWEST_FILLED <= is_filled.sum() < len(records):
        parts["alone, where it is filled in,"] = is_filled
    for words, rows in parts.items():
        auc, name = _best_class(values[rows], list(itertools.compress(records, rows)))
        if auc >= _TELLING_AUC:
            return f"The input {column.name} {words} predicts {name} with AUC {auc:.2f}"
    return None


def _best_class(values: np.ndarray, records: Sequence[Record]) -> tuple[float, str]:
    """The AUC and name of the class that a small tree predicts best, on groups new to it."""
    from sklearn.tree import DecisionTreeClassifier

    classes, labels = np.unique([record.label for record in records], return_inverse=True)
    folds = np.unique([record.cluster for record in records], return_inverse=True)[1] % 5
    common = np.flatnonzero(np.bincount(labels) >= _FEWEST_IMAGES)
    if len(common) < 2 or not folds.any():
        return 0, ""
    tree = DecisionTreeClassifier(max_leaf_nodes=8, min_samples_leaf=3, random_state=0)
    aucs = held_out_aucs(tree, np.nan_to_num(values, nan=-1e30), labels, folds)
    return max((aucs[k], classes[k]) for k in common)
