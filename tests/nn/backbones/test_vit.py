"""Transformers itself is the reference: on tiny models that it saves, and on published ones."""

import json
import shutil

import jax
import numpy as np
import pytest
import safetensors.numpy

import attnjax
from attnjax import InputError
from attnjax.nn import pretrained, weights
from tests import samples

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

TINY = {"hidden_size": 24, "num_hidden_layers": 3, "num_attention_heads": 2, "patch_size": 8}
KINDS = {
    "ViTModel": {"intermediate_size": 40},
    "ViTForImageClassification": {"intermediate_size": 40, "qkv_bias": False},
    "Dinov2Model": {"mlp_ratio": 2, "layer_norm_eps": 1e-2},
    "Dinov2WithRegistersForImageClassification": {"num_register_tokens": 3},
}
MEAN, STD = [0.3, 0.5, 0.6], [0.4, 0.2, 0.3]


def save_tiny(folder, kind="ViTModel", dtype="float32", **options):
    model_class = getattr(transformers, kind)
    torch.manual_seed(0)
    model = model_class(model_class.config_class(image_size=48, **TINY, **KINDS[kind]))
    for parameter in model.parameters():  # Scales of one and biases of zero would hide mistakes.
        parameter.data += 0.1 * torch.randn_like(parameter)
    model.to(getattr(torch, dtype)).save_pretrained(folder, **options)
    processor = {"image_mean": MEAN, "image_std": STD}
    (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    return folder


def assert_agrees(source, size, backbone="vit", worst=1e-4):
    network = samples.network(size, backbone=backbone, weights=str(source), head="plain")
    images = np.random.default_rng(0).integers(256, size=(1, size, size, 3), dtype=np.uint8)

    def layers(variables):
        seen = network.apply(variables, images, capture_intermediates=True)[1]["intermediates"]
        return seen["backbone"]["__call__"][0]

    found = jax.jit(layers)(weights.initial_variables(network, seed=0))
    processor = pretrained.read_json(str(source), "preprocessor_config.json")
    pixels = (images / 255 - processor["image_mean"]) / processor["image_std"]
    model = transformers.AutoModel.from_pretrained(source, dtype=torch.float32)
    options = {"interpolate_pos_encoding": True} if model.config.model_type == "vit" else {}
    with torch.no_grad():
        pixels = torch.tensor(pixels).float().permute(0, 3, 1, 2)
        states = model(pixels, output_hidden_states=True, **options).hidden_states[1:]
    for ours, theirs in zip(found, states, strict=True):
        patches = theirs[:, -(ours.shape[1] ** 2) :]
        expected = torch.nn.functional.layer_norm(patches, patches.shape[-1:], eps=1e-6).numpy()
        np.testing.assert_allclose(ours.reshape(expected.shape), expected, atol=worst, rtol=1e-4)
        assert np.sqrt(np.mean((ours.reshape(expected.shape) - expected) ** 2)) < 3e-5


@pytest.mark.parametrize("kind", KINDS)
def test_a_tiny_model_agrees_at_its_own_size_and_at_others(kind, tmp_path):
    for size in (48, 32, 56):
        assert_agrees(save_tiny(tmp_path, kind), size)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_precision_in_shards(dtype, tmp_path):
    save_tiny(tmp_path, "Dinov2Model", dtype, max_shard_size="10KB")
    assert len(list(tmp_path.glob("*.safetensors"))) > 2
    assert_agrees(tmp_path, 48)
    max(tmp_path.glob("*.safetensors")).unlink()
    with pytest.raises(InputError, match=r"holds no model-0+\d+-of"):
        assert_agrees(tmp_path, 48)


@pytest.mark.parametrize(
    ("backbone", "name", "size"),
    [
        ("dinov2_small", "facebook/dinov2-small", 70),
        *(
            pytest.param("vit", name, size, marks=pytest.mark.large)
            for name, sizes in {
                "facebook/dinov2-small": (518, 224),
                "facebook/dinov2-base": (518, 224),
                "facebook/dinov2-with-registers-small": (518, 224),
                "google/vit-base-patch16-224": (224, 160),
            }.items()
            for size in sizes
        ),
    ],
)
def test_a_published_model_agrees(backbone, name, size):
    try:
        pretrained.weight_files(name)
    except InputError:
        pytest.skip(f"{name} cannot be downloaded")
    # A few tokens of the base models magnify rounding: Transformers itself differs by 7e-4 there
    # between float32 and float64.
    assert_agrees(name, size, backbone, worst=5e-3 if "base" in name else 1e-4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model_type": "swin"}, "model_type swin, which is not implemented"),
        ({"hidden_act": "relu"}, "hidden_act=relu, which is not implemented"),
        ({"use_swiglu_ffn": True}, "use_swiglu_ffn=True"),
        ({"num_channels": 1}, "num_channels=1"),
        ({"patch_size": [8, 4]}, r"patch_size=\[8, 4\]"),
        ({"num_hidden_layers": 2}, r"also holds encoder\.layer\.2\."),
        ({"intermediate_size": 8}, "another shape for block1/"),
        ({"model_type": "dinov2", "mlp_ratio": 2}, "lacks encoder"),
    ],
)
def test_what_is_not_implemented_is_refused_by_name(change, message, tmp_path):
    file = save_tiny(tmp_path) / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | change))
    with pytest.raises(InputError, match=message):
        weights.initial_variables(samples.network(backbone="vit", weights=str(tmp_path)), seed=0)


def test_the_normalisation_is_never_guessed(tmp_path):
    file = save_tiny(tmp_path) / "preprocessor_config.json"
    file.write_text('{"do_normalize": false, "do_rescale": false}')
    spec = samples.network(backbone="vit", weights=str(tmp_path)).spec
    assert (spec.mean, spec.std) == ((0, 0, 0), (1 / 255,) * 3)
    file.write_text("{}")
    with pytest.raises(InputError, match="image_mean"):
        samples.network(backbone="vit", weights=str(tmp_path))
    file.unlink()
    with pytest.raises(InputError, match=r"holds no preprocessor_config\.json"):
        samples.network(backbone="vit", weights=str(tmp_path))


def test_best_trains_on_it_and_the_model_needs_the_source_no_more(data, tmp_path):
    source, workdir = save_tiny(tmp_path / "source"), tmp_path / "run"
    flags = ["--config=best", "--config.model.backbone=vit", f"--config.model.weights={source}"]
    flags += [f"--config.data.path={data}", "--config.real.image_size=30", "--config.real.epochs=1"]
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
    with pytest.raises(InputError, match=r"a\.safetensors lacks .* no dinov2_small"):
        weights.initial_variables(network, seed=0)
