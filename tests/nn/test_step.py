import dataclasses
import functools

import contenders
import jax
import numpy as np
import optax
import pytest
import safetensors.numpy
from flax.traverse_util import flatten_dict

from attnjax.nn import Batch, Outputs, initial_state, losses, make_step
from attnjax.nn.backbones import vgg
from attnjax.nn.objective import balancing_weights
from attnjax.runtime import sharding
from attnjax.training import optimizer


def prepare(model, update, devices=None):
    """A step and its first state."""
    mesh = sharding.data_mesh(devices or jax.devices()[:1])
    state = initial_state(model.network, model.variables, update)
    loss = functools.partial(losses, class_weights=np.float32([0.5, 1, 3]))
    return make_step(model.network, update, loss=loss, mesh=mesh), sharding.replicate(state, mesh)


model_of = contenders.case_model


def training_of(recipe, **fields):
    return dataclasses.replace(contenders.case_settings(recipe).training, **fields)


def batch_of(size, count):
    return Batch(*contenders.example_batch(size, count))


@pytest.mark.slow
@pytest.mark.usefixtures("shallow_densenet")
def test_four_devices_give_what_one_does_when_one_shard_has_the_boxes():
    batch, results = batch_of(32, 8), []
    batch.masks[2:] = 0
    # In float64, so that rounding flips no ReLU. With a rate of 1, the update is the gradient.
    with jax.enable_x64():
        for devices in (jax.devices()[:1], jax.devices()):
            step, state = prepare(model_of("tala", 32, dtype="float64"), optax.sgd(1.0), devices)
            results.append(jax.device_get(step(state, batch)))
            assert state.trained["classifier"]["kernel"].is_deleted()
    assert (len(devices), results[0][1]["localization"] > 0) == (4, True)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-5, atol=1e-5), *results)


def test_the_objective_is_equation_6():
    random = np.random.default_rng(0)
    logits, maps = random.normal(size=(3, 2)), random.random((2, 3, 2, 2))
    masks, labels, by_class = np.zeros((3, 4, 4), np.uint8), np.array([0, 1, 1]), np.array([2, 0.5])
    outputs = Outputs({"main": logits}, {"first": maps[0], "second": maps[1]})
    entropy = np.log(np.exp(logits).sum(axis=1)) - logits[range(3), labels]
    expected = np.mean(by_class[labels] * entropy)
    assert losses(outputs, Batch(None, labels, masks), by_class, 2.5)["loss"] == pytest.approx(
        expected
    )
    masks[1, :2, :2] = 255
    expected += 2.5 * sum(np.mean(([[1, 0], [0, 0]] - m[1] / m[1].max()) ** 2) for m in maps)
    assert losses(outputs, Batch(None, labels, masks), by_class, 2.5)["loss"] == pytest.approx(
        expected
    )


def test_class_weights_are_capped_and_average_one():
    counts = np.array([900, 300, 3])
    found = balancing_weights(counts)
    np.testing.assert_allclose(found / found[0], [1, 3, 10], rtol=1e-6)
    assert found @ counts / counts.sum() == pytest.approx(1)


@pytest.mark.slow
def test_guided_vgg_overfits_from_a_timm_file_and_its_frozen_layers_stay(tmp_path):
    scratch = jax.tree.map(np.negative, model_of("guided", 32).variables)
    stored = flatten_dict(scratch["params"]["backbone"])
    tensors = {
        vgg.torch_name(path): value.transpose(3, 2, 0, 1).copy() if value.ndim == 4 else value
        for path, value in stored.items()
    }
    safetensors.numpy.save_file(tensors, file := tmp_path / "vgg19.safetensors")
    update = optimizer.optimizer(training_of("guided"), optax.constant_schedule(1e-3))
    step, state = prepare(model_of("guided", 32, weights=str(file)), update)
    batch = batch_of(32, 3)._replace(labels=np.arange(3, dtype=np.int32))
    batch.images[:] *= np.eye(3, dtype=np.uint8)[:, None, None]
    # This one is long enough to repay the optimising that the tests otherwise skip.
    step = jax.jit(step, compiler_options={"xla_backend_optimization_level": 2})
    for _ in range(30):
        state, terms = step(state, batch)
    assert terms["classification"] < 0.05
    for path, value in flatten_dict(state.variables["params"]["backbone"]).items():
        assert (value == stored[path]).all() == (int(path[0][4:]) <= 11)


def test_frozen_layers_cost_no_backward_pass():
    def flops(frozen):
        step, state = prepare(model_of("guided_resnet", 224, frozen=frozen), optax.sgd(1.0))
        return step.lower(state, batch_of(224, 2)).cost_analysis()["flops"]

    assert flops(4) < 0.45 * flops(0)


@pytest.mark.slow
@pytest.mark.usefixtures("shallow_densenet")
def test_bfloat16_learns_and_keeps_float32_weights():
    step, state = prepare(model_of("tala", 32, dtype="bfloat16"), optax.sgd(0.02))
    history = []
    for _ in range(15):
        state, terms = step(state, batch_of(32, 4))
        history.append(float(terms["loss"]))
    assert history[-1] < 0.7 * history[0]
    assert {leaf.dtype.name for leaf in jax.tree.leaves(state.variables)} == {"float32"}


@pytest.mark.skipif(
    jax.default_backend() == "cpu", reason="needs a GPU, and JAX_PLATFORMS=cuda,cpu"
)
@pytest.mark.parametrize("recipe", ["tala", "guided", "guided_resnet"])
def test_an_accelerator_agrees_with_the_cpu(recipe):
    found = []
    for devices in (jax.devices()[:1], jax.devices("cpu")[:1]):
        step, state = prepare(model_of(recipe, 64), optax.sgd(0.01), devices)
        with jax.default_matmul_precision("highest"):
            found.append(float(step(state, batch_of(64, 8))[1]["loss"]))
    assert found[0] == pytest.approx(found[1], rel=1e-3)


@pytest.mark.parametrize("name", ["sgd", "nesterov", "adamw"])
def test_optimisers_match_pytorch_and_decay_only_kernels(name):
    torch, random = pytest.importorskip("torch"), np.random.default_rng(0)
    ours = {key: random.normal(size=4).astype(np.float32) for key in ("kernel", "bias")}
    theirs = {key: torch.tensor(value) for key, value in ours.items()}
    groups = [{"params": [theirs[k]], "weight_decay": 0.3 * (k == "kernel")} for k in theirs]
    reference = (
        torch.optim.AdamW(groups, 0.1)
        if name == "adamw"
        else torch.optim.SGD(groups, 0.1, momentum=0.9, nesterov=name == "nesterov")
    )
    update = optimizer.optimizer(
        training_of("tala", optimizer=name, weight_decay=0.3), lambda _: 0.1
    )
    slots = jax.tree.map(np.zeros_like, update.init(ours))
    for _ in range(4):
        gradients = {key: random.normal(size=4).astype(np.float32) for key in ours}
        changes, slots = update.update(gradients, slots, ours)
        ours = optax.apply_updates(ours, changes)
        for key, gradient in gradients.items():
            theirs[key].grad = torch.tensor(gradient)
        reference.step()
    for key in ours:
        np.testing.assert_allclose(ours[key], theirs[key], atol=1e-5)


def test_schedules():
    step = optimizer.schedule(training_of("tala"), 10)
    assert [step(n) for n in (0, 399, 400)] == pytest.approx([0.01, 0.01, 0.001])
    cosine = optimizer.schedule(training_of("guided_resnet", learning_rate=1, epochs=10), 10)
    assert [cosine(n) for n in (0, 20, 60, 100)] == pytest.approx([0.04, 1, 0.5, 0], abs=1e-6)
