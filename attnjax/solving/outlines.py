"""Fits the decoder of outlines, on stored features. It reads no label, and no seed."""

import functools
from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
from jax import Array

from attnjax.model import batching
from attnjax.nn import decoder, descriptors
from attnjax.nn.classifier import visible
from attnjax.nn.encoder import restored
from attnjax.nn.solved import Solved
from attnjax.runtime import compiler, console
from attnjax.solving import ridge
from attnjax.solving.examples import Features, Pictures

VERSION = 2  # Raise it whenever the same features and marks give another decoder.
MOST_IMAGES = 480
_CELLS_FOR_THE_COVARIANCE = 12_000
IMAGES_FOR_THE_BLEND = 48
ENOUGH_IMAGES = 100  # With fewer, the locator's map helps the decoder at home too.
_WEIGHT_OF_A_BOX = 0.25  # Beside a true outline's 1.
_PENALTY = 0.5
_MOST_STEPS = 600
_BATCH = 8
_LEARNING_RATE = 1e-2
_DROPOUT = 0.3
# The mean of a cell's quarters, and their three contrasts; each with its gain.
_CONTRASTS = scipy.linalg.hadamard(descriptors.QUARTERS)
_GAINS = np.array([2, 1, 1, 0.5])

Weights = dict[str, np.ndarray]


def fit_decoder(
    network: Solved,
    features: Pictures,
    shares: np.ndarray,
    is_outlined: np.ndarray,
    most_steps: int = _MOST_STEPS,
) -> Weights:
    """From the [images, side, side] share of each pixel that an outline, or else a box, covers."""
    rows = range(len(shares))
    projection = _projection(features.patches(rows), shares, network.in_view)
    examples = zip(features.patches(rows), map(features.image, rows), strict=True)
    compute = functools.partial(_inputs, network, batching.on_devices(projection))
    prepared = batching.batched(compute, enumerate(examples), batching.batch_size(on_a_cpu=4))
    projected, guides = batching.stacked([each for _, each in prepared])
    trust = np.where(is_outlined, 1, _WEIGHT_OF_A_BOX)
    steps = min(100 + len(shares), most_steps)
    weights = train(projected, guides, shares, trust / trust.sum(), network.width, steps)
    return weights | {"projection": projection}


def fit_blend(
    network: Solved, features: Features, shares: np.ndarray, locator: np.ndarray, marked: int
) -> np.ndarray:
    """How to blend the decoder's logits with the locator's map, from some of the marked images."""
    patches = features.patches(range(len(shares)))
    maps = np.stack([_located(network, locator, each) for each in patches])
    scarcity = max(1 - marked / ENOUGH_IMAGES, 0)
    return np.array([_best_level(maps, shares), scarcity], np.float32)


def _projection(
    patches: Iterable[np.ndarray], shares: np.ndarray, in_view: np.ndarray
) -> np.ndarray:
    """[width, channel]: ridge regressions to the outlines, and then the patches' main axes."""
    random = np.random.default_rng(0)
    cells = len(in_view)
    sample = []
    moment: Any = 0
    places = np.flatnonzero(in_view)
    half = decoder.FINER // 2
    quarters = shares.reshape(-1, cells, 2, half, cells, 2, half).mean(axis=(3, 6)).swapaxes(2, 3)
    for image, lesion in zip(patches, quarters.reshape(len(shares), cells**2, -1), strict=True):
        x = restored(image.reshape(cells**2, -1)[places])
        x -= x.mean(axis=0)
        moment = moment + x.T @ lesion[places] / max(lesion.max(), 1e-6)
        sample.append(random.permutation(x)[: _CELLS_FOR_THE_COVARIANCE // len(shares)].copy())
    sampled = np.concatenate(sample)
    covariance = sampled.T @ sampled / len(sampled)
    scores = ridge.solve(covariance, _PENALTY, moment) @ _CONTRASTS
    scores *= _GAINS / np.sqrt((scores * (covariance @ scores)).sum(axis=0) + 1e-30)
    width = len(covariance)
    first = width - min(decoder.CHANNELS, width) + len(_GAINS)
    variances, axes = scipy.linalg.eigh(covariance, subset_by_index=[first, width - 1])
    variances = np.maximum(variances, 1e-3 * variances.mean() + 1e-12)
    # Half whitened: weak axes get heard, and do not drown the strong ones.
    return np.c_[scores, axes / (variances * variances.mean()) ** 0.25].astype(np.float32)


@compiler.jit(static=1)
def _inputs(network: Solved, projection: Array, batch: tuple[Array, Array]) -> Any:
    def one(patches: Array, pixels: Array) -> tuple[Array, Array]:
        projected = decoder.project(patches, network.in_view, projection)
        return projected.astype(jnp.float16), decoder.guide(pixels, network.cells)

    return jax.vmap(one)(restored(batch[0]), visible(batch[1], network.field_of_view))


def train(
    projected: np.ndarray,
    guides: np.ndarray,
    shares: np.ndarray,
    chances: np.ndarray,
    width: int,
    steps: int,
) -> Weights:
    random = np.random.default_rng(0)
    weights = {
        name: (random.normal(0, shape[0] ** -0.5, shape) * (name != "output")).astype(np.float32)
        for name, shape in decoder.shapes(width).items()
    }
    state = jax.device_put(weights), compiler.Jitted(_optimizer(0).init)(weights)
    for rate in console.track(_rates(steps), steps, "Learning outlines"):
        rows = random.choice(len(shares), _BATCH, p=chances)
        kept = (random.random((_BATCH, projected.shape[-1])) > _DROPOUT) / np.float32(1 - _DROPOUT)
        kept[:, 0] = 1
        batch = projected[rows], kept, guides[rows], shares[rows]
        state = jax.block_until_ready(_step(*state, batch, rate))
    return jax.device_get(state[0])


def _rates(steps: int) -> np.ndarray:
    """A warm-up and then a cosine. They are arguments, so one program serves any number of them."""
    import optax

    schedule = optax.warmup_cosine_decay_schedule(0, _LEARNING_RATE, steps // 10, steps)
    return np.asarray(jax.jit(schedule)(np.arange(steps)))


def _optimizer(rate: Any) -> Any:
    import optax  # A run that finds its decoder in the cache need not wait for it.

    return optax.adamw(rate, weight_decay=0.05)


@compiler.Jitted
def _step(weights: Any, slots: Any, batch: tuple[Array, ...], rate: Array) -> tuple[Any, Any]:
    def loss(weights: Any, projected: Array, kept: Array, guide: Array, truth: Array) -> Array:
        logits = decoder.decode(weights, projected.astype(jnp.float32) * kept[None, None], guide)
        return decoder.loss(logits, truth)

    gradient = jax.grad(lambda w: jax.vmap(functools.partial(loss, w))(*batch).mean())(weights)
    updates, slots = _optimizer(rate).update(gradient, slots, weights)
    return jax.tree.map(jnp.add, weights, updates), slots


@compiler.jit(static=1)
def _located(network: Solved, locator: Array, patches: Array) -> Array:
    located = descriptors.locate(restored(patches), network.in_view, locator)
    return decoder.from_map(
        network.descriptors.attention(located), decoder.FINER * network.cells, 0
    )


def _best_level(logits: np.ndarray, shares: np.ndarray) -> float:
    """The share of its peak at which the locator's map best overlaps the lesions."""
    levels = np.linspace(0.1, 0.7, 13)
    peaks = logits.max(axis=(1, 2), keepdims=True)

    def dice(level: float) -> float:
        cut = logits > level * peaks
        return np.mean((cut * shares).sum(axis=(1, 2)) / ((cut + shares).sum(axis=(1, 2)) + 1e-6))

    return max(levels, key=dice)
