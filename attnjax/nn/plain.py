"""The papers' baseline: a classifier with no attention."""

import flax.linen as nn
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
