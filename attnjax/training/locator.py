"""Fits the locator: a ridge regression from each cell's features to its share inside a box.

It sees boxes and no label, and has no seed. So it may aim a held-out image's zoom, and it aims
the same way in every run on the same folds.
"""

import itertools
from collections.abc import Iterable

import cv2
import numpy as np
import scipy.linalg

_RIDGE = 0.1  # Beside features of unit variance.
_CHUNK = 32  # Images in one product.


def fit_locators(
    examples: Iterable[tuple[int, np.ndarray, np.ndarray]], folds: int, width: int
) -> tuple[np.ndarray, np.ndarray]:
    """Weights from all (fold, [h, w, c] patches, mask) examples, and from all but each fold's."""
    grams, moments = np.zeros((folds, width, width)), np.zeros((folds, width))
    cells = np.zeros(folds)
    for fold, own in itertools.groupby(examples, key=lambda example: example[0]):
        while chunk := [_cells(*example[1:]) for example in itertools.islice(own, _CHUNK)]:
            x, inside = map(np.concatenate, zip(*chunk, strict=True))
            grams[fold] += x.T @ x
            moments[fold] += inside @ x
            cells[fold] += len(x)

    def solve(used: np.ndarray) -> np.ndarray:
        ridge = _RIDGE * max(cells[used].sum(), 1) * np.eye(width)
        gram, moment = grams[used].sum(axis=0), moments[used].sum(axis=0)
        return scipy.linalg.cho_solve(scipy.linalg.cho_factor(gram + ridge), moment)

    whole, *held_out = (solve(np.arange(folds) != fold) for fold in range(-1, folds))
    return whole.astype(np.float32), np.array(held_out, np.float32)


def _cells(patches: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    inside = cv2.resize(mask.astype(np.float32), patches.shape[1::-1], None, 0, 0, cv2.INTER_AREA)
    x = patches.reshape(inside.size, -1).astype(np.float32)
    x -= x.mean(axis=0)  # What a whole image shares says nothing of where.
    return x, inside.ravel() / max(inside.max(), np.float32(1e-9))
