"""Where the lesion is, and vectors that describe it: pure functions of one image's features.

`patches` is [cells, cells, width], and `in_view` is [cells, cells] with equal weights in the
field of view and 0 outside it.
"""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from attnjax.nn.zoom import centres
from attnjax.ops.arrays import matmul, peak_to_one

QUARTERS = 4  # The locator scores each quarter of a cell, since a lesion can be smaller than one.
# The descriptors that each of `model.members` stands for.
OF_MEMBER = {
    "attention": ("whole", "spread", "inside", "contrast", "rim"),
    "patches": ("peak",),
    "locator": ("salience",),
    "zoom": ("zoom",),
}
OF_LAYOUT = ("middle", "bands", "maxima")
# An exam's other descriptors are pooled toward its strongest images. These are means over all of
# them, for disease that is diffuse.
MEAN = "mean_"
OF_EXAMS = ("whole", "spread", "contrast")
# These compare the lesion with its own image. The others read the scanner too. So do the bands,
# which made ultrasound from another hospital worse.
TRAVELLING = ("contrast", "rim", "peak", "salience", "zoom", f"{MEAN}contrast")


@dataclass(frozen=True)
class Descriptors:
    """A model stores these constants, so they may change without changing its answers."""

    names: tuple[str, ...]  # Those that the heads read, in alphabetical order.
    smoothing: float = 0.7  # The deviation of the map's blur, in cells.
    inside_from: float = 0.3  # This and the next two are levels of that map.
    region_ramp: tuple[float, float] = (0.2, 0.2)  # The level at which it starts, and its length.
    core_ramp: tuple[float, float] = (0.4, 0.3)
    peak_sharpness: float = 12
    peak_centring: float = 0.75
    strongest_cells: tuple[int, ...] = (1, 3, 10, 40)
    telling_cells: int = 3
    middle_band: float = 0.375  # Its share of the image's height.

    @classmethod
    def of_members(cls, members: Iterable[str]) -> Self:
        return cls(tuple(sorted(name for member in members for name in OF_MEMBER[member])))

    def for_exams(self) -> Self:
        averaged = (*OF_EXAMS, *{"middle"} & set(self.names))
        return self._with(MEAN + name for name in averaged)

    def with_layout(self) -> Self:
        return self._with(OF_LAYOUT)

    def _with(self, names: Iterable[str]) -> Self:
        return dataclasses.replace(self, names=tuple(sorted((*self.names, *names))))

    @property
    def pools_exams(self) -> bool:
        return any(name.startswith(MEAN) for name in self.names)

    def strength(self, located: Array) -> Array:
        """How much an image seems to show a lesion at all."""
        scores = located.mean(axis=-1).ravel()
        return jax.lax.top_k(scores, min(self.telling_cells, len(scores)))[0].mean()

    def widths(self, channels: int) -> dict[str, int]:
        salience = len(self.strongest_cells) + 2
        return {name: salience if name == "salience" else channels for name in self.names}

    def heat(self, scores: Array) -> Array:
        """An [h, w] map smoothed, with a peak of 1 and nothing below 0."""
        places = np.arange(len(scores), dtype=np.float32)
        blur = np.exp(-(((places[:, None] - places) / self.smoothing) ** 2) / 2)
        blur /= blur.sum(axis=1, keepdims=True)
        smooth = jax.nn.relu(matmul(matmul(jnp.asarray(blur), scores), jnp.asarray(blur.T)))
        return peak_to_one(smooth, smooth.max())

    def attention(self, located: Array) -> Array:
        """The map that users see, with two cells for each of the encoder's along a side."""
        cells = len(located)
        quarters = located.reshape(cells, cells, 2, 2).swapaxes(1, 2)
        return self.heat(quarters.reshape(2 * cells, 2 * cells))

    def of_layout(self, patches: Array, in_view: np.ndarray) -> dict[str, Array]:
        """For findings that the locator cannot point to, such as a joint's narrowing.

        They are the middle band's mean, and each channel's peak over the rows and over the cells.
        """
        is_middle = (
            np.abs(centres(len(in_view)) - 0.5) < max(self.middle_band, 1.1 / len(in_view)) / 2
        )
        is_seen = (in_view > 0).astype(np.float32)[..., None]
        rows = (patches * is_seen).sum(axis=1) / np.maximum(is_seen.sum(axis=1), 1)
        whole = pool(patches, in_view)
        return {
            "middle": pool(patches, in_view * is_middle[:, None]) - whole,
            "bands": rows.max(axis=0) - whole,
            "maxima": (patches * is_seen).max(axis=(0, 1)),
        }

    def of_lesion(self, patches: Array, in_view: np.ndarray, located: Array) -> dict[str, Array]:
        scores = located.mean(axis=-1)
        heat = self.heat(scores)
        region = _ramp(heat, *self.region_ramp)
        weights = [
            jax.nn.relu(heat - self.inside_from),
            jax.nn.relu(_dilated(region) - _ramp(heat, *self.core_ramp)),
            jnp.exp(self.peak_sharpness * (peak_to_one(scores, scores.max()) - 1)),
        ]
        # With the small constant, an empty region stands for the whole image.
        inside, rim, peak = pool(patches, (jnp.stack(weights) + 1e-9) * in_view[None])
        whole = pool(patches, in_view)
        strongest = jax.lax.top_k(scores.ravel(), min(max(self.strongest_cells), scores.size))[0]
        salience = [strongest[:count].mean() for count in self.strongest_cells]
        return {
            "inside": inside,
            "contrast": inside - whole,
            "rim": rim - whole,
            "peak": peak - self.peak_centring * whole,
            "salience": jnp.stack([*salience, region.mean(), jnp.sqrt((scores**2).mean() + 1e-12)]),
        }


def locate(patches: Array, in_view: np.ndarray, locator: Array) -> Array:
    """[cells, cells, quarter]: how much more each place looks like a lesion than the rest does."""
    return centred(matmul(patches[..., : len(locator)], locator), in_view)


def centred(values: Array, in_view: np.ndarray) -> Array:
    """[cells, cells, n] less its mean, times each cell's weight."""
    return (values - pool(values, in_view)[None, None]) * in_view[..., None]


def pool(values: Array, weights: Array | np.ndarray) -> Array:
    """The weighted mean over the cells: [..., n] from [cells, cells, n] and [..., cells, cells]."""
    flat = jnp.reshape(weights, (*weights.shape[:-2], -1))
    shares = flat / flat.sum(axis=-1, keepdims=True)
    return matmul(shares, values.reshape(flat.shape[-1], -1))


def of_image(patches: Array, in_view: np.ndarray) -> dict[str, Array]:
    spread = jnp.sqrt(pool(centred(patches, in_view) ** 2, in_view) + 1e-12)
    return {"whole": pool(patches, in_view), "spread": spread}


def _ramp(heat: Array, start: float, length: float) -> Array:
    return jnp.clip((heat - start) / length, 0, 1)


def _dilated(region: Array) -> Array:
    """Each cell's largest value among its 3×3 neighbours."""
    for _ in range(2):
        padded = jnp.concatenate([region[:1], region, region[-1:]])
        region = jnp.maximum(jnp.maximum(padded[:-2], padded[2:]), region).T
    return region
