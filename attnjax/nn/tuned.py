"""A copy of the encoder whose last layers are trained, under guided attention (Welikala et al.).

A solved model that holds such copies reads their opinion as one more descriptor.
"""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, cast

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from attnjax.nn import decoder, descriptors
from attnjax.nn.classifier import Outputs, is_in_first_layers, visible
from attnjax.nn.encoder import Encoder
from attnjax.nn.objective import Batch, cross_entropies, map_error


@dataclass(frozen=True)
class Tuning:
    """What a solved model must know of its copies."""

    layers: int  # How many of the last ones each copy has to itself.
    copies: int
    outlines: bool  # Whether each has a decoder.


class Tuned(Encoder):
    """A softmax of the locator's scores pools the patches, and a linear head reads the result."""

    tuning: Tuning
    class_counts: tuple[int, ...]  # Of each question.

    def __call__(self, images: Array) -> Outputs:
        patches = self.patches(images)
        attention, pooled = jax.vmap(functools.partial(self._attend, self._own("locator")))(patches)
        head = self._own("head")
        # Centred, or the first steps would move every image's logits alike.
        logits = (pooled - head["centre"][None]) @ head["kernel"] + head["bias"][None]
        of_questions = jnp.split(logits, np.cumsum(self.class_counts)[:-1], axis=1)
        outline = None
        if self.tuning.outlines:
            draw = functools.partial(decoder.draw, self._own("decoder"), self.in_view)
            outline = jax.vmap(draw)(patches, visible(images, self.field_of_view))
        return Outputs(
            logits={head_name(number): each for number, each in enumerate(of_questions)},
            attention={"locator": attention},
            outline=outline,
        )

    @nn.nowrap
    def is_frozen(self, path: tuple[str, ...]) -> bool:
        shared = self.depth - self.tuning.layers
        return path[0] == "backbone" and is_in_first_layers(path[1], shared)

    @nn.nowrap
    def unfitted(self, backbone: Mapping[str, Any]) -> dict[str, Any]:
        """One copy's own parameters: its part of this backbone's, and zeros for the rest."""
        zeros = functools.partial(np.zeros, dtype=np.float32)
        classes = sum(self.class_counts)
        own = {
            "backbone": {k: v for k, v in backbone.items() if not self.is_frozen(("backbone", k))},
            "locator": zeros((self.attended_width, descriptors.QUARTERS)),
            "head": {
                "centre": zeros(2 * self.width),
                "kernel": zeros((2 * self.width, classes)),
                "bias": zeros(classes),
            },
        }
        return own | ({"decoder": decoder.unfitted(self.width)} if self.tuning.outlines else {})

    @nn.nowrap
    def opinions(self, variables: Mapping[str, Any], images: Array) -> Array:
        """[batch, copy, n]: each copy's descriptor, followed by its outline's logits in a row.

        `variables` are a solved model's. The frozen layers are traced for each copy, and the
        compiler runs them once.
        """
        copies = variables["params"]["tuned"]
        each = (self.apply(with_copy(variables, copies[name]), images) for name in sorted(copies))
        return jnp.stack([_opinion(cast(Outputs, outputs)) for outputs in each], axis=1)

    @nn.nowrap
    def _attend(self, locator: Array, patches: Array) -> tuple[Array, Array]:
        """The map over the cells' quarters; and the attended patch, beside the mean one."""
        # A softmax needs the scores at their full scale, and not times each cell's small share.
        is_seen = self.in_view > 0
        located = descriptors.locate(patches, is_seen.astype(np.float32), locator)
        scores = jnp.where(is_seen[..., None], located, -1e4)
        shares = jax.nn.softmax(scores.ravel()).reshape(scores.shape)
        weights = jnp.stack([shares.sum(axis=-1), self.in_view])
        return descriptors.unfolded(shares), descriptors.pool(patches, weights).ravel()

    def _own(self, name: str) -> Any:
        return self.get_variable("params", name)


def with_copy(variables: Mapping[str, Any], copy: Mapping[str, Any]) -> dict[str, Any]:
    """The variables of a `Tuned`, from those of the frozen encoder and a copy's own parameters."""
    backbone = {**variables["params"]["backbone"], **copy["backbone"]}
    return {**variables, "params": {**copy, "backbone": backbone}}


def losses(outputs: Outputs, batch: Batch, map_weight: float, map_loss: str) -> dict[str, Array]:
    """The papers' objective and the outline's. `labels` is [batch, question], and -1 if unknown."""
    errors = map(cross_entropies, outputs.logits.values(), batch.labels.T)
    terms = {"classification": jnp.stack(list(errors)).sum(axis=0).mean()}
    loss = terms["classification"]
    if map_weight:
        terms["localization"] = map_error(outputs.attention["locator"], batch.masks, map_loss)
        loss += map_weight * terms["localization"]
    if outputs.outline is not None:
        count, side, _ = outputs.outline.shape
        shares = jax.image.resize(batch.masks / 255, (count, side, side), "linear")
        is_marked = shares.any(axis=(1, 2))
        misses = jax.vmap(decoder.loss)(outputs.outline, shares)
        terms["outline"] = (is_marked * misses).sum() / jnp.maximum(is_marked.sum(), 1)
        loss += terms["outline"]
    return terms | {"loss": loss}


def head_name(number: int) -> str:
    """The main class's head is number 0, and those of the further questions follow."""
    return f"{number:03}"


def _opinion(outputs: Outputs) -> Array:
    # The logits rank the sure cases, and the probabilities tell a middle grade from its neighbours.
    parts = [each - each.mean(axis=1, keepdims=True) for each in outputs.logits.values()]
    parts += map(jax.nn.softmax, outputs.logits.values())
    if outputs.outline is not None:
        parts.append(jax.vmap(jnp.ravel)(outputs.outline))
    return jnp.concatenate(parts, axis=1)
