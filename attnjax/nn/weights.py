"""A network's first weights: random, or published ones from a safetensors file."""

import dataclasses
import functools
import json
from collections.abc import Iterator, Mapping
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from flax.core import unfreeze
from flax.traverse_util import empty_node, flatten_dict, unflatten_dict

from attnjax.errors import InputError
from attnjax.nn.backbones.base import Backbone
from attnjax.runtime import traces

Variables = dict[str, Any]


def pretrained(network: nn.Module, variables: Mapping[str, Any]) -> Variables:
    """A copy of the variables, in which each backbone has the weights that it names.

    They come from the backbone's field `weights`: a name on the Hugging Face hub, a folder or a
    safetensors file. Only the tensors that are needed are read, and a pickle is never opened.

    Args:
        network: A backbone, or a module that holds backbones in its fields, at any depth. A
            backbone whose `weights` is "random", as DenseNet's is, keeps its variables.
        variables: From `network.init`. Their shapes say at which image size to place a
            transformer's position embeddings.

    >>> from attnjax import nn
    >>> network = nn.GuidedAttention(3, nn.VGG(widths=(4,), weights="random"))
    >>> variables = network.init(jax.random.key(0), np.zeros((1, 8, 8, 3), np.uint8))
    >>> nn.pretrained(network, variables)["params"]["backbone"]["conv1"]["kernel"].shape
    (3, 3, 3, 4)
    """
    flat = flatten_dict(unfreeze(dict(variables)), keep_empty_nodes=True)
    found = dict(_backbones(network, ()))
    if not found:
        raise InputError(
            f"{type(network).__name__} holds none of attnjax's backbones in its fields. Make the "
            "backbone a field, or call pretrained with the backbone and its own variables."
        )
    for place, backbone in found.items():
        if backbone.weights == "random":
            continue
        load = backbone.loader()
        start = 1 + len(place)
        own = [path for path in flat if path[1:start] == place and flat[path] is not empty_node]
        if not own:
            raise InputError(f"Expected variables with the backbone {'/'.join(place)}, got none.")
        for path in own:
            value = load(path[start:], flat[path].shape)
            if value.shape != flat[path].shape:
                raise InputError(
                    f"{backbone.weights} has another shape for {'/'.join(path[start:])}: "
                    f"expected {list(flat[path].shape)}, got {list(value.shape)}."
                )
            flat[path] = np.ascontiguousarray(value, np.float32)
    return unflatten_dict(flat)


def shapes(network: nn.Module, size: int) -> Variables:
    """The shape and dtype of every variable, without computing any."""
    rows = json.loads(traces.remembered(("shapes", network, size), lambda: _listed(network, size)))
    found = {tuple(path): jax.ShapeDtypeStruct(shape, dtype) for path, shape, dtype in rows}
    return {"batch_stats": {}, **unflatten_dict(found)}


def zeros(network: nn.Module, size: int) -> Variables:
    return jax.tree.map(lambda each: np.zeros(each.shape, each.dtype), shapes(network, size))


def random_variables(network: nn.Module, size: int, seed: int) -> Variables:
    """Drawn by NumPy, since compiling a random program for each shape takes an epoch's time."""
    random = np.random.default_rng(seed)
    flat = flatten_dict(shapes(network, size))
    values = {path: _draw(path, flat[path].shape, random) for path in sorted(flat)}
    return {"batch_stats": {}, **unflatten_dict(values)}


@functools.lru_cache(16)
def _listed(network: nn.Module, size: int) -> bytes:
    images = jax.ShapeDtypeStruct((2, size, size, 3), np.uint8)
    flat = flatten_dict(jax.eval_shape(network.init, jax.random.key(0), images))
    return json.dumps([(path, x.shape, x.dtype.name) for path, x in flat.items()]).encode()


def _backbones(module: nn.Module, place: tuple[str, ...]) -> Iterator[tuple[Any, Backbone]]:
    """Each backbone, with the path of its variables. Flax names a submodule after its field."""
    if isinstance(module, Backbone):
        yield place, module
    for name in {field.name for field in dataclasses.fields(module)} - {"parent"}:
        value = getattr(module, name)
        listed = enumerate(value) if isinstance(value, list | tuple) else ()
        for key, child in {name: value, **{f"{name}_{n}": each for n, each in listed}}.items():
            if isinstance(child, nn.Module):
                yield from _backbones(child, (*place, key))


def _draw(path: tuple[str, ...], shape: tuple[int, ...], random: np.random.Generator) -> np.ndarray:
    kind = path[-1].rpartition("_")[2]
    if kind in ("scale", "var", "gain1", "gain2"):
        return np.ones(shape, np.float32)
    if kind in ("bias", "mean", "readout") or path[0] == "batch_stats":
        return np.zeros(shape, np.float32)
    # As in `SoftAttention`; He's for convolutions; and LeCun's for matrices.
    gain = 2 if len(shape) == 4 else 1
    deviation = 0.01 if kind == "score" else np.sqrt(gain / np.prod(shape[:-1]))
    return random.standard_normal(shape, np.float32) * np.float32(deviation)
