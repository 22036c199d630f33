"""With the same weights, the PyTorch twins give the same outputs, loss and gradients."""

import contenders
import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict

from attnjax.nn import Batch, losses

torch = pytest.importorskip("torch")
twins = pytest.importorskip("twins")


def assert_close(ours, theirs, name):
    theirs = theirs.detach().numpy()
    np.testing.assert_allclose(ours, theirs, atol=1e-4 * abs(theirs).max() + 1e-7, err_msg=name)


@pytest.mark.parametrize(
    ("recipe", "size"),
    [
        pytest.param("tala", 48, marks=pytest.mark.slow),
        pytest.param("guided", 32, marks=pytest.mark.slow),
        ("guided_resnet", 64),
    ],
)
def test_outputs_loss_and_gradients_agree(recipe, size):
    # In float32, rounding flips a few ReLUs, and gradients then differ by percents.
    with jax.enable_x64():
        model = contenders.case_model(recipe, size, dtype="float64")
    network, variables = model.network, model.variables
    images, labels, masks = contenders.example_batch(size, 2)

    def objective(params):
        outputs, _ = network.apply(
            {**variables, "params": params}, images, train=True, mutable="batch_stats"
        )
        terms = losses(outputs, Batch(images, labels, masks), np.ones(3), 2.5)
        return terms["loss"], [list(part.values()) for part in outputs[:2]]

    with jax.enable_x64():
        random = np.random.default_rng(1)  # Scales of one and biases of zero would hide mistakes.
        variables = jax.tree.map(lambda x: x + random.uniform(-0.01, 0.01, x.shape), variables)
        (loss, outputs), gradients = jax.jit(jax.value_and_grad(objective, has_aux=True))(
            variables["params"]
        )

    twin, params = twins.twin(recipe, 3).double(), flatten_dict(variables["params"])
    converted = twins.as_torch(params, recipe)
    assert set(converted) == set(dict(twin.named_parameters()))
    twin.load_state_dict(converted, strict=False)
    pixels = (images / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    theirs = twin(torch.tensor(pixels).permute(0, 3, 1, 2))
    their_loss = twins.loss(theirs, torch.tensor(labels).long(), torch.tensor(masks), 2.5)
    their_loss.backward()

    assert_close(loss, their_loss, "loss")
    for mine, other in zip(jax.tree.leaves(outputs), jax.tree.leaves(theirs), strict=True):
        assert_close(mine, other, "outputs")
    trained = {k: v for k, v in flatten_dict(gradients).items() if not network.is_frozen(k)}
    expected = {name: p.grad for name, p in twin.named_parameters() if p.requires_grad}
    found = twins.as_torch(trained, recipe)
    assert set(found) == set(expected)
    for name, gradient in found.items():
        assert_close(gradient.numpy(), expected[name], name)
