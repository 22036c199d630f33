"""Is an image like those that a model learned from? Judged from summaries, never from examples.

Each of an image's vectors is compared with a Gaussian cloud. What runs in prediction uses only
operators that NumPy and JAX share, so the ONNX file runs the same lines.
"""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import scipy

from attnjax.ops.arrays import mahalanobis
from attnjax.runtime import cores

Vectors = Mapping[str, Any]  # name -> [images, n]

FEWEST_IMAGES = 20  # Summaries of fewer would say little, and too much about each.
FEWEST_AT_A_SITE = 10
# If more of a site's images are outliers, the rest may be the near end of the same wrong set.
MOST_OUTLIERS = 0.25
_CLOUDS = ("spread", "subject", "texture")
_AXES = 16
# Of the distance that 95% of held-out images stay within: other hospitals lie short of this, and
# other kinds of picture beyond it.
_MARGIN = 1.35
_BLUR = 0.25  # Of the sharpness that 95% of the images have.
# The share of a batch's variance that lies along the training images' main axes. It is 0.1 to 0.2
# for other kinds of picture, and 0.3 to 0.4 for other hospitals.
_SHARED_VARIANCE = 0.28
_FEWEST_TO_COMPARE = 5


class Familiarity(NamedTuple):
    """The first site is the training data. The others are those that the model was adapted to."""

    centres: dict[str, np.ndarray]  # name -> [site, n]
    scales: dict[str, np.ndarray]  # name -> [1]: the precision off the main axes
    axes: dict[str, np.ndarray]  # name -> [n, axis], each scaled by the precision that it lacks
    limits: dict[str, np.ndarray]  # "unfamiliar", "elsewhere" and "sharpness" -> [site]

    def is_unfamiliar(self, vectors: Vectors) -> Any:
        """Judged against the training images, and against any site that `vetted` kept."""
        is_far = self._oddness(vectors) > self.limits["unfamiliar"][None]
        is_blurred = vectors["sharpness"] < self.limits["sharpness"][None]
        return (is_far | is_blurred).astype(np.float32).min(axis=1) > 0

    def vetted(self) -> Self:
        """Release 2 made a site's images familiar. That stands only if the site's mean is."""
        means = {name: self.centres[name] for name in ("spread", "subject")}
        kept = self._oddness(means)[:, 0] <= self.limits["unfamiliar"][0]
        limits = {name: self.limits[name][kept] for name in ("unfamiliar", "sharpness")}
        centres = {name: each[kept] for name, each in means.items()}
        return self._replace(centres=self.centres | centres, limits=self.limits | limits)

    def is_other_site(self, vectors: Vectors) -> Any:
        """Unlike every known site. That is also true of one in twenty of a site's own images."""
        is_far = self._distance("texture", vectors) > self.limits["elsewhere"][None]
        return is_far.astype(np.float32).min(axis=1) > 0

    def outliers(self, vectors: Vectors) -> np.ndarray:
        """Which of a new site's images are another kind of picture, or blurred.

        A very different scanner makes many images unfamiliar too. But those still differ from
        each other in the ways that the training images do, and other kinds of picture do not.
        """
        unfamiliar = self.is_unfamiliar(vectors)
        blurred = self._is_blurred(vectors)[:, 0]
        distant = vectors["subject"][unfamiliar & ~blurred]
        if unfamiliar.mean() <= MOST_OUTLIERS or len(distant) < _FEWEST_TO_COMPARE:
            return unfamiliar
        offsets = distant - distant.mean(axis=0)
        along = np.square(offsets @ self.axes["subject"]).sum()
        whole = self.scales["subject"][0] * np.square(offsets).sum()
        return blurred if along > _SHARED_VARIANCE * whole else unfamiliar

    def with_site(self, vectors: Vectors) -> Self:
        """Also knows the site of these images, which changes only `is_other_site`."""
        alone = self._replace(centres=_centres(vectors))
        count = len(vectors["texture"])
        centre = alone.centres["texture"]
        distances = alone.measures(vectors)["elsewhere"]
        # An image lies nearer to a mean that it is part of.
        limit = np.quantile(count / (count - 1) * distances, [0.95]).astype(np.float32)
        return self._replace(
            centres=self.centres | {"texture": np.concatenate([self.centres["texture"], centre])},
            limits=self.limits | {"elsewhere": np.concatenate([self.limits["elsewhere"], limit])},
        )

    def measures(self, vectors: Vectors) -> dict[str, np.ndarray]:
        return {
            "unfamiliar": self._oddness(vectors),
            "elsewhere": self._distance("texture", vectors),
            "sharpness": vectors["sharpness"],
        }

    def _is_blurred(self, vectors: Vectors) -> Any:
        return vectors["sharpness"] < self.limits["sharpness"][None, :1]

    def _oddness(self, vectors: Vectors) -> Any:
        return (self._distance("spread", vectors) * self._distance("subject", vectors)) ** 0.5

    def _distance(self, name: str, vectors: Vectors) -> Any:
        """[images, site]: Mahalanobis's."""
        offsets = vectors[name][:, None] - self.centres[name][None]
        return mahalanobis(offsets, self.scales[name][None], self.axes[name])


def sharpness(images: Any) -> Any:
    """[images, 1] from [images, h, w, 3]: the mean size of the second differences."""
    grey = images[..., 1].astype(np.float32)
    around = grey[:, 2:, 1:-1] + grey[:, :-2, 1:-1] + grey[:, 1:-1, 2:] + grey[:, 1:-1, :-2]
    return abs(around - 4 * grey[:, 1:-1, 1:-1]).mean(axis=(1, 2))[:, None]


def summarise(
    vectors: Vectors, folds: np.ndarray, learns_from: np.ndarray
) -> list[Familiarity | None]:
    """For each model, the summaries of its own images; None if those are few. No label is read.

    A model's limits come from the distances of each of its folds to the clouds of its others.

    Args:
        vectors: Of all images.
        folds: [images]
        learns_from: [model, images]
    """

    def of_rows(chosen: np.ndarray) -> Vectors:
        return {name: np.asarray(values[chosen], np.float32) for name, values in vectors.items()}

    @functools.cache  # Models share most of their inner clouds.
    def clouds(chosen: bytes) -> Familiarity:
        return _clouds(of_rows(np.frombuffer(chosen, bool)))

    def of_model(own: np.ndarray) -> Familiarity | None:
        parts = [own & (folds == fold) for fold in np.unique(folds[own])]
        if own.sum() < FEWEST_IMAGES or len(parts) < 2:
            return None
        held_out = [clouds((own & ~part).tobytes()).measures(of_rows(part)) for part in parts]
        measures = {name: np.concatenate([each[name] for each in held_out]) for name in held_out[0]}
        return clouds(own.tobytes())._replace(limits=_limits(measures))

    return list(cores.mapped(of_model, learns_from))


def _clouds(vectors: Vectors) -> Familiarity:
    """Probabilistic PCA: a variance along each of a few axes, and one for all the rest."""
    centres = _centres(vectors)
    scales = {}
    axes = {}
    for name in _CLOUDS:
        offsets = vectors[name] - centres[name]
        count, width = offsets.shape
        kept = min(_AXES, count // 10, width - 1)
        variances, directions = _main_axes(offsets, kept)
        rest = max(np.square(offsets).sum() / count - variances.sum(), 1e-6) / (width - kept)
        lacking = np.maximum(1 / rest - 1 / variances, 0)
        scales[name] = np.array([1 / rest], np.float32)
        axes[name] = (directions * np.sqrt(lacking)).astype(np.float32)
    return Familiarity(centres, scales, axes, {})


def _main_axes(offsets: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The largest variances and their [n, count] directions, by the smaller Gram matrix."""
    is_wide = len(offsets) < offsets.shape[1]
    gram = offsets @ offsets.T if is_wide else offsets.T @ offsets
    largest = len(gram) - max(count, 1), len(gram) - 1
    values, vectors = scipy.linalg.eigh(gram, subset_by_index=largest)
    values = np.maximum(values[::-1][:count], 1e-12)
    vectors = vectors[:, ::-1][:, :count]
    return values / len(offsets), offsets.T @ vectors / np.sqrt(values) if is_wide else vectors


def _centres(vectors: Vectors) -> dict[str, np.ndarray]:
    names = [name for name in vectors if name in (*_CLOUDS, "patches")]
    return {name: vectors[name].mean(axis=0, keepdims=True) for name in names}


def _limits(measures: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    limits = {
        "unfamiliar": _MARGIN * np.quantile(measures["unfamiliar"], [0.95]),
        "elsewhere": np.quantile(measures["elsewhere"], [0.95]),
        "sharpness": _BLUR * np.quantile(measures["sharpness"], [0.05]),
    }
    return {name: limit.astype(np.float32) for name, limit in limits.items()}
