"""Transformers itself is the reference: on tiny models that it saves, and on published ones."""

import json
import shutil
import tarfile

import jax
import numpy as np
import pytest
import safetensors.numpy

import attnjax
from attnjax import InputError, nn
from attnjax.nn import sources
from tests import samples
from tests.nn.backbones.references import MEAN, STD, assert_blocks_agree, perturbed, published

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

TINY = {"hidden_size": 24, "num_hidden_layers": 3, "num_attention_heads": 2, "patch_size": 8}
WIDE = {"intermediate_size": 40}
KINDS = {
    "ViTModel": WIDE,
    "ViTForImageClassification": WIDE | {"qkv_bias": False},
    "Dinov2Model": {"mlp_ratio": 2, "layer_norm_eps": 1e-2},
    "Dinov2WithRegistersForImageClassification": {"num_register_tokens": 3, "use_swiglu_ffn": True},
    "DINOv3ViTModel": {"num_register_tokens": 2, "use_gated_mlp": True, "hidden_act": "silu"},
    "CLIPVisionModelWithProjection": WIDE,
    "SiglipVisionModel": WIDE,
}


def save_tiny(folder, kind="ViTModel", dtype="float32", **options):
    model_class = getattr(transformers, kind)
    model = perturbed(model_class(model_class.config_class(image_size=48, **TINY, **KINDS[kind])))
    model.to(getattr(torch, dtype)).save_pretrained(folder, **options)
    samples.write(folder / "preprocessor_config.json", {"image_mean": MEAN, "image_std": STD})
    return folder


def assert_agrees(source, size, worst=1e-4):
    processor = sources.read_json(sources.Source(str(source)), "preprocessor_config.json")
    model = transformers.AutoModel.from_pretrained(source, dtype=torch.float32)
    resizes = not model.config.model_type.startswith("dino")
    options = {"output_hidden_states": True} | (
        {"interpolate_pos_encoding": True} if resizes else {}
    )
    model = getattr(model, "vision_model", model)
    normalisation = processor["image_mean"], processor["image_std"]
    assert_blocks_agree(
        source, size, normalisation, lambda x: model(x, **options).hidden_states[1:], worst
    )


@pytest.mark.parametrize("kind", KINDS)
def test_a_tiny_model_agrees_at_its_own_size_and_at_another(kind, tmp_path):
    for size in (48, 32):
        assert_agrees(save_tiny(tmp_path, kind), size)


def test_a_processor_that_transformers_5_saved_gives_the_normalisation(tmp_path):
    usual = nn.backbone(save_tiny(tmp_path, "CLIPVisionModelWithProjection"))
    (tmp_path / "preprocessor_config.json").unlink()
    images = transformers.CLIPImageProcessorPil(image_mean=MEAN, image_std=STD)
    transformers.CLIPProcessor(images, transformers.CLIPTokenizer()).save_pretrained(tmp_path)
    assert not (tmp_path / "preprocessor_config.json").exists()
    assert nn.backbone(tmp_path) == usual


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_precision_in_shards(dtype, tmp_path):
    save_tiny(tmp_path, "Dinov2Model", dtype, max_shard_size="10KB")
    assert len(list(tmp_path.glob("*.safetensors"))) > 2
    assert_agrees(tmp_path, 48)
    max(tmp_path.glob("*.safetensors")).unlink()
    with pytest.raises(InputError, match=r"holds no model-0+\d+-of"):
        nn.backbone(tmp_path)


@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("facebook/dinov2-small", 70),
        *(
            pytest.param(name, size, marks=pytest.mark.large)
            for name, sizes in {
                "facebook/dinov2-small": (518, 224),
                "facebook/dinov2-base": (518, 224),
                "facebook/dinov2-with-registers-small": (518, 224),
                "google/vit-base-patch16-224": (224, 160),
                "google/siglip-base-patch16-224": (224, 256),
            }.items()
            for size in sizes
        ),
    ],
)
def test_a_published_model_agrees(name, size):
    # A few tokens of the base models magnify rounding: Transformers itself differs by 7e-4 there
    # between float32 and float64.
    assert_agrees(published(name), size, worst=5e-3 if "base" in name else 1e-4)


def test_the_default_is_what_the_hub_describes():
    described = nn.backbone(published("facebook/dinov2-small"))
    assert described.clone(mean=nn.ResNet.mean, std=nn.ResNet.std) == nn.VisionTransformer()
    np.testing.assert_allclose([described.mean, described.std], [nn.ResNet.mean, nn.ResNet.std])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model_type": "swin"}, "model_type swin, which is not implemented"),
        ({"hidden_act": "relu"}, "activation relu, which is not implemented"),
        ({"num_attention_heads": 5}, "do not fit a width of 24"),
        ({"architecture": "vit_base_patch16_rope_224"}, "rope_224, which is not implemented"),
        ({"architecture": "vit_base_patch8_48", "model_args": {"act_layer": "relu"}}, "act_layer"),
    ],
)
def test_a_config_that_is_not_implemented_is_refused_by_name(change, message, tmp_path):
    file = save_tiny(tmp_path) / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | change))
    with pytest.raises(InputError, match=message):
        nn.backbone(tmp_path)


@pytest.mark.parametrize(
    ("name", "shape", "message"),
    [
        (
            "encoder.layer.0.attention.q_norm.weight",
            (24,),
            "also holds encoder.layer.0.attention.q",
        ),
        ("embeddings.patch_embeddings.projection.weight", (24, 1, 8, 8), "with 1 channels"),
        ("embeddings.patch_embeddings.projection.weight", (24, 3, 8, 4), "Only square patches"),
        ("embeddings.position_embeddings", (1, 33, 24), "not square"),
    ],
)
def test_a_tensor_that_has_no_place_is_refused_by_name(name, shape, message, tmp_path):
    tensors = safetensors.numpy.load_file(file := save_tiny(tmp_path) / "model.safetensors")
    safetensors.numpy.save_file(tensors | {name: np.ones(shape, np.float32)}, file)
    with pytest.raises(InputError, match=message):
        samples.variables(nn.backbone(tmp_path), 48)


def test_release_2s_description_of_a_transformer_opens(tmp_path):
    with tarfile.open(samples.ROOT / "tests/fixtures/release-2/transformer.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    found = attnjax.load(tmp_path).predict(samples.noise(0, (32, 32))).probabilities
    np.testing.assert_allclose(found, json.loads((tmp_path / "expected.json").read_text()), 1e-4)


def test_the_normalisation_is_never_guessed(tmp_path):
    file = save_tiny(tmp_path) / "preprocessor_config.json"
    file.write_text('{"do_normalize": false, "do_rescale": false}')
    spec = samples.network(backbone="vit", weights=str(tmp_path)).backbone
    assert (spec.mean, spec.std) == ((0, 0, 0), (1 / 255,) * 3)
    file.write_text("{}")
    with pytest.raises(InputError, match="image_mean"):
        samples.network(backbone="vit", weights=str(tmp_path))
    file.unlink()
    with pytest.raises(InputError, match=r"holds no preprocessor_config\.json"):
        samples.network(backbone="vit", weights=str(tmp_path))


@pytest.mark.slow
def test_best_trains_on_it_and_the_model_needs_the_source_no_more(data, tmp_path):
    source, workdir = save_tiny(tmp_path / "source"), tmp_path / "run"
    flags = ["--config=best", "--config.model.backbone=vit", f"--config.model.weights={source}"]
    flags += [f"--config.data.path={data}", "--config.real.image_size=30"]
    assert samples.command("train", *flags, f"--workdir={workdir}") == 0
    shutil.rmtree(source)
    model, (row, *_) = attnjax.load(workdir / "model"), samples.rows(workdir / "predictions.csv")
    assert model.image_size == 32  # The recipe's size, rounded up to whole patches.
    found = model.predict(data / row["image"]).probabilities[0, 1]
    assert found == pytest.approx(float(row["p_spot"]), abs=1e-4)
    assert str(tmp_path) not in (workdir / "model" / "model.json").read_text()


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_dinov2_is_frozen_whole_and_gives_float32(dtype):
    network = samples.network(224, backbone="dinov2_small", weights=None, dtype=dtype)
    images = jax.ShapeDtypeStruct((2, 224, 224, 3), np.uint8)
    outputs, variables = jax.eval_shape(network.init_with_output, jax.random.key(0), images)
    assert {name: m.shape for name, m in outputs.attention.items()} == {
        "block8": (2, 16, 16),
        "block10": (2, 16, 16),
    }
    assert {leaf.dtype for leaf in jax.tree.leaves(outputs)} == {np.dtype("float32")}
    assert all(network.is_frozen(("backbone", name)) for name in variables["params"]["backbone"])


def test_a_side_that_patches_do_not_fill_is_refused():
    with pytest.raises(InputError, match="multiple of 14, such as 266"):
        samples.network(256, backbone="dinov2_small")


def test_another_networks_weights_are_refused(tmp_path):
    safetensors.numpy.save_file({"conv1.weight": np.zeros(1)}, file := tmp_path / "a.safetensors")
    network = samples.network(42, backbone="dinov2_small", weights=str(file), attention_layers=(1,))
    with pytest.raises(InputError, match=r"a\.safetensors lacks .* no vision transformer"):
        samples.variables(network, 42)
