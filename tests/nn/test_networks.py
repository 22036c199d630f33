import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict

from attnjax import ops
from attnjax.nn import DenseNet
from tests import samples

IMAGES = np.random.default_rng(0).integers(256, size=(2, 48, 48, 3), dtype=np.uint8)
TALA = {"backbone": "densenet", "head": "tala"}


def build(field_of_view="full", **fields):
    return samples.network(48, field_of_view, **fields)


def abstract(network, size):
    images = jax.ShapeDtypeStruct((2, size, size, 3), np.uint8)
    return jax.eval_shape(network.init_with_output, jax.random.key(0), images)


def test_the_densenet_has_the_papers_size():
    images = jax.ShapeDtypeStruct((1, 128, 128, 3), np.float32)
    init = lambda x: DenseNet().init_with_output(jax.random.key(0), x, False)  # noqa: E731
    blocks, variables = jax.eval_shape(init, images)
    assert [b.shape[2:] for b in blocks] == [(64, 72), (32, 132), (16, 210), (8, 201)]
    kernels = [v for k, v in flatten_dict(variables["params"]).items() if k[-1] == "kernel"]
    assert sum(kernel.size for kernel in kernels) == pytest.approx(370_000, rel=0.05)


@pytest.mark.parametrize("compatibility", ["linear", "tanh", "dot"])
@pytest.mark.parametrize(
    ("backbone", "maps"),
    [
        ("vgg19", {"conv12": 28, "conv15": 14}),
        ("resnet18", {"stage3": 14, "stage4": 7}),
        ("resnet50", {"stage3": 14, "stage4": 7}),
    ],
)
def test_soft_attention_at_full_size(backbone, maps, compatibility):
    outputs, variables = abstract(build(backbone=backbone, compatibility=compatibility), 224)
    assert outputs.logits["main"].shape == (2, 3)
    assert {k: v.shape for k, v in outputs.attention.items()} == {
        name: (2, side, side) for name, side in maps.items()
    }
    if backbone == "vgg19":  # What only feeds g exists only where g matters.
        assert ("conv16" in variables["params"]["backbone"]) == (compatibility != "linear")


@pytest.mark.usefixtures("shallow_densenet")
@pytest.mark.parametrize(
    "fields",
    [
        {"zoom": "none"},
        {"zoom": "saliency", "attention": "channel_mean"},
        {"zoom": "inverse_cumulative", "attention": "non_local"},
        {"attention": "channel_max", "dtype": "bfloat16"},
    ],
    ids=str,
)
def test_each_row_of_table_one_runs(fields):
    network = build(**TALA, **fields)
    outputs = jax.jit(network.apply)(samples.variables(network, 48), IMAGES)
    assert all(np.isfinite(z).all() and z.dtype == np.float32 for z in outputs.logits.values())
    assert set(outputs.logits) == {"global", "aware"}
    (attention,) = outputs.attention.values()
    assert all(1 - 1e-6 < peak <= 1 for peak in attention.max(axis=(1, 2)))


@pytest.mark.usefixtures("shallow_densenet")
@pytest.mark.parametrize("blocked", ["features", "attention"])
def test_the_second_loss_reaches_the_global_branch_by_both_paths(blocked, monkeypatch):
    def amplify(features, attention, amplify=ops.amplify, **options):
        inputs = {"features": features, "attention": attention}
        return amplify(**inputs | {blocked: jax.lax.stop_gradient(inputs[blocked])}, **options)

    monkeypatch.setattr(ops, "amplify", amplify)
    network = build(**TALA)
    variables = samples.variables(network, 48)

    def second_loss(backbone):
        params = variables["params"] | {"backbone": backbone}
        return network.apply(variables | {"params": params}, IMAGES).logits["aware"][:, 0].sum()

    gradients = jax.jit(jax.grad(second_loss))(variables["params"]["backbone"])
    assert gradients["stem"]["kernel"].any()
    # Block 4 feeds the second branch through the map alone.
    assert gradients["last"]["scale"].any() == (blocked == "features")


@pytest.mark.parametrize("share", [0.0, 0.75])
def test_centring_follows_its_equation(share):
    network = build(backbone="vgg19", attention_layers=(1,), centring=share)
    variables = samples.variables(network, 48)
    outputs, seen = network.apply(variables, IMAGES, capture_intermediates=True)
    features = np.float64(seen["intermediates"]["backbone"]["__call__"][0][0])
    pooled = np.einsum("bhw,bhwc->bc", np.float64(outputs.attention["conv1"]), features)
    classifier = variables["params"]["classifier"]
    expected = (pooled - share * features.mean((1, 2))) @ classifier["kernel"] + classifier["bias"]
    np.testing.assert_allclose(outputs.logits["main"], expected, atol=1e-4)


def test_the_circle_hides_the_corners():
    network = build("circle", backbone="vgg19", attention_layers=(1,))
    changed = IMAGES.copy()
    changed[:, :6, :6] = 0
    variables, apply = samples.variables(network, 48), jax.jit(network.apply)
    logits = [apply(variables, images).logits["main"] for images in (IMAGES, changed)]
    np.testing.assert_array_equal(*logits)
