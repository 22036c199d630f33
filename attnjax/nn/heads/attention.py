"""Trainable soft attention (Welikala et al.)."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from attnjax import ops
from attnjax.nn.heads.network import Network, Outputs
from attnjax.nn.layers import dense
from attnjax.ops.soft import smooth


class SoftAttention(Network):
    """Welikala et al.: the classifier sees only what attention pools from a few layers."""

    @nn.compact
    def __call__(self, images: Array, train: bool = False) -> Outputs:
        numbers = self.architecture.attention_layers
        if self.architecture.compatibility == "linear":
            # The softmax cancels g, so neither it nor the layers that only feed it are built.
            layers, query = self.layers(images, train, depth=max(numbers)), None
        else:
            layers = self.layers(images, train)
            query = self.spec.global_vector(layers[-1], train)
        pooled, maps = [], {}
        for number in numbers:
            name = f"{self.spec.layer_name}{number}"
            features = layers[number - 1]
            scores = self._scores(features, query, name)
            if self.architecture.smooth_scores:
                scores = jax.vmap(smooth)(scores)
            vector, maps[name] = jax.vmap(ops.soft_attention)(features, scores)
            if self.architecture.centring:  # What a whole image shares often tells only its source.
                vector -= self.architecture.centring * features.mean(axis=(1, 2), dtype=jnp.float32)
            pooled.append(vector)
        return Outputs({"main": self.classify(jnp.concatenate(pooled, axis=-1))}, maps)

    @nn.nowrap
    def _scores(self, features: Array, query: Array | None, name: str) -> Array:
        channels = features.shape[-1]
        if query is not None and not self.spec.is_query(channels):
            query = dense(query, channels, f"{name}_query")
        if query is not None and self.architecture.compatibility == "dot":
            return jax.vmap(ops.dot_scores)(features, query)
        weights = self.param(f"{name}_score", nn.initializers.normal(0.01), (channels,))
        weights = weights.astype(features.dtype)
        if query is None:
            return jax.vmap(ops.linear_scores, (0, None))(features, weights)
        return jax.vmap(ops.tanh_scores, (0, 0, None))(features, query, weights)
