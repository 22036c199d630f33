import jax
import numpy as np
import pytest
import safetensors.numpy

import attnjax
from attnjax import InputError
from attnjax.config import resolve
from attnjax.models import networks, weights
from attnjax.models.dinov2 import DinoV2


def best(**fields):
    config = attnjax.get_config("best")
    for name, value in fields.items():
        setattr(config.model, name, value)
    return networks.build(resolve(config).model, 2)


def in_pytorch(tensors, images, depth):
    """The last block's standardised patch tokens, from PyTorch's own layers."""
    import torch
    from torch.nn import functional

    def pair(name):
        return tensors[f"{name}.weight"], tensors[f"{name}.bias"]

    x = functional.conv2d(images, *pair("embeddings.patch_embeddings.projection"), stride=14)
    positions = tensors["embeddings.position_embeddings"]
    grid = positions[:, 1:].mT.unflatten(2, (37, 37))
    x = x + functional.interpolate(grid, x.shape[2:], mode="bicubic")
    token = (tensors["embeddings.cls_token"] + positions[:, :1]).expand(len(x), 1, -1)
    x = torch.cat([token, x.flatten(2).mT], dim=1)
    for block in (f"encoder.layer.{number}" for number in range(depth)):
        y = functional.layer_norm(x, (384,), *pair(f"{block}.norm1"), eps=1e-6)
        heads = (
            functional.linear(y, *pair(f"{block}.attention.attention.{name}"))
            for name in ("query", "key", "value")
        )
        y = functional.scaled_dot_product_attention(
            *(head.unflatten(2, (6, 64)).transpose(1, 2) for head in heads)
        )
        y = functional.linear(
            y.transpose(1, 2).flatten(2), *pair(f"{block}.attention.output.dense")
        )
        x = x + y * tensors[f"{block}.layer_scale1.lambda1"]
        y = functional.layer_norm(x, (384,), *pair(f"{block}.norm2"), eps=1e-6)
        y = functional.gelu(functional.linear(y, *pair(f"{block}.mlp.fc1")))
        y = functional.linear(y, *pair(f"{block}.mlp.fc2"))
        x = x + y * tensors[f"{block}.layer_scale2.lambda1"]
    return functional.layer_norm(x[:, 1:], (384,), eps=1e-6).numpy()


def test_the_published_weights_match_pytorch():
    torch, files = pytest.importorskip("torch"), pytest.importorskip("safetensors.torch")
    network = best(attention_layers=(3,))
    try:
        file = weights._locate(network.config.weights)
    except InputError:
        pytest.skip(f"{network.config.weights} cannot be downloaded")
    images = np.random.default_rng(0).standard_normal((2, 70, 70, 3), np.float32)
    params = weights.initial_variables(network, 70, seed=0)["params"]["backbone"]
    found = jax.jit(DinoV2(depth=3).apply)({"params": params}, images, False)[-1]
    expected = in_pytorch(files.load_file(file), torch.tensor(images).permute(0, 3, 1, 2), depth=3)
    np.testing.assert_allclose(found.reshape(expected.shape), expected, atol=1e-3)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_best_trains_only_its_head_and_gives_float32(dtype):
    network = best(dtype=dtype)
    images = jax.ShapeDtypeStruct((2, 224, 224, 3), np.uint8)
    outputs, variables = jax.eval_shape(network.init_with_output, jax.random.key(0), images)
    assert {name: m.shape for name, m in outputs.attention.items()} == {
        "block8": (2, 16, 16),
        "block10": (2, 16, 16),
    }
    assert {leaf.dtype for leaf in jax.tree.leaves(outputs)} == {np.dtype("float32")}
    assert all(network.is_frozen(("backbone", name)) for name in variables["params"]["backbone"])


def test_a_side_that_patches_do_not_fill_is_refused():
    config = attnjax.get_config("best")
    config.data.image_size = 256
    with pytest.raises(InputError, match="multiple of 14, such as 266"):
        resolve(config)


def test_another_networks_weights_are_refused(tmp_path):
    safetensors.numpy.save_file({"conv1.weight": np.zeros(1)}, file := tmp_path / "a.safetensors")
    with pytest.raises(InputError, match=r"a\.safetensors lacks .* no dinov2_small"):
        weights.initial_variables(best(weights=str(file), attention_layers=(1,)), 42, seed=0)
