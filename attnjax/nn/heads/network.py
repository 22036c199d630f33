"""What every head is: a backbone's features in, `Outputs` out."""

import re
from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array

from attnjax.config.settings import Architecture
from attnjax.data.images.field_of_view import circle
from attnjax.nn.backbones.spec import Backbone
from attnjax.nn.layers import dense


class Outputs(NamedTuple):
    logits: dict[str, Array]  # branch -> [batch, class]
    attention: dict[str, Array]  # map -> [batch, h, w]
    vectors: dict[str, Array] | None = None  # name -> [batch, n]: for doubting, and for adapting
    targets: tuple[tuple[Array, Array], ...] = ()  # Each further column's logits and attention.


class Network(nn.Module):
    """A head subclasses this. It is called on RGB values from 0 to 255, and returns `Outputs`."""

    architecture: Architecture
    spec: Backbone
    classes: int

    def is_frozen(self, path: tuple[str, ...]) -> bool:
        """Whether the parameter at this path lies in the first `architecture.frozen` layers."""
        if path[0] != "backbone" or not self.architecture.frozen:
            return False
        number = re.search(r"\d+", path[1])
        return number is None or int(number[0]) <= self.architecture.frozen

    @nn.nowrap
    def layers(self, images: Array, train: bool, depth: int | None = None) -> list[Array]:
        """The output of each of the backbone's layers, or of the first `depth`."""
        backbone = self.spec.network(depth or self.spec.depth, name="backbone")
        return backbone(self.standardised(self.visible(images)), train)

    @nn.nowrap
    def visible(self, images: Array) -> Array:
        """In float32, and black outside the field of view."""
        x = images.astype(jnp.float32)
        if self.architecture.field_of_view == "circle":
            x *= circle(x.shape[1]).astype(np.float32)[None, :, :, None]
        return x

    @nn.nowrap
    def standardised(self, x: Array) -> Array:
        mean, std = (255 * np.array([[[v]]], np.float32) for v in (self.spec.mean, self.spec.std))
        return ((x - mean) / std).astype(self.architecture.dtype)

    @nn.nowrap
    def classify(self, vector: Array, name: str = "classifier") -> Array:
        return dense(vector.astype(jnp.float32), self.classes, name)
