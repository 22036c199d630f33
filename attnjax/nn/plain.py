"""The papers' baseline: a classifier with no attention."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from attnjax.nn.classifier import Classifier, Outputs


class Plain(Classifier):
    """A backbone alone. It hands its last features to Grad-CAM, which can add an offset to them."""

    @nn.compact
    def __call__(self, images: Array, train: bool = False, offset: Array | None = None) -> Outputs:
        features = self.features(images, train)[-1]
        self.sow("intermediates", "features", features)
        if offset is not None:
            features += offset
        return Outputs({"main": self.classify(self.global_vector(features, train))}, {})

    @nn.nowrap
    def infer(self, variables: dict[str, Any], images: Array, aspect: Any) -> Outputs:
        """With Selvaraju et al.'s Grad-CAM for each predicted class, on the last convolution."""

        def top_logits(offset: Array | None) -> tuple[Array, tuple[dict[str, Array], Array]]:
            outputs: Any
            outputs, sown = self.apply(variables, images, offset=offset, mutable="intermediates")
            top = outputs.logits["main"].max(axis=1).sum()
            return top, (outputs.logits, sown["intermediates"]["features"][0])

        like = jax.eval_shape(top_logits, None)[1][1]
        gradient, (logits, features) = jax.grad(top_logits, has_aux=True)(jnp.zeros_like(like))
        weights = gradient.astype(jnp.float32).mean(axis=(1, 2), keepdims=True)
        evidence = (weights * features.astype(jnp.float32)).sum(axis=-1)
        return Outputs(logits, {"grad_cam": jax.nn.relu(evidence)})
