"""The vision transformer of ViT, DINOv2, DINOv3, CLIP and SigLIP."""

import functools
import math
from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from attnjax.errors import InputError
from attnjax.nn.backbones import transformer
from attnjax.nn.backbones.base import Backbone, Loader
from attnjax.nn.backbones.vit_layouts import Checkpoint
from attnjax.nn.checks import expect_choice
from attnjax.nn.sources import Source


class VisionTransformer(Backbone):
    """A vision transformer (Dosovitskiy et al.). Its defaults are those of DINOv2-small.

        x ← x + γ₁·attention(norm(x)),   x ← x + γ₂·mlp(norm(x))

    It maps [batch, side, side, 3] pixels, from 0 to 255, to a list with each block's patch tokens,
    standardised, as [batch, side / patch, side / patch, width]. `backbone` reads these fields
    from a published model, so there is seldom a need to set them.

    Attributes:
        weights: Where `pretrained` finds them: a hub name, a folder or a file. Every backbone has
            this field and the next four.
        revision: The hub's commit. None stands for its main branch.
        mean: Of each channel, on a scale from 0 to 1. The module standardises pixels itself.
        std: The deviation of each channel, on the same scale.
        dtype: What its products are computed in. The weights stay in float32.
        blocks: The number of blocks.
        patch: A patch's side in pixels.
        width: A token's channels.
        heads: The number of attention heads.
        hidden: The channels inside the MLP.
        activation: "gelu", "gelu_tanh", "quick_gelu" or "silu".
        gated: Whether the MLP is activation(xG)·xU. With "silu" this is SwiGLU.
        epsilon: Of the layer norms.
        qkv_bias: Whether queries, keys and values have biases.
        layer_scale: Whether γ₁ and γ₂ are learned.
        class_token: Whether there is one.
        registers: The number of register tokens.
        pre_norm: Whether a norm comes before the first block, as in CLIP.
        rotary_base: The base of DINOv3's rotary embedding, or 0 for learned positions.
        antialias: Whether the publisher's library antialiases when it resizes the positions.

    >>> from attnjax import nn
    >>> network, images = nn.VisionTransformer(blocks=2), jnp.zeros((1, 224, 224, 3))
    >>> layers, _ = jax.eval_shape(network.init_with_output, jax.random.key(0), images)
    >>> [layer.shape for layer in layers]
    [(1, 16, 16, 384), (1, 16, 16, 384)]
    """

    weights: str = "facebook/dinov2-small"
    blocks: int = 12
    patch: int = 14
    width: int = 384
    heads: int = 6
    hidden: int = 1536
    activation: str = "gelu"
    gated: bool = False
    epsilon: float = 1e-6
    qkv_bias: bool = True
    layer_scale: bool = True
    class_token: bool = True
    registers: int = 0
    pre_norm: bool = False
    rotary_base: float = 0.0
    antialias: bool = False

    layer_name: ClassVar[str] = "block"
    licence: ClassVar[str] = (
        "The publisher's terms may bind the pretrained weights (for DINOv2, Apache 2.0)."
    )

    @property
    def widths(self) -> tuple[int, ...]:
        return (self.width,) * self.blocks

    @property
    def strides(self) -> tuple[int, ...]:
        return (self.patch,) * self.blocks

    @property
    def attention_layers(self) -> tuple[int, ...]:
        """Blocks 8 and 10 of 12: later ones serve the pretraining task, and point less well."""
        return tuple(sorted({math.ceil(self.blocks * 2 / 3), math.ceil(self.blocks * 5 / 6)}))

    @property
    def frozen(self) -> int:
        return self.blocks

    @property
    def side_multiple(self) -> int:
        return self.patch

    @nn.nowrap
    def layers(self, x: Array, train: bool, depth: int) -> list[Array]:
        batch = x.shape[0]
        side = x.shape[1] // self.patch
        if x.shape[1:3] != (side * self.patch,) * 2:
            raise InputError(
                f"Expected square images whose side is a multiple of {self.patch}, got "
                f"{x.shape[1]} × {x.shape[2]}."
            )
        expect_choice("activation", self.activation, transformer.ACTIVATIONS)
        x = self._embed(x.reshape(batch, side, self.patch, side, -1).swapaxes(2, 3))
        leading = x.shape[1] - side * side
        angles = None
        if self.rotary_base:
            channels = self.width // self.heads
            angles = transformer.rotary_angles(side, leading, channels, self.rotary_base)
        options = (self.heads, self.hidden, self.activation, self.gated, self.epsilon)
        block = functools.partial(
            transformer.Block, *options, self.qkv_bias, self.layer_scale, self.dtype
        )
        maps = []
        for number in range(1, min(depth, self.blocks) + 1):
            x = block(name=f"block{number}")(x, angles)
            # The stream's scale grows with depth, and one learning rate must suit every block.
            standardised = jax.nn.standardize(x[:, leading:], epsilon=1e-6)
            maps.append(standardised.reshape(batch, side, side, self.width).astype(self.dtype))
        return maps

    @nn.nowrap
    def loader(self) -> Loader:
        checkpoint = Checkpoint(Source(self.weights, self.revision))
        checkpoint.expect({name: getattr(self, name) for name in checkpoint.fields})
        return lambda path, shape: checkpoint.variable(path, shape, antialias=self.antialias)

    @nn.nowrap
    def _embed(self, patches: Array) -> Array:
        batch, side = patches.shape[:2]
        project = transformer.Linear(self.width, self.dtype, name="patches")
        x = project(patches.reshape(batch, side * side, -1))
        if not self.rotary_base:
            x += self._positions(side)
        for name, count in (("registers", self.registers), ("class_token", int(self.class_token))):
            if count:
                tokens = jnp.broadcast_to(self._tokens(name, count), (batch, count, self.width))
                x = jnp.concatenate([tokens, x], axis=1)
        return transformer.Norm(self.epsilon, name="norm")(x) if self.pre_norm else x

    @nn.nowrap
    def _positions(self, side: int) -> Array:
        """They are stored for the first size that the network saw, and averaged for another."""
        if not self.has_variable("params", "positions"):
            return self._tokens("positions", side * side)
        stored: Array = self.get_variable("params", "positions")
        old = math.isqrt(len(stored))
        if old == side:
            return stored[None]
        shares = np.eye(old, dtype=np.float32).repeat(side, 0).reshape(side, old, old).mean(axis=1)
        return jnp.matmul(np.kron(shares, shares), stored, precision="highest")[None]

    @nn.nowrap
    def _tokens(self, name: str, count: int) -> Array:
        return self.param(name, nn.initializers.normal(0.02), (count, self.width))[None]
