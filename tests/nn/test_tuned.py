import jax
import numpy as np
import pytest
from scipy import special

from attnjax import nn
from attnjax.nn import tuned, weights
from attnjax.nn.descriptors import Descriptors
from attnjax.nn.solved import Solved
from attnjax.nn.zoom import Zoom


def solved(copies):
    backbone = nn.VisionTransformer(weights="random", blocks=4, patch=4, width=64, heads=2)
    encoder = backbone, 16, (2, 4), (), "full", False, Zoom(), 8
    descriptors = Descriptors.of_members(["attention"]).with_tuned()
    return Solved(*encoder, descriptors, 3, (2,), tuning=tuned.Tuning(1, copies, False))


def test_the_objective_is_the_literal_one_and_passes_over_what_is_unknown():
    random = np.random.default_rng(0)
    logits = {"000": random.normal(size=(3, 3)), "001": random.normal(size=(3, 2))}
    labels = np.array([[2, -1], [-1, 1], [0, 0]])
    attention = special.softmax(random.normal(size=(3, 4, 4)), axis=(1, 2))
    outline = random.normal(size=(3, 4, 4))
    shares = (random.random((3, 4, 4)) < 0.4) * np.array([1.0, 0, 1])[:, None, None]
    outputs = nn.Outputs(logits, {"locator": attention}, outline=outline)
    batch = nn.Batch(None, labels, np.uint8(255 * shares))
    found = jax.jit(tuned.losses, static_argnums=(2, 3))(outputs, batch, 2.0, "divergence")

    first, second = (-special.log_softmax(each, axis=1) for each in logits.values())
    classification = (first[0, 2] + second[1, 1] + first[2, 0] + second[2, 0]) / 3
    divergences, misses = [], []
    for row in (0, 2):
        truth, drawn = shares[row], special.expit(outline[row])
        divergences.append(special.rel_entr(truth / truth.sum(), attention[row]).sum())
        entropy = -np.mean(truth * np.log(drawn) + (1 - truth) * np.log(1 - drawn))
        misses.append(entropy + 1 - (2 * (drawn * truth).sum() + 1) / ((drawn + truth).sum() + 1))
    expected = classification + 2 * np.mean(divergences) + np.mean(misses)
    assert float(found["loss"]) == pytest.approx(expected, rel=1e-5)


def test_a_copy_holds_only_the_last_layer_and_the_frozen_ones_run_once():
    def flops(copies):
        network = solved(copies)
        shapes = weights.shapes(network, 16)
        assert set(shapes["params"]["tuned"]["0"]["backbone"]) == {"block4"}
        images = jax.ShapeDtypeStruct((1, 16, 16, 3), np.uint8)
        compiled = jax.jit(network.tuned().opinions).lower(shapes, images).compile()
        return compiled.cost_analysis()["flops"]

    # Three shared blocks and one for each copy: 5 for 4, and not 8 for 4.
    assert flops(2) / flops(1) == pytest.approx(5 / 4, abs=0.1)


def test_the_map_is_the_softmax_of_the_locators_scores():
    random = np.random.default_rng(0)
    patches = random.normal(size=(4, 4, 128)).astype(np.float32)
    locator = random.normal(0, 0.1, size=(128, 4)).astype(np.float32)
    attention, pooled = solved(1).tuned()._attend(locator, patches)
    mean = patches.mean(axis=(0, 1))
    shares = special.softmax((patches - mean) @ locator)
    np.testing.assert_allclose(attention[1::2, ::2], shares[..., 2], atol=1e-6)
    expected = np.tensordot(shares.sum(axis=-1), patches)
    np.testing.assert_allclose(pooled, np.r_[expected, mean], atol=1e-5)
