"""`Model.predict` and `Model.apply_exam` give an exam the answer of `attnjax predict`."""

import dataclasses

import jax
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import attnjax
from attnjax import InputError
from attnjax.data.images import decode
from attnjax.decisions.policy import Policy
from attnjax.model import saved, stacks
from attnjax.model.public import Model
from tests import samples, volume_samples


def slices(seed, count, is_ill=True):
    return np.stack([pixels for pixels, _ in samples.exam_slices(seed, count, is_ill)])


def stacks_of_every_length(model):
    """Up to one that is too long to pool. One has a blank slice, and one the same slice twice."""
    most = model.exam_pooling.most_images
    few = slices(70, 2)
    blank = np.zeros_like(few[:1])
    exams = [few[:1], few, slices(71, 6, False), slices(72, most), slices(73, most + 1)]
    exams += [np.concatenate([blank, few]), np.concatenate([few, few])]
    return [
        np.stack([decode.square(Image.fromarray(each), model.image_size) for each in exam])
        for exam in exams
    ]


@pytest.fixture(scope="module")
def model(exam_run):
    return attnjax.load(exam_run.workdir)


def assert_equals_table(found, table):
    columns = [f"p_{name}" for name in found.classes]
    np.testing.assert_allclose(found.probabilities, table[columns], atol=1e-4)
    assert found.decision == table["decision"].tolist()


def test_images_that_share_an_id_are_one_exam(model, exam_run, exams, tmp_path):
    table = pd.read_csv(exams / "manifest.csv").query("split == 'test'")
    table["image"] = table["image"].map(exams.joinpath)
    table[["image", "exam"]].to_csv(tmp_path / "new.csv", index=False)
    attnjax.predict(exam_run, tmp_path / "new.csv", tmp_path / "out")
    written = pd.read_csv(tmp_path / "out" / "exams.csv")

    mixed = table.iloc[np.argsort(table.groupby("exam").cumcount(), kind="stable")]
    found = model.predict(mixed["image"], exams=mixed["exam"])
    assert found.exams == written["exam"].tolist()
    assert_equals_table(found, written)
    keys = [
        exams / f"{name}_{key}.png" for name, key in zip(found.exams, found.key_image, strict=True)
    ]
    assert list(map(str, keys)) == written["key_image"].tolist()
    np.testing.assert_allclose(found.attention, model.predict(keys).attention, atol=1e-6)
    assert [len(mask) for mask in found.masks] == table.groupby("exam").size().tolist()
    assert [mask.any() for mask in found.masks] == found.finding
    assert any(found.finding) and not any(mask.any(axis=(1, 2)).all() for mask in found.masks)


def test_a_volume_gets_one_answer_in_every_form(exam_run, tmp_path):
    finds_all = dataclasses.replace(saved.read(exam_run.workdir), policy=Policy(threshold=0))
    model = Model(finds_all)
    model.save(tmp_path / "model")
    scan = slices(80, 6)[..., 0].astype(np.int16) * 4 - 500
    file = volume_samples.nifti(tmp_path / "scan.nii.gz", scan, "RAS")
    files = volume_samples.series(tmp_path / "series", scan)
    attnjax.predict(tmp_path / "model", [file, tmp_path / "series"], tmp_path / "out")
    written = pd.read_csv(tmp_path / "out" / "exams.csv")

    found = model.predict([file, tmp_path / "series", scan])
    assert found.exams == [str(file), str(tmp_path / "series"), "images[2]"]
    assert_equals_table(found, written.iloc[[0, 1, 0]])
    assert found.key_image == [written["key_frame"][0]] * 3
    assert found.masks[0].shape == scan.shape and found.masks[0].any()
    np.testing.assert_array_equal(found.masks[1:], [found.masks[0]] * 2)
    millilitres = found.masks[0].sum() * np.prod(volume_samples.SPACING) / 1000
    assert found.volume_ml == [pytest.approx(millilitres)] * 2 + [None]
    assert found.diameter_mm[:2] == pytest.approx(written["diameter_mm"].tolist(), rel=1e-3)

    backwards = model.predict(files[::-1], exams=[7] * 6)
    assert_equals_table(backwards, written[:1])
    assert backwards.key_image == [5 - found.key_image[0]]
    assert backwards.volume_ml == found.volume_ml[1:2]


def test_a_clip_is_an_exam_and_a_bare_array_is_a_batch(model, tmp_path):
    frames = slices(81, 5)
    first, *rest = map(Image.fromarray, frames)
    first.save(tmp_path / "clip.png", save_all=True, append_images=rest)
    found = model.predict([tmp_path / "clip.png", frames])
    np.testing.assert_allclose(*found.probabilities, atol=1e-6)
    assert [mask.shape for mask in found.masks] == [frames.shape[:3]] * 2
    alone = model.predict(frames[..., 0])
    assert alone.key_image == [0] * 5 and alone.masks[0].shape == frames.shape[1:3]


def test_what_could_be_misread_is_refused(model, tmp_path):
    with pytest.raises(InputError, match=r"could be \[slices, h, w\] or \[h, w, slices\]"):
        model.predict([np.ones((40, 40, 12))])
    assert model.predict([np.ones((3, 40, 48, 1))]).masks[0].shape == (3, 40, 48)
    for name in "ab":
        samples.image(tmp_path / f"{name}.png")
    with pytest.raises(InputError, match="must hold just one DICOM series"):
        model.predict(tmp_path)


def test_apply_exam_has_predicts_probabilities_and_a_gradient(model, exam_run):
    images = stacks_of_every_length(saved.read(exam_run.workdir))[1]

    def first_class(pixels):
        return model.apply_exam(model.variables, pixels)[0]

    found, gradient = jax.jit(jax.value_and_grad(first_class))(images.astype(np.float32))
    assert found == pytest.approx(model.predict([images]).probabilities[0, 0], abs=1e-3)
    assert np.isfinite(gradient).all() and gradient.any()


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_with_a_model_of_single_images_the_most_urgent_decides(case_run, cases):
    model = saved.read(case_run.workdir)
    labels = dataclasses.replace(model.labels, severe_classes=("ill",))
    model = dataclasses.replace(model, labels=labels, policy=Policy(rule_out=0.2))
    files = [cases / f"00{n}.png" for n in range(6)]
    images = np.stack([decode.square(Image.open(file), 32) for file in files])
    images[2] = 0
    apply = jax.jit(lambda pixels: stacks.apply(model, model.variables, pixels))
    for three in (images[:3], images[2:5], images[::2], images[3:]):
        expected = Model(model).predict([three])
        found = apply(three)
        assert found.key.tolist() == expected.key_image
        probabilities = found.exam.decisions.probabilities
        np.testing.assert_allclose(probabilities, expected.probabilities, atol=1e-3)
