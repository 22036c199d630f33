"""What the rest of attnjax knows about a backbone."""

import abc
from dataclasses import dataclass
from typing import ClassVar, Self

import flax.linen as nn
import numpy as np
from jax import Array

from attnjax.nn.pretrained import Tensors

IMAGENET_TERMS = "ImageNet's terms may bind these weights."


@dataclass(frozen=True, kw_only=True)
class Backbone(abc.ABC):
    """A family subclasses this in a file of its own. Its layers are counted from 1."""

    layer_name: ClassVar[str] = "stage"  # Names the maps, as in "stage3".
    layout: ClassVar[str] = "timm"  # The library whose weight files it reads.

    weights: str  # The default source, or "random" if none is published.
    licence: str
    widths: tuple[int, ...]  # Each layer's channels.
    strides: tuple[int, ...]  # Each layer's pixels per cell.
    patch: int = 1  # The image's side must be a multiple of it.
    frozen: int  # How many layers stay fixed by default, when pretrained.
    attention_layers: tuple[int, ...]
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)

    @property
    def depth(self) -> int:
        return len(self.widths)

    @abc.abstractmethod
    def network(self, depth: int, name: str | None = None) -> nn.Module:
        """Maps (standardised images, train) to the [batch, h, w, c] of its first `depth` layers."""

    def fitted_to(self, weights: str | None) -> Self:
        """The spec for these weights, where they describe their own network."""
        return self

    def read(self, tensors: Tensors, path: tuple[str, ...], shape: tuple[int, ...]) -> np.ndarray:
        """One variable of the network from published weights."""
        raise ValueError(f"{type(self).__name__} has no published weights.")

    def unexpected(self, tensors: Tensors) -> set[str]:
        """Names that give away the weights of a relative."""
        return set()

    def global_vector(self, features: Array, train: bool) -> Array:
        """[batch, c] from the last layer. Layers that it makes belong to the calling head."""
        return features.mean(axis=(1, 2))

    def is_query(self, channels: int) -> bool:
        """Whether the global vector meets a map this wide as it is, with no projection."""
        return False
