"""From a network's outputs to probabilities and maps, as pure functions of a batch."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from attnjax.nn import decoder
from attnjax.nn.classifier import Classifier, Outputs
from attnjax.nn.plain import Plain
from attnjax.nn.solved import Features, Reading, Solved
from attnjax.ops.arrays import peak_to_one, resize_map
from attnjax.runtime import traces

_ROUGH_SIDE = 64


class Scores(NamedTuple):
    branches: dict[str, Any]  # branch -> probabilities [batch, class]
    maps: dict[str, Any]  # name -> [batch, h, w] at the map's own size, with a peak of 1
    attention: Any  # [batch, size, size]
    vectors: dict[str, Any]  # name -> [batch, n]: for doubt and adapting. There may be none.
    targets: list[tuple[Any, Any]]  # Each further column's probabilities, and its map.
    outline: Any  # [batch, side, side] logits: a decoder's, or else rough ones from the attention.


jax.export.register_namedtuple_serialization(Scores, serialized_name="attnjax.Scores")


@functools.partial(jax.jit, static_argnums=0, static_argnames=("mirror", "grad_cam"))
def forward(
    network: nn.Module,
    variables: dict[str, Any],
    images: Array,
    aspect: Any = 1.0,
    *,
    mirror: bool = False,
    grad_cam: bool = True,
) -> Scores:
    """`aspect` is the originals' width over their height. Only `best`'s zoom reads it.

    With `grad_cam`, a network that has no attention gets a map from its gradient.
    """

    def read(view: Array) -> Any:
        if isinstance(network, Plain) and grad_cam:
            return Reading(*_with_grad_cam(network, variables, view), {}, ())
        outputs: Any = network.apply(variables, view)
        if isinstance(network, Classifier):
            return Reading(outputs.logits, outputs.attention, {}, ())
        return outputs

    if isinstance(network, Solved):  # Its encoder does the mirroring.
        reading: Any = network.apply(variables, images, aspect)
        return _combined([reading], images.shape[1])
    views = [images, _mirror(images)] if mirror else [images]
    return _combined(list(map(read, views)), images.shape[1])


from_pixels = traces.jit(forward, static=1, names=("mirror",))  # For scoring alone.


@functools.partial(traces.jit, static=1)
def from_features(network: Solved, variables: dict[str, Any], features: Features) -> Scores:
    """`forward` from after the encoder, whose variables it does not need."""
    outputs: Any = network.apply(variables, features, method="read")
    return _combined([outputs], network.architecture.image_size)


def _combined(views: Sequence[Reading], size: int) -> Scores:
    """From the outputs for a batch and, if there are two, for its mirror image."""
    probabilities = _mean([jax.tree.map(jax.nn.softmax, view.logits) for view in views])
    first, *mirrored = (view.attention for view in views)
    maps = _mean([first, *jax.tree.map(_mirror, mirrored)])
    maps = {name: _to_peak(m) for name, m in maps.items()}
    enlarged = [resize_map(m, (m.shape[0], size, size)) for m in maps.values()]
    attention = jnp.minimum(_mean(enlarged), 1) if maps else None
    vectors = _mean([view.vectors for view in views])
    upright = (lambda batch: batch, _mirror)
    targets = _mean(
        [
            [(jax.nn.softmax(logits), turn(seen)) for logits, seen in view.targets]
            for view, turn in zip(views, upright, strict=False)
        ]
    )
    targets = [(found, _to_peak(seen)) for found, seen in targets]
    if (outline := views[0].outline) is None and attention is not None:
        outline = jax.vmap(functools.partial(decoder.from_map, side=_ROUGH_SIDE))(attention)
    return Scores(probabilities, maps, attention, vectors, targets, outline)


def _to_peak(maps: Array) -> Array:
    return peak_to_one(maps, maps.max(axis=(1, 2), keepdims=True))


def _mean(trees: Sequence[Any]) -> Any:
    return jax.tree.map(lambda *leaves: sum(leaves) / len(leaves), *trees)


def _mirror(batch: Array) -> Array:
    return jnp.flip(batch, axis=2)


def _with_grad_cam(network: Plain, variables: dict[str, Any], images: Array) -> Outputs:
    """Selvaraju et al.'s map for each image's predicted class, on the last convolution."""

    def top_logits(offset: Array | None) -> tuple[Array, tuple[dict[str, Array], Array]]:
        outputs: Any
        outputs, sown = network.apply(variables, images, offset=offset, mutable="intermediates")
        top = outputs.logits["main"].max(axis=1).sum()
        return top, (outputs.logits, sown["intermediates"]["features"][0])

    like = jax.eval_shape(top_logits, None)[1][1]
    gradient, (logits, features) = jax.grad(top_logits, has_aux=True)(jnp.zeros_like(like))
    weights = gradient.astype(jnp.float32).mean(axis=(1, 2), keepdims=True)
    evidence = (weights * features.astype(jnp.float32)).sum(axis=-1)
    return Outputs(logits, {"grad_cam": jax.nn.relu(evidence)})
