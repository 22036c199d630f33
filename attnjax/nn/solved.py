"""The network of `fast` and `best`: encode, locate, describe, and read with linear heads."""

import functools
from dataclasses import asdict
from typing import Any, NamedTuple, cast

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from attnjax.data.images.field_of_view import circle
from attnjax.nn import decoder, descriptors, zoom
from attnjax.nn.classifier import Outputs, visible
from attnjax.nn.descriptors import MEAN, Descriptors
from attnjax.nn.encoder import Encoder, restored
from attnjax.ops.arrays import mahalanobis, matmul

SITE_AXES = 16
# The vectors by which an exam is pooled. Each head has one that starts with `OVERALL`: the part of
# its logits that is averaged over the exam.
STRENGTH = "strength"
OVERALL = "overall/"
_UNSEEN = -8.0  # The outline's logit outside the field of view.


class Crops(NamedTuple):
    """The zoom in full, for a model that draws outlines on it too."""

    regions: Any  # [batch, axis, 2]
    images: Any  # [batch, crop_size, crop_size, 3]
    patches: Any  # float16 [batch, cells, cells, width]


class Features(NamedTuple):
    """All that the heads see of a batch."""

    patches: Any  # [batch, cells, cells, width], as they are stored
    images: Any  # [batch, size, size, 3]
    zoomed: Any = None  # [batch, width]
    crops: Crops | None = None  # In place of `zoomed`.


class Head(NamedTuple):
    """A linear regression on each descriptor, and two stacks of them: home, then away."""

    kernels: dict[str, Any]  # descriptor -> [n, class]
    biases: Any  # [descriptor, class]
    weights: Any  # [stack, descriptor]
    offsets: Any  # [stack, class]

    def logits(self, described: dict[str, Array], away: Array) -> Array:
        """[batch, class]. `away` is [batch]: 0 at the training site, and 1 far from it."""
        scores = jnp.stack([matmul(described[n], self.kernels[n]) for n in sorted(self.kernels)], 2)
        stacks = matmul(scores + self.biases.T[None], self.weights.T) + self.offsets.T[None]
        return stacks[..., 0] + away[:, None] * (stacks[..., 1] - stacks[..., 0])


class Solved(Encoder):
    """Its stages can run apart, so that the encoder's results can be stored."""

    descriptors: Descriptors
    classes: int
    targets: tuple[int, ...] = ()  # How many classes each further column has.
    findings: int = 0  # Each is a further question, with a locator of its own. They come first.
    outlines: bool = False  # Whether it has a decoder.
    zoom_outlines: bool = False  # Whether a second one reads the zoom.
    # Distances from the training site, in units of the one that 95% of its own images stay within.
    home: float = 0.9
    away: float = 1.4

    @property
    def widths(self) -> dict[str, int]:
        """Of each descriptor that the heads read, in alphabetical order."""
        return self.descriptors.widths(self.width)

    @property
    def class_counts(self) -> tuple[int, ...]:
        """Of each head."""
        return (self.classes, *[2] * self.findings, *self.targets)

    @property
    def zooms(self) -> bool:
        return "zoom" in self.descriptors.names

    def __call__(self, images: Array, aspect: Any = 1.0) -> Outputs:
        patches = self.patches(images)
        features = Features(patches, images)
        if not self.zooms:
            return self.read(features)
        aim = functools.partial(self.aim, self._fitted("locator"))
        regions = jax.vmap(aim, (0 if jnp.ndim(aspect) else None, 0))(aspect, patches)
        crops = jax.vmap(self.crop)(images, regions)
        if not self.zoom_outlines:
            return self.read(features._replace(zoomed=self.encode_crops(crops)))
        return self.read(features._replace(crops=Crops(regions, crops, self.crop_patches(crops))))

    @nn.nowrap
    def infer(self, variables: dict[str, Any], images: Array, aspect: Any) -> Outputs:
        return cast(Outputs, self.apply(variables, images, aspect))

    @nn.nowrap
    def constants(self) -> dict[str, Any]:
        parts = {"descriptors": asdict(self.descriptors), "zoom": asdict(self.zoom)}
        plain = "bits", "home", "away", "outlines", "zoom_outlines", "findings"
        return {"solved": parts | {name: getattr(self, name) for name in plain}}

    @nn.nowrap
    def aim(self, locator: Array, aspect: Array, patches: Array) -> Array:
        """For one image, the region to look at again."""
        located = descriptors.locate(restored(patches), self.in_view, locator)
        return self.zoom.aim(self.descriptors.heat(located.mean(axis=-1)), aspect)

    def read(self, features: Features) -> Outputs:
        in_view = self.in_view
        patches = restored(features.patches)
        described = jax.vmap(lambda each: descriptors.of_image(each, in_view))(patches)
        traits = self.traits(described["whole"], described["spread"])
        # This stays at zero, unless the model is adapted to a site without labels.
        shift = self._fitted("patches_bias")
        patches += shift[None, None, None]
        described["whole"] += shift[None]
        locator = self._fitted("locator")
        located = jax.vmap(lambda each: descriptors.locate(each, in_view, locator))(patches)
        described |= jax.vmap(lambda each: self.descriptors.of_layout(each, in_view))(patches)
        of_lesion = self.descriptors.of_lesion
        described |= jax.vmap(lambda each, at: of_lesion(each, in_view, at))(patches, located)
        if features.zoomed is not None:
            described["zoom"] = features.zoomed
        if features.crops:
            described["zoom"] = jax.vmap(self.zoom.pool)(features.crops.patches.astype(jnp.float32))
        described |= {name: described[name.removeprefix(MEAN)] for name in self.descriptors.names}

        away = self._away(traits["texture"])
        heads = {name: Head(**head) for name, head in sorted(self._fitted("heads").items())}
        main, *further = heads.values()
        vectors = dict(traits)
        if self.descriptors.pools_exams:
            vectors[STRENGTH] = jax.vmap(self.descriptors.strength)(located)[:, None]
            means = {name: each * name.startswith(MEAN) for name, each in described.items()}
            # The biases come along, which is as right in a mean as in a weighted one.
            vectors |= {OVERALL + name: head.logits(means, away) for name, head in heads.items()}
        targets = []
        if self.findings:
            evidence = jax.vmap(jax.vmap(self._evidence, (0, None)), (None, 1))
            maps = evidence(patches, self._fitted("finding_locators"))
            targets += [(further[k].logits(described, away), maps[k]) for k in range(self.findings)]
        for head in further[self.findings :]:
            logits = head.logits(described, away)
            kernels = matmul(jax.nn.softmax(logits), head.kernels["whole"].T)
            targets.append((logits, jax.vmap(self._evidence)(patches, kernels)))
        attended = jnp.concatenate([described[name] for name in ("contrast", "peak", "whole")], 1)
        attention = jax.vmap(self.descriptors.attention)(located)
        outline = None
        if self.outlines:
            decoded = self._decoded(features._replace(patches=patches))
            blend = functools.partial(self._with_map, self._fitted("decoder")["blend"])
            outline = jax.vmap(blend)(decoded, attention, away)
        return Outputs(
            logits={"main": main.logits(described, away)},
            attention={"locator": attention},
            vectors=vectors | {"attended": attended},
            targets=tuple(targets),
            outline=outline,
        )

    @nn.nowrap
    def unfitted(self) -> dict[str, Any]:
        """The variables that solving fills in, as zeros."""
        count = len(self.widths)
        zeros = functools.partial(np.zeros, dtype=np.float32)
        texture = self.traits(*zeros((2, self.width)))["texture"]

        def head(classes: int) -> dict[str, Any]:
            kernels = {name: zeros((n, classes)) for name, n in self.widths.items()}
            shapes = (count, classes), (2, count), (2, classes)
            return Head(kernels, *map(zeros, shapes))._asdict()

        return {
            "locator": zeros((self.attended_width, descriptors.QUARTERS)),
            "finding_locators": zeros((self.attended_width, self.findings)),
            "heads": {head_name(k): head(n) for k, n in enumerate(self.class_counts)},
            "site": {
                "centre": texture,
                "scale": zeros(1),
                "axes": zeros((len(texture), SITE_AXES)),
            },
            "patches_bias": zeros(self.width),
            "decoder": decoder.unfitted(self.width) | {"blend": zeros(2)},
            "zoom_decoder": decoder.unfitted(self.width),
        }

    def _away(self, texture: Array) -> Array:
        """It depends on the image alone, by its Mahalanobis distance from the training site."""
        site = self._fitted("site")
        with jax.default_matmul_precision("highest"):
            distance = mahalanobis(texture - site["centre"][None], site["scale"], site["axes"])
        return jnp.clip((distance - self.home) / (self.away - self.home), 0, 1)

    def _decoded(self, features: Features) -> Array:
        """[batch, side, side] logits. Within a small lesion's zoom, both decoders have a say."""
        draw = functools.partial(decoder.draw, self._fitted("decoder"), self.in_view)
        first = jax.vmap(draw)(features.patches, visible(features.images, self.field_of_view))
        if not (crops := features.crops):
            return first
        in_view = np.ones(crops.patches.shape[1:3], np.float32)
        draw = functools.partial(decoder.draw, self._fitted("zoom_decoder"), in_view / in_view.size)
        second = jax.vmap(draw)(crops.patches.astype(jnp.float32), crops.images.astype(jnp.float32))
        paste = functools.partial(zoom.pasted, side=first.shape[1])
        second, reach = jax.vmap(paste)(second, crops.regions)
        is_finer = crops.regions[..., 1].max(axis=1) <= self.zoom.finer_up_to
        return first + reach * is_finer.astype(jnp.float32)[:, None, None] * (second - first) / 2

    @nn.nowrap
    def _with_map(self, blend: Array, decoded: Array, heat: Array, away: Array) -> Array:
        """The decoder is sharper, and the map safer: at another site, and after few outlines."""
        level, scarcity = blend
        rough = decoder.from_map(heat, len(decoded), level)
        logits = decoded + jnp.maximum(away, scarcity) / 2 * (rough - decoded)
        return jnp.where(circle(len(logits)), logits, _UNSEEN) if self.is_round else logits

    @nn.nowrap
    def _evidence(self, patches: Array, kernel: Array) -> Array:
        """The cells that speak most for the predicted class."""
        located = descriptors.locate(patches, self.in_view, kernel[:, None])
        return self.descriptors.heat(located[..., 0])

    def _fitted(self, name: str) -> Any:
        if self.is_initializing():
            self.put_variable("params", name, jax.tree.map(jnp.asarray, self.unfitted()[name]))
        return self.get_variable("params", name)


def head_name(number: int) -> str:
    """The main class's head is number 0, and those of the further questions follow."""
    return f"{number:03}"
