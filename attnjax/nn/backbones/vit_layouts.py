"""Reads a transformer's tensors under the names of Transformers, timm or OpenCLIP."""

import math
import re
from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np
from PIL import Image

from attnjax.errors import InputError
from attnjax.nn.sources import Source, Tensors, outputs_last, torch_leaf

# Each of our names, with a pattern for what the libraries call it.
_STEM = {
    "patches": r"embeddings\.patch_embeddings?(\.projection)?|patch_embed\.proj|conv1",
    "class_token": r"(embeddings\.)?(cls_token|class_embedding)",
    "registers": r"embeddings\.register_tokens|reg_token",
    "positions": r"embeddings\.position_embeddings?|pos_embed|positional_embedding",
    "norm": r"pre_layrnorm|norm_pre|ln_pre",
}
_ATTENTION = r"(attention\.attention|attention|self_attn|attn)\."
_IN_A_BLOCK = {
    "norm1": r"layernorm_before|(layer_)?norm1|ln_1",
    "query": _ATTENTION + "(query|q_proj|q)",
    "key": _ATTENTION + "(key|k_proj|k)",
    "value": _ATTENTION + "(value|v_proj|v)",
    "qkv": r"attn\.(qkv|in_proj)",
    "output": _ATTENTION + r"(output\.dense|out_proj|o_proj|proj)",
    "gain1": r"layer_scale1\.lambda1|ls_?1\.gamma|gamma_1",
    "norm2": r"layernorm_after|(layer_)?norm2|ln_2",
    "gate": r"mlp\.(gate_proj|fc1_g)",
    "expand": r"intermediate\.dense|mlp\.(fc1|fc1_x|c_fc|up_proj|weights_in)",
    "contract": r"output\.dense|mlp\.(fc2|c_proj|down_proj|weights_out)",
    "gain2": r"layer_scale2\.lambda1|ls_?2\.gamma|gamma_2",
}
_BLOCK = r"(?:(?:encoder\.|model\.)?layers?|blocks|transformer\.resblocks)\.(\d+)\.(.+)"
# What comes after the last block, or serves only pretraining.
_UNUSED = (
    r"((post_|fc_)?(layer)?norm|ln_post|head|pooler|attn_pool|proj)(\..+)?"
    r"|embeddings\.(mask_token|position_ids)|mask_token"
)
_QKV = ("query", "key", "value")


class Checkpoint:
    """A transformer's weights. A tensor that has no place in our network is an error."""

    def __init__(self, source: Source) -> None:
        tensors = self._tensors = Tensors(source, "vision transformer that attnjax can build")
        first = re.compile(rf"((?:\w+\.)*?)(?:{_STEM['patches']})\.weight")
        prefixes = {found[1] for found in map(first.fullmatch, tensors.names) if found}
        # A classifier or a pair of towers keeps the image's encoder under a prefix.
        prefix = min(prefixes, key=len, default="")
        inside = [name for name in tensors.names if name.startswith(prefix)]
        ours = {name: _our_name(name.removeprefix(prefix)) for name in inside}
        self._names = {own: name for name, own in ours.items() if own}
        self.fields = self._fields()
        unknown = (name for name, own in ours.items() if not own)
        tensors.refuse({n for n in unknown if not re.fullmatch(_UNUSED, n.removeprefix(prefix))})

    def expect(self, fields: Mapping[str, Any]) -> None:
        for name, value in fields.items():
            # A file may end early: a block that is needed, and is not there, is named later.
            if value != self.fields[name] and not (name == "blocks" and value > self.fields[name]):
                raise InputError(
                    f"{self._tensors.source} has {name}={self.fields[name]}, where {value} was "
                    "expected. Its own shape is read by nn.backbone, and by "
                    "--config.model.backbone=vit."
                )

    def variable(
        self, path: tuple[str, ...], shape: tuple[int, ...], *, antialias: bool
    ) -> np.ndarray:
        """The value for a path in `VisionTransformer`'s parameters."""
        if path == ("positions",):
            grid = self._positions()[1]
            matrix = _resizing(math.isqrt(len(grid)), math.isqrt(shape[0]), antialias)
            return np.kron(matrix, matrix) @ grid
        if path[0] in ("class_token", "registers"):
            # These tokens keep their places, so they take those places' embeddings along.
            tokens = self._read(path[0]).reshape(shape)
            start = int(path[0] == "registers" and self.fields["class_token"])
            places = self._positions()[0] if "positions" in self._names else tokens[:0]
            return tokens + places[start : start + len(tokens)] if len(places) > start else tokens
        if path[-1].startswith("gain"):
            return self._read(".".join(path))
        value = self._layer(path[:-1], torch_leaf(path[-1]), shape)
        return value.reshape(-1, value.shape[-1]) if value.ndim == 4 else value

    def _layer(self, path: tuple[str, ...], leaf: str, shape: tuple[int, ...]) -> np.ndarray:
        name = ".".join([*path, leaf])
        part = path[-1]
        packed = f"{path[0]}.qkv.{leaf}"
        if part in _QKV and packed in self._names:
            return outputs_last(np.split(self._read(packed), 3)[_QKV.index(part)])
        if part in ("gate", "expand") and self._is_packed():
            halves = np.split(self._read(f"{path[0]}.expand.{leaf}"), 2)
            return outputs_last(halves[part == "expand"])
        if name not in self._names and leaf == "bias" and part in ("patches", *_QKV):
            return np.zeros(shape, np.float32)  # CLIP's patches and DINOv3's keys have none.
        return outputs_last(self._read(name))

    def _fields(self) -> dict[str, Any]:
        """Those of `VisionTransformer` that the tensors' names and shapes tell."""
        hidden = self._shape("block1.contract.weight")[-1]
        width, channels, *patch = self._shape("patches.weight")
        if channels != 3 or len(patch) != 2 or patch[0] != patch[1]:
            raise InputError(
                f"{self._tensors.source} has patches of {patch} with {channels} channels. Only "
                "square patches with 3 channels are implemented."
            )
        has = self._names.__contains__
        return {
            "blocks": len({name.split(".")[0] for name in self._names if name[:5] == "block"}),
            "patch": patch[0],
            "width": width,
            "hidden": hidden,
            "gated": has("block1.gate.weight") or self._is_packed(),
            "qkv_bias": has("block1.qkv.bias") or has("block1.query.bias"),
            "layer_scale": has("block1.gain1"),
            "class_token": has("class_token"),
            "registers": self._shape("registers")[1] if has("registers") else 0,
            "pre_norm": has("norm.weight"),
        }

    def _is_packed(self) -> bool:
        """Whether one matrix holds the gate, and below it the values."""
        expand, contract = (self._shape(f"block1.{n}.weight") for n in ("expand", "contract"))
        return expand[0] == 2 * contract[1]

    def _positions(self) -> list[np.ndarray]:
        """The embeddings of the leading tokens that have one, and those of the patches."""
        table = self._read("positions").reshape(-1, self.fields["width"])
        tokens = int(self.fields["class_token"])
        for leading in (0, tokens, tokens + self.fields["registers"]):
            if math.isqrt(len(table) - leading) ** 2 == len(table) - leading:
                return np.split(table, [leading])
        raise InputError(f"{self._tensors.source} has positions for an image that is not square.")

    def _read(self, name: str) -> np.ndarray:
        return self._tensors[self._names.get(name, name)]

    def _shape(self, name: str) -> list[int]:
        return self._tensors.shape(self._names.get(name, name))


def _our_name(name: str) -> str | None:
    patterns = _STEM
    place = ""
    if inside := re.fullmatch(_BLOCK, name):
        patterns = _IN_A_BLOCK
        place = f"block{int(inside[1]) + 1}."
        name = inside[2]
    for ours, theirs in patterns.items():
        if found := re.fullmatch(rf"(?:{theirs})(?:[._](?P<leaf>weight|bias))?", name):
            leaf = found["leaf"] and ours != "positions" and f".{found['leaf']}"
            return f"{place}{ours}{leaf or ''}"
    return None


def _resizing(old: int, new: int, antialias: bool) -> np.ndarray:
    """[new, old]: PyTorch's bicubic resizing along one axis."""
    if antialias:
        identity = Image.fromarray(np.eye(old, dtype=np.float32))
        return np.asarray(identity.resize((old, new), Image.Resampling.BICUBIC))
    return cv2.resize(np.eye(old), (old, new), interpolation=cv2.INTER_CUBIC)
