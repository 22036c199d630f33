"""What a CPU can check for a TPU and a GPU: the programs that they would be given."""

import re

import contenders
import jax
import numpy as np
import optax
import pytest

from attnjax import nn
from attnjax.nn import weights
from attnjax.solving import describing, locator, ridge
from tests import samples

pytestmark = pytest.mark.parametrize("platform", ["tpu", "cuda"])


def lowered(function, platform, *arguments):
    exported = jax.export.export(function, platforms=[platform])(*arguments)
    text = exported.mlir_module()
    assert not re.search("lapack|callback", text)
    return text


def coarse_products(text):
    products = re.findall(r"stablehlo\.dot_general.*", text)
    assert products
    return [line for line in products if "HIGHEST" not in line]


def floats(*shape):
    return np.ones(shape, np.float32)


@pytest.mark.usefixtures("shallow_densenet")
@pytest.mark.parametrize(
    "network",
    [nn.TalaNet(3), nn.GuidedAttention(3, nn.VGG(widths=(8, 64, 64, 64)), layers=(4,))],
    ids=["tala", "guided"],
)
def test_a_step_has_plain_convolutions_and_no_loop(network, platform, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: platform)
    optimizer = optax.sgd(1.0)
    state = nn.initial_state(network, weights.random_variables(network, 32, 0), optimizer)
    batch = nn.Batch(*contenders.example_batch(32, 64))
    text = lowered(nn.make_step(network, optimizer), platform, state, batch)
    assert "pad = [[1, 1], [1, 1]]" in text
    assert "mhlo.num_partitions = 4" in text
    # VGG's chunks, Winograd's 36 tiles, kernels padded to a register, and the rows of patches.
    assert not re.search(
        r"stablehlo\.while|tensor<36x\d+x\d+x|<3x3x48x16x|<\d{4,}x(72|108)xf32>", text
    )


def test_the_amplification_asks_for_full_precision(platform):
    def total(features):
        attention = nn.ThirdOrderAttention().apply({}, features[:, ::2, ::2])
        return nn.Amplification().apply({}, features, attention).sum()

    assert not coarse_products(lowered(jax.jit(jax.grad(total)), platform, floats(2, 8, 8, 4)))


def test_the_solver_and_the_descriptors_ask_for_full_precision(platform):
    network, rows = samples.ensemble().network, np.arange(64)
    batch = floats(2, network.cells, network.cells, network.width), floats(2)
    programs = [
        (ridge._gram, floats(64, 9)),
        (ridge._from_sums, floats(13, 13), 9),
        (
            locator._from_labels._jitted,
            network.descriptors,
            floats(8, 4, 4, 9),
            floats(8, 2),
            floats(4, 4),
            floats(2, 9, 9),
            rows[:2],
        ),
        (describing._describe._jitted, network, floats(2, network.attended_width, 4), batch),
    ]
    for function, *arguments in programs:
        assert not coarse_products(lowered(function, platform, *arguments)), function.__name__
