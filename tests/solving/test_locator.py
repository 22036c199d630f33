import types

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score

from attnjax.nn import descriptors
from attnjax.nn.zoom import Zoom
from attnjax.solving.examples import Examples
from attnjax.solving.locator import fit_locators
from tests import samples


@pytest.mark.parametrize("seed", range(10))
def test_the_aim_holds_the_lesions_centre_and_stays_in_the_image(seed):
    random, heat = np.random.default_rng(seed), np.zeros((16, 16), np.float32)
    corner, size = random.integers(11, size=2), random.integers(1, 6, size=2)
    heat[corner[0] : corner[0] + size[0], corner[1] : corner[1] + size[1]] = 1
    start, length = 16 * np.asarray(Zoom().aim(heat, np.float32(1))).T
    assert (start >= 0).all() and (start + length <= 16.001).all()
    assert (start < corner + size / 2).all() and (corner + size / 2 < start + length).all()
    assert size.max() <= length[0] <= max(4.001, 2 * size.max())
    np.testing.assert_allclose(Zoom().aim(0 * heat, np.float32(1)), [[0, 1], [0, 1]])


def test_each_locator_is_a_ridge_regression_on_its_own_folds():
    encoder, random = (
        samples.ensemble(attention_layers=(5,), frozen=5).network,
        np.random.default_rng(0),
    )
    encoder = encoder.clone(image_size=16)
    patches = random.normal(size=(90, 4, 4, encoder.width)).astype(np.float32)
    masks, rows, marked = random.integers(2, size=(90, 8, 8)), np.arange(90), np.ones(90, bool)
    learns_from = np.array([[True, True, True], [False, True, True]])
    unread = dict.fromkeys(("inner_folds", "aspects", "sharpness", "targets", "inputs"))
    examples = Examples(rows, rows % 2, rows, marked, marked, folds=rows % 3, **unread)
    features = types.SimpleNamespace(patches=patches.__getitem__, mask=masks.__getitem__)
    found = fit_locators(encoder, examples, features, learns_from, 0).shared
    centred = patches - patches.mean(axis=(1, 2), keepdims=True)
    shares = masks / np.sqrt(masks.sum(axis=(1, 2), keepdims=True))
    for locator, used in zip(found, learns_from[:, rows % 3], strict=True):
        x, top_left = centred[used].reshape(-1, encoder.width), shares[used, ::2, ::2].ravel()
        expected = Ridge(0.5 * len(x), fit_intercept=False).fit(x, top_left).coef_
        unit = [each / np.linalg.norm(each) for each in (locator[:, 0], expected)]
        np.testing.assert_allclose(*unit, atol=1e-4)


def test_with_no_marks_it_finds_what_only_the_middle_slices_of_long_exams_show():
    network = samples.ensemble(attention_layers=(5,), frozen=5).network.clone(image_size=16)
    random = np.random.default_rng(0)
    exams = np.repeat(np.arange(120), 30)
    is_ill = exams % 2 == 1
    shows = is_ill & (abs(np.arange(len(exams)) % 30 - 15) < 6)
    patches = random.normal(size=(len(exams), 4, 4, network.width)).astype(np.float32)
    patches[shows, 1:3, 1:3] += random.normal(size=network.width).astype(np.float32)
    unread = dict.fromkeys(("inner_folds", "aspects", "sharpness", "targets", "inputs"))
    examples = Examples(
        exams=exams,
        truth=exams % 2,
        groups=exams,
        is_finding=is_ill,
        is_marked=np.zeros(len(exams), bool),
        folds=exams // 2 % 2,
        **unread,
    )
    features = types.SimpleNamespace(patches=patches.__getitem__, mask=lambda _: np.zeros((8, 8)))
    (locator,) = fit_locators(network, examples, features, np.ones((1, 2), bool), 0).shared
    peaks = (patches @ locator[:, 0]).max(axis=(1, 2))
    assert roc_auc_score(shows, peaks) > 0.99


def test_pooling_leaves_its_weights_alone():
    weights = np.ones((2, 2), np.float32)
    pooled = descriptors.pool(np.arange(4, dtype=np.float32).reshape(2, 2, 1), weights)
    assert (pooled.item(), weights.sum()) == (1.5, 4)
