"""What a transformer's tensors do not tell, read from the config files of its library."""

import re
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from attnjax.errors import InputError
from attnjax.nn import sources
from attnjax.nn.backbones.vit import VisionTransformer
from attnjax.nn.backbones.vit_layouts import Checkpoint
from attnjax.nn.sources import Source

Fields = dict[str, Any]

# Transformers leaves out an option that has its default. These are the heads, the epsilon and the
# activation of each model_type.
_TRANSFORMERS = {
    "vit": (12, 1e-12, "gelu"),
    "dinov2": (12, 1e-6, "gelu"),
    "dinov2_with_registers": (12, 1e-6, "gelu"),
    "dinov3_vit": (6, 1e-5, "gelu"),
    "clip": (12, 1e-5, "quick_gelu"),
    "siglip": (12, 1e-6, "gelu_pytorch_tanh"),
}
_ACTIVATIONS = {name: name for name in ("gelu", "quick_gelu", "silu")} | {
    "gelu_pytorch_tanh": "gelu_tanh",
    "gelu_new": "gelu_tanh",
}
# timm's config names only an architecture. Any other word in that name changes the network.
_TIMM_NAME = (
    r"(vit|deit3?|flexivit)_(tiny|wee|xsmall|little|small|medium|mediumd|betwixt|base|large|huge"
    r"|giant|giantopt|gigantic|so400m|7b)"
    r"(_(patch\d+|\d+|reg\d|gap|plus|miil|clip|quickgelu|siglip|dinov2|dinov3|qkvb))*"
)
_TIMM_TANH = r"(so400m_patch16|giantopt_patch16|base_patch32)_siglip|large_patch16_siglip.*_512"
_TIMM_SIXTEEN_HEADS = r"huge(?!_plus)|giantopt|gigantic|so400m|giant(?!.*dinov2)|base_patch16_gap"
_TIMM_OPTIONS = (
    *("img_size", "patch_size", "in_chans", "embed_dim", "depth", "num_heads", "mlp_ratio"),
    *("init_values", "qkv_bias", "class_token", "reg_tokens", "no_embed_class", "pre_norm"),
    *("num_classes", "global_pool", "dynamic_img_size", "dynamic_img_pad", "drop_path_rate"),
)
_OPEN_CLIP_OPTIONS = (
    *("image_size", "patch_size", "layers", "width", "head_width", "mlp_ratio", "ls_init_value"),
    *("no_ln_pre", "pool_type", "final_ln_after_pool", "patch_dropout", "output_tokens"),
)
_DINOV3_ROTARY_BASE = 100.0


def described(source: Source) -> VisionTransformer:
    """The transformer that these weights and their config files describe."""
    tensors = sources.Tensors(source, "vision transformer")
    # The tensors' names tell, since the file may have any name, and other configs beside it.
    is_open_clip = any(name.startswith("visual.") for name in tensors.names)
    config = sources.read_json(source, "open_clip_config.json" if is_open_clip else "config.json")
    try:
        if is_open_clip:
            fields = _of_open_clip(source, config)
        elif "architecture" in config:
            fields = _of_timm(source, config["architecture"], config.get("model_args", {}))
            fields |= _normalisation(*(config["pretrained_cfg"][key] for key in ("mean", "std")))
        else:
            fields = _of_transformers(source, config) | _of_processor(source)
    except InputError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{source}: in its config files, {error} is missing or wrong.") from None
    if fields["heads"] < 1 or fields["width"] % fields["heads"]:
        raise InputError(f"{source}: its config files do not fit a width of {fields['width']}.")
    return VisionTransformer(weights=source.name, revision=source.revision, **fields)


def _of_transformers(source: Source, config: Mapping[str, Any]) -> Fields:
    kind = str(config.get("model_type")).removesuffix("_vision_model")
    _require(source, "the model_type", kind, _TRANSFORMERS)
    for option in ("auto_map", "quantization_config"):
        if config.get(option):
            raise InputError(f"{source} has the option {option}, which is not implemented.")
    vision = config.get("vision_config", config)
    heads, epsilon, activation = _TRANSFORMERS[kind]
    activation = "silu" if vision.get("use_swiglu_ffn") else vision.get("hidden_act", activation)
    _require(source, "the activation", activation, _ACTIVATIONS)
    base = vision.get("rope_theta", _DINOV3_ROTARY_BASE) if kind == "dinov3_vit" else 0
    return Checkpoint(source).fields | {
        "heads": int(vision.get("num_attention_heads", heads)),
        "epsilon": float(vision.get("layer_norm_eps", epsilon)),
        "activation": _ACTIVATIONS[activation],
        "rotary_base": float(base),
        "antialias": kind == "dinov2_with_registers",
    }


def _of_processor(source: Source) -> Fields:
    config = sources.read_json(source, "preprocessor_config.json", "processor_config.json")
    config = config.get("image_processor", config)  # Transformers 5 nests it, beside the text's.
    factor = config.get("rescale_factor", 1 / 255) if config.get("do_rescale", True) else 1
    if not config.get("do_normalize", True):
        return _normalisation(0, 1, 255 * factor)
    return _normalisation(config["image_mean"], config["image_std"], 255 * factor)


def _of_timm(source: Source, name: str, options: Mapping[str, Any]) -> Fields:
    name = name.partition(".")[0]
    if not re.fullmatch(_TIMM_NAME, name):
        raise InputError(
            f"{source} has the architecture {name}, which is not implemented. Of timm's models, "
            "attnjax builds the plain ViTs, and those of DeiT, DINOv2, DINOv3, CLIP and SigLIP."
        )
    for option in options:
        _require(source, "the option", option, _TIMM_OPTIONS)
    fields = Checkpoint(source).fields
    return fields | timm_fields(name, fields["width"], fields["gated"], options.get("num_heads"))


def timm_fields(name: str, width: int, gated: bool, heads: int | None = None) -> Fields:
    """What timm's code says for an architecture's name."""
    # UNI2 keeps the name of ViT-g, with the width and the heads of DINOv2's.
    has_sixteen = re.search(_TIMM_SIXTEEN_HEADS, name) and not (gated and width == 1536)
    usual = 16 if has_sixteen else width // (128 if "_7b_" in name else 64)
    plain = "gelu_tanh" if re.search(_TIMM_TANH, name) else "gelu"
    return {
        "heads": heads or usual,
        "epsilon": 1e-5 if "_clip" in name or "_dinov3" in name else 1e-6,
        "activation": "silu" if gated else "quick_gelu" if "quickgelu" in name else plain,
        "rotary_base": _DINOV3_ROTARY_BASE * ("_dinov3" in name),
        "antialias": True,
    }


def _of_open_clip(source: Source, config: Mapping[str, Any]) -> Fields:
    vision = config["model_cfg"]["vision_cfg"]
    normalisation = _normalisation(*(config["preprocess_cfg"][key] for key in ("mean", "std")))
    if name := vision.get("timm_model_name"):
        return _of_timm(source, name, {}) | normalisation
    for option in vision:
        _require(source, "the option", option, _OPEN_CLIP_OPTIONS)
    fields = Checkpoint(source).fields | normalisation
    return fields | {
        "heads": fields["width"] // vision.get("head_width", 64),
        "epsilon": 1e-5,
        "activation": "quick_gelu" if config["model_cfg"].get("quick_gelu") else "gelu",
        "antialias": True,
    }


def _normalisation(mean: Any, std: Any, white: float = 1) -> Fields:
    """On the scale from 0 to 1, from values on a scale from 0 to `white`."""
    given = {"mean": mean, "std": std}
    return {key: tuple((np.broadcast_to(v, 3) / white).tolist()) for key, v in given.items()}


def _require(source: Source, what: str, value: str, known: Collection[str]) -> None:
    if value not in known:
        raise InputError(
            f"{source} has {what} {value}, which is not implemented. "
            f"attnjax knows {', '.join(known)}."
        )
