"""Finds copies and near-duplicates: cheap descriptors propose pairs, and geometry confirms them."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import scipy

from attnjax.data.audit import alignment
from attnjax.data.audit.alignment import Fit
from attnjax.data.audit.candidates import Layouts, Pair, Spots
from attnjax.data.store import SKETCH
from attnjax.runtime import cores
from attnjax.runtime.cache import DiskCache

_NEAR = 0.5  # Above this agreement of texture lie other frames of one scene.
_SAME = 0.85  # Above this lies one picture that was saved again, turned or marked up.
_ABOVE_STRANGERS = 0.28
_STRANGERS = 128  # Pairs.
_ROUNDS = 3
_VERSION = "duplicates-3"  # Raise it whenever the same images would be joined differently.


class Likeness(NamedTuple):
    """For each image, numbers that it shares with its copies, and with its near-duplicates."""

    same: np.ndarray
    near: np.ndarray


def find_duplicates(
    sketches: np.ndarray, thumbnails: np.ndarray, digests: Sequence[str]
) -> Likeness:
    # Each file once, ordered by content, so that neither names nor order decide anything.
    _, unique, inverse = np.unique(digests, return_index=True, return_inverse=True)
    matches = _matches(sketches[unique])
    copies = [pair for pair, fit in matches.items() if _is_copy(thumbnails[unique[[*pair]]], fit)]
    apart = np.arange(len(unique))
    return Likeness(join(apart, copies)[inverse], join(apart, matches)[inverse])


def remembered(
    disk: DiskCache, sketches: np.ndarray, thumbnails: np.ndarray, digests: Sequence[str]
) -> Likeness:
    """`find_duplicates`, which is not done again for images that have not changed."""

    def find(*_: np.ndarray) -> np.ndarray:
        return np.stack(find_duplicates(sketches, thumbnails, digests))

    return Likeness(*disk.remembered(_VERSION, find, sketches, np.array(digests, "S").view("B")))


def resembling(sketches: np.ndarray, known: np.ndarray) -> np.ndarray:
    """For each sketch, whether it is a copy or a near-duplicate of a known one."""
    sides = (np.arange(len(sketches) + len(known)) >= len(sketches)).astype(int)
    found = [first for first, _ in _matches(np.concatenate([sketches, known]), sides)]
    return np.isin(np.arange(len(sketches)), found)


def join(sets: np.ndarray, pairs: Iterable[Pair]) -> np.ndarray:
    """The number of each image's set, after merging the sets of each pair."""
    edges = sets[np.array(list(pairs), int).reshape(-1, 2)]
    graph = scipy.sparse.coo_matrix((np.ones(len(edges), bool), edges.T), shape=(len(sets),) * 2)
    return scipy.sparse.csgraph.connected_components(graph, directed=False)[1][sets]


def _matches(sketches: np.ndarray, sides: np.ndarray | None = None) -> dict[Pair, Fit]:
    """The confirmed pairs. With `sides`, only those between two sides."""

    def confirmed(pair: Pair) -> Fit | None:
        first, second = sketches[list(pair)]
        points = keypoints[pair[0]], keypoints[pair[1]]
        fit = alignment.best_fit(first, second, alignment.by_keypoints(*points), pair in alike)
        is_alike = fit.agreement >= least and alignment.is_spread(*points, second, fit)
        return fit if is_alike and alignment.tissue_agrees(first, second, fit) else None

    least = _least_agreement(sketches)
    sets = np.arange(len(sketches)) if sides is None else sides
    tried: dict[Pair, Fit | None] = {}
    with ThreadPoolExecutor(cores.count()) as pool:
        keypoints = list(pool.map(alignment.keypoints, sketches))
        spots = Spots(keypoints)
        layouts = Layouts(sketches)
        # An image is paired with only a few others, and many copies of one picture can crowd out
        # the rest. So each round looks again, beyond the sets that the last one made.
        for _ in range(_ROUNDS if sides is None else 1):
            alike = layouts.pairs(sets)
            pairs = sorted((alike | spots.pairs(sets)) - tried.keys())
            tried |= zip(pairs, pool.map(confirmed, pairs), strict=True)
            if not (matches := [pair for pair in pairs if tried[pair]]):
                break
            sets = join(sets, matches)
    return {pair: fit for pair, fit in tried.items() if fit}


def _least_agreement(sketches: np.ndarray) -> float:
    """Where even strangers agree, by their anatomy or an overlay, a match must agree more."""
    if len(sketches) < 20:
        return _NEAR
    pairs = np.random.default_rng(0).integers(len(sketches), size=(_STRANGERS, 2))
    fits = (alignment.best_fit(sketches[a], sketches[b], None, True) for a, b in pairs if a != b)
    usual = [fit.agreement for fit in fits]
    return float(np.clip(np.quantile(usual, 0.9) + _ABOVE_STRANGERS, _NEAR, 0.9))


def _is_copy(thumbnails: np.ndarray, fit: Fit) -> bool:
    """Whether two thumbnails show one view in the same colours. Brightness may differ."""
    centre = (SKETCH - 1) / 2
    shift = np.hypot(*fit.transform @ (centre, centre, 1) - centre)
    is_one_view = fit.agreement >= _SAME and shift <= 1
    return is_one_view and alignment.colours_agree(thumbnails[0], thumbnails[1], fit.transform)
