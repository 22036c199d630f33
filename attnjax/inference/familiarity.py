"""Is an image like those that a model learned from? Judged from summaries, never from examples.

Each of an image's vectors is compared with a Gaussian cloud. What runs in prediction uses only
operators that NumPy and JAX share, so the ONNX file runs the same lines.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

Vectors = Mapping[str, Any]  # name -> [images, n]

FEWEST_IMAGES = 20  # Summaries of fewer would say little, and too much about each.
FEWEST_AT_A_SITE = 10
_CLOUDS = ("spread", "subject", "texture")
_AXES = 16
# Of the distance that 95% of held-out images stay within: other hospitals lie short of this, and
# other kinds of picture beyond it.
_MARGIN = 1.35
_BLUR = 0.25  # Of the sharpness that 95% of the images have.


class Familiarity(NamedTuple):
    """A site is the training data, or data that the model was adapted to."""

    centres: dict[str, np.ndarray]  # name -> [site, n]
    scales: dict[str, np.ndarray]  # name -> [1]: the precision off the main axes
    axes: dict[str, np.ndarray]  # name -> [n, axis], each scaled by the precision that it lacks
    limits: dict[str, np.ndarray]  # "unfamiliar", "elsewhere" and "sharpness" -> [site]

    def is_unfamiliar(self, vectors: Vectors) -> Any:
        is_far = self._oddness(vectors) > self.limits["unfamiliar"][None]
        is_blurred = vectors["sharpness"] < self.limits["sharpness"][None]
        return (is_far | is_blurred).astype(np.float32).min(axis=1) > 0

    def is_other_site(self, vectors: Vectors) -> np.ndarray:
        """Also true of one in twenty of a site's own images, so only a batch of them tells."""
        return (self._distance("texture", vectors) > self.limits["elsewhere"][None]).all(axis=1)

    def with_site(self, vectors: Vectors) -> Self:
        """Also knows the site of these images."""
        alone = self._replace(centres=_centres(vectors))
        # An image lies nearer to a mean that it is part of.
        count = len(vectors["sharpness"])
        limits = _limits(alone.measures(vectors, count / (count - 1)))

        def joined(old: Vectors, new: Vectors) -> dict[str, np.ndarray]:
            return {name: np.concatenate([old[name], new[name]]) for name in old}

        return self._replace(
            centres=joined(self.centres, alone.centres), limits=joined(self.limits, limits)
        )

    def measures(self, vectors: Vectors, factor: float = 1) -> dict[str, np.ndarray]:
        return {
            "unfamiliar": factor * self._oddness(vectors),
            "elsewhere": factor * self._distance("texture", vectors),
            "sharpness": vectors["sharpness"],
        }

    def _oddness(self, vectors: Vectors) -> Any:
        return (self._distance("spread", vectors) * self._distance("subject", vectors)) ** 0.5

    def _distance(self, name: str, vectors: Vectors) -> Any:
        """[images, site]: Mahalanobis's."""
        offsets = vectors[name][:, None] - self.centres[name][None]
        whole, along = ((x * x).sum(axis=-1) for x in (offsets, offsets @ self.axes[name]))
        return abs(self.scales[name][None] * whole - along) ** 0.5


def sharpness(images: Any) -> Any:
    """[images, 1] from [images, h, w, 3]: the mean size of the second differences."""
    grey = images[..., 1].astype(np.float32)
    around = grey[:, 2:, 1:-1] + grey[:, :-2, 1:-1] + grey[:, 1:-1, 2:] + grey[:, 1:-1, :-2]
    return abs(around - 4 * grey[:, 1:-1, 1:-1]).mean(axis=(1, 2))[:, None]


def summarise(vectors: Vectors, folds: np.ndarray) -> Familiarity | None:
    """The clouds of all images, with limits from each fold's distances to the others' clouds."""
    if len(folds) < FEWEST_IMAGES:
        return None

    def rows(chosen: np.ndarray) -> Vectors:
        return {name: values[chosen] for name, values in vectors.items()}

    held_out = [
        _clouds(rows(folds != fold)).measures(rows(folds == fold)) for fold in np.unique(folds)
    ]
    measures = {name: np.concatenate([part[name] for part in held_out]) for name in held_out[0]}
    return _clouds(vectors)._replace(limits=_limits(measures))


def _clouds(vectors: Vectors) -> Familiarity:
    """Probabilistic PCA: a variance along each of a few axes, and one for all the rest."""
    centres, scales, axes = _centres(vectors), {}, {}
    for name in _CLOUDS:
        offsets = vectors[name] - centres[name]
        count, width = offsets.shape
        kept = min(_AXES, count // 10, width - 1)
        _, singular, directions = np.linalg.svd(offsets, full_matrices=False)
        variances = singular**2 / count + 1e-12
        rest = variances[kept:].sum() / (width - kept)
        lacking = np.maximum(1 / rest - 1 / variances[:kept], 0)
        scales[name] = np.array([1 / rest], np.float32)
        axes[name] = (directions[:kept].T * np.sqrt(lacking)).astype(np.float32)
    return Familiarity(centres, scales, axes, {})


def _centres(vectors: Vectors) -> dict[str, np.ndarray]:
    names = [name for name in vectors if name in (*_CLOUDS, "patches", "zoom")]
    return {name: vectors[name].mean(axis=0, keepdims=True) for name in names}


def _limits(measures: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    limits = {
        "unfamiliar": _MARGIN * np.quantile(measures["unfamiliar"], [0.95]),
        "elsewhere": np.quantile(measures["elsewhere"], [0.95]),
        "sharpness": _BLUR * np.quantile(measures["sharpness"], [0.05]),
    }
    return {name: limit.astype(np.float32) for name, limit in limits.items()}
