import types

import jax
import numpy as np
import pytest
import safetensors.numpy

import attnjax
from attnjax import InputError, runs
from attnjax.nn import backbones, sources
from tests import samples


def network(backbone, source):
    return samples.network(64, backbone=backbone, head="plain", weights=source and str(source))


def assert_matches_pytorch(ours, twin):
    import torch
    import twins

    images = np.random.default_rng(0).integers(256, size=(2, 64, 64, 3), dtype=np.uint8)
    apply = jax.jit(lambda variables: ours.apply(variables, images, mutable="intermediates")[1])
    (found,) = apply(samples.variables(ours, 64))["intermediates"]["features"]
    with torch.no_grad():
        expected = twin.eval()(twins.normalize(torch.tensor(images).permute(0, 3, 1, 2)))[-1]
    expected = expected.permute(0, 2, 3, 1).numpy()
    assert 0 < abs(found - expected).max() <= 1e-4 * abs(expected).max()


def test_vgg_from_a_file_in_timms_layout_matches_pytorch(tmp_path):
    torch, twins = pytest.importorskip("torch"), pytest.importorskip("twins")
    torch.manual_seed(0)
    twin = twins.VGG19(layers=(16,))
    for parameter in twin.parameters():
        if parameter.ndim == 4:
            torch.nn.init.kaiming_normal_(parameter)
    tensors = {name: value.numpy() for name, value in twin.state_dict().items()}
    assert "features.34.weight" in tensors
    safetensors.numpy.save_file(tensors, tmp_path / "vgg.safetensors")
    assert_matches_pytorch(network("vgg19", tmp_path / "vgg.safetensors"), twin)
    with pytest.raises(InputError, match="no such ResNet"):
        samples.variables(network("resnet18", tmp_path / "vgg.safetensors"), 64)


@pytest.mark.parametrize(
    ("backbone", "shape"), [("resnet18", ((2, 2, 2, 2), False)), ("resnet50", ((3, 4, 6, 3), True))]
)
def test_imagenet_resnets_match_pytorch(backbone, shape):
    twins, tensors = pytest.importorskip("twins"), pytest.importorskip("safetensors.torch")
    ours = network(backbone, None)
    try:
        (file,) = sources.weight_files(sources.Source(ours.backbone.weights))
    except InputError:
        pytest.skip(f"{ours.backbone.weights} cannot be downloaded")
    twin = twins.ResNet(*shape)
    twin.load_state_dict({k: v for k, v in tensors.load_file(file).items() if k[:3] != "fc."})
    assert_matches_pytorch(ours, twin)


def test_weights_that_cannot_be_had_name_the_ways_out(tmp_path, monkeypatch):
    def offline(*_, **__):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    (tmp_path / "weights.pth").write_bytes(b"PK\3\4 not safetensors")
    for source in ("nobody/nothing", tmp_path / "absent.safetensors", tmp_path / "weights.pth"):
        with pytest.raises(InputError, match=r"model\.weights=FILE.*model\.weights=random"):
            samples.variables(network("resnet18", source), 64)


@pytest.mark.parametrize("name", backbones.REGISTRY)
def test_a_backbone_tells_the_truth_about_its_layers(name):
    backbone, images = backbones.REGISTRY[name], jax.ShapeDtypeStruct((1, 224, 224, 3), np.float32)
    init = backbone.init_with_output
    layers, _ = jax.eval_shape(lambda x: init(jax.random.key(0), x, False), images)
    assert tuple(layer.shape[-1] for layer in layers) == backbone.widths
    assert tuple(224 // layer.shape[1] for layer in layers) == backbone.strides


def test_offline_the_error_blames_the_network_and_no_pickle(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(InputError, match="cannot be reached over the network") as error:
        backbones.backbone("nobody/nothing")
    assert "pickle" not in str(error.value)


@pytest.mark.parametrize("status", [401, 403])
def test_a_gated_model_says_how_to_get_access(status, monkeypatch):
    def refuse(*_, **__):
        error = OSError()
        error.response = types.SimpleNamespace(status_code=status)
        raise error

    monkeypatch.setattr("huggingface_hub.hf_hub_download", refuse)
    with pytest.raises(InputError, match=r"some/gated.*accept its terms.*hf auth login"):
        backbones.backbone("some/gated")


def test_a_run_pins_the_hubs_commit_and_goes_on_with_it(data, tmp_path, monkeypatch):
    asked, commit = [], "0123456789" * 4
    shapes = {"features.0.weight": (64, 3, 3, 3), "features.0.bias": (64,)}
    tensors = {name: np.full(shape, 0.1, np.float32) for name, shape in shapes.items()}
    file = samples.write(tmp_path / commit / "model.safetensors", safetensors.numpy.save(tensors))

    def download(repository, name, revision):
        asked.append(revision)
        return file

    def stop(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    monkeypatch.setattr("attnjax.workflows.fitting.plan.Plan.fit", stop)
    fields = {"model.backbone": "vgg19", "model.weights": "some/vgg", "model.frozen": "1"}
    config = samples.tiny_config(data, **fields, model__attention_layers="1")
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            attnjax.train(config, tmp_path / "run")
        assert runs.read_config(tmp_path / "run").model.revision == commit
    assert asked == [None, commit, commit, commit]
