import jax
import numpy as np
import pytest
from scipy.special import expit, log_softmax

from attnjax.models.heads.network import Outputs
from attnjax.training.objective import Batch, losses

RANDOM = np.random.default_rng(0)
LABELS = np.array([0, 1, 2, 1], np.int32)
INSIDE = (RANDOM.random((4, 4, 4)) < 0.4) * np.array([1, 1, 0, 0])[:, None, None]
TAUGHT = np.array([[0, 1], [1, 0], [2, 0], [0, 0.5]], np.float32)
BATCH = Batch(None, LABELS, (255 * INSIDE).astype(np.uint8), TAUGHT)
WEIGHTS = np.array([[1, 2, 3], [3, 1, 1]], np.float32)
LOGITS, CELLS = (RANDOM.normal(size=s).astype(np.float32) for s in ((4, 2, 3), (4, 2, 4, 4, 3)))


def loss(logits, cells):
    return losses(Outputs({"main": logits}, {}, cells), BATCH, WEIGHTS, map_weight=0.7)["loss"]


def test_the_folds_loss_is_the_literal_sum():
    expected = []
    for fold in range(2):
        errors = -log_softmax(LOGITS[:, fold].astype(float), axis=1)[range(4), LABELS]
        classification = np.average(WEIGHTS[fold, LABELS] * errors, weights=TAUGHT[:, fold])
        sides = {True: [], False: []}
        for image, row, column, kind in np.ndindex(4, 4, 4, 3):
            is_own = kind == LABELS[image]
            if INSIDE[image].any() or not is_own:
                shown, p = is_own and INSIDE[image, row, column], CELLS[image, fold, row, column]
                likelihood = expit(p[kind]) if shown else 1 - expit(p[kind])
                sides[bool(shown)].append((-np.log(likelihood), TAUGHT[image, fold]))
        means = [np.average(v, weights=w) for v, w in (np.array(s).T for s in sides.values())]
        expected.append(classification + 0.7 * sum(means))
    assert loss(LOGITS, CELLS) == pytest.approx(np.mean(expected), rel=1e-5)


def test_an_image_sends_no_gradient_to_the_fold_that_holds_it_out():
    for gradient in jax.grad(loss, (0, 1))(LOGITS, CELLS):
        reached = np.abs(gradient).reshape(4, 2, -1).max(axis=2) > 0
        np.testing.assert_array_equal(reached, TAUGHT > 0)
