"""The three heads. Each takes RGB values from 0 to 255 and returns `Outputs`."""

import functools
import re
from collections.abc import Callable
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from attnjax import ops
from attnjax.config import ModelConfig
from attnjax.field_of_view import circle
from attnjax.models.backbones import VGG19, ResNet
from attnjax.models.convolution import max_pool
from attnjax.models.densenet import AttentionAwareBranch, DenseNet
from attnjax.models.dinov2 import DinoV2
from attnjax.models.layers import BatchNorm, dense
from attnjax.ops.sampling import amplify_on
from attnjax.ops.soft import smooth

MEAN = (0.485, 0.456, 0.406)
STD = (0.229, 0.224, 0.225)

_BACKBONES: dict[str, Callable[..., nn.Module]] = {
    "vgg19": VGG19,
    "resnet18": functools.partial(ResNet, (2, 2, 2, 2), False),
    "resnet50": functools.partial(ResNet, (3, 4, 6, 3), True),
    "densenet": DenseNet,
    "dinov2_small": DinoV2,
}
_LAYER_NAMES = {"vgg19": "conv", "dinov2_small": "block"}


class Outputs(NamedTuple):
    logits: dict[str, Array]  # branch -> [batch, class]
    attention: dict[str, Array]  # map -> [batch, h, w]


class Network(nn.Module):
    """What the heads share: preprocessing, the backbone and its global vector."""

    config: ModelConfig
    classes: int
    field_of_view: str = "full"

    def is_frozen(self, path: tuple[str, ...]) -> bool:
        """Whether the parameter at this path lies in the first `config.frozen` layers."""
        if path[0] != "backbone" or not self.config.frozen:
            return False
        number = re.search(r"\d+", path[1])
        return number is None or int(number[0]) <= self.config.frozen

    @nn.nowrap
    def _backbone(self, images: Array, train: bool, **options: int) -> list[Array]:
        x = images.astype(jnp.float32)
        if self.field_of_view == "circle":
            x *= circle(x.shape[1]).astype(np.float32)[None, :, :, None]
        mean, std = (255 * np.array([[[values]]], np.float32) for values in (MEAN, STD))
        x = ((x - mean) / std).astype(self.config.dtype)
        return _BACKBONES[self.config.backbone](name="backbone", **options)(x, train)

    @nn.nowrap
    def _global_vector(self, features: Array, train: bool) -> Array:
        if self.config.backbone != "vgg19":
            return features.mean(axis=(1, 2))
        x = max_pool(features).reshape(features.shape[0], -1)
        for number in (1, 2):
            x = BatchNorm(name=f"dense{number}_norm")(dense(x, 512, f"dense{number}"), train)
            x = nn.Dropout(0.5, deterministic=not train)(nn.relu(x))
        return x

    @nn.nowrap
    def _classify(self, vector: Array, name: str = "classifier") -> Array:
        return dense(vector.astype(jnp.float32), self.classes, name)


class Plain(Network):
    """A backbone alone. It hands its last features to Grad-CAM, and can start again from them."""

    @nn.compact
    def __call__(self, images: Array, train: bool = False, offset: Array | None = None) -> Outputs:
        features = self._backbone(images, train)[-1]
        self.sow("intermediates", "features", features)
        if offset is not None:
            features += offset
        return Outputs({"main": self._classify(self._global_vector(features, train))}, {})


class SoftAttention(Network):
    """Welikala et al.: the classifier sees only what attention pools from a few layers."""

    @nn.compact
    def __call__(self, images: Array, train: bool = False) -> Outputs:
        numbers = self.config.attention_layers or ()
        if self.config.compatibility == "linear":
            # The softmax cancels g, so neither it nor the layers that only feed it are built.
            layers, query = self._backbone(images, train, depth=max(numbers)), None
        else:
            layers = self._backbone(images, train)
            query = self._global_vector(layers[-1], train)
        pooled, maps = [], {}
        for number in numbers:
            name = f"{_LAYER_NAMES.get(self.config.backbone, 'stage')}{number}"
            features = layers[number - 1]
            scores = self._scores(features, query, name)
            if self.config.smooth_scores:
                scores = jax.vmap(smooth)(scores)
            vector, maps[name] = jax.vmap(ops.soft_attention)(features, scores)
            if self.config.centring:  # What a whole image shares often tells only its source.
                vector -= self.config.centring * features.mean(axis=(1, 2), dtype=jnp.float32)
            pooled.append(vector)
        return Outputs({"main": self._classify(jnp.concatenate(pooled, axis=-1))}, maps)

    @nn.nowrap
    def _scores(self, features: Array, query: Array | None, name: str) -> Array:
        channels = features.shape[-1]
        if query is not None and (self.config.backbone != "vgg19" or channels != query.shape[-1]):
            query = dense(query, channels, f"{name}_query")
        if query is not None and self.config.compatibility == "dot":
            return jax.vmap(ops.dot_scores)(features, query)
        weights = self.param(f"{name}_score", nn.initializers.normal(0.01), (channels,))
        weights = weights.astype(features.dtype)
        if query is None:
            return jax.vmap(ops.linear_scores, (0, None))(features, weights)
        return jax.vmap(ops.tanh_scores, (0, 0, None))(features, query, weights)


class Tala(Network):
    """Xing et al.: a second branch reads the first one's features, zoomed by its attention."""

    @nn.compact
    def __call__(self, images: Array, train: bool = False) -> Outputs:
        *blocks, top = self._backbone(images, train)
        attention = self._attend(top)
        amplified = [jax.vmap(zoom(self.config))(block, attention) for block in blocks]
        self.sow("intermediates", "amplification", (blocks, amplified))
        zoomed = AttentionAwareBranch(name="aware")(amplified, train)
        logits = {
            "global": self._classify(self._global_vector(top, train)),
            "aware": self._classify(self._global_vector(zoomed, train), "aware_classifier"),
        }
        return Outputs(logits, {self.config.attention: attention})

    @nn.nowrap
    def _attend(self, features: Array) -> Array:
        if self.config.attention != "non_local":
            return jax.vmap(getattr(ops, f"{self.config.attention}_attention"))(features)
        inward = (features.shape[-1], features.shape[-1] // 2)
        shapes = {"query": inward, "key": inward, "value": inward, "output": inward[::-1]}
        kernels = {
            name: self.param(f"non_local_{name}", nn.initializers.lecun_normal(), shape)
            for name, shape in shapes.items()
        }
        return jax.vmap(lambda one: ops.non_local_attention(one, **kernels))(features)


def zoom(config: ModelConfig) -> Callable[[Array, Array], Array]:
    """The function of one example's features and attention that `config.zoom` names."""
    if config.zoom == "none":
        return lambda features, attention: features
    if config.zoom == "inverse_cumulative":
        grid = functools.partial(ops.inverse_cumulative_grid, floor=config.floor)
        return functools.partial(amplify_on, grid)
    sample = ops.saliency_sample if config.zoom == "saliency" else ops.amplify
    return functools.partial(sample, sigma=config.sigma, floor=config.floor)


def build(config: ModelConfig, classes: int, field_of_view: str = "full") -> Network:
    head = {"plain": Plain, "attention": SoftAttention, "tala": Tala}[config.head]
    return head(config, classes, field_of_view)
