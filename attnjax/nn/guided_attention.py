"""Clinically guided soft attention (Welikala et al.)."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from attnjax import ops
from attnjax.errors import InputError
from attnjax.nn.backbones.base import Backbone
from attnjax.nn.checks import expect_choice, expect_features, expect_shape
from attnjax.nn.classifier import Classifier, Outputs
from attnjax.nn.layers import dense
from attnjax.ops.soft import smooth


class SoftAttention(nn.Module):
    """Pools a feature map by learned attention (Welikala et al., Eq. 1 to 3).

        aᵢ = softmax(cᵢ),   pooled = Σ aᵢ·lᵢ

    Here lᵢ is the feature vector at position i, and cᵢ is its compatibility with a query g.
    The module maps [batch, h, w, channels] features, and a [batch, channels] query where one is
    needed, to the pooled [batch, channels] and the attention [batch, h, w], which sums to 1.

    Attributes:
        compatibility: "linear" is the paper's w·(lᵢ + g). The softmax cancels g, so it needs no
            query. "tanh" is w·tanh(lᵢ + g), and "dot" is lᵢ·g.
        smooth_scores: Whether to blur the scores, so that one stray position cannot win.
        weights_name: The name of the parameter w.

    >>> from attnjax import nn
    >>> features = jnp.ones((2, 5, 7, 8))
    >>> (pooled, attention), _ = nn.SoftAttention().init_with_output(jax.random.key(0), features)
    >>> pooled.shape, attention.shape
    ((2, 8), (2, 5, 7))
    """

    compatibility: str = "linear"
    smooth_scores: bool = False
    weights_name: str = "score"

    @nn.compact
    def __call__(self, features: Array, query: Array | None = None) -> tuple[Array, Array]:
        expect_features(features)
        expect_choice("compatibility", self.compatibility, ("linear", "tanh", "dot"))
        scores = self._scores(features, query)
        if self.smooth_scores:
            scores = jax.vmap(smooth)(scores)
        return jax.vmap(ops.soft_attention)(features, scores)

    @nn.nowrap
    def _scores(self, features: Array, query: Array | None) -> Array:
        def weights() -> Array:
            # The map starts near flat, so that every position gets a gradient.
            drawn = self.param(self.weights_name, nn.initializers.normal(0.01), features.shape[-1:])
            return drawn.astype(features.dtype)

        if self.compatibility == "linear":
            return jax.vmap(ops.linear_scores, (0, None))(features, weights())
        expect_shape("a query", query, features.shape[0], features.shape[-1])
        assert query is not None
        if self.compatibility == "dot":
            return jax.vmap(ops.dot_scores)(features, query)
        return jax.vmap(ops.tanh_scores, (0, 0, None))(features, query, weights())


class GuidedAttention(Classifier):
    """The network of Welikala et al.: it classifies only what attention pools from a few layers.

        logits = W·[pooled₁, …, pooledₙ] + b

    Each layer is pooled by a `SoftAttention`, and `losses` draws the maps toward the lesions.
    The network maps [batch, height, width, 3] pixels, from 0 to 255, to `Outputs` with the branch
    "main" and one map for each attended layer. Pass `train=True` while it trains.

    Attributes:
        classes: The number of classes.
        backbone: A name for `backbone`, or any module that maps pixels from 0 to 255 to one
            [batch, h, w, channels] array or a list of them. It gets `train` if it takes that.
        frozen: How many of the backbone's layers `initial_state` keeps fixed. With a module of
            your own, any number above 0 freezes all of it.
        field_of_view: "circle" hides all but the circle that a capsule's camera sees.
        dtype: What a built-in backbone computes in. The weights stay in float32.
        layers: The layers to attend to, counted from 1. By default they are those that suit a
            built-in backbone, and the last two of a module of your own.
        compatibility: As in `SoftAttention`. The query comes from the last layer.
        smooth_scores: As in `SoftAttention`.
        centring: The share of a layer's mean to take from its pooled vector. What a whole image
            shares often tells only which scanner took it.

    >>> from attnjax import nn
    >>> network, images = nn.GuidedAttention(classes=3), jnp.zeros((2, 224, 224, 3))
    >>> outputs, _ = jax.eval_shape(network.init_with_output, jax.random.key(0), images)
    >>> {name: attention.shape for name, attention in outputs.attention.items()}
    {'stage3': (2, 14, 14), 'stage4': (2, 7, 7)}
    """

    layers: tuple[int, ...] | None = None
    compatibility: str = "linear"
    smooth_scores: bool = False
    centring: float = 0.0

    @nn.compact
    def __call__(self, images: Array, train: bool = False) -> Outputs:
        known = self.backbone if isinstance(self.backbone, Backbone) else None
        numbers = self.layers or (known.attention_layers if known else ())
        # With no query, the layers that would only feed it are not built.
        has_query = self.compatibility != "linear"
        layers = self.features(images, train, None if has_query else max(numbers, default=None))
        numbers = numbers or tuple(range(1, len(layers) + 1))[-2:]
        if not all(1 <= number <= len(layers) for number in numbers):
            raise InputError(f"Expected layers from 1 to {len(layers)}, got {numbers}.")
        overall = self.global_vector(layers[-1], train) if has_query else None

        pooled = []
        maps = {}
        for number in numbers:
            name = f"{known.layer_name if known else 'layer'}{number}"
            features = layers[number - 1]
            query = overall
            channels = features.shape[-1]
            if query is not None and not (known and known.is_query(channels)):
                query = dense(query, channels, f"{name}_query")
            attend = SoftAttention(self.compatibility, self.smooth_scores, f"{name}_score")
            nn.share_scope(self, attend)
            vector, maps[name] = attend(features, query)
            if self.centring:
                vector -= self.centring * features.mean(axis=(1, 2), dtype=jnp.float32)
            pooled.append(vector)
        return Outputs({"main": self.classify(jnp.concatenate(pooled, axis=-1))}, maps)
