"""TALA-Net (Xing et al.), and its rivals in the paper's Table I."""

import functools
from collections.abc import Callable

import flax.linen as nn
import jax
from jax import Array

from attnjax import ops
from attnjax.config.settings import Architecture
from attnjax.nn.backbones.densenet import AttentionAwareBranch
from attnjax.nn.heads.network import Network, Outputs
from attnjax.ops.sampling import amplify_on


class Tala(Network):
    """Xing et al.: a second branch reads the first one's features, zoomed by its attention."""

    @nn.compact
    def __call__(self, images: Array, train: bool = False) -> Outputs:
        *blocks, top = self.layers(images, train)
        attention = self._attend(top)
        amplified = [jax.vmap(zoom(self.architecture))(block, attention) for block in blocks]
        if self.architecture.zoom != "none":
            self.sow("intermediates", "amplification", (blocks, amplified))
        zoomed = AttentionAwareBranch(name="aware")(amplified, train)
        logits = {
            "global": self.classify(self.spec.global_vector(top, train)),
            "aware": self.classify(self.spec.global_vector(zoomed, train), "aware_classifier"),
        }
        return Outputs(logits, {self.architecture.attention: attention})

    @nn.nowrap
    def _attend(self, features: Array) -> Array:
        if self.architecture.attention != "non_local":
            return jax.vmap(getattr(ops, f"{self.architecture.attention}_attention"))(features)
        inward = (features.shape[-1], features.shape[-1] // 2)
        shapes = {"query": inward, "key": inward, "value": inward, "output": inward[::-1]}
        kernels = {
            name: self.param(f"non_local_{name}", nn.initializers.lecun_normal(), shape)
            for name, shape in shapes.items()
        }
        return jax.vmap(lambda one: ops.non_local_attention(one, **kernels))(features)


def zoom(architecture: Architecture) -> Callable[[Array, Array], Array]:
    """The function of one example's features and attention that `architecture.zoom` names."""
    if architecture.zoom == "none":
        return lambda features, attention: features
    if architecture.zoom == "inverse_cumulative":
        grid = functools.partial(ops.inverse_cumulative_grid, floor=architecture.floor)
        return functools.partial(amplify_on, grid)
    sample = ops.saliency_sample if architecture.zoom == "saliency" else ops.amplify
    return functools.partial(sample, sigma=architecture.sigma, floor=architecture.floor)
