"""The network of `fast` and `best`: encode, locate, describe, and read with linear heads."""

import functools
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from attnjax.data.images.field_of_view import circle
from attnjax.nn import decoder, descriptors, zoom
from attnjax.nn.classifier import visible
from attnjax.nn.encoder import Encoder
from attnjax.ops.arrays import matmul

SITE_AXES = 16
# Distances from the training site, in units of the one that 95% of its own images stay within.
_HOME, _AWAY = 0.9, 1.4
_UNSEEN = -8.0  # The outline's logit outside the field of view.


class Features(NamedTuple):
    """All that the heads see of a batch."""

    patches: Array  # float16 [batch, cells, cells, width]
    images: Array  # [batch, size, size, 3]
    zoomed: Array | None = None  # [batch, width]


class Reading(NamedTuple):
    """`Outputs`, with what only a solved model tells of a batch."""

    logits: dict[str, Array]
    attention: dict[str, Array]
    vectors: dict[str, Array]  # name -> [batch, n]: for doubting, and for adapting
    targets: tuple[tuple[Array, Array], ...]  # Each further column's logits and attention.
    outline: Array | None = None  # [batch, side, side] logits, if a decoder was fitted.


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

    classes: int
    targets: tuple[int, ...] = ()  # How many classes each further column has.
    outlines: bool = False  # Whether it has a decoder.

    @property
    def widths(self) -> dict[str, int]:
        """Of each descriptor that the heads read, in alphabetical order."""
        names = (n for member in self.architecture.members for n in descriptors.OF_MEMBER[member])
        return {
            name: descriptors.SALIENCE_WIDTH if name == "salience" else self.width
            for name in sorted(names)
        }

    @property
    def zooms(self) -> bool:
        return "zoom" in self.architecture.members

    def __call__(self, images: Array, aspect: Any = 1.0) -> Reading:
        """`aspect` is the originals' width over their height, by which the zoom cuts a square."""
        patches, zoomed = self.patches(images), None
        if self.zooms:
            aim = functools.partial(self.aim, self._fitted("locator"))
            regions = jax.vmap(aim, (0 if jnp.ndim(aspect) else None, 0))(aspect, patches)
            crop = functools.partial(zoom.crop, size=self.crop_size, is_round=self.is_round)
            zoomed = self.encode_crops(jax.vmap(crop)(images, regions))
        return self.read(Features(patches, images, zoomed))

    @nn.nowrap
    def aim(self, locator: Array, aspect: Array, patches: Array) -> Array:
        """For one image, the region to look at again."""
        located = descriptors.locate(patches.astype(jnp.float32), self.in_view, locator)
        return zoom.aim(descriptors.heat(located.mean(axis=-1)), aspect)

    def read(self, features: Features) -> Reading:
        patches, in_view = features.patches.astype(jnp.float32), self.in_view
        described = jax.vmap(lambda each: descriptors.of_image(each, in_view))(patches)
        traits = self.traits(described["whole"], described["spread"])
        # This stays at zero, unless the model is adapted to a site without labels.
        shift = self._fitted("patches_bias")
        patches, described["whole"] = (
            patches + shift[None, None, None],
            traits["patches"] + shift[None],
        )
        locator = self._fitted("locator")
        located = jax.vmap(lambda each: descriptors.locate(each, in_view, locator))(patches)
        described |= jax.vmap(lambda x, at: descriptors.of_lesion(x, in_view, at))(patches, located)
        if features.zoomed is not None:
            described["zoom"] = features.zoomed

        away = self._away(traits["texture"])
        main, *further = (Head(**head) for _, head in sorted(self._fitted("heads").items()))
        targets = []
        for head in further:
            logits = head.logits(described, away)
            kernels = matmul(jax.nn.softmax(logits), head.kernels["whole"].T)
            targets.append((logits, jax.vmap(self._evidence)(patches, kernels)))
        vectors = traits | {
            "attended": jnp.concatenate(
                [described["contrast"], described["peak"], described["whole"]], 1
            )
        }
        maps = {"locator": jax.vmap(descriptors.attention)(located)}
        branches, outline = {"main": main.logits(described, away)}, None
        if self.outlines:
            pixels = visible(features.images, self.architecture.field_of_view)
            draw = functools.partial(self._outline, self._fitted("decoder"))
            outline = jax.vmap(draw)(patches, pixels, maps["locator"], away)
        return Reading(branches, maps, vectors, tuple(targets), outline)

    @nn.nowrap
    def unfitted(self) -> dict[str, Any]:
        """The variables that solving fills in, as zeros."""
        count, texture = len(self.widths), self.traits(*jnp.zeros((2, self.width)))["texture"]

        def head(classes: int) -> dict[str, Any]:
            kernels = {name: jnp.zeros((n, classes)) for name, n in self.widths.items()}
            shapes = (count, classes), (2, count), (2, classes)
            return Head(kernels, *map(jnp.zeros, shapes))._asdict()

        projection = self.width, min(decoder.CHANNELS, self.width)
        decoding = decoder.shapes(self.width) | {"projection": projection, "blend": (2,)}
        return {
            "locator": jnp.zeros((self.attended_width, descriptors.QUARTERS)),
            "heads": {head_name(k): head(n) for k, n in enumerate((self.classes, *self.targets))},
            "site": {
                "centre": texture,
                "scale": jnp.zeros(1),
                "axes": jnp.zeros((len(texture), SITE_AXES)),
            },
            "patches_bias": jnp.zeros(self.width),
            "decoder": {name: jnp.zeros(shape) for name, shape in decoding.items()},
        }

    def _away(self, texture: Array) -> Array:
        """It depends on the image alone, by its Mahalanobis distance from the training site."""
        site = self._fitted("site")
        offsets = texture - site["centre"][None]
        whole, along = ((x * x).sum(axis=1) for x in (offsets, matmul(offsets, site["axes"])))
        distance = jnp.sqrt(jnp.abs(site["scale"] * whole - along) + 1e-12)
        return jnp.clip((distance - _HOME) / (_AWAY - _HOME), 0, 1)

    @nn.nowrap
    def _outline(
        self, fitted: Any, patches: Array, image: Array, heat: Array, away: Array
    ) -> Array:
        """The decoder is sharper, and the map safer: at another site, and after few outlines."""
        projected = decoder.project(patches, self.in_view, fitted["projection"])
        decoded = decoder.decode(fitted, projected, decoder.guide(image, self.cells))
        level, scarcity = fitted["blend"]
        rough = decoder.from_map(heat, len(decoded), level)
        logits = decoded + jnp.maximum(away, scarcity) / 2 * (rough - decoded)
        return jnp.where(circle(len(logits)), logits, _UNSEEN) if self.is_round else logits

    @nn.nowrap
    def _evidence(self, patches: Array, kernel: Array) -> Array:
        """The cells that speak most for the predicted class."""
        return descriptors.heat(descriptors.locate(patches, self.in_view, kernel[:, None])[..., 0])

    def _fitted(self, name: str) -> Any:
        if self.is_initializing():
            self.put_variable("batch_stats", name, self.unfitted()[name])
        return self.get_variable("batch_stats", name)


def head_name(number: int) -> str:
    """The main class's head is number 0, and the further targets' follow."""
    return f"{number:03}"
