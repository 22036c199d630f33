"""TALA-Net (Xing et al.), and its rivals in the paper's Table I."""

import functools
from typing import Any

import flax.linen as nn
import jax
from jax import Array

from attnjax import ops
from attnjax.nn.backbones.densenet import AttentionAwareBranch
from attnjax.nn.checks import expect_choice, expect_features, expect_shape
from attnjax.nn.classifier import Classifier, Outputs
from attnjax.ops.sampling import amplify_on

_RIVALS = {"channel_mean": ops.channel_mean_attention, "channel_max": ops.channel_max_attention}


class ThirdOrderAttention(nn.Module):
    """Finds the lesion from how positions covary (TALA-Net, Eq. 1 to 3). It has no parameters.

        A = rescale(softmax(M) · mean_c(X))

    X holds the feature vector of each position, and M is the covariance between positions.
    The module maps [batch, h, w, channels] features to a [batch, h, w] map from 0 to 1.

    >>> from attnjax import nn
    >>> features = jax.numpy.array([[[[0.0, 1.0], [4.0, 0.0]]]])
    >>> print(nn.ThirdOrderAttention().apply({}, features).round(2))
    [[[0. 1.]]]
    """

    def __call__(self, features: Array) -> Array:
        expect_features(features)
        return jax.vmap(ops.third_order_attention)(features)


class Amplification(nn.Module):
    """Zooms a feature map in on where attention is high (TALA-Net, Eq. 4 to 8).

        amplified(x, y) = ((1 + A)·F)(u(x), v(y))

    The sampling positions u and v crowd where the attention A is high. The module has no
    parameters. It maps [batch, h, w, channels] features F and a [batch, H, W] map A, of any size,
    to features of the same shape as F.

    Attributes:
        zoom: "gaussian" is the paper's Eq. 6, and "inverse_cumulative" solves its Eq. 5 exactly.
            "saliency" and "none" are rivals from its Table I.
        sigma: The Gaussian's deviation, as a share of the side.
        floor: It is added to the attention, so that no part of the image is skipped.

    >>> from attnjax import nn
    >>> features, attention = jax.numpy.ones((2, 8, 8, 4)), jax.numpy.ones((2, 2, 2))
    >>> nn.Amplification().apply({}, features, attention).shape
    (2, 8, 8, 4)
    """

    zoom: str = "gaussian"
    sigma: float = 0.125
    floor: float = 0.05

    def __call__(self, features: Array, attention: Array) -> Array:
        expect_features(features)
        expect_shape("attention", attention, features.shape[0], "height", "width")
        exact = functools.partial(ops.inverse_cumulative_grid, floor=self.floor)
        zooms: dict[str, Any] = {
            "gaussian": functools.partial(ops.amplify, sigma=self.sigma, floor=self.floor),
            "inverse_cumulative": functools.partial(amplify_on, exact),
            "saliency": functools.partial(ops.saliency_sample, sigma=self.sigma, floor=self.floor),
            "none": lambda features, _: features,
        }
        expect_choice("zoom", self.zoom, zooms)
        return jax.vmap(zooms[self.zoom])(features, attention)


class TalaNet(Classifier):
    """The network of Xing et al.: a second branch reads the first one's features, zoomed in.

        A = ThirdOrderAttention(F₄),   aware = DenseNet(Amplification(Fₖ, A) for k = 1, 2, 3)

    F₁ to F₄ are the backbone's last four layers. The network maps [batch, height, width, 3]
    pixels, from 0 to 255, to `Outputs` with the branches "global" and "aware" and one map.
    Its prediction is the mean of the branches' probabilities. Pass `train=True` while it trains.

    Attributes:
        classes: The number of classes.
        backbone: The global branch, as in `GuidedAttention`. By default it is the paper's DenseNet.
        frozen: As in `GuidedAttention`.
        field_of_view: As in `GuidedAttention`.
        dtype: As in `GuidedAttention`.
        attention: "third_order", or a rival from the paper's Table I: "channel_mean",
            "channel_max" or "non_local".
        zoom: As in `Amplification`.
        sigma: As in `Amplification`.
        floor: As in `Amplification`.

    >>> from attnjax import nn
    >>> network, images = nn.TalaNet(classes=3), jax.numpy.zeros((2, 128, 128, 3))
    >>> outputs, _ = jax.eval_shape(network.init_with_output, jax.random.key(0), images)
    >>> outputs.logits["aware"].shape, outputs.attention["third_order"].shape
    ((2, 3), (2, 8, 8))
    """

    backbone: Any = "densenet"
    attention: str = "third_order"
    zoom: str = "gaussian"
    sigma: float = 0.125
    floor: float = 0.05

    @nn.compact
    def __call__(self, images: Array, train: bool = False) -> Outputs:
        *blocks, top = self.features(images, train)[-4:]
        blocks = blocks or [top]
        attention = self._attend(top)
        amplify = Amplification(self.zoom, self.sigma, self.floor)
        amplified = [amplify(block, attention) for block in blocks]
        if self.zoom != "none":
            self.sow("intermediates", "amplification", (blocks, amplified))
        zoomed = AttentionAwareBranch(name="aware")(amplified, train)
        logits = {
            "global": self.classify(top.mean(axis=(1, 2))),
            "aware": self.classify(zoomed.mean(axis=(1, 2)), "aware_classifier"),
        }
        return Outputs(logits, {self.attention: attention})

    @nn.nowrap
    def _attend(self, features: Array) -> Array:
        expect_choice("attention", self.attention, ("third_order", *_RIVALS, "non_local"))
        if self.attention == "third_order":
            return ThirdOrderAttention()(features)
        if self.attention in _RIVALS:
            return jax.vmap(_RIVALS[self.attention])(features)
        inward = (features.shape[-1], features.shape[-1] // 2)
        shapes = {"query": inward, "key": inward, "value": inward, "output": inward[::-1]}
        kernels = {
            name: self.param(f"non_local_{name}", nn.initializers.lecun_normal(), shape)
            for name, shape in shapes.items()
        }
        return jax.vmap(lambda one: ops.non_local_attention(one, **kernels))(features)
