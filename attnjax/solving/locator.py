"""Fits the locator: a linear score for each patch, from boxes or from the labels alone.

Both ways give a direction C⁻¹ m, where C is the covariance of the centred patches and m is the
mean patch of a lesion. Boxes say where the lesions are. Without them, the locator's own map does.
"""

import functools
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import cv2
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import cho_solve

from attnjax.nn import descriptors, zoom
from attnjax.nn.descriptors import Descriptors
from attnjax.nn.encoder import restored
from attnjax.nn.solved import Solved
from attnjax.ops.arrays import matmul
from attnjax.runtime import compiler, cores
from attnjax.solving import ridge
from attnjax.solving.examples import Examples, Features

_PENALTY = 0.5  # Beside features of unit variance.
# Images, and the cells of each that estimate the covariance.
_SAMPLE = 480
_CELLS = 32
_ENOUGH_BOXES = 50  # From so many marked images on, by their weights, the labels add nothing.
_ROUNDS = 8
_ROUNDS_WITH_NO_NEGATIVE = 2  # Nothing then holds the map back from drifting.
_GOLDEN_RATIO = (1 + 5**0.5) / 2  # Its multiples fall evenly between the whole numbers.
_CENTRE = 0.2  # People frame a lesion: its deviation from the centre, as a share of the side.


class Locators(NamedTuple):
    shared: np.ndarray  # [model, width, quarter]: for a lesion of any kind.
    of_findings: np.ndarray  # [model, width, finding]


def fit_locators(
    network: Solved, images: Examples, features: Features, learns_from: np.ndarray, seed: int
) -> Locators:
    """`learns_from` is [model, fold]: no other fold reaches a model's locators."""
    sample = _sample(images)
    sizes = np.bincount(images.groups)[images.groups]
    weights = (learns_from[:, images.folds] * sizes**-0.5).astype(np.float32)
    may_need_labels = network.findings or _from_labels_share(weights @ images.is_marked).any()
    seen = _gathered(network, images, features, sample, weights, seed, bool(may_need_labels))
    covariances = _covariances(seen.cells, images.folds[sample], learns_from)
    pairs = zip(covariances, seen.moments, strict=True)
    shared = np.stack(list(cores.mapped(lambda pair: _direction(*pair), pairs)))

    def learned(truth: np.ndarray, own: np.ndarray, covariances: np.ndarray) -> np.ndarray:
        """[n, width], from [n, images] of whether each has the finding, and of their weights."""
        findings, others = (_normalised((own * (truth == side))[:, sample]) for side in (1, 0))
        rounds = np.where(others.any(axis=1), _ROUNDS, _ROUNDS_WITH_NO_NEGATIVE)
        batch = seen.patches, ridge.padded((findings - others).T)
        in_view = (network.in_view > 0).astype(np.float32)  # The penalty expects unit variances.
        return np.asarray(_from_labels(network.descriptors, *batch, in_view, covariances, rounds))

    share = _from_labels_share(weights @ images.is_marked)
    if share.any():
        alone = learned(images.is_finding[None], weights, covariances)
        shared += share[:, None, None] * (alone[..., None] - shared)

    of_findings = np.zeros_like(seen.of_findings)
    for model, covariance in enumerate(covariances if network.findings else ()):
        marked = _direction(covariance, seen.of_findings[model])
        marked /= np.sqrt((covariance @ marked * marked).sum(axis=0)) + 1e-15
        share = _from_labels_share(seen.named[model])
        truth = np.array(images.targets[: network.findings])
        alone = learned(truth, weights[model], covariance[None]).T if share.any() else marked
        of_findings[model] = marked + share * (alone - marked)
    return Locators(shared, of_findings)


class _Gathered(NamedTuple):
    moments: np.ndarray  # [model, width, quarter]: the sum of the marked patches.
    of_findings: np.ndarray  # [model, width, finding]: the same for each finding's own marks.
    named: np.ndarray  # [model, finding]: the weight of the images that have such marks.
    cells: np.ndarray  # [sample, cells, width]: some patches of each sampled image.
    patches: Any  # All of those images' patches, if they were asked for.


def _gathered(
    network: Solved,
    images: Examples,
    features: Features,
    sample: np.ndarray,
    weights: np.ndarray,
    seed: int,
    with_patches: bool,
) -> _Gathered:
    """In one pass over the stored features, for all models."""
    width = network.attended_width
    moments = np.zeros((len(weights), width, descriptors.QUARTERS), np.float32)
    of_findings = np.zeros((len(weights), width, network.findings), np.float32)
    named = np.zeros((len(weights), network.findings), np.float32)
    kept = []
    cells = list[np.ndarray]()
    places = np.flatnonzero(network.in_view)
    rows = np.union1d(sample, np.flatnonzero(images.is_marked)).tolist()
    for row, whole in zip(rows, features.patches(rows), strict=True):
        patches = whole[..., :width]
        centred = restored(patches.reshape(-1, width)[places])
        centred -= centred.mean(axis=0)
        if images.is_marked[row]:
            moment = centred.T @ _shares(features.mask(row), network.cells)[places]
            moments += weights[:, row, None, None] * moment
        masks = features.finding_masks(row) if network.findings and images.is_marked[row] else {}
        for finding, mask in masks.items():
            own = centred.T @ _shares(mask, network.cells)[places]
            of_findings[..., finding] += weights[:, row, None] * own.sum(axis=1)
            named[:, finding] += weights[:, row]
        if row in sample:
            chosen = np.random.default_rng([seed, len(cells)]).permutation(len(places))
            cells.append(centred[chosen[:_CELLS]])
            kept += [patches.copy()] if with_patches else []
    batch = jnp.asarray(ridge.padded(np.stack(kept))) if kept else None
    return _Gathered(moments, of_findings, named, np.stack(cells), batch)


def _from_labels_share(marked: np.ndarray) -> np.ndarray:
    """How much the labels count, beside so many marked images."""
    return np.maximum(1 - marked / _ENOUGH_BOXES, 0).astype(np.float32) ** 2


def _sample(images: Examples) -> np.ndarray:
    """As many rows from each fold, within which the classes and then the groups take turns."""
    chosen = []
    folds = np.unique(images.folds)
    for fold in folds:
        rows = np.flatnonzero(images.folds == fold)
        rows = rows[np.argsort(_scattered(images.exams[rows]), kind="stable")]
        for keys in (images.groups, images.truth):
            rows = rows[np.argsort(list(_turns(keys[rows])), kind="stable")]
        chosen.append(rows[: _SAMPLE // len(folds)])
    return np.sort(np.concatenate(chosen))


def _scattered(exams: np.ndarray) -> np.ndarray:
    """A rank for each image, so that the first few of an exam cover its whole length.

    They start in the middle, since a volume's outermost slices seldom show anything.
    """
    sizes = np.bincount(exams)[exams]
    places = np.fromiter(_turns(exams), int)
    return ((places - sizes // 2) * _GOLDEN_RATIO) % 1


def _turns(keys: np.ndarray) -> Iterator[int]:
    seen = Counter[int]()
    for key in keys.tolist():
        yield seen[key]
        seen[key] += 1


def _shares(mask: np.ndarray, cells: int) -> np.ndarray:
    """[cell, quarter]. They add up to the root of the lesion's area.

    By its whole area, a few large lesions would drown the many small ones.
    """
    fine = cv2.resize(mask.astype(np.float32), (2 * cells,) * 2, interpolation=cv2.INTER_AREA)
    lesion = fine / max(float(fine.max()), 1e-9)
    shares = lesion / max(float(lesion.sum()), 1) ** 0.5
    return shares.reshape(cells, 2, cells, 2).swapaxes(1, 2).reshape(cells * cells, -1)


def _covariances(cells: np.ndarray, folds: np.ndarray, learns_from: np.ndarray) -> np.ndarray:
    """[model, width, width], from [images, cells, width]."""
    parts = [cells[folds == fold].reshape(-1, cells.shape[2]) for fold in np.unique(folds)]
    sums = np.stack(list(cores.mapped(lambda part: part.T @ part, parts)))
    shares = learns_from / (learns_from @ list(map(len, parts)))[:, None]
    return np.tensordot(shares.astype(np.float32), sums, 1)


def _direction(covariance: np.ndarray, moment: np.ndarray) -> np.ndarray:
    """[width, n], scaled so that the mean of its n scores has a variance of 1."""
    direction = ridge.solve(covariance, _PENALTY, moment)
    mean = direction.mean(axis=1)
    return direction / np.sqrt(mean @ covariance @ mean + 1e-30)


@compiler.jit(static=1)
def _from_labels(
    recipe: Descriptors,
    patches: Array,
    signs: Array,
    in_view: Any,
    covariances: Array,
    rounds: Array,
) -> Array:
    """[model, width]. `signs` is [images, model]: above 0 for a finding, and below for none.

    All models may share one covariance.
    """
    factors = jnp.linalg.cholesky(covariances + _PENALTY * jnp.eye(patches.shape[-1])[None])

    def each(function: Callable[..., Array], vectors: Array, matrices: Array) -> Array:
        if len(matrices) == 1:
            return jax.vmap(function, (0, None))(vectors, matrices[0])
        return jax.vmap(function)(vectors, matrices)

    def unit(directions: Array) -> Array:
        return directions / each(_deviation, directions, covariances)[:, None]

    def contrast(pooled: Callable[[Array], Array]) -> Array:
        """The whitened difference between the two sides' means of an image's [model, width]."""

        def add(total: Array, example: tuple[Array, Array]) -> tuple[Array, None]:
            return total + example[1][:, None] * pooled(restored(example[0])), None

        total, _ = jax.lax.scan(add, jnp.zeros((len(rounds), patches.shape[-1])), (patches, signs))
        return unit(each(lambda b, factor: cho_solve((factor, True), b), total, factors))

    def standing_out(weights: Array, image: Array) -> Array:
        whole = descriptors.pool(image, in_view)
        return descriptors.pool(image, (weights + 1e-9) * in_view[None]) - whole[None]

    def refine(number: Array, directions: Array) -> Array:
        def where_it_looks(image: Array) -> Array:
            maps = jax.vmap(recipe.heat, 2)(descriptors.locate(image, in_view, directions.T))
            return standing_out(jax.nn.relu(maps - 0.5), image)

        # Half of the last direction stays, or it would swing between rounds.
        refined = unit(directions + contrast(where_it_looks))
        return jnp.where((number < rounds)[:, None], refined, directions)

    places = zoom.centres(len(in_view)) - 0.5
    bell = np.exp(-(places[:, None] ** 2 + places**2) / (2 * _CENTRE**2))
    in_the_centre = contrast(functools.partial(standing_out, jnp.asarray(bell[None])))
    overall = contrast(lambda image: descriptors.pool(image, in_view)[None])
    start = in_the_centre + (signs < 0).any(axis=0)[:, None] * overall
    return jax.lax.fori_loop(0, rounds.max(), refine, unit(start))


def _deviation(direction: Array, covariance: Array) -> Array:
    return jnp.sqrt(matmul(matmul(direction, covariance), direction) + 1e-30)


def _normalised(weights: np.ndarray) -> np.ndarray:
    return weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-9)
