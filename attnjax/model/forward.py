"""From a network's outputs to probabilities and maps, as pure functions of a batch."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from attnjax.decisions.familiarity import sharpness
from attnjax.nn import decoder
from attnjax.nn.classifier import Network, Outputs
from attnjax.nn.solved import Features, Solved
from attnjax.ops.arrays import peak_to_one, resize_map
from attnjax.runtime import traces

_ROUGH_SIDE = 64


class Reading(NamedTuple):
    """What a network makes of a batch, before any calibration or decision."""

    branches: dict[str, Any]  # branch -> probabilities [batch, class]
    targets: dict[str, Any]  # further question -> probabilities [batch, class]
    vectors: dict[str, Any]  # name -> [batch, n]: for doubting and for adapting
    maps: dict[str, Any]  # name -> [batch, h, w] with a peak of 1. Each target has one too.
    attention: Any = None  # [batch, size, size]: the mean of the network's own maps
    outline: Any = None  # [batch, side, side] logits: a decoder's, or rough ones from the attention


jax.export.register_namedtuple_serialization(Reading, serialized_name="attnjax.Reading")


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def forward(
    network: Network,
    targets: tuple[str, ...],
    mirror: bool,
    variables: dict[str, Any],
    images: Array,
    aspect: Any = 1.0,
) -> Reading:
    """With `mirror`, the mean over the images and their mirror images."""
    views = [network.infer(variables, images, aspect)]
    if mirror:
        views.append(_mirrored(network.infer(variables, _mirror(images), aspect)))
    return _combined(views, targets, images)


from_pixels = traces.jit(forward, static=3)  # For scoring alone.


@functools.partial(traces.jit, static=2)
def from_features(
    network: Solved, targets: tuple[str, ...], variables: dict[str, Any], features: Features
) -> Reading:
    """`forward` from after the encoder, whose variables it does not need."""
    outputs: Any = network.apply(variables, features, method="read")
    return _combined([outputs], targets, features.images)


def _combined(views: Sequence[Outputs], targets: tuple[str, ...], images: Array) -> Reading:
    def of_view(view: Outputs) -> Reading:
        further = dict(zip(targets, view.targets, strict=True))
        return Reading(
            branches=jax.tree.map(jax.nn.softmax, view.logits),
            targets={name: jax.nn.softmax(logits) for name, (logits, _) in further.items()},
            vectors=view.vectors or {},
            maps=view.attention | {name: seen for name, (_, seen) in further.items()},
        )

    mean = _mean(list(map(of_view, views)))
    maps = jax.tree.map(_to_peak, mean.maps)
    enlarged = [resize_map(maps[name], images.shape[:3]) for name in sorted(views[0].attention)]
    attention = jnp.minimum(_mean(enlarged), 1)
    outline = views[0].outline
    if outline is None:
        outline = jax.vmap(functools.partial(decoder.from_map, side=_ROUGH_SIDE))(attention)
    vectors = mean.vectors | {"sharpness": sharpness(images)}
    return mean._replace(vectors=vectors, maps=maps, attention=attention, outline=outline)


def _mirrored(view: Outputs) -> Outputs:
    """With its maps turned back."""
    targets = tuple((logits, _mirror(seen)) for logits, seen in view.targets)
    return view._replace(attention=jax.tree.map(_mirror, view.attention), targets=targets)


def _to_peak(maps: Array) -> Array:
    return peak_to_one(maps, maps.max(axis=(1, 2), keepdims=True))


def _mean(trees: Sequence[Any]) -> Any:
    return jax.tree.map(lambda *leaves: sum(leaves) / len(leaves), *trees)


def _mirror(batch: Array) -> Array:
    return jnp.flip(batch, axis=2)
