import jax
import numpy as np
import pytest
import safetensors.numpy

from attnjax import InputError
from attnjax.nn import backbones, pretrained, weights
from tests import samples


def network(backbone, source):
    return samples.network(64, backbone=backbone, head="plain", weights=source and str(source))


def assert_matches_pytorch(ours, twin):
    import torch
    import twins

    images = np.random.default_rng(0).integers(256, size=(2, 64, 64, 3), dtype=np.uint8)
    apply = jax.jit(lambda variables: ours.apply(variables, images, mutable="intermediates")[1])
    (found,) = apply(weights.initial_variables(ours, seed=0))["intermediates"]["features"]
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
    with pytest.raises(InputError, match="no resnet18"):
        weights.initial_variables(network("resnet18", tmp_path / "vgg.safetensors"), seed=0)


@pytest.mark.parametrize(
    ("backbone", "shape"), [("resnet18", ((2, 2, 2, 2), False)), ("resnet50", ((3, 4, 6, 3), True))]
)
def test_imagenet_resnets_match_pytorch(backbone, shape):
    twins, tensors = pytest.importorskip("twins"), pytest.importorskip("safetensors.torch")
    ours = network(backbone, None)
    try:
        (file,) = pretrained.weight_files(ours.architecture.weights)
    except InputError:
        pytest.skip(f"{ours.architecture.weights} cannot be downloaded")
    twin = twins.ResNet(*shape)
    twin.load_state_dict({k: v for k, v in tensors.load_file(file).items() if k[:3] != "fc."})
    assert_matches_pytorch(ours, twin)


def test_weights_that_cannot_be_had_name_the_ways_out(tmp_path, monkeypatch):
    def offline(*_):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    (tmp_path / "weights.pth").write_bytes(b"PK\3\4 not safetensors")
    for source in ("nobody/nothing", tmp_path / "absent.safetensors", tmp_path / "weights.pth"):
        with pytest.raises(InputError, match=r"model\.weights=FILE.*model\.weights=random"):
            weights.initial_variables(network("resnet18", source), seed=0)


@pytest.mark.parametrize("name", backbones.REGISTRY)
def test_a_spec_tells_the_truth_about_its_network(name):
    spec, images = backbones.REGISTRY[name], jax.ShapeDtypeStruct((1, 224, 224, 3), np.float32)
    init = spec.network(spec.depth).init_with_output
    layers, _ = jax.eval_shape(lambda x: init(jax.random.key(0), x, False), images)
    assert tuple(layer.shape[-1] for layer in layers) == spec.widths
    assert tuple(224 // layer.shape[1] for layer in layers) == spec.strides
