"""timm and OpenCLIP themselves are the reference. Install them with the extra `references`."""

import importlib.util
import re

import pytest

from attnjax import InputError, nn
from attnjax.nn.backbones import vit_configs
from tests import samples
from tests.nn.backbones.references import MEAN, STD, assert_blocks_agree, perturbed, published

if not all(map(importlib.util.find_spec, ("timm", "open_clip"))):
    pytest.skip('needs pip install ".[references]"', allow_module_level=True)

import safetensors.torch
import torch

if torch.__version__.endswith("+cpu"):  # PyPI's torchvision then lacks operators that it registers.
    for operator in ("nms", "qnms"):
        torch.library.define(f"torchvision::{operator}", "(Tensor a, Tensor b, float c) -> Tensor")

import open_clip
import timm

TINY = {"img_size": 48, "patch_size": 8, "embed_dim": 32, "depth": 2, "num_heads": 2}


def blocks_of(model, blocks):
    def outputs(pixels):
        seen = []
        for block in blocks:
            block.register_forward_hook(lambda *call: seen.append(call[2]))
        model(pixels)
        return seen

    return outputs


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("vit_small_patch16_224", {"reg_tokens": 2}),
        ("deit3_small_patch16_224", {}),
        ("vit_giant_patch14_reg4_dinov2", {"mlp_ratio": 4}),
        ("vit_base_patch16_clip_quickgelu_224", {}),
        ("vit_base_patch32_siglip_256", {}),
        ("vit_small_patch16_dinov3", {}),
        ("vit_small_plus_patch16_dinov3_qkvb", {}),
    ],
)
@pytest.mark.parametrize("size", [48, 32])
def test_a_tiny_model_of_timms_agrees(name, options, size, tmp_path):
    model = perturbed(timm.create_model(name, **TINY, **options, dynamic_img_size=True))
    safetensors.torch.save_file(model.state_dict(), tmp_path / "model.safetensors")
    config = {"architecture": name, "model_args": TINY | options}
    samples.write(tmp_path / "config.json", config | {"pretrained_cfg": {"mean": MEAN, "std": STD}})
    assert_blocks_agree(tmp_path, size, (MEAN, STD), blocks_of(model, model.blocks))


@pytest.mark.parametrize(
    "vision",
    [
        {"layers": 2, "width": 32, "head_width": 16, "patch_size": 8, "ls_init_value": 0.5},
        {"timm_model_name": "vit_tiny_patch16_224", "timm_pool": "", "timm_proj": "linear"},
    ],
    ids=["its own", "with timm's trunk, as BiomedCLIP"],
)
def test_a_tiny_model_of_open_clips_agrees(vision, tmp_path):
    text = {"context_length": 4, "vocab_size": 8, "width": 8, "heads": 1, "layers": 1}
    config = {"embed_dim": 8, "vision_cfg": vision | {"image_size": 224}, "text_cfg": text}
    model = open_clip.CLIP(**config).eval()
    if "layers" in vision:  # Twelve perturbed blocks would magnify rounding.
        perturbed(model)
    safetensors.torch.save_file(model.state_dict(), tmp_path / "open_clip_model.safetensors")
    described = {"model_cfg": config, "preprocess_cfg": {"mean": MEAN, "std": STD}}
    samples.write(tmp_path / "open_clip_config.json", described)
    visual = model.visual
    blocks = visual.transformer.resblocks if "layers" in vision else visual.trunk.blocks
    assert_blocks_agree(tmp_path, 224, (MEAN, STD), blocks_of(visual, blocks))

    usual, file = nn.backbone(tmp_path), tmp_path / "open_clip_model.safetensors"
    samples.write(tmp_path / "config.json", {"model_type": "another layout's"})
    for name in ("model.safetensors", "epoch_1.safetensors"):
        file = file.rename(tmp_path / name)
        assert nn.backbone(tmp_path) == usual == nn.backbone(file).clone(weights=usual.weights)
    samples.write(tmp_path / "epoch_2.safetensors", file.read_bytes())
    with pytest.raises(InputError, match=r"several weights files: epoch_1.*model\.weights=FILE"):
        nn.backbone(tmp_path)


@pytest.mark.large
@pytest.mark.parametrize("size", [224, 160])
def test_a_published_model_of_timms_agrees(size):
    name = published("timm/vit_small_patch16_224.augreg_in21k_ft_in1k")
    model = timm.create_model(f"hf_hub:{name}", pretrained=True, img_size=size).eval()
    normalisation = model.pretrained_cfg["mean"], model.pretrained_cfg["std"]
    assert_blocks_agree(name, size, normalisation, blocks_of(model, model.blocks), 1e-3)


@pytest.mark.large
@pytest.mark.parametrize("size", [224, 160])
def test_a_published_model_of_open_clips_agrees(size):
    name = published("timm/vit_base_patch16_clip_224.openai")
    visual = open_clip.create_model(f"hf-hub:{name}", force_image_size=size).eval().visual
    normalisation = visual.preprocess_cfg["mean"], visual.preprocess_cfg["std"]
    blocks = blocks_of(visual, visual.transformer.resblocks)
    assert_blocks_agree(name, size, normalisation, blocks, 5e-3)


def test_each_architecture_that_is_accepted_is_read_as_timm_builds_it():
    names = [name for name in timm.list_models() if re.fullmatch(vit_configs._TIMM_NAME, name)]
    activations = {"GELU": "gelu", "GELUTanh": "gelu_tanh", "QuickGELU": "quick_gelu"}
    assert len(names) > 100
    for name in names:
        with torch.device("meta"):
            (block,) = timm.create_model(name, depth=1).blocks
        activation = activations.get(type(block.mlp.act).__name__, "silu")
        found = vit_configs.timm_fields(name, len(block.norm1.weight), activation == "silu")
        expected = block.attn.num_heads, block.norm1.eps, activation
        assert (found["heads"], found["epsilon"], found["activation"]) == expected, name
