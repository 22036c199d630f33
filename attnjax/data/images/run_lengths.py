"""Masks written as run lengths, as contests publish them."""

import re
from collections.abc import Iterable
from typing import Literal

import numpy as np

from attnjax.data.images.decode import Size

Order = Literal["columns", "rows"]
ORDERS: tuple[Order, ...] = ("columns", "rows")
_PAIRS = re.compile(r"\d{1,9} +\d{1,9}( +\d{1,9} +\d{1,9})*")
_RAGGED = 1.25  # How much longer an outline must be to show that it was read the wrong way.


def are_pairs(text: str) -> bool:
    return bool(_PAIRS.fullmatch(text))


def pairs(text: str) -> np.ndarray:
    """[n, 2]: each run's start and length, as written."""
    return np.array(text.split(), np.int64).reshape(-1, 2)


def are_absolute(written: np.ndarray) -> bool:
    """Whether each run starts after the one before, as it must if starts count from the corner."""
    return bool((written[1:, 0] >= written[:-1].sum(axis=1)).all())


def spans(written: np.ndarray, first: int | None) -> np.ndarray:
    """[n, 2]: starts and ends from 0.

    `first` is the number of the corner's pixel. With None, a start counts from the last run's end.
    """
    if first is None:
        return written.cumsum().reshape(-1, 2)
    return written.cumsum(axis=1) - first


def draw(runs: np.ndarray, size: Size, order: Order) -> np.ndarray:
    """[h, w], true on the runs."""
    width, height = size
    flat = np.zeros(width * height, bool)
    for start, end in runs.tolist():
        flat[start:end] = True
    return flat.reshape(height, width) if order == "rows" else flat.reshape(width, height).T


def evident_order(examples: Iterable[tuple[np.ndarray, Size]]) -> Order | None:
    """Read the wrong way, an oblong mask falls into stripes. A square one is only mirrored."""
    outlines = np.zeros(2)
    differ = False
    for runs, size in examples:
        readings = [draw(runs, size, order) for order in ORDERS]
        outlines += [np.diff(m, axis=0).sum() + np.diff(m, axis=1).sum() for m in readings]
        differ |= bool((readings[0] != readings[1]).any())
    is_evident = not differ or outlines.max() > _RAGGED * outlines.min()
    return ORDERS[outlines.argmin()] if is_evident else None
