import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge

from attnjax.model.release_2 import locator
from attnjax.training.locator import fit_locators


def test_a_crop_is_pytorchs_bilinear_sample():
    image = np.random.default_rng(0).uniform(0, 255, (32, 32, 3)).astype(np.float32)
    top, left, side = region = np.array([0.25, 0.5, 0.5], np.float32)
    theta = [[side, 0, 2 * left + side - 1], [0, side, 2 * top + side - 1]]
    grid = torch.nn.functional.affine_grid(torch.tensor([theta]).float(), (1, 3, 32, 32), False)
    planes = torch.from_numpy(image).permute(2, 0, 1)[None]
    expected = torch.nn.functional.grid_sample(planes, grid, "bilinear", "border", False)
    np.testing.assert_allclose(locator.crop(image, region), expected[0].permute(1, 2, 0), atol=1e-3)


@pytest.mark.parametrize("seed", range(10))
def test_the_aim_holds_the_lesion_and_stays_in_the_image(seed):
    random, located = np.random.default_rng(seed), np.zeros((16, 16), np.float32)
    (row, column), (tall, wide) = random.integers(11, size=2), random.integers(1, 6, size=2)
    located[row : row + tall, column : column + wide] = 1
    top, left, side = 16 * np.asarray(locator.aim(located))
    assert 0 <= top <= row < row + tall <= top + side <= 16
    assert 0 <= left <= column < column + wide <= left + side <= 16
    assert side <= max(4, 2 * max(tall, wide))
    assert locator.aim(0 * located).tolist() == [0, 0, 1]


def test_each_folds_locator_is_a_ridge_regression_on_the_other_folds():
    random = np.random.default_rng(0)
    patches, masks = random.normal(size=(9, 4, 4, 5)), random.integers(2, size=(9, 4, 4))
    folds = np.arange(9) % 3
    whole, held_out = fit_locators(zip(folds, patches, 255 * masks, strict=True), 3, 5)
    centred = patches - patches.mean(axis=(1, 2), keepdims=True)
    for found, used in ((whole, folds >= 0), *((held_out[k], folds != k) for k in range(3))):
        x, y = centred[used].reshape(-1, 5), masks[used].ravel()
        expected = Ridge(0.1 * len(x), fit_intercept=False).fit(x, y).coef_
        np.testing.assert_allclose(found, expected, atol=1e-5)
