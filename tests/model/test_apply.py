"""`Model.apply` is pure, for every recipe and every stored format."""

import dataclasses
import tarfile

import jax
import numpy as np
import pytest

import attnjax
from attnjax import InputError
from attnjax.model.public import Model
from tests import samples

FIXTURES = samples.ROOT / "tests" / "fixtures"


@pytest.fixture(
    params=[
        "plain",
        pytest.param("tala", marks=pytest.mark.slow),
        "solved",
        "inputs",
        "format 1",
        "format 2, adapted",
    ]
)
def model(request, tmp_path, shallow_densenet, monkeypatch):
    if request.param in ("plain", "tala"):
        return Model(samples.untrained(backbone="densenet", head=request.param, mirror=True))
    monkeypatch.undo()
    if request.param == "solved":
        return Model(samples.ensemble())
    if request.param == "inputs":
        return attnjax.load(request.getfixturevalue("case_run").workdir)
    if request.param == "format 1":
        return attnjax.load(next((FIXTURES / "version-1").rglob("model.json")).parent)
    with tarfile.open(FIXTURES / "release-2" / "runs.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return attnjax.load(tmp_path / "adapted")


def test_it_gives_predicts_probabilities_and_a_gradient_for_each_image(model):
    images = np.stack([samples.noise(seed, (model.image_size,) * 2) for seed in (0, 1)])

    def first_class(image):
        probabilities = model.apply(model.variables, image)
        return jax.numpy.log(probabilities[0]), probabilities

    each = jax.jit(jax.vmap(jax.grad(first_class, has_aux=True)))
    gradients, found = each(images.astype(np.float32))
    np.testing.assert_allclose(found, model.predict(images).probabilities, atol=1e-3)
    assert np.isfinite(gradients).all()
    assert (gradients != 0).mean() > 0.5


def test_the_gradient_is_the_slope_through_the_rounded_features_and_the_zoom():
    def score_in(bits):
        solved = samples.ensemble()
        model = Model(dataclasses.replace(solved, network=solved.network.clone(bits=bits)))
        return jax.jit(
            jax.value_and_grad(lambda x: jax.numpy.log(model.apply(model.variables, x)[0, 0]))
        )

    pixels = samples.noise(0, (32, 32))[None].astype(np.float32)
    _, gradient = score_in(8)(pixels)
    change = 0.25 * np.sign(gradient)
    finely = score_in(16)  # So small a change is lost in the steps of 8 bits.
    rise = finely(pixels + change)[0] - finely(pixels - change)[0]
    assert float(rise) == pytest.approx(2 * float((gradient * change).sum()), rel=0.15)


def test_it_says_what_it_expected():
    model = Model(samples.ensemble())
    with pytest.raises(InputError, match=r"\[batch, 32, 32, 3\], got \[1, 48, 48, 3\]"):
        model.apply(model.variables, np.zeros((1, 48, 48, 3)))
    with pytest.raises(InputError, match="reads no inputs"):
        model.apply(model.variables, np.zeros((1, 32, 32, 3)), np.zeros((1, 2)))
