import copy
import dataclasses
import itertools
import types

import numpy as np
import pytest
from PIL import Image

from attnjax.config.settings import Caching
from attnjax.decisions.policy import Policy
from attnjax.model.forward import forward
from attnjax.model.public import Model
from attnjax.model.scorer import Scorer
from attnjax.nn.encoder import restored
from attnjax.nn.zoom import Zoom, crop
from tests import samples

IMAGES = [samples.noise(seed, (32, 32)) for seed in range(40)]  # 48 kB of features each.


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ATTNJAX_CACHE", str(tmp_path))
    return tmp_path / "arrays"


@pytest.fixture(scope="module")
def model():
    return samples.ensemble()


def extract(model, images=IMAGES, disk_mb=100, stop=None):
    """The features, and how many were computed. Like a new process, it starts with no memory."""
    store = Scorer(model, Caching(memory_cache_mb=0, disk_cache_mb=disk_mb)).features
    stream = itertools.islice(store.patches(enumerate(images)), stop)
    return np.stack([patches for _, patches in stream]), store.computed


def test_only_the_same_pixels_weights_and_settings_find_stored_features(model):
    first, computed = extract(model)
    again, recomputed = extract(model, IMAGES[::-1])
    assert (computed, recomputed) == (40, 0)
    np.testing.assert_array_equal(again[::-1], first)
    touched = IMAGES[0].copy()
    touched[5, 5, 0] += 1
    assert extract(model, [touched, IMAGES[1]])[1] == 1
    variables = copy.deepcopy(model.variables)
    variables["params"]["locator"] += 1
    assert extract(dataclasses.replace(model, variables=variables))[1] == 0
    next(iter(variables["params"]["backbone"].values()))["bias"][0] += 1e-3
    assert extract(dataclasses.replace(model, variables=variables), IMAGES[:2])[1] == 2
    for change in ({"field_of_view": "circle"}, {"dtype": "bfloat16"}):
        assert extract(samples.ensemble(**change), IMAGES[:2])[1] == 2


def test_features_are_stored_in_a_byte_each_within_half_a_step(model):
    stored, _ = extract(model, IMAGES[:2])
    as_earlier = dataclasses.replace(model, network=model.network.clone(bits=16))
    exact, computed = extract(as_earlier, IMAGES[:2])
    assert (stored.itemsize, exact.itemsize, computed) == (1, 2, 2)
    np.testing.assert_allclose(restored(stored), restored(exact), atol=1 / 16 + 0.01)


def test_extraction_resumes_and_damaged_entries_are_computed_again(model, cache):
    done = extract(model, stop=1)[1]
    whole, rest = extract(model)
    assert 0 < done == 40 - rest < 40
    cut, flipped, swapped, other = sorted(cache.iterdir())[:4]
    cut.write_bytes(cut.read_bytes()[:100])
    flipped.write_bytes(flipped.read_bytes()[:-1] + b"\x77")
    swapped.write_bytes(other.read_bytes())
    mended, computed = extract(model)
    assert computed == 3
    np.testing.assert_array_equal(mended, whole)


def test_past_the_limit_it_says_so_and_gives_the_same_features(model, cache, capsys):
    limited, _ = extract(model, disk_mb=1)
    assert capsys.readouterr().out.count("no room for more features") == 1
    assert 0 < sum(file.stat().st_size for file in cache.iterdir()) <= 2**20
    np.testing.assert_array_equal(limited, extract(model)[0])


@pytest.mark.parametrize(("memory_mb", "disk_mb"), [(0, 1), (100, 0)])
def test_what_the_cache_has_no_room_for_is_computed_once_a_run(model, cache, memory_mb, disk_mb):
    store = Scorer(model, Caching(memory_cache_mb=memory_mb, disk_cache_mb=disk_mb)).features
    first, second = (dict(store.patches(enumerate(IMAGES))) for _ in range(2))
    assert store.computed == len(IMAGES)
    np.testing.assert_equal(second, first)
    left = [file for file in cache.parent.rglob("*") if file.is_file()]
    assert sum(file.stat().st_size for file in left) <= disk_mb * 2**20


def test_features_leave_half_of_a_small_disk_free(model, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda _: types.SimpleNamespace(free=2**19))
    store = Scorer(model, Caching(memory_cache_mb=0, disk_cache_mb=1)).features
    first, second = (dict(store.patches(enumerate(IMAGES))) for _ in range(2))
    assert len(IMAGES) < store.computed < 2 * len(IMAGES) - 15
    np.testing.assert_equal(second, first)


@pytest.mark.parametrize("mirror", [False, True])
def test_stages_give_what_the_whole_network_gives(mirror):
    model, images = samples.ensemble(mirror=mirror), np.stack(IMAGES[:4])
    whole = forward(*model.program, model.variables, images)
    staged = Model(dataclasses.replace(model, policy=Policy())).predict(images)
    np.testing.assert_allclose(staged.probabilities, whole.branches["main"], atol=1e-4)
    np.testing.assert_allclose(staged.attention, whole.attention, atol=1e-3)


@pytest.mark.parametrize("shape", [(40, 120), (90, 45)])
def test_the_zoom_is_a_square_of_the_original(shape):
    heat = np.zeros((16, 16), np.float32)
    heat[7:9, 3:5] = 1
    region = np.asarray(Zoom().aim(heat, np.float32(shape[1] / shape[0])))
    (top, height), (left, width) = region * np.array(shape)[:, None]
    assert height == pytest.approx(width, rel=1e-5)
    assert left < shape[1] / 4 < left + width
    picture, box = samples.noise(0, shape[::-1]), (left, top, left + width, top + height)
    expected = Image.fromarray(picture).resize((16, 16), Image.BILINEAR, box)
    found = crop(picture, region, 16, is_round=False, xp=np)
    np.testing.assert_allclose(found, expected, atol=1)
