"""The papers' baseline: a classifier with no attention."""

import flax.linen as nn
from jax import Array

from attnjax.nn.heads.network import Network, Outputs


class Plain(Network):
    """A backbone alone. It hands its last features to Grad-CAM, and can start again from them."""

    @nn.compact
    def __call__(self, images: Array, train: bool = False, offset: Array | None = None) -> Outputs:
        features = self.layers(images, train)[-1]
        self.sow("intermediates", "features", features)
        if offset is not None:
            features += offset
        return Outputs({"main": self.classify(self.spec.global_vector(features, train))}, {})
