"""`attnjax.nn` as a researcher uses it."""

import chex
import flax.linen as linen
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import safetensors.numpy

from attnjax import InputError, nn
from attnjax.nn import weights
from attnjax.runtime import sharding

RANDOM = np.random.default_rng(0)
IMAGES = RANDOM.integers(256, size=(4, 16, 16, 3), dtype=np.uint8)
FEATURES, MAPS = RANDOM.random((4, 6, 5, 8), np.float32), RANDOM.random((4, 3, 3), np.float32)
BATCH = nn.Batch(IMAGES, np.arange(4) % 2, IMAGES[..., 0] > 128)
SMALL = nn.VGG(weights="random", widths=(4, 8))


class Stem(linen.Module):
    """A user's backbone, which does not ask whether it trains."""

    @linen.compact
    def __call__(self, images):
        return linen.Conv(6, (4, 4), 4)(images / 255)


class Own(linen.Module):
    """A user's network, with outputs of its own."""

    encoder: linen.Module = SMALL

    @linen.compact
    def __call__(self, images, train=False):
        features = self.encoder(images)[-1]
        zoomed = nn.Amplification()(features, nn.ThirdOrderAttention()(features))
        pooled = linen.Dropout(0.1, deterministic=not train)(nn.SoftAttention()(zoomed)[0])
        return linen.Dense(2)(pooled)


MODULES = {
    "Amplification": (nn.Amplification(), FEATURES, MAPS),
    "DenseNet": (nn.DenseNet(), IMAGES),
    "GuidedAttention": (nn.GuidedAttention(2, Stem(), compatibility="tanh"), IMAGES),
    "ResNet": (nn.ResNet(blocks=(1,)), IMAGES),
    "SoftAttention": (nn.SoftAttention("tanh", smooth_scores=True), FEATURES, FEATURES[:, 0, 0]),
    "TalaNet": (nn.TalaNet(2, Stem()), IMAGES),
    "ThirdOrderAttention": (nn.ThirdOrderAttention(), FEATURES),
    "VGG": (SMALL, IMAGES),
    "VisionTransformer": (nn.VisionTransformer(blocks=1, patch=4, width=12, hidden=8), IMAGES),
}


def drawn(module, *inputs):
    shapes = jax.eval_shape(module.init, jax.random.key(0), *inputs)
    return jax.tree.map(lambda x: RANDOM.uniform(0.05, 0.2, x.shape).astype(np.float32), shapes)


@pytest.mark.parametrize("name", nn.__all__)
def test_a_public_name_has_an_example_and_a_module_is_tested_here(name):
    public = getattr(nn, name)
    assert ">>>" in public.__doc__  # pytest runs it as a doctest.
    assert (isinstance(public, type) and issubclass(public, linen.Module)) == (name in MODULES)


@pytest.mark.usefixtures("shallow_densenet")
@pytest.mark.parametrize("name", MODULES)
def test_a_module_gives_one_answer_under_jit_and_under_vmap_on_four_devices(name):
    module, *inputs = MODULES[name]
    variables = drawn(module, *inputs)

    def alone(*example):
        outputs = module.apply(variables, *(each[None] for each in example))
        return jax.tree.map(lambda batch: batch[0], outputs)

    expected = jax.jit(module.apply)(variables, *inputs)
    found = jax.jit(jax.vmap(alone))(*sharding.shard(inputs, sharding.data_mesh()))
    assert all(len(leaf.devices()) == 4 for leaf in jax.tree.leaves(found))
    chex.assert_trees_all_close(*jax.device_get((found, expected)), rtol=1e-3, atol=1e-4)


def test_the_losses_of_single_examples_under_vmap_average_to_the_batchs():
    outputs = nn.Outputs({"main": FEATURES[:, 0, 0, :2]}, {"map": MAPS})
    each = jax.vmap(nn.losses)(*jax.tree.map(lambda x: x[:, None], (outputs, BATCH)))
    whole = jax.jit(nn.losses)(*sharding.shard((outputs, BATCH), sharding.data_mesh()))
    chex.assert_trees_all_close(jax.tree.map(np.mean, each), jax.device_get(whole), rtol=1e-5)


def test_an_own_network_loss_optimiser_and_mesh_give_the_update_by_hand():
    def loss(logits, batch):
        return optax.softmax_cross_entropy_with_integer_labels(logits, batch.labels).mean()

    # Adagrad's slots do not start at zero, and make_mesh's axes are explicit.
    network, optimizer, mesh = Own(), optax.adagrad(0.1), jax.make_mesh((2, 2), ("x", "y"))
    variables = jax.tree.map(jnp.asarray, drawn(network, IMAGES))
    step = nn.make_step(network, optimizer, loss=loss, mesh=mesh, seed=3)
    state, terms = step(nn.initial_state(network, variables, optimizer), BATCH)

    def by_hand(params):
        rngs = {"dropout": jax.random.fold_in(jax.random.key(3), 0)}
        return loss(network.apply({"params": params}, IMAGES, train=True, rngs=rngs), BATCH)

    value, gradient = jax.jit(jax.value_and_grad(by_hand))(params := variables["params"])
    expected = optax.apply_updates(params, optimizer.update(gradient, optimizer.init(params))[0])
    found = jax.device_get((state.variables, terms))
    chex.assert_trees_all_close(found, ({"params": expected}, {"loss": value}), atol=1e-5)


def test_an_own_backbone_can_be_frozen_and_the_step_is_traced_once():
    network, optimizer = nn.GuidedAttention(2, Stem(), frozen=1), optax.adam(0.003)
    state = nn.initial_state(network, variables := drawn(network, IMAGES), optimizer)
    traced, history = [], []
    step = nn.make_step(network, optimizer, loss=lambda *x: traced.append(1) or nn.losses(*x))
    for _ in range(5):
        state, terms = step(state, BATCH)
        history.append(float(terms["loss"]))
    assert (history[-1] < history[0], len(traced)) == (True, 1)
    np.testing.assert_equal(
        jax.device_get(state.frozen), {"backbone": variables["params"]["backbone"]}
    )


@pytest.mark.parametrize("backbone", ["resnet18", "vgg19", "dinov2_small"])
def test_tala_net_takes_any_backbone(backbone):
    network, images = nn.TalaNet(3, backbone), jnp.zeros((2, 56, 56, 3))
    outputs, _ = jax.eval_shape(network.init_with_output, jax.random.key(0), images)
    assert outputs.logits["aware"].shape == (2, 3)


def test_pretrained_finds_a_backbone_in_an_own_network(tmp_path):
    kernel, file = RANDOM.random((4, 3, 3, 3), np.float32), tmp_path / "vgg.safetensors"
    safetensors.numpy.save_file(
        {"features.0.weight": kernel, "features.0.bias": kernel[:, 0, 0, 0].copy()}, file
    )
    network = Own(nn.VGG(weights=str(file), widths=(4,)))
    found = nn.pretrained(network, before := drawn(network, IMAGES))["params"]
    np.testing.assert_array_equal(found["encoder"]["conv1"]["kernel"], kernel.transpose(2, 3, 1, 0))
    np.testing.assert_equal(found["Dense_0"], before["params"]["Dense_0"])
    with pytest.raises(InputError, match="holds none of attnjax's backbones"):
        nn.pretrained(Own(Stem()), before)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"images": IMAGES[0]}, r"images of shape \[batch, height, width, 3\], got \[16, 16, 3\]"),
        ({"images": IMAGES.transpose(0, 3, 1, 2)}, r"width, 3\], got \[4, 3, 16, 16\]"),
        ({"images": IMAGES.astype(np.uint16)}, "uint8 or of floats.*got uint16"),
        ({"images": IMAGES[:3]}, "4 devices can share evenly, got 3"),
        ({"labels": np.eye(4, 2, dtype=int)}, r"labels of shape \[4\], got \[4, 2\]"),
        ({"labels": np.zeros(4)}, "integer dtype, got float32"),
        ({"masks": IMAGES}, r"masks of shape \[4, height, width\]"),
    ],
)
def test_a_wrong_batch_is_told_what_was_expected(change, message):
    network, optimizer = nn.GuidedAttention(2, SMALL), optax.sgd(0.1)
    state = nn.initial_state(network, weights.random_variables(network, 16, 0), optimizer)
    with pytest.raises(InputError, match=message):
        nn.make_step(network, optimizer)(state, BATCH._replace(**change))


@pytest.mark.parametrize("label", [-1, 2])
def test_a_label_that_is_no_class_cannot_pass_for_one(label):
    outputs = nn.Outputs({"main": jnp.zeros((1, 2))}, {})
    assert np.isnan(nn.losses(outputs, nn.Batch(None, np.array([label])))["loss"])
