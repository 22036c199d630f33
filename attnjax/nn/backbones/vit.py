"""Vision transformers as Hugging Face publishes them: ViT, and DINOv2 with or without registers."""

import dataclasses
import math
import re
from dataclasses import dataclass
from typing import Any, Self

import cv2
import flax.linen as nn
import numpy as np
from PIL import Image

from attnjax.errors import InputError
from attnjax.nn import pretrained
from attnjax.nn.backbones.spec import Backbone
from attnjax.nn.backbones.transformer import BlockSpec, Transformer
from attnjax.nn.pretrained import Tensors

_SELF_ATTENTION = {
    "query": "attention.attention.query",
    "key": "attention.attention.key",
    "value": "attention.attention.value",
    "output": "attention.output.dense",
}
_VIT_LAYERS = _SELF_ATTENTION | {
    "norm1": "layernorm_before",
    "norm2": "layernorm_after",
    "expand": "intermediate.dense",
    "contract": "output.dense",
}
_DINOV2_LAYERS = _SELF_ATTENTION | {
    "norm1": "norm1",
    "norm2": "norm2",
    "expand": "mlp.fc1",
    "contract": "mlp.fc2",
    "gain1": "layer_scale1.lambda1",
    "gain2": "layer_scale2.lambda1",
}
_LAYERS = {"vit": _VIT_LAYERS, "dinov2": _DINOV2_LAYERS, "dinov2_with_registers": _DINOV2_LAYERS}
# Options of config.json that change the network, each with the one value that is implemented.
_FIXED_OPTIONS = {
    "hidden_act": "gelu",
    "num_channels": 3,
    "use_swiglu_ffn": False,
    "auto_map": None,
    "quantization_config": None,
}


@dataclass(frozen=True, kw_only=True)
class Vit(Backbone):
    layer_name = "block"
    layout = "Transformers"

    model_type: str
    heads: int
    hidden: int
    epsilon: float
    qkv_bias: bool = True
    registers: int = 0

    def network(self, depth: int, name: str | None = None) -> nn.Module:
        has_gains = "gain1" in _LAYERS[self.model_type]
        block = BlockSpec(self.heads, self.hidden, self.epsilon, self.qkv_bias, has_gains)
        return Transformer(depth, self.patch, self.widths[0], self.registers, block, name=name)

    def read(self, tensors: Tensors, path: tuple[str, ...], shape: tuple[int, ...]) -> np.ndarray:
        def read(name: str) -> np.ndarray:
            return tensors[self._prefix(tensors) + name]

        if path == ("class_token",):  # It has one place, so it takes that place's embedding along.
            return read("embeddings.cls_token")[0] + read("embeddings.position_embeddings")[0, :1]
        if path == ("registers",):
            return read("embeddings.register_tokens")[0]
        if path == ("positions",):
            grid = read("embeddings.position_embeddings")[0, 1:]
            matrix = self.resizing(math.isqrt(len(grid)), math.isqrt(shape[0]))
            return np.kron(matrix, matrix) @ grid
        if path[0] == "patches":
            name = "embeddings.patch_embeddings.projection"
        else:
            block = int(path[0].removeprefix("block")) - 1
            name = f"encoder.layer.{block}.{_LAYERS[self.model_type][path[1]]}"
        if not path[-1].startswith("gain"):
            name += f".{pretrained.torch_leaf(path[-1])}"
        value = pretrained.outputs_last(read(name))
        return value.reshape(-1, value.shape[-1]) if value.ndim == 4 else value

    def unexpected(self, tensors: Tensors) -> set[str]:
        """Whatever lies in the embeddings or the blocks, and has no place in this network."""
        layers = "|".join(_LAYERS[self.model_type].values())
        blocks = "|".join(map(str, range(self.depth)))
        tokens = "cls_token|mask_token" + "|register_tokens" * bool(self.registers)
        known = re.compile(
            rf"embeddings\.({tokens}|position_embeddings|patch_embeddings\.projection\.\w+)"
            rf"|encoder\.layer\.({blocks})\.({layers})(\.weight|\.bias)?"
        )
        prefix = self._prefix(tensors)
        inside = (f"{prefix}embeddings.", f"{prefix}encoder.")
        return {
            name
            for name in tensors.names
            if name.startswith(inside) and not known.fullmatch(name.removeprefix(prefix))
        }

    def resizing(self, old: int, new: int) -> np.ndarray:
        """[new, old]: PyTorch's bicubic resizing of positions, which differs with antialiasing."""
        if self.model_type == "dinov2_with_registers":
            identity = Image.fromarray(np.eye(old, dtype=np.float32))
            return np.asarray(identity.resize((old, new), Image.Resampling.BICUBIC))
        return cv2.resize(np.eye(old), (old, new), interpolation=cv2.INTER_CUBIC)

    def _prefix(self, tensors: Tensors) -> str:
        """A model with a head of its own keeps the backbone under its type's name."""
        prefix = f"{self.model_type}."
        return prefix if f"{prefix}embeddings.cls_token" in tensors.names else ""


class AnyVit(Vit):
    """The transformer that the weights' config.json and preprocessor_config.json describe."""

    def fitted_to(self, weights: str | None) -> Self:
        if weights in (None, "random"):
            raise InputError(
                "config.model.backbone=vit needs a hub name or a folder, such as "
                "--config.model.weights=google/vit-base-patch16-224"
            )
        try:
            fields = _network_fields(weights) | _normalisation(weights)
        except (KeyError, TypeError, ValueError) as error:
            if isinstance(error, InputError):
                raise
            raise InputError(
                f"{weights}: in its config files, {error} is missing or wrong."
            ) from None
        return dataclasses.replace(self, **fields)


def _network_fields(source: str) -> dict[str, Any]:
    config = pretrained.read_json(source, "config.json")
    if (model_type := config.get("model_type")) not in _LAYERS:
        kind = model_type or config.get("architecture")  # The second is timm's word.
        raise InputError(
            f"{source}: config.json has the model_type {kind}, which is not implemented. "
            f"attnjax builds {', '.join(_LAYERS)}."
        )
    unknown = [key for key, usual in _FIXED_OPTIONS.items() if config.get(key, usual) != usual]
    unknown += [key for key in ("patch_size", "image_size") if np.ptp(config[key])]
    if unknown:
        option = f"{unknown[0]}={config[unknown[0]]}"
        raise InputError(f"{source}: config.json has {option}, which is not implemented.")
    width, depth = int(config["hidden_size"]), int(config["num_hidden_layers"])
    patch, is_vit = int(np.max(config["patch_size"])), model_type == "vit"
    has_registers = model_type == "dinov2_with_registers"
    return {
        "model_type": model_type,
        "widths": (width,) * depth,
        "strides": (patch,) * depth,
        "patch": patch,
        "frozen": depth,
        # Blocks 8 and 10 of 12: later ones serve the pretraining task, and point less well.
        "attention_layers": tuple(sorted({math.ceil(depth * 2 / 3), math.ceil(depth * 5 / 6)})),
        "heads": int(config["num_attention_heads"]),
        "hidden": int(config["intermediate_size"] if is_vit else width * config["mlp_ratio"]),
        "epsilon": float(config.get("layer_norm_eps", 1e-12 if is_vit else 1e-6)),
        "qkv_bias": bool(config.get("qkv_bias", True)),
        "registers": int(config["num_register_tokens"]) if has_registers else 0,
    }


def _normalisation(source: str) -> dict[str, Any]:
    """The mean and deviation on the scale from 0 to 1, whatever the processor rescales by."""
    config = pretrained.read_json(source, "preprocessor_config.json")
    factor = config.get("rescale_factor", 1 / 255) if config.get("do_rescale", True) else 1
    mean, std = 0, 1
    if config.get("do_normalize", True):
        mean, std = config["image_mean"], config["image_std"]
    return {
        name: tuple((np.broadcast_to(values, 3) / (255 * factor)).tolist())
        for name, values in (("mean", mean), ("std", std))
    }


DINOV2_SMALL = Vit(
    weights="facebook/dinov2-small",
    licence="Its publisher's terms may bind these weights (for DINOv2, Apache 2.0).",
    widths=(384,) * 12,
    strides=(14,) * 12,
    patch=14,
    frozen=12,
    attention_layers=(8, 10),
    model_type="dinov2",
    heads=6,
    hidden=1536,
    epsilon=1e-6,
)
ANY_VIT = AnyVit(**vars(DINOV2_SMALL))  # Until `fitted_to` has read its own description.
