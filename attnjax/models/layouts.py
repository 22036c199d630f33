"""Where published files keep a backbone's variables, and how to bring them into our shapes."""

import math
from collections.abc import Callable

import cv2
import numpy as np

Read = Callable[[str], np.ndarray]  # A tensor of the file, by its name.

_VGG_INDICES = (0, 2, 5, 7, 10, 12, 14, 16, 19, 21, 23, 25, 28, 30, 32, 34)
_TORCH_LEAVES = {
    "kernel": "weight",
    "scale": "weight",
    "bias": "bias",
    "mean": "running_mean",
    "var": "running_var",
}
_DINOV2_LAYERS = {
    "norm1": "norm1",
    "query": "attention.attention.query",
    "key": "attention.attention.key",
    "value": "attention.attention.value",
    "output": "attention.output.dense",
    "gain1": "layer_scale1.lambda1",
    "norm2": "norm2",
    "expand": "mlp.fc1",
    "contract": "mlp.fc2",
    "gain2": "layer_scale2.lambda1",
}


def from_timm(read: Read, path: tuple[str, ...], shape: tuple[int, ...]) -> np.ndarray:
    """A variable of VGG-19 or a ResNet, by its path below `backbone`."""
    return _outputs_last(read(torch_name(path)))


def from_transformers(read: Read, path: tuple[str, ...], shape: tuple[int, ...]) -> np.ndarray:
    """A variable of DINOv2, by its path below `backbone`."""
    if path == ("class_token",):  # It has one place, so it takes that position's embedding along.
        return read("embeddings.cls_token")[0] + read("embeddings.position_embeddings")[0, :1]
    if path == ("positions",):
        return _resize_grid(read("embeddings.position_embeddings")[0, 1:], math.isqrt(shape[0]))
    if path[0] == "patches":
        name = "embeddings.patch_embeddings.projection"
    else:
        name = f"encoder.layer.{int(path[0].removeprefix('block')) - 1}.{_DINOV2_LAYERS[path[1]]}"
    if path[-1] in _TORCH_LEAVES:
        name += f".{_TORCH_LEAVES[path[-1]]}"
    value = _outputs_last(read(name))
    return value.reshape(-1, value.shape[-1]) if value.ndim == 4 else value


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


def _outputs_last(value: np.ndarray) -> np.ndarray:
    """PyTorch's [out, in, ...] kernel as Flax's [..., in, out]."""
    return np.moveaxis(value, (1, 0), (-2, -1)) if value.ndim > 1 else value


def _resize_grid(tokens: np.ndarray, side: int) -> np.ndarray:
    """A square grid's [cells, channels], resized by OpenCV's bicubic kernel, which is PyTorch's."""
    stored = math.isqrt(len(tokens))
    matrix = cv2.resize(np.eye(stored), (stored, side), interpolation=cv2.INTER_CUBIC)
    return np.kron(matrix, matrix) @ tokens
