"""The small heads that read stored features: a set of members for each fold."""

from collections.abc import Mapping
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from attnjax import ops
from attnjax.config.settings import Architecture
from attnjax.ops.soft import smooth

_STRONGEST_CELLS = 3  # Few, so that a small lesion counts as much as a large one.
_PATCH_CENTRING = 0.75
# The stored weights were trained with these gains on their inputs.
_PATCH_GAIN = 1 / 3
_TARGET_GAIN = 1 / 2
_PROBE_GAINS = {"locator": 8.0, "zoom": 1.5}


class Features(NamedTuple):
    """All that the heads see of a batch. A part that no member needs is None."""

    patches: Array  # float16 [batch, h, w, c]: the attended layers, side by side
    located: Array | None = None  # [batch, h, w]
    zoomed: Array | None = None  # [batch, c]


class Votes(NamedTuple):
    logits: dict[str, Array]  # By member.
    attention: dict[str, Array]
    patches: Array | None  # [batch, h, w, class]: logits that a cell shows such a lesion
    vectors: dict[str, Array]
    targets: tuple[tuple[Array, Array], ...]


class Heads(nn.Module):
    """Every fold's members at once. Each array of its `Votes` is [batch, fold, ...]."""

    architecture: Architecture
    layers: tuple[tuple[str, int], ...]
    classes: int
    folds: int
    targets: tuple[int, ...] = ()  # How many classes each further column has.

    @nn.compact
    def __call__(self, features: Features) -> Votes:
        vectors = {}
        for name, vector in probed(features, self.architecture.members).items():
            mean = self.variable("batch_stats", f"{name}_mean", jnp.zeros, vector.shape[1:])
            variance = self.variable("batch_stats", f"{name}_var", jnp.ones, vector.shape[1:])
            vectors[name] = (vector - mean.value[None]) / jnp.sqrt(variance.value[None] + 1e-12)
        each_fold = nn.vmap(
            _Members,
            variable_axes={"params": 0},
            split_rngs={"params": True},
            in_axes=None,
            out_axes=1,
            axis_size=self.folds,
        )
        members = each_fold(
            self.architecture, self.layers, self.classes, self.targets, name="folds"
        )
        return members(features.patches.astype(jnp.float32), vectors)


def probed(features: Features, members: tuple[str, ...]) -> dict[str, Array]:
    """The [batch, n] input of each member that is a plain linear classifier."""
    vectors = {}
    if features.located is not None and "locator" in members:
        vectors["locator"] = _strongest(features.located)[:, None]
    if features.zoomed is not None:
        vectors["zoom"] = features.zoomed
    return vectors


class _Members(nn.Module):
    architecture: Architecture
    layers: tuple[tuple[str, int], ...]
    classes: int
    targets: tuple[int, ...]

    @nn.compact
    def __call__(self, patches: Array, vectors: Mapping[str, Array]) -> Votes:
        scores, evidence, cells = self._read_cells(patches)
        if self.architecture.smooth_scores:
            scores = [jax.vmap(smooth)(each) for each in scores]
        votes, attention = zip(*map(self._pooled, evidence, scores), strict=True)
        maps = dict(zip(self._channels, attention, strict=True))
        logits = {"attention": sum(votes) + self._bias("attention", self.classes)[None]}
        layers = (patches[..., own] for own in self._channels.values())
        pooled = jnp.concatenate([vector for vector, _ in map(self._pooled, layers, scores)], -1)
        if cells is not None:
            cells -= _PATCH_CENTRING * cells.mean(axis=(1, 2), keepdims=True)
            cells = _PATCH_GAIN * (cells + self._bias("cells", self.classes)[None, None, None])
            strongest = _strongest(jnp.moveaxis(cells, -1, 1))
            logits["patches"] = strongest + _PATCH_GAIN * self._bias("patches", self.classes)[None]
        for name, vector in vectors.items():
            logits[name] = self._linear(_PROBE_GAINS[name] * vector.shape[1] ** -0.5 * vector, name)
        further = tuple(self._target(n, patches, pooled) for n in range(len(self.targets)))
        return Votes(logits, maps, cells, {"attended": pooled}, further)

    def _target(self, number: int, patches: Array, lesion: Array) -> tuple[Array, Array]:
        """It reads where its own attention looks, and the lesion, whose heads it leaves alone."""
        name = f"target{number}"
        weights = self.param(f"{name}_score", nn.initializers.normal(0.01), patches.shape[-1:])
        scores = jax.vmap(ops.linear_scores, (0, None))(patches, weights)
        own, attention = jax.vmap(ops.soft_attention)(patches, scores)
        seen = jnp.concatenate([own, lesion], axis=-1)
        return self._linear(_TARGET_GAIN * seen, name, self.targets[number]), attention

    def _read_cells(self, patches: Array) -> tuple[list[Array], list[Array], Array | None]:
        """Each layer's scores and class evidence, and the member patches' logits, for each cell.

        Pooling is linear, so it can come after the classifier. One product then does all that
        reads the patches, which are by far the largest array of a step.
        """
        zeros = nn.initializers.zeros
        width = patches.shape[-1]
        evidence = self.param("attention_readout", zeros, (width, self.classes))
        blocks = []
        for name, own in self._channels.items():
            score = self.param(
                f"{name}_score", nn.initializers.normal(0.01), (own.stop - own.start,)
            )
            block = jnp.concatenate([score[:, None], evidence[own]], axis=1)
            above, below = (jnp.zeros((n, block.shape[1])) for n in (own.start, width - own.stop))
            blocks.append(jnp.concatenate([above, block, below]))
        has_cells = "patches" in self.architecture.members
        if has_cells:
            blocks.append(self.param("cells_readout", zeros, (width, self.classes)))
        ends = np.cumsum([block.shape[1] for block in blocks])
        found = jnp.split(patches @ jnp.concatenate(blocks, axis=1), ends[:-1], axis=-1)
        cells = found.pop() if has_cells else None
        return [each[..., 0] for each in found], [each[..., 1:] for each in found], cells

    def _pooled(self, features: Array, scores: Array) -> tuple[Array, Array]:
        """Soft attention, as in `SoftAttention`."""
        vector, attention = jax.vmap(ops.soft_attention)(features, scores)
        return vector - self.architecture.centring * features.mean(axis=(1, 2)), attention

    @property
    def _channels(self) -> dict[str, slice]:
        """Where each attended layer lies in the patches."""
        edges = np.cumsum([0, *(width for _, width in self.layers)]).tolist()
        return {name: slice(*edges[i : i + 2]) for i, (name, _) in enumerate(self.layers)}

    def _linear(self, x: Array, name: str, classes: int | None = None) -> Array:
        shape = (x.shape[-1], classes or self.classes)
        product = x @ self.param(f"{name}_readout", nn.initializers.zeros, shape)
        return product + jnp.broadcast_to(self._bias(name, shape[1]), product.shape)

    def _bias(self, name: str, classes: int) -> Array:
        return self.param(f"{name}_bias", nn.initializers.zeros, (classes,))


def _strongest(maps: Array) -> Array:
    """The mean of each [..., h, w] map's highest cells."""
    cells = maps.reshape(*maps.shape[:-2], maps.shape[-2] * maps.shape[-1])
    return jax.lax.top_k(cells, min(_STRONGEST_CELLS, cells.shape[-1]))[0].mean(axis=-1)
