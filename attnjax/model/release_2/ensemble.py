"""Each fold's heads on a frozen backbone, and their mean."""

from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from attnjax.config.settings import Architecture
from attnjax.model.release_2 import locator
from attnjax.model.release_2.members import Features, Heads
from attnjax.nn.backbones.base import Backbone
from attnjax.nn.classifier import Network, Outputs, visible
from attnjax.ops.arrays import straight_through


class Ensemble(Network):
    """look -> locate -> look again -> each fold's members -> their fusion -> the folds' mean."""

    architecture: Architecture
    backbone: Backbone
    classes: int
    folds: int = 1
    boxed: tuple[int, ...] = ()  # The classes that had boxes.
    targets: tuple[int, ...] = ()  # How many classes each further column has.

    @property
    def locates(self) -> bool:
        return bool({"locator", "zoom"} & set(self.architecture.members))

    @property
    def zooms(self) -> bool:
        return "zoom" in self.architecture.members

    @nn.nowrap
    def constants(self) -> dict[str, Any]:
        return {"ensemble": {"folds": self.folds, "boxed": self.boxed}}

    def setup(self) -> None:
        self.heads = Heads(
            self.architecture, self._channels, self.classes, self.folds, self.targets
        )

    def __call__(self, images: Array) -> Outputs:
        patches = self.look(images)
        located = zoomed = None
        weights = self._fitted("locator_readout", jnp.zeros(patches.shape[-1]))
        if self.locates:
            located = jax.vmap(locator.locate, (0, None))(patches, weights)
        if located is not None and self.zooms:
            zoomed = self.look_again(images, jax.vmap(locator.aim)(located))
        return self.read(Features(patches, located, zoomed))

    def look(self, images: Array) -> Array:
        """Rounded to float16, as the features were that its heads learned from."""
        patches = self._patches(visible(images, self.architecture.field_of_view))
        return straight_through(patches, patches.astype(jnp.float16).astype(jnp.float32))

    def look_again(self, images: Array, regions: Array) -> Array:
        crops = jax.vmap(locator.crop)(visible(images, self.architecture.field_of_view), regions)
        return jax.vmap(locator.pool_centre)(self._patches(crops))

    def read(self, features: Features) -> Outputs:
        patches = features.patches.astype(jnp.float32)
        vectors = self._describe(patches, features.zoomed)
        # These offsets stay at zero, unless the model is adapted to a site without labels.
        patches += self._fitted("patches_bias", jnp.zeros(patches.shape[-1]))[None, None, None]
        zoomed = features.zoomed
        if zoomed is not None:
            zoomed += self._fitted("zoom_bias", jnp.zeros(zoomed.shape[-1]))[None]
        outputs = self.heads(Features(patches, features.located, zoomed))
        vectors |= jax.tree.map(lambda each: each.mean(axis=1), outputs.vectors)
        weights = self._fitted("fusion_scale", jnp.ones((self.folds, len(outputs.logits))))
        biases = self._fitted("fusion_bias", jnp.zeros((self.folds, self.classes)))
        fused = jax.vmap(self.fuse, (1, 0, 0), 1)(outputs.logits, weights, biases)
        maps = {name: each.mean(axis=1) for name, each in outputs.attention.items()}
        if outputs.patches is not None:
            lesion = _among(self._is_boxed, outputs.patches)[..., 0]
            maps["patches"] = jax.nn.softmax(lesion, axis=(2, 3)).mean(axis=1)
        if features.located is not None:
            maps["locator"] = jax.nn.relu(features.located)
        targets = tuple((_over_folds(own), seen.mean(axis=1)) for own, seen in outputs.targets)
        return Outputs({"main": _over_folds(fused)}, maps, vectors=vectors, targets=targets)

    @nn.nowrap
    def fuse(self, logits: Mapping[str, Array], weights: Array, biases: Array) -> Array:
        """One fold's [batch, class] logits from its members'. Weights of 1 give equal say."""
        say = {name: weights[place] for place, name in enumerate(self.architecture.members)}
        first = [say[name] * logits[name] for name in say if name != "zoom"]
        fused = jnp.stack(first).mean(axis=0)
        if self.zooms:
            # A crop shows which lesion it is, but not whether there is one: every crop is aimed
            # at something like a lesion. So it only shares out what the boxed classes have.
            kind = fused + say["zoom"] / 2 * (logits["zoom"] - fused)
            kind += _among(self._is_boxed, fused) - _among(self._is_boxed, kind)
            fused = jnp.where(self._is_boxed[None], kind, fused)
        return fused + biases[None]

    @nn.nowrap
    def _describe(self, patches: Array, zoomed: Array | None) -> dict[str, Array]:
        """What a whole image is like. Early layers tell its scanner, and late ones its subject."""
        mean = patches.mean(axis=(1, 2))
        widths = [width for _, width in self._channels]
        vectors = {
            "patches": mean,
            "texture": mean[:, : widths[0]],
            "subject": mean[:, -widths[-1] :],
            "spread": jnp.sqrt(jnp.square(patches - mean[:, None, None]).mean(axis=(1, 2))),
        }
        return vectors if zoomed is None else vectors | {"zoom": zoomed}

    @property
    def _channels(self) -> tuple[tuple[str, int], ...]:
        """Each attended layer's name and width."""
        name = self.backbone.layer_name
        widths = self.backbone.widths
        return tuple((f"{name}{n}", widths[n - 1]) for n in self.architecture.attention_layers)

    @property
    def _is_boxed(self) -> np.ndarray:
        return np.isin(np.arange(self.classes), self.boxed)

    def _fitted(self, name: str, initial: Array) -> Array:
        if self.is_initializing():
            self.put_variable("params", name, initial)
        return self.get_variable("params", name)

    def _patches(self, pixels: Array) -> Array:
        """The attended layers side by side, standardised, on the coarsest one's grid."""
        layers = self.backbone(pixels, depth=max(self.architecture.attention_layers))
        chosen = [layers[n - 1].astype(jnp.float32) for n in self.architecture.attention_layers]
        grid = min(layer.shape[1:3] for layer in chosen)
        chosen = [jax.image.resize(x, (x.shape[0], *grid, x.shape[3]), "linear") for x in chosen]
        return jnp.concatenate([jax.nn.standardize(x, epsilon=1e-6) for x in chosen], axis=-1)


def _over_folds(logits: Array) -> Array:
    """The logits of the folds' mean probabilities."""
    return jnp.log(jax.nn.softmax(logits).mean(axis=1) + 1e-37)


def _among(classes: np.ndarray, logits: Array) -> Array:
    """The logit of any of these classes, on a last axis of 1."""
    others = jnp.broadcast_to(np.where(classes, 0, -1e9).astype(np.float32), logits.shape)
    return jax.nn.logsumexp(logits + others, axis=-1, keepdims=True)
