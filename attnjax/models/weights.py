"""A network's first weights: random, or ImageNet's from a file in timm's layout."""

import re
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from attnjax.errors import InputError
from attnjax.models.networks import Network

Variables = dict[str, Any]

_VGG_INDICES = (0, 2, 5, 7, 10, 12, 14, 16, 19, 21, 23, 25, 28, 30, 32, 34)
_TORCH_LEAVES = {
    "kernel": "weight",
    "scale": "weight",
    "bias": "bias",
    "mean": "running_mean",
    "var": "running_var",
}
_WAYS_OUT = (
    "Ways out: download model.safetensors elsewhere and pass --config.model.weights=FILE; "
    "use another recipe, such as --config=guided_resnet or --config=tala; "
    "or train from scratch with --config.model.weights=random."
)


def shapes(network: Network, image_size: int) -> Variables:
    """The shape and dtype of every variable, without computing any."""
    images = jax.ShapeDtypeStruct((2, image_size, image_size, 3), np.uint8)
    variables = jax.eval_shape(network.init, jax.random.key(0), images)
    return {"batch_stats": {}, **variables}


def initial_variables(
    network: Network, image_size: int, seed: int, *, pretrained: bool = True
) -> Variables:
    """Random weights, with the backbone's replaced by those that the config names."""
    # Drawn by NumPy: compiling one random program per layer shape takes longer than an epoch.
    random = np.random.default_rng(seed)
    flat = flatten_dict(shapes(network, image_size))
    values = {path: _draw(path, flat[path].shape, random) for path in sorted(flat)}
    source = network.config.weights
    if pretrained and source is not None and source != "random":
        values.update(_pretrained(source, network.config.backbone, values))
    return {"batch_stats": {}, **unflatten_dict(values)}


def _draw(path: tuple[str, ...], shape: tuple[int, ...], random: np.random.Generator) -> np.ndarray:
    if path[-1] in ("scale", "var"):
        return np.ones(shape, np.float32)
    if path[-1] in ("bias", "mean"):
        return np.zeros(shape, np.float32)
    if path[-1].endswith("_score"):
        deviation = 0.01  # The map starts near flat, so that every position gets a gradient.
    else:  # He for convolutions, LeCun for matrices.
        deviation = np.sqrt((2 if len(shape) == 4 else 1) / np.prod(shape[:-1]))
    return random.standard_normal(shape, np.float32) * np.float32(deviation)


def _pretrained(source: str, backbone: str, wanted: dict[Any, np.ndarray]) -> dict[Any, np.ndarray]:
    from safetensors import SafetensorError, safe_open

    file, found = _locate(source), {}
    try:
        with safe_open(file, framework="numpy") as tensors:
            stored = {name: tensors.get_tensor(name) for name in _backbone_keys(tensors.keys())}
    except (SafetensorError, OSError, TypeError) as error:
        raise InputError(
            f"{file} is not a safetensors file ({error}). PyTorch's .pth and .bin files are "
            f"pickles, which attnjax never opens. {_WAYS_OUT}"
        ) from None
    for path, like in wanted.items():
        if path[1] != "backbone":
            continue
        name = torch_name(path[2:])
        value = stored.get(name)
        if value is not None and value.ndim == 4:
            value = value.transpose(2, 3, 1, 0)
        if value is None or value.shape != like.shape:
            fault = "lacks" if value is None else "has another shape for"
            raise InputError(f"{source} {fault} {name}: it is no {backbone} in timm's layout.")
        found[path] = np.ascontiguousarray(value, np.float32)
    # A deeper ResNet holds every tensor of a shallower one, and would load without complaint.
    if backbone == "resnet18" and "layer1.2.conv1.weight" in stored:
        raise InputError(f"{source} holds a deeper ResNet than resnet18.")
    if backbone == "resnet50" and "layer3.6.conv1.weight" in stored:
        raise InputError(f"{source} holds a deeper ResNet than resnet50.")
    return found


def _backbone_keys(names: list[str]) -> list[str]:
    # VGG-19's ImageNet classifier alone is 500 MB.
    return [name for name in names if re.match(r"features|layer|conv1|bn1", name)]


def torch_name(path: tuple[str, ...]) -> str:
    """The name in timm and torchvision of a variable below `backbone`."""
    layer, leaf = path[0], _TORCH_LEAVES[path[-1]]
    if layer.startswith("conv"):
        return f"features.{_VGG_INDICES[int(layer[4:]) - 1]}.{leaf}"
    kind = "conv" if path[-2] == "conv" else "bn"
    if layer == "stem":
        return f"{kind}1.{leaf}"
    block = layer.replace("stage", "layer").replace("_", ".")
    if path[1] == "shortcut":
        return f"{block}.downsample.{int(kind == 'bn')}.{leaf}"
    return f"{block}.{kind}{path[1].removeprefix('unit')}.{leaf}"


def _locate(source: str) -> Path:
    file = Path(source).expanduser()
    if file.is_dir():
        file /= "model.safetensors"
    if file.is_file():
        return file
    is_file_name = file.suffix in (".safetensors", ".pth", ".pt", ".bin")
    if is_file_name or not re.fullmatch(r"\w[\w.-]*/[\w.-]+", source):
        raise InputError(f"{file}: no such weights file. {_WAYS_OUT}")

    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if isinstance(cached := try_to_load_from_cache(source, "model.safetensors"), str):
        return Path(cached)
    try:
        return Path(hf_hub_download(source, "model.safetensors"))
    except Exception as error:  # The hub's errors share no base class across its releases.
        raise InputError(
            f"Could not download the weights {source} ({type(error).__name__}). {_WAYS_OUT}"
        ) from error
