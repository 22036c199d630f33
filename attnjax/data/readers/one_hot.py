"""Finds the columns of 0 and 1 that stand for a table's classes."""

from collections.abc import Mapping

import numpy as np

from attnjax.data.columns.class_names import is_plainly_negative
from attnjax.data.columns.headers import MOSTLY, is_circumstance, is_on, is_switch, key, roles
from attnjax.data.readers.tables import Table


def switches(table: Table, columns: Mapping[str, str], share: float = 1) -> list[int]:
    """The columns that have no role, and hold 0 or 1 in at least this share of their cells."""
    taken, found = set(roles(table.header, columns).values()), []
    for position, name in enumerate(table.header):
        cells = table.column(position)
        fitting = [cell for cell in cells if is_switch(cell)]
        if name and position not in taken and any(fitting) and len(fitting) >= share * len(cells):
            found.append(position)
    return found


def class_columns(table: Table, columns: Mapping[str, str]) -> list[int]:
    """The columns that stand for a class each: those named as A+B, or else the only
    neighbouring ones of which every row has exactly one switched on.
    """
    candidates = switches(table, columns)
    if "label" in columns:
        by_key = {key(table.header[position]): position for position in candidates}
        named = list(map(key, columns["label"].split("+")))
        return [by_key[name] for name in named] if set(named) <= set(by_key) else []
    on = np.array([list(map(is_on, table.column(position))) for position in candidates], int)
    runs: dict[frozenset[int], list[int]] = {}  # The longest, by its columns that are ever on.
    for start in range(len(candidates)):
        totals = on[start:].cumsum(axis=0)
        for last in start + np.flatnonzero((totals == 1).all(axis=1)):
            used = frozenset(index for index in range(start, last + 1) if on[index].any())
            runs[used] = max(runs.get(used, []), candidates[start : last + 1], key=len)
    # One column that is always on says nothing, unless all others are classes that are absent.
    telling = [run for used, run in runs.items() if len(used) > 1 or 1 < len(run) == len(on)]
    return telling[0] if len(telling) == 1 else []


def other_findings(table: Table, columns: Mapping[str, str], classes: list[int]) -> list[int]:
    """The columns of 0 and 1 beside those of the `classes` that may be findings too."""
    negative = [at for at in classes if is_plainly_negative(table.header[at])]
    is_normal = [any(is_on(cells[at]) for at in negative) for _, cells in table.rows]

    def may_be_finding(position: int) -> bool:
        on = np.array(list(map(is_on, table.column(position))))
        return 0 < on.sum() < len(on) and not on[is_normal].any()

    others = (at for at in switches(table, columns, MOSTLY) if at not in classes)
    return [at for at in others if may_be_finding(at) and not is_circumstance(table.header[at])]
