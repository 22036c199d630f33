import numpy as np
import pytest
from scipy.special import log_softmax

from attnjax.nn import Batch, Outputs, losses


@pytest.mark.parametrize("boxed", [[1, 1, 0, 0], [0, 0, 0, 0]])
def test_the_loss_is_the_literal_sum(boxed):
    random, labels, weights = (
        np.random.default_rng(0),
        np.int32([0, 1, 2, 1]),
        np.float32([1, 2, 3]),
    )
    logits, maps = random.normal(size=(4, 3)), random.random((4, 5, 5))
    inside = (random.random((4, 5, 5)) < 0.4) * np.array(boxed)[:, None, None]
    errors = weights[labels] * -log_softmax(logits, axis=1)[range(4), labels]
    misses = ((maps / maps.max(axis=(1, 2), keepdims=True) - inside) ** 2).mean(axis=(1, 2))
    outputs = Outputs({"main": np.float32(logits)}, {"map": np.float32(maps)})
    found = losses(outputs, Batch(None, labels, np.uint8(255 * inside)), weights, map_weight=0.7)
    assert found["loss"] == pytest.approx(errors.mean() + 0.7 * misses @ boxed / 2, rel=1e-5)
