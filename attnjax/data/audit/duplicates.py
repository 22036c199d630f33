"""Finds copies and near-copies among thumbnails, in bounded memory."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage, sparse

# Correlations of band-passed thumbnails. Above the first are other frames of one view; above the
# second, one picture saved again, resized or marked up.
_NEAR, _SAME = 0.8, 0.97
_MARGIN = 4  # Of 32 pixels. Borders and burned-in text make unrelated frames look alike.
_BLOCK = 256


class Likeness(NamedTuple):
    """For each image, numbers that it shares with its copies, and with its near-copies."""

    same: np.ndarray
    near: np.ndarray
    too_alike: bool  # So much of the set looked alike that `near` joins only copies.


def find_duplicates(thumbnails: np.ndarray, digests: Sequence[str]) -> Likeness:
    count = len(thumbnails)
    descriptors = np.concatenate(
        [_describe(thumbnails[i : i + _BLOCK]) for i in range(0, count, _BLOCK)]
    )
    if count >= 50:  # What all images share, such as anatomy in X-rays, tells nothing.
        descriptors = _unit(
            descriptors - descriptors.mean(axis=0) * descriptors.any(axis=1, keepdims=True)
        )
    same = near = np.unique(digests, return_inverse=True)[1]
    for start in range(0, count, _BLOCK):
        similarity = descriptors[start : start + _BLOCK] @ descriptors[start:].T
        unknown = same[start : start + _BLOCK, None] != same[None, start:]
        first, second = np.nonzero((similarity > _NEAR) & unknown)
        near = join(near, start + first, start + second)
        close = similarity[first, second] > _SAME
        first, second = start + first[close], start + second[close]
        if len(first) < 100 * _BLOCK:
            alike = _colours_agree(thumbnails[first], thumbnails[second])
            first, second = first[alike], second[alike]
        same = join(same, first, second)
    too_alike = np.bincount(near).max() > max(10, count / 3, np.bincount(same).max())
    return Likeness(same, same if too_alike else near, bool(too_alike))


def join(labels: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The labels, after merging those of each pair of images."""
    if not len(first):
        return labels
    edges = (np.ones(len(first), bool), (labels[first], labels[second]))
    graph = sparse.coo_matrix(edges, shape=(len(labels), len(labels)))
    return sparse.csgraph.connected_components(graph, directed=False)[1][labels]


def _describe(thumbnails: np.ndarray) -> np.ndarray:
    grey = thumbnails[:, _MARGIN:-_MARGIN, _MARGIN:-_MARGIN].mean(axis=-1, dtype=np.float32)
    fine, coarse = (ndimage.gaussian_filter(grey, (0, sigma, sigma)) for sigma in (0.7, 3))
    detail = (fine - coarse).reshape(len(grey), -1)
    # A blank image has no detail to compare, only rounding.
    return _unit(detail * (detail.std(axis=1, keepdims=True) > 0.25))


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-6)


def _colours_agree(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Grey levels cannot tell a red spot from a green one. Brightness may differ."""
    chroma = [np.diff(pictures.astype(np.int16), axis=-1) for pictures in (first, second)]
    return (np.abs(chroma[0] - chroma[1]) > 32).mean(axis=(1, 2, 3)) < 0.005
