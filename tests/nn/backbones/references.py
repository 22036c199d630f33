"""Compares a transformer's blocks with those of the library that published it."""

import jax
import numpy as np
import pytest

from attnjax import InputError, nn
from attnjax.nn import sources
from tests import samples

MEAN, STD = [0.3, 0.5, 0.6], [0.4, 0.2, 0.3]


def published(name):
    try:
        sources.weight_files(sources.Source(name))
    except InputError:
        pytest.skip(f"{name} cannot be downloaded")
    return name


def perturbed(model):
    """Scales of one and biases of zero would hide mistakes."""
    import torch

    torch.manual_seed(0)
    for parameter in model.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    return model.eval()


def assert_blocks_agree(source, size, normalisation, their_blocks, worst=1e-4):
    import torch

    backbone, (mean, std) = nn.backbone(source), normalisation
    images = np.random.default_rng(0).integers(256, size=(1, size, size, 3), dtype=np.uint8)
    found = jax.jit(backbone.apply)(samples.variables(backbone, size), images)
    with torch.no_grad():
        states = their_blocks(torch.tensor((images / 255 - mean) / std).float().permute(0, 3, 1, 2))
    for ours, theirs in zip(found, states, strict=True):
        patches = theirs[:, -(ours.shape[1] ** 2) :]
        expected = torch.nn.functional.layer_norm(patches, patches.shape[-1:], eps=1e-6).numpy()
        np.testing.assert_allclose(ours.reshape(expected.shape), expected, atol=worst, rtol=1e-4)
        assert np.sqrt(np.mean((ours.reshape(expected.shape) - expected) ** 2)) < 3e-5
