"""What all of attnjax's backbones share."""

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from attnjax.errors import InputError
from attnjax.nn.checks import expect_images

IMAGENET_TERMS = "ImageNet's terms may bind these weights."
# From a variable's path and shape to its published value.
Loader = Callable[[tuple[str, ...], tuple[int, ...]], np.ndarray]


class Backbone(nn.Module):
    """A family subclasses this in a file of its own. Its layers are counted from 1."""

    weights: str = "random"  # A name on the Hugging Face hub, a folder or a safetensors file.
    revision: str | None = None  # The hub's commit. None stands for its main branch.
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)
    dtype: DTypeLike = "float32"

    layer_name: ClassVar[str] = "stage"  # Names the maps, as in "stage3".
    licence: ClassVar[str] = ""

    if TYPE_CHECKING:  # Each family has these, as a field or as a property.

        @property
        def widths(self) -> tuple[int, ...]: ...  # Each layer's channels.
        @property
        def strides(self) -> tuple[int, ...]: ...  # Each layer's pixels per cell.
        @property
        def attention_layers(self) -> tuple[int, ...]: ...  # Those that point best.
        @property
        def frozen(self) -> int: ...  # How many a recipe keeps fixed, when they are pretrained.

    @property
    def depth(self) -> int:
        return len(self.widths)

    @property
    def side_multiple(self) -> int:
        """An image's side must be a multiple of this."""
        return 1

    @nn.compact
    def __call__(self, images: Array, train: bool = False, depth: int | None = None) -> list[Array]:
        """The [batch, h, w, channels] output of each layer, or of only the first `depth`."""
        expect_images(images)
        wide = jnp.promote_types(self.dtype, jnp.float32)
        mean, std = (255 * np.array([[[v]]], wide) for v in (self.mean, self.std))
        standardised = ((jnp.asarray(images, wide) - mean) / std).astype(self.dtype)
        return self.layers(standardised, train, depth or self.depth)

    @nn.nowrap
    def layers(self, x: Array, train: bool, depth: int) -> list[Array]:
        raise NotImplementedError

    @nn.nowrap
    def loader(self) -> Loader:
        raise InputError(f"{type(self).__name__} has no published weights.")

    @nn.nowrap
    def global_vector(self, features: Array, train: bool) -> Array:
        """[batch, c] from the last layer. Any layers that this makes belong to the caller."""
        return features.mean(axis=(1, 2))

    @nn.nowrap
    def is_query(self, channels: int) -> bool:
        """Whether the global vector meets a map this wide as it is, with no projection."""
        return False


def call(module: nn.Module, images: Array, train: bool) -> Any:
    """A user's module is told whether it trains only if it asks."""
    asks = "train" in inspect.signature(module.__call__).parameters  # type: ignore[operator]
    return module(images, train=train) if asks else module(images)
