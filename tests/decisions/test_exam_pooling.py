import itertools

import jax.numpy as jnp
import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from attnjax.decisions.exam_pooling import ExamPooling, for_sizes


@pytest.mark.parametrize("xp", [np, jnp])
@pytest.mark.parametrize(("count", "draws"), [(1, 1), (6, 1), (6, 3), (6, 6), (4, 9)])
def test_a_weight_is_the_share_of_subsets_in_which_its_image_is_strongest(count, draws, xp):
    strength = np.random.default_rng(count + draws).normal(size=count).astype(np.float32)
    subsets = itertools.combinations(range(count), min(draws, count))
    winners = [max(subset, key=strength.__getitem__) for subset in subsets]
    expected = np.bincount(winners, minlength=count) / len(winners)
    found = ExamPooling(draws, 100).weights(xp.asarray(strength), xp)
    np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_in_noise_the_number_of_images_does_not_tell_the_class(seed):
    random = np.random.default_rng(seed)
    truth = np.arange(1000) % 2
    sizes = np.where(truth, random.integers(60, 90, 1000), random.integers(10, 20, 1000))
    exams = [random.normal(size=size) for size in sizes]
    pooling = for_sizes(sizes, truth)
    pooled = [pooling.weights(exam) @ exam for exam in exams]
    assert roc_auc_score(truth, list(map(max, exams))) > 0.8
    assert roc_auc_score(truth, pooled) == pytest.approx(0.5, abs=0.07)


def test_where_the_number_tells_nothing_one_image_can_decide():
    sizes = np.tile([20, 20, 30, 30, 40, 40], 10)
    pooling = for_sizes(sizes, np.arange(60) % 2)
    assert pooling.weights(np.arange(30.0))[-1] == pytest.approx(1)
