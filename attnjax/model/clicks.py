"""An outline from a few clicks, on an image's stored features."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from attnjax.model import lesions
from attnjax.model.scorer import Scorer
from attnjax.nn import decoder, descriptors, zoom
from attnjax.nn.classifier import visible
from attnjax.nn.encoder import restored
from attnjax.nn.solved import Solved
from attnjax.ops.arrays import matmul
from attnjax.runtime import compiler

SIDE = 256  # Of the mask.
# Gaussians' deviations, as shares of the image's side.
_FIRST_REACH = 0.3
_CORRECTIONS_REACH = 0.12
_MARGIN = 2.0  # The logit that a clicked place gets at least.
_LEVEL = 0.35  # Without a decoder, a lesion's patches are at least this like the clicked one.


class Click(NamedTuple):
    x: float  # This and the next are fractions of the image.
    y: float
    adds: bool  # Otherwise it takes from the outline.


def propose(scorer: Scorer, image: np.ndarray, clicks: Sequence[Click]) -> np.ndarray:
    """[SIDE, SIDE], true on the lesion. The first click says which one is meant."""
    ((_, patches),) = scorer.features.patches([(None, image)])
    fitted = scorer.model.variables["params"].get("decoder")
    first = np.array(clicks[0][:2], np.float32)
    coarse = _around(scorer.model.network, fitted, patches, image, first)
    logits = cv2.resize(np.asarray(coarse), (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)
    places = [(min(int(y * SIDE), SIDE - 1), min(int(x * SIDE), SIDE - 1)) for x, y, _ in clicks]
    # Each correction may disturb another, so they take a few turns, and each is more local.
    for reach in _CORRECTIONS_REACH * np.array([1, 1, 0.5, 0.25]):
        for place, click in zip(places, clicks, strict=True):
            sign = 1 if click.adds else -1
            logits += sign * max(_MARGIN - sign * logits[place], 0) * _bell(SIDE, click, reach)
    added = [place[::-1] for place, click in zip(places, clicks, strict=True) if click.adds]
    kept = [
        edge
        for edge in lesions.each(logits > 0)
        if any(cv2.pointPolygonTest(edge, point, False) >= 0 for point in added)
    ]
    return cv2.fillPoly(np.zeros((SIDE, SIDE), np.uint8), kept, (1,)).view(bool)


@compiler.jit(static=1)
def _around(network: Solved, fitted: Any, patches: Array, image: Array, click: Array) -> Array:
    """The decoder's logits, once half of its locator is the likeness to the clicked patch."""
    patches = restored(patches)
    cells = network.cells
    centred = descriptors.centred(patches, network.in_view)
    unit = centred / jnp.sqrt((centred**2).sum(axis=-1, keepdims=True) + 1e-12)
    clicked = descriptors.pool(unit, _bell(cells, click, 0.4 / cells, jnp))
    near = _bell(cells, click, _FIRST_REACH, jnp)
    likeness = near * matmul(unit, clicked) / (matmul(clicked, clicked) + 1e-12)
    if fitted is None:
        side = decoder.FINER * cells
        return 12 * (jax.image.resize(likeness, (side, side), "linear") - _LEVEL)
    projected = decoder.project(patches, network.in_view, fitted["projection"])
    located = (projected[..., 0] + projected[..., 0].max() * likeness) / 2
    guide = decoder.guide(visible(image[None], network.field_of_view)[0], cells)
    return decoder.decode(fitted, projected.at[..., 0].set(located), guide)


def _bell(side: int, click: Any, deviation: float, xp: Any = np) -> Any:
    """[side, side]: a Gaussian around a click's x and y."""
    offsets = (zoom.centres(side) - click[axis] for axis in (1, 0))
    return xp.outer(*(xp.exp(-((each / deviation) ** 2) / 2) for each in offsets))
