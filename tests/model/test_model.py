import shutil
import subprocess
import sys

import jax
import numpy as np
import pytest
from PIL import Image

import attnjax
from attnjax.data.images.decode import Pixels
from attnjax.model import saved
from attnjax.model.explain import zoom_views
from attnjax.model.public import Model
from attnjax.model.scorer import Scorer
from tests import samples


def test_files_pictures_and_arrays_agree(run, data):
    model, files = attnjax.load(run.workdir), sorted(data.glob("*/*.png"))[-4:]
    result = model.predict(files)
    assert (result.classes, result.predicted) == (("normal", "spot"), ["normal", "spot"] * 2)
    assert (result.attention.shape, result.maps["stage1"].shape) == ((4, 32, 32), (4, 16, 16))
    reported = [float(r["p_spot"]) for r in samples.rows(run.workdir / "predictions.csv")][-4:]
    np.testing.assert_allclose(result.probabilities[:, 1], reported, atol=1e-6)
    pixels = np.asarray(Image.open(files[1]))
    for same in (str(files[1]), Image.open(files[1]), pixels, pixels[None], pixels / 255):
        np.testing.assert_allclose(model.predict(same).attention[0], result.attention[1], atol=1e-6)
    with pytest.raises(attnjax.InputError, match="no normalisation"):
        model.predict(pixels - 128.0)


def test_results_depend_on_neither_order_nor_neighbours(run):
    scorer = Scorer(saved.read(run.workdir))
    images = [(seed, Pixels(samples.noise(seed, (32, 32)))) for seed in range(9)]
    first = {seed: answer.decisions.probabilities for seed, answer in scorer.score(images)}
    for seed, answer in scorer.score(images[:3:-1]):
        np.testing.assert_allclose(answer.decisions.probabilities, first[seed], atol=1e-5)


def test_mirror_averages_an_image_with_its_reflection():
    single, both = (samples.untrained(attention_layers=(1,), mirror=m) for m in (False, True))
    image = samples.noise(0, (32, 32))
    views = np.stack([image, image[:, ::-1]])
    apart, found = Model(single).predict(views), Model(both).predict(views)
    np.testing.assert_allclose(found.attention[0], found.attention[1, :, ::-1], atol=1e-5)
    assert not np.allclose(apart.attention[0], apart.attention[1, :, ::-1], atol=1e-3)
    raw = apart.probabilities**single.policy.temperature
    mean = (raw / raw.sum(axis=1, keepdims=True)).mean(axis=0) ** (1 / single.policy.temperature)
    np.testing.assert_allclose(found.probabilities, [mean / mean.sum()] * 2, atol=1e-5)


def test_the_model_folder_predicts_alone_without_trainings_libraries(run, data, tmp_path):
    folder, file = shutil.copytree(run.workdir / "model", tmp_path / "m"), max(data.glob("*/*.png"))
    script = f"""
import sys, attnjax
attnjax.ops.marginals
assert not {{"flax", "PIL"}} & set(sys.modules)
print(attnjax.load({str(folder)!r}).predict({str(file)!r}).probabilities[0, 1])
assert not {{"grain", "orbax.checkpoint", "tensorflow_datasets"}} & set(sys.modules)
import attnjax.workflows.predict
assert not {{"scipy.special", "matplotlib", "optax"}} & set(sys.modules)
assert sys.modules["jax"].config.jax_compilation_cache_dir is None
"""
    on_one_device = float(subprocess.check_output([sys.executable, "-c", script]))
    assert on_one_device == pytest.approx(attnjax.load(folder).predict(file).probabilities[0, 1])


@pytest.mark.usefixtures("shallow_densenet")
def test_grad_cam_of_a_pooled_network_is_its_class_activation_map():
    model, image = (
        samples.untrained(64, backbone="densenet", head="plain"),
        samples.noise(0, (64, 64)),
    )
    apply = jax.jit(lambda x: model.network.apply(model.variables, x, mutable="intermediates"))
    features = np.asarray(apply(image[None])[1]["intermediates"]["features"][0][0])
    result = Model(model).predict(image)
    expected = features @ model.variables["params"]["classifier"]["kernel"]
    expected = np.maximum(expected[..., result.probabilities.argmax()], 0)
    np.testing.assert_allclose(result.maps["grad_cam"][0], expected / expected.max(), atol=1e-4)


@pytest.mark.usefixtures("shallow_densenet")
def test_the_pictured_grid_is_the_networks():
    model, image = (
        samples.untrained(64, backbone="densenet", head="tala"),
        samples.noise(0, (64, 64)),
    )
    rows, columns = attnjax.ops.marginals(Model(model).predict(image).attention[0])
    grid = zoom_views(model, image)["grid"]
    np.testing.assert_allclose(grid[:, 0, 1], attnjax.ops.gaussian_grid(rows), atol=0.01)
    np.testing.assert_allclose(grid[0, :, 0], attnjax.ops.gaussian_grid(columns), atol=0.01)
