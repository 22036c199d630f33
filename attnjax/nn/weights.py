"""A network's first weights: random, or pretrained ones from a safetensors file."""

from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from attnjax.errors import InputError
from attnjax.nn.heads.network import Network
from attnjax.nn.pretrained import Tensors

Variables = dict[str, Any]


def shapes(network: Network) -> Variables:
    """The shape and dtype of every variable, without computing any."""
    size = network.architecture.image_size
    images = jax.ShapeDtypeStruct((2, size, size, 3), np.uint8)
    variables = jax.eval_shape(network.init, jax.random.key(0), images)
    return {"batch_stats": {}, **variables}


def initial_variables(network: Network, seed: int, *, pretrained: bool = True) -> Variables:
    """Random weights, with the backbone's replaced by those that the architecture names."""
    # Drawn by NumPy: compiling one random program per layer shape takes longer than an epoch.
    random = np.random.default_rng(seed)
    flat = flatten_dict(shapes(network))
    values = {path: _draw(path, flat[path].shape, random) for path in sorted(flat)}
    if pretrained and network.architecture.weights != "random":
        values |= _pretrained(network, values)
    return {"batch_stats": {}, **unflatten_dict(values)}


def _draw(path: tuple[str, ...], shape: tuple[int, ...], random: np.random.Generator) -> np.ndarray:
    kind = path[-1].rpartition("_")[2]
    if kind in ("scale", "var", "gain1", "gain2"):
        return np.ones(shape, np.float32)
    if kind in ("bias", "mean", "readout") or path[0] == "batch_stats":
        return np.zeros(shape, np.float32)
    if kind == "score":
        deviation = 0.01  # The map starts near flat, so that every position gets a gradient.
    else:  # He for convolutions, LeCun for matrices.
        deviation = np.sqrt((2 if len(shape) == 4 else 1) / np.prod(shape[:-1]))
    return random.standard_normal(shape, np.float32) * np.float32(deviation)


def _pretrained(network: Network, wanted: dict[Any, np.ndarray]) -> dict[Any, np.ndarray]:
    """Reads only the tensors that are wanted: VGG-19's ImageNet classifier alone is 500 MB."""
    spec, architecture = network.spec, network.architecture
    tensors = Tensors(
        architecture.weights, f"{architecture.backbone} in the layout of {spec.layout}"
    )
    found = {}
    for path, like in wanted.items():
        if path[1] == "backbone":
            value = spec.read(tensors, path[2:], like.shape)
            if value.shape != like.shape:
                name = "/".join(path[2:])
                raise InputError(
                    f"{tensors.source} has another shape for {name}: {tensors.verdict}"
                )
            found[path] = np.ascontiguousarray(value, np.float32)
    tensors.refuse(spec.unexpected(tensors))
    return found
