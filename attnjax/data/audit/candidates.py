"""Proposes the few pairs of images that are worth aligning, without comparing all pairs."""

from collections.abc import Iterator, Sequence

import numpy as np
import scipy

from attnjax.data.audit.alignment import Keypoints, mirrored, rooted, unit

_DIMENSIONS = 48
_NEIGHBOURS = 2  # Of each vector.
_PARTNERS = 3  # Of each image.
_FEWEST_VOTES = 3
_SAME_SPOT = 0.7  # A cosine.
_SAME_LAYOUT = 0.6  # A cosine.
_FREQUENCIES = 10  # Along each axis.
_BLOCK = 4096  # So many vectors are compared exhaustively.

Pair = tuple[int, int]  # Two images, the lower index first.


class Spots:
    """Each keypoint votes for the images with the nearest ones. That survives a turn or a crop."""

    def __init__(self, keypoints: Sequence[Keypoints]) -> None:
        descriptors = np.concatenate([each.descriptors for each in keypoints])
        self._images = np.repeat(np.arange(len(keypoints)), [len(k.places) for k in keypoints])
        self._index = _Index(_compressed(descriptors))

    def pairs(self, sets: np.ndarray) -> set[Pair]:
        """Images with the same number in `sets` are not paired."""
        matches = self._images[self._index.neighbours(sets[self._images], _SAME_SPOT)]
        pairs, votes = np.unique(np.sort(matches), axis=0, return_counts=True)
        best_first = np.argsort(-votes, kind="stable")[: np.count_nonzero(votes >= _FEWEST_VOTES)]
        partners = np.zeros(len(sets), int)
        kept = set()
        for pair in pairs[best_first]:
            if partners[pair].min() < _PARTNERS:
                kept.add(tuple(pair.tolist()))
            partners[pair] += 1
        return kept


class Layouts:
    """Pairs images by their coarse layout, which survives the blur and the motion of a video."""

    def __init__(self, sketches: np.ndarray) -> None:
        layouts = np.concatenate([_layout(sketches[rows]) for rows in _blocks(len(sketches))])
        # What all images share, such as the anatomy in X-rays, tells nothing.
        shared = layouts.mean(axis=0) * (len(layouts) >= 50)
        self._index = _Index(unit(layouts - shared) * layouts.any(axis=1, keepdims=True))

    def pairs(self, sets: np.ndarray) -> set[Pair]:
        return set(map(tuple, np.sort(self._index.neighbours(sets, _SAME_LAYOUT)).tolist()))


class _Index:
    """Unit vectors, sorted into cells around a sample of them: an inverted file."""

    def __init__(self, vectors: np.ndarray) -> None:
        self._vectors = vectors
        count = len(vectors)
        cells = np.zeros(count, int)
        if count > _BLOCK:
            centres = vectors[:: max(count // int(count**0.5), _BLOCK // 8)]
            cells = np.concatenate([(vectors[r] @ centres.T).argmax(1) for r in _blocks(count)])
        order = np.argsort(cells, kind="stable")
        members = np.split(order, np.flatnonzero(np.diff(cells[order])) + 1)
        self._cells = [cell[rows] for cell in members for rows in _blocks(len(cell))]

    def neighbours(self, owners: np.ndarray, least: float) -> np.ndarray:
        """[pairs, 2]: each vector, with the nearest few in its cell that have another owner."""
        found = [np.zeros((0, 2), int)]
        for cell in self._cells:
            cosines = self._vectors[cell] @ self._vectors[cell].T
            rows = np.arange(len(cell))
            np.putmask(cosines, owners[cell, None] == owners[None, cell], -1)
            for _ in range(_NEIGHBOURS):
                nearest = cosines.argmax(axis=1)
                found.append(np.stack([cell, cell[nearest]], 1)[cosines[rows, nearest] > least])
                cosines[rows, nearest] = -1
        return np.concatenate(found)


def _compressed(descriptors: np.ndarray) -> np.ndarray:
    """Short vectors that are the same for a spot and for its mirror image."""

    def symmetric(some: np.ndarray) -> np.ndarray:
        plain = rooted(some)
        return np.concatenate([plain + mirrored(plain), np.abs(plain - mirrored(plain))], axis=1)

    if len(descriptors) < 2:
        return np.zeros((len(descriptors), _DIMENSIONS), np.float32)
    sample = symmetric(descriptors[:: len(descriptors) // (4 * _BLOCK) + 1])
    variances, axes = np.linalg.eigh(np.cov(sample.T))
    # Half whitened: the few strongest axes would otherwise decide every match.
    axes = axes[:, -_DIMENSIONS:] / (variances[-_DIMENSIONS:].clip(0) + 1e-4) ** 0.25
    mean = sample.mean(axis=0)
    blocks = (symmetric(descriptors[rows]) for rows in _blocks(len(descriptors)))
    return np.concatenate([unit((block - mean) @ axes.astype(np.float32)) for block in blocks])


def _layout(sketches: np.ndarray) -> np.ndarray:
    """Low frequencies of the middle part, weighted so that the lowest do not outweigh the rest."""
    margin = sketches.shape[1] // 8  # Borders make unrelated frames look alike.
    middle = sketches[:, margin:-margin, margin:-margin].astype(np.float32)
    spectrum = scipy.fft.dctn(middle, axes=(1, 2), norm="ortho")[:, :_FREQUENCIES, :_FREQUENCIES]
    weights = np.hypot(*np.indices((1, _FREQUENCIES, _FREQUENCIES), np.float32)[1:])
    layouts = (spectrum * weights).reshape(len(sketches), -1)
    return unit(layouts * (layouts.std(axis=1, keepdims=True) > 1))  # A blank has only rounding.


def _blocks(count: int) -> Iterator[slice]:
    return (slice(start, start + _BLOCK) for start in range(0, count, _BLOCK))
