"""A network's first weights: random, or pretrained ones from a safetensors file."""

import re
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from attnjax.errors import InputError
from attnjax.models import layouts
from attnjax.models.networks import Network

Variables = dict[str, Any]

# These relatives hold every tensor of the backbone and more, and would load without complaint.
_MARKS_OF_A_RELATIVE = {
    "resnet18": {"layer1.2.conv1.weight"},
    "resnet50": {"layer3.6.conv1.weight"},
    "dinov2_small": {"embeddings.register_tokens"},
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
    if path[-1] in ("scale", "var", "gain1", "gain2"):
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

    file = _locate(source)
    try:
        with safe_open(file, framework="numpy") as tensors:
            return _convert(tensors, source, backbone, wanted)
    except (SafetensorError, OSError, TypeError) as error:
        raise InputError(
            f"{file} is not a safetensors file ({error}). PyTorch's .pth and .bin files are "
            f"pickles, which attnjax never opens. {_WAYS_OUT}"
        ) from None


def _convert(
    tensors: Any, source: str, backbone: str, wanted: dict[Any, np.ndarray]
) -> dict[Any, np.ndarray]:
    """Reads only the tensors that are wanted: VGG-19's ImageNet classifier alone is 500 MB."""
    library, convert = (
        ("Transformers", layouts.from_transformers)
        if backbone == "dinov2_small"
        else ("timm", layouts.from_timm)
    )
    names, verdict = set(tensors.keys()), f"it is no {backbone} in the layout of {library}."

    def read(name: str) -> np.ndarray:
        if name not in names:
            raise InputError(f"{source} lacks {name}: {verdict}")
        return np.asarray(tensors.get_tensor(name), np.float32)

    found = {}
    for path, like in wanted.items():
        if path[1] == "backbone":
            value = convert(read, path[2:], like.shape)
            if value.shape != like.shape:
                raise InputError(f"{source} has another shape for {'/'.join(path[2:])}: {verdict}")
            found[path] = np.ascontiguousarray(value, np.float32)
    if extra := _MARKS_OF_A_RELATIVE.get(backbone, set()) & names:
        raise InputError(f"{source} also holds {min(extra)}: {verdict}")
    return found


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
