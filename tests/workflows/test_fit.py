"""`attnjax.fit` is a second door to what `attnjax train` does."""

import re
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import attnjax
from attnjax import InputError
from attnjax.data import dataset, records, volumes
from attnjax.data.images import decode, masks
from attnjax.data.readers import in_memory
from tests import samples, volume_samples

COUNT, TESTED = 48, 8
SOME = [samples.noise(seed) for seed in range(4)]


def config(data="unused"):
    return samples.ensemble_config(data)


def pixels(files):
    return np.stack([np.asarray(Image.open(file)) for file in files])


def photos(folder):
    """JPEG files, two to a patient. Most spots have a mask."""
    folder.mkdir(parents=True)
    rows = ["image,label,group,split,mask"]
    for index in range(COUNT):
        picture, (left, top, right, bottom) = samples.spot(index)
        Image.fromarray(picture if index % 2 else samples.noise(index)).save(
            folder / f"{index}.jpg"
        )
        mask = f"{index}_mask.png" if index % 2 and index % 5 else ""
        if mask:
            lesion = np.zeros(picture.shape[:2], np.uint8)
            lesion[top:bottom, left:right] = 255
            Image.fromarray(lesion).save(folder / mask)
        split = "test" if index < TESTED else "train"
        rows.append(f"{index}.jpg,{index % 2},{index // 2},{split},{mask}")
    samples.write(folder / "manifest.csv", "\n".join(rows))


@pytest.fixture(autouse=True)
def leaves_nothing(tmp_path_factory, monkeypatch):
    here, scratch = tmp_path_factory.mktemp("here"), tmp_path_factory.mktemp("scratch")
    monkeypatch.chdir(here)
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    yield
    assert [*here.iterdir(), *scratch.glob("attnjax-*")] == []


@pytest.mark.parametrize("as_arrays", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_it_gives_the_model_that_train_gives(as_arrays, once, tmp_path):
    data = once("photos", photos)
    workdir = once("photos-run", lambda path: attnjax.train(config(data), path))
    table = pd.read_csv(data / "manifest.csv")[TESTED:].sample(frac=1, random_state=0)
    images = table["image"].map(data.joinpath)
    marks = table["mask"].map(data.joinpath, na_action="ignore")
    if as_arrays:
        images = pixels(images)
        marks = [pixels([file])[0] > 0 if isinstance(file, Path) else None for file in marks]
    model = attnjax.fit(images, table["label"], marks, table["group"] * 1.0, config=config())

    model.save(tmp_path / "model")
    trained, loaded = attnjax.load(workdir), attnjax.load(tmp_path / "model")
    new = pixels(data / f"{index}.jpg" for index in range(TESTED))
    expected = trained.predict(new)
    for each in (model, loaded):
        found = each.predict(new)
        np.testing.assert_allclose(found.probabilities, expected.probabilities, atol=1e-5)
        np.testing.assert_array_equal(found.masks, expected.masks)
        assert (found.decision, found.unfamiliar) == (expected.decision, expected.unfamiliar)
        assert each.threshold == pytest.approx(trained.threshold, abs=1e-5)
    cv = attnjax.runs.finished(workdir).metrics["cv"]
    of_a_study = ("planning/", "learning_curve/", "main_result")
    values = {name: each["value"] for name, each in cv.items() if not name.startswith(of_a_study)}
    assert {name: each.value for name, each in model.cv.items()} == pytest.approx(values, abs=1e-5)
    assert model.cv["auc"].low <= model.cv["auc"].value <= model.cv["auc"].high
    assert loaded.cv is None


def scan_and_lesion(seed):
    """Odd seeds are ill."""
    slices = samples.exam_slices(seed, 5 + seed // 2 % 3, seed % 2)
    scan = np.stack([image[..., 0] for image, _ in slices]).astype(np.int16) * 4 - 500
    lesion = np.zeros(scan.shape, np.uint8)
    for plane, (_, box) in zip(lesion, slices, strict=True):
        left, top, right, bottom = box or (0, 0, 0, 0)
        plane[top:bottom, left:right] = 1
    return scan, lesion


@pytest.mark.slow
def test_exams_in_every_form_give_the_model_that_train_gives(tmp_path):
    rows = ["image,mask,label,split"]
    items = []
    for seed in range(28):
        scan, lesion = scan_and_lesion(seed)
        label = ("normal", "cancer")[seed % 2]
        file = volume_samples.nifti(tmp_path / f"data/{seed}.nii", scan)
        mask = volume_samples.nifti(tmp_path / f"data/{seed}_mask.nii", lesion)
        rows.append(f"{file.name},{mask.name},{label},{'test' if seed < 4 else 'train'}")
        by_slice = zip(volumes.read(file).slices, lesion, strict=True)
        forms = (
            [(file, label, mask, None, None)],
            [(scan, label, lesion, None, None)],
            [(image, label, marked, None, seed) for image, marked in by_slice],
        )
        items += forms[seed % 3] if seed >= 4 else []
    samples.write(tmp_path / "data/manifest.csv", "\n".join(rows))
    run = attnjax.train(config(tmp_path / "data"), tmp_path / "run")
    *given, ids = zip(*items, strict=True)
    model = attnjax.fit(*given, config=config(), exams=ids)

    new = [scan_and_lesion(seed)[0] for seed in range(4)]
    found = model.predict(new)
    expected = attnjax.load(run.workdir).predict(new)
    np.testing.assert_allclose(*np.log([found.probabilities, expected.probabilities]), atol=1e-3)
    np.testing.assert_allclose(found.attention, expected.attention, atol=1e-4)
    assert found.key_image == expected.key_image


def test_a_volume_is_one_exam_in_every_form(tmp_path):
    scan = volume_samples.scan()
    lesion = (scan == 1000).astype(np.uint8)
    mask = volume_samples.nifti(tmp_path / "mask.nii.gz", lesion, "SLP")
    file = volume_samples.nifti(tmp_path / "scan.nii.gz", scan, "RAS")
    volume_samples.series(tmp_path / "whole", scan)
    slices = volume_samples.series(tmp_path / "listed", scan)
    images = [scan, file, tmp_path / "whole", *slices[::-1]]
    marks = [lesion, mask, mask, *lesion[::-1]]
    ids = [None, None, None, *["listed"] * 5]
    source = samples.data_settings().source
    (tmp_path / "scratch").mkdir()
    reading = in_memory.read(images, ["a"] * 8, marks, None, source, tmp_path / "scratch", ids)
    store = samples.store(32)
    first, *others = records.exams(dataset.from_reading(reading, source, store).records)
    assert len(others) == 3
    for exam in (first, *others):
        assert [image.is_localized for image in exam] == [False, False, False, True, False]
        np.testing.assert_array_equal(*(list(map(store.image, each)) for each in (exam, first)))


def test_a_papers_network_has_no_cv_and_the_audit_is_heard(capsys):
    images = [samples.spot(n)[0] if n % 2 else samples.noise(n) for n in range(24)]
    labels = ["normal", "spot"] * 12
    tiny = samples.tiny_config("unused", train__epochs=1, train__map_weight=0)
    model = attnjax.fit([*images, images[3]], [*labels, "normal"], config=tiny)
    output = capsys.readouterr().out
    assert model.cv is None
    assert "images[3] (spot), images[24] (normal)" in output
    assert tempfile.gettempdir() not in output and "test" not in output


def test_every_kind_of_array_is_seen_as_predict_sees_it(tmp_path):
    grey = SOME[0][..., 0]
    images = [grey, grey[..., None], grey * np.uint16(16), SOME[1] / 255, Image.fromarray(SOME[2])]
    lesion = np.zeros(grey.shape, bool)
    lesion[4:9, 6:20] = True
    marks = [lesion, lesion * 300, lesion[..., None] * 0.9, Image.fromarray(lesion), None]
    labels = [np.int64(1), 1.0, np.array([1]), b"1", "1"]
    groups = pd.Series([7, None, 7, 8, 9], dtype="Int64", index=[4, 3, 2, 1, 0])
    source = samples.data_settings().source
    rows = in_memory.read(images, labels, marks, groups, source, tmp_path).annotations
    assert [row.label for row in rows] == ["1"] * 5
    assert [row.group for row in rows] == ["7", None, "7", "8", "9"]
    for row, image in zip(rows, images, strict=True):
        np.testing.assert_array_equal(decode.decode(row.image, 512)[0], decode.from_array(image))
    found = [masks.decode_mask(file) for row in rows for file in row.masks]
    np.testing.assert_array_equal(found, [lesion] * 4)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"labels": [0, 1, 0]}, "There are 4 images and 3 labels"),
        ({"groups": "abcd"}, "groups must be a list"),
        ({"labels": [0, 1, np.nan, 1]}, "labels[2] is missing"),
        ({"labels": pd.Series(["a", pd.NA, "b", "a"], dtype="string")}, "labels[1] is missing"),
        ({"labels": 2 * np.eye(4)}, "labels[0] holds 4 values"),
        ({"labels": [1] * 4}, "The data: Every image has the class 1"),
        ({"labels": ["review", "a"] * 2}, 'config={"data.NAME"'),
        ({"masks": [None, np.ones((48, 40)), None, None]}, "masks[1] has the shape (48, 40)"),
        ({"masks": [None, None, SOME[0], None]}, "(its mask, masks[2])"),
        ({"images": [*SOME[:3], SOME[3] - 100.0]}, "images[3]: expected plain pixel values"),
        ({"images": [*SOME[:3], "gone.png"]}, "images[3], gone.png: no such file"),
        ({"exams": [1, 2]}, "There are 4 images and 2 exams"),
        ({"exams": [1, 1, 2, 3]}, "If each image stands alone, leave out `exams`."),
        ({"images": [*SOME[:3], np.ones((3, 40, 48))]}, "images[3]: the shape (3, 40, 48) could"),
        (
            {"images": [np.ones((5, 40, 48)), *SOME[1:]], "masks": [np.ones((40, 48))] * 4},
            "masks[0] must be an array of the shape (5, 40, 48)",
        ),
        ({"config": {"data.inputs": "age"}}, "cannot use config.data.inputs"),
        ({"config": {"data.test_fraction": 0.3}}, "would have no effect"),
        ({"config": {"data.test_fraction": 0}, "exams": [1]}, "There are 4 images and 1 exams"),
        ({"recipe": "fast"}, "The recipe is fast, and the config is of best"),
    ],
)
def test_bad_input_is_named(given, message):
    with pytest.raises(InputError, match=re.escape(message)) as error:
        attnjax.fit(**{"images": SOME, "labels": [0, 1, 0, 1], "config": config()} | given)
    assert tempfile.gettempdir() not in str(error.value)


def test_saving_replaces_only_a_saved_model(tmp_path):
    model = attnjax.load(samples.ROOT / "tests" / "fixtures" / "version-1" / "run")
    for _ in range(2):
        model.save(tmp_path / "saved")
    assert attnjax.load(tmp_path / "saved").threshold == model.threshold
    model.save(tmp_path / "run" / "model")
    for name in ("run/records.json", "notes/a.txt", "other/model.json"):
        samples.write(tmp_path / name, "{}")
    for name in ("run", "run/model", "notes", "notes/a.txt", "other"):
        with pytest.raises(InputError):
            model.save(tmp_path / name)
