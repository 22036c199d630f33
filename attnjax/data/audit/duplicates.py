"""Finds copies and near-duplicates: cheap descriptors propose pairs, and geometry confirms them."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import scipy

from attnjax.data.audit import alignment
from attnjax.data.audit.alignment import Transform
from attnjax.data.audit.candidates import Layouts, Spots
from attnjax.data.images.store import SKETCH
from attnjax.runtime.cache import DiskCache

# Agreements of texture. Above the first lie other frames of one scene; above the second, one
# picture that was saved again, turned or marked up.
_NEAR, _SAME = 0.5, 0.85
_ABOVE_STRANGERS = 0.28
_BEYOND_STRANGERS = 0.96  # Short of this agreement, matching points must spread over the picture.
_STRANGERS = 128  # Pairs.
_ROUNDS = 3
_VERSION = "duplicates-2"  # Raise it whenever the same images would be joined differently.


class Likeness(NamedTuple):
    """For each image, numbers that it shares with its copies, and with its near-duplicates."""

    same: np.ndarray
    near: np.ndarray


class _Match(NamedTuple):
    first: int
    second: int
    transform: Transform
    agreement: float


def find_duplicates(
    sketches: np.ndarray, thumbnails: np.ndarray, digests: Sequence[str]
) -> Likeness:
    # Each file once, ordered by content, so that neither names nor order decide anything.
    _, unique, inverse = np.unique(digests, return_index=True, return_inverse=True)
    apart, matches = np.arange(len(unique)), list(_matches(sketches[unique]))
    copies = [match for match in matches if _is_copy(match, thumbnails, unique)]
    return Likeness(_joined(apart, copies)[inverse], _joined(apart, matches)[inverse])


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
    found = [match.first for match in _matches(np.concatenate([sketches, known]), sides)]
    return np.isin(np.arange(len(sketches)), found)


def join(labels: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The labels, after merging those of each pair of images."""
    if not len(first):
        return labels
    edges = (np.ones(len(first), bool), (labels[first], labels[second]))
    graph = scipy.sparse.coo_matrix(edges, shape=(len(labels), len(labels)))
    return scipy.sparse.csgraph.connected_components(graph, directed=False)[1][labels]


def _matches(sketches: np.ndarray, sides: np.ndarray | None = None) -> Iterator[_Match]:
    """The confirmed pairs, lower index first. With `sides`, only those between two sides."""
    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        keypoints = list(pool.map(alignment.keypoints, sketches))
        spots, layouts, least = Spots(keypoints), Layouts(sketches), _least_agreement(sketches)

        def confirmed(pair: tuple[int, int]) -> _Match | None:
            first, second = sketches[list(pair)]
            points = keypoints[pair[0]], keypoints[pair[1]]
            proposed = alignment.by_keypoints(*points)
            match = _Match(*pair, *alignment.best_fit(first, second, proposed, pair in alike))
            if match.agreement < least:
                return None
            is_spread = alignment.is_spread(*points, second, match.transform)
            return match if is_spread or match.agreement >= _BEYOND_STRANGERS else None

        sets, tried = np.arange(len(sketches)) if sides is None else sides, set[tuple[int, int]]()
        # An image is paired with only a few others, and many copies of one picture can crowd out
        # the rest. So each round looks again, beyond the sets that the last one made.
        for _ in range(_ROUNDS if sides is None else 1):
            alike = {(first, second) for first, second in layouts.pairs(sets).tolist()}
            pairs = (alike | {(a, b) for a, b in spots.pairs(sets).tolist()}) - tried
            if not (matches := list(filter(None, pool.map(confirmed, sorted(pairs))))):
                return
            yield from matches
            sets, tried = _joined(sets, matches), tried | pairs


def _least_agreement(sketches: np.ndarray) -> float:
    """Where even strangers agree, by their anatomy or an overlay, a match must agree more."""
    if len(sketches) < 20:
        return _NEAR
    pairs = np.random.default_rng(0).integers(len(sketches), size=(_STRANGERS, 2))
    usual = [
        alignment.best_fit(sketches[a], sketches[b], None, True)[1] for a, b in pairs if a != b
    ]
    return float(np.clip(np.quantile(usual, 0.9) + _ABOVE_STRANGERS, _NEAR, 0.9))


def _is_copy(match: _Match, thumbnails: np.ndarray, rows: np.ndarray) -> bool:
    """Whether both show one view in the same colours. Brightness may differ."""
    centre = (SKETCH - 1) / 2
    if match.agreement < _SAME or np.hypot(*match.transform @ (centre, centre, 1) - centre) > 1:
        return False
    first, second = thumbnails[rows[[match.first, match.second]]]
    return alignment.colours_agree(first, second, match.transform)


def _joined(labels: np.ndarray, matches: Sequence[_Match]) -> np.ndarray:
    pairs = np.array([match[:2] for match in matches], int).reshape(-1, 2)
    return join(labels, *pairs.T)
