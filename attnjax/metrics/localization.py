"""Does a map look at the lesion? Each measure comes with two baselines that know nothing."""

import functools
from typing import Any, NamedTuple

import numpy as np

MEASURES = ("pointing", "attention_in_box", "pixel_ap")
KEYS = tuple(f"{name}{suffix}" for name in MEASURES for suffix in ("", "_chance", "_centre"))


def localization(attention: np.ndarray, lesion: np.ndarray) -> dict[str, float]:
    """For one [h, w] map and its boolean mask."""
    hits = np.flatnonzero(lesion)
    chance = len(hits) / lesion.size
    by_map = {
        "": _of_map(attention.ravel(), hits, chance),
        "_chance": (chance,) * len(MEASURES),
        "_centre": _of_centre(lesion.shape, hits),
    }
    return {
        name + suffix: float(score)
        for suffix, scores in by_map.items()
        for name, score in zip(MEASURES, scores, strict=True)
    }


def _of_map(values: np.ndarray, hits: np.ndarray, chance: float) -> tuple[Any, ...]:
    # Each lesion pixel's precision, from two plain sorts: they are far quicker than an argsort.
    ordered = np.sort(values)
    if ordered[0] == ordered[-1]:  # A flat map points nowhere and weighs all pixels alike.
        return 0.0, chance, chance
    levels, counts = np.unique(values[hits], return_counts=True)
    flagged = len(ordered) - np.searchsorted(ordered, levels)
    share = counts @ levels.astype(float) / values.sum(dtype=float)
    return values.argmax() in hits, share, _average_precision(counts, flagged)


def _of_centre(shape: tuple[int, ...], hits: np.ndarray) -> tuple[Any, ...]:
    bell = _bell(shape)
    counts = np.bincount(bell.places[hits], minlength=len(bell.shares))
    return bell.peak in hits, counts @ bell.shares, _average_precision(counts, bell.flagged)


def _average_precision(counts: np.ndarray, flagged: np.ndarray) -> float:
    """For rising levels: the lesion's pixels at each, and all pixels at or above it."""
    true = counts[::-1].cumsum()[::-1]
    return counts @ (true / flagged) / true[0]


class _Bell(NamedTuple):
    peak: int
    places: np.ndarray  # Each pixel's, among its rising levels.
    shares: np.ndarray  # Of the whole, that one pixel at each level has.
    flagged: np.ndarray


@functools.lru_cache(4)
def _bell(shape: tuple[int, ...]) -> _Bell:
    down, across = (np.square(np.linspace(-0.5, 0.5, size)) for size in shape)
    bell = np.exp(-(down[:, None] + across[None]) / (2 * 0.25**2)).ravel()
    levels, places, counts = np.unique(bell, return_inverse=True, return_counts=True)
    return _Bell(int(bell.argmax()), places, levels / bell.sum(), counts[::-1].cumsum()[::-1])
