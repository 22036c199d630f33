"""What all networks share: pixels in, a backbone's layers between, and `Outputs` out."""

import re
from typing import Any, NamedTuple, cast

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from attnjax.data.images.field_of_view import circle
from attnjax.nn import backbones
from attnjax.nn.backbones.base import Backbone, call
from attnjax.nn.checks import expect_choice, expect_features, expect_images, expect_shape
from attnjax.nn.layers import dense


class Outputs(NamedTuple):
    """What a network returns for a batch, and what `losses` reads.

    Attributes:
        logits: [batch, classes] for each branch, by its name.
        attention: [batch, h, w] for each attention map, by its name.
        vectors: Only `fast` and `best` have this and the next two: [batch, n] descriptions of each
            image, by name, from which a model doubts and adapts.
        targets: The logits and the map of each further column that it predicts.
        outline: [batch, side, side] logits of the lesion.

    >>> from attnjax import nn
    >>> nn.Outputs(logits={"main": jnp.zeros((2, 3))}, attention={}).logits["main"].shape
    (2, 3)
    """

    logits: dict[str, Array]
    attention: dict[str, Array]
    vectors: dict[str, Array] | None = None
    targets: tuple[tuple[Array, Array], ...] = ()
    outline: Array | None = None


class Network(nn.Module):
    """Whatever a model can hold."""

    @nn.nowrap
    def infer(self, variables: dict[str, Any], images: Array, aspect: Any) -> Outputs:
        """The outputs for prediction, which have at least one map.

        `aspect` is the originals' width over their height, for a network that cuts squares.
        """
        return cast(Outputs, self.apply(variables, images))

    @nn.nowrap
    def constants(self) -> dict[str, Any]:
        """What a stored model must say of it besides its config, as entries of model.json."""
        return {}


class Classifier(Network):
    """The fields and the steps that the papers' networks share."""

    classes: int
    backbone: Any = "resnet18"  # A module, or a name for `backbones.backbone`.
    frozen: int = 0
    field_of_view: str = "full"
    dtype: DTypeLike | None = None

    def __post_init__(self) -> None:
        expect_choice("field_of_view", self.field_of_view, ("full", "circle"))
        if not isinstance(self.backbone, nn.Module):
            self.backbone = backbones.backbone(self.backbone)
        if isinstance(self.backbone, Backbone) and self.dtype not in (None, self.backbone.dtype):
            self.backbone = self.backbone.clone(dtype=self.dtype)
        super().__post_init__()

    @nn.nowrap
    def is_frozen(self, path: tuple[str, ...]) -> bool:
        """Whether the parameter at this path lies in the backbone's first `frozen` layers."""
        if path[0] != "backbone" or not self.frozen:
            return False
        number = re.search(r"\d+", path[1]) if isinstance(self.backbone, Backbone) else None
        return number is None or int(number[0]) <= self.frozen

    @nn.nowrap
    def features(self, images: Array, train: bool, depth: int | None = None) -> list[Array]:
        """The output of each of the backbone's layers. Those past `depth` may be left out."""
        pixels = visible(images, self.field_of_view)
        if isinstance(self.backbone, Backbone):
            return self.backbone(pixels, train, depth)
        found = call(self.backbone, pixels, train)
        layers = list(found) if isinstance(found, list | tuple) else [found]
        for layer in layers:
            expect_features(layer)
        return layers

    @nn.nowrap
    def global_vector(self, features: Array, train: bool) -> Array:
        if isinstance(self.backbone, Backbone):
            return self.backbone.global_vector(features, train)
        return features.mean(axis=(1, 2))

    @nn.nowrap
    def classify(self, vector: Array, name: str = "classifier") -> Array:
        return dense(vector.astype(jnp.float32), self.classes, name)


def visible(images: Array, field_of_view: str) -> Array:
    """The images in float32, and black outside the field of view."""
    expect_images(images)
    pixels = jnp.asarray(images, jnp.float32)
    if field_of_view == "circle":
        side = pixels.shape[1]
        expect_shape("images with a circular field of view", pixels, "batch", side, side, 3)
        pixels *= circle(side).astype(np.float32)[None, :, :, None]
    return pixels
