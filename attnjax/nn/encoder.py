"""A frozen backbone as one grid of features. Nothing above this file knows a backbone's layers."""

from types import ModuleType
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from attnjax.data.images.field_of_view import circle
from attnjax.nn.backbones.base import Backbone
from attnjax.nn.classifier import Network, visible
from attnjax.nn.zoom import Zoom, crop
from attnjax.ops.arrays import straight_through

# In 8 bits, a standardised feature has so many steps to a deviation, and so reaches to 16.
_STEPS = 8


class Encoder(Network):
    """Its features are the attended layers side by side, and then the layers of context."""

    backbone: Backbone
    image_size: int
    attention_layers: tuple[int, ...]
    context_layers: tuple[int, ...]
    field_of_view: str
    mirror: bool  # Whether it averages the features of each image and of its mirror image.
    zoom: Zoom
    bits: int  # 8 or 16: what each feature of a whole image is rounded to, and stored in.

    def __call__(self, images: Array) -> Any:
        return self.encode(images)

    @nn.nowrap
    def encoder(self) -> "Encoder":
        """Without what a subclass adds, so that all models on it share its compiled programs."""
        layers = self.attention_layers, self.context_layers
        view = self.field_of_view, self.mirror
        return Encoder(self.backbone, self.image_size, *layers, *view, self.zoom, self.bits)

    def encode(self, images: Array) -> Array:
        """[batch, cells, cells, width], as it is stored. `restored` gives its values."""
        patches = self.patches(images)
        if self.bits == 8:
            return jnp.round(_STEPS * patches).astype(np.int8)
        return patches.astype(np.float16)

    def patches(self, images: Array) -> Array:
        """`encode` in float32: rounded alike, so that all paths agree, but with a full gradient."""
        pixels = visible(images, self.field_of_view)
        patches = self._patches(pixels)
        if self.mirror:
            patches = (patches + jnp.flip(self._patches(jnp.flip(pixels, 2)), 2)) / 2
        return _in_8_bits(patches) if self.bits == 8 else _in_16_bits(patches)

    def encode_crops(self, crops: Array) -> Array:
        """[batch, width], from [batch, crop_size, crop_size, 3]."""
        return jax.vmap(self.zoom.pool)(self._patches(crops.astype(jnp.float32)))

    def encode_crops_whole(self, crops: Array) -> Array:
        """[batch, cells, cells, width], where `encode_crops` keeps only what the heads read."""
        return self.crop_patches(crops).astype(jnp.float16)

    def crop_patches(self, crops: Array) -> Array:
        return _in_16_bits(self._patches(crops.astype(jnp.float32)))

    @nn.nowrap
    def crop(self, image: Any, region: Any, xp: ModuleType = jnp) -> Any:
        """What the zoom sees of a region of one image, in JAX or in NumPy."""
        return crop(image, region, self.crop_size, is_round=self.is_round, xp=xp)

    @property
    def width(self) -> int:
        return sum(self._widths)

    @property
    def attended_width(self) -> int:
        """The leading channels, which tell best where things are."""
        return sum(self._widths[: len(self.attention_layers)])

    @property
    def cells(self) -> int:
        return self.image_size // self._stride

    @property
    def crop_size(self) -> int:
        """Half of the image's side, in whole cells."""
        return -(-self.cells // 2) * self._stride

    @property
    def is_round(self) -> bool:
        return self.field_of_view == "circle"

    @property
    def in_view(self) -> np.ndarray:
        """[cells, cells]: each cell's share of the view. Stored weights assume a sum of 1."""
        shape = (self.cells, self.cells)
        inside = (circle(self.cells) if self.is_round else np.ones(shape)).astype(np.float32)
        return inside / inside.sum()

    @nn.nowrap
    def traits(self, mean: Any, spread: Any) -> dict[str, Any]:
        """What whole images are like. Early layers tell the scanner, and late ones the subject."""
        end = self.attended_width
        last = self._widths[len(self.attention_layers) - 1]
        return {
            "patches": mean,
            "texture": mean[..., : self._widths[0]],
            "subject": mean[..., end - last : end],
            "spread": spread[..., :end],
        }

    @property
    def _numbers(self) -> tuple[int, ...]:
        return self.attention_layers + self.context_layers

    @property
    def _widths(self) -> list[int]:
        return [self.backbone.widths[number - 1] for number in self._numbers]

    @property
    def _stride(self) -> int:
        return max(self.backbone.strides[number - 1] for number in self._numbers)

    def _patches(self, pixels: Array) -> Array:
        """The layers standardised, on the coarsest one's grid."""
        layers = self.backbone(pixels, depth=max(self._numbers))
        cells = pixels.shape[1] // self._stride
        chosen = [layers[number - 1].astype(jnp.float32) for number in self._numbers]
        chosen = [
            jax.image.resize(x, (x.shape[0], cells, cells, x.shape[3]), "linear") for x in chosen
        ]
        return jnp.concatenate([jax.nn.standardize(x, epsilon=1e-6) for x in chosen], axis=-1)


def restored(patches: Any) -> Any:
    """Stored features in float32, in NumPy or in JAX."""
    values = patches.astype(np.float32)
    return values / _STEPS if patches.dtype == np.int8 else values


def _in_8_bits(patches: Array) -> Array:
    return straight_through(patches, jnp.clip(jnp.round(_STEPS * patches), -127, 127) / _STEPS)


def _in_16_bits(patches: Array) -> Array:
    return straight_through(patches, patches.astype(jnp.float16).astype(jnp.float32))
