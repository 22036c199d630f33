"""From exams with one label each to their decisions, key images and masks."""

import dataclasses
import json
import shutil

import highdicom
import nibabel
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.metrics import roc_auc_score

import attnjax
from attnjax.decisions.policy import Policy
from attnjax.model import saved
from attnjax.model.public import Model
from tests import samples, volume_samples


@pytest.fixture(scope="module")
def finds_all(exam_run, tmp_path_factory):
    """The folder of a model that outlines something in every exam."""
    folder = tmp_path_factory.mktemp("finds-all")
    Model(dataclasses.replace(saved.read(exam_run.workdir), policy=Policy(threshold=0))).save(
        folder
    )
    return folder


def scan(seed):
    slices = np.stack([pixels[..., 0] for pixels, _ in samples.exam_slices(seed, 6, True)])
    return slices.astype(np.int16) * 4 - 500


def predicted(model, table, folder, **options):
    table.to_csv(folder / "new.csv", index=False)
    attnjax.predict(model, folder / "new.csv", folder / "out", **options)
    return pd.read_csv(folder / "out" / "exams.csv")


def test_the_figures_count_exams_and_the_key_images_show_the_spots(exam_run, exams):
    manifest = pd.read_csv(exams / "manifest.csv").set_index("image")
    table = pd.read_csv(exam_run.workdir / "exams.csv")
    figures = json.loads((exam_run.workdir / "metrics.json").read_text())
    test = {key: each["value"] for key, each in figures["test"].items()}
    is_ill = table["label"] == "cancer"
    assert (test["exams"], figures["cv"]["exams"]["value"], len(table)) == (12, 36, 12)
    assert test["severe/count"] == is_ill.sum() == 6
    assert test["auc"] == pytest.approx(roc_auc_score(is_ill, table["p_cancer"]))
    assert test["auc"] > 0.9

    keys = manifest.loc[table["key_image"]]
    assert keys["exam"].tolist() == table["exam"].tolist()
    assert test["key_image"] == keys["xmin"].notna().sum() / is_ill.sum() == 1
    images = pd.read_csv(exam_run.workdir / "predictions.csv")
    assert sorted(images["image"]) == sorted(manifest.query("split == 'test'").index)


def test_predict_and_evaluate_agree(exam_run, exams, tmp_path):
    manifest = pd.read_csv(exams / "manifest.csv").query("split == 'test'")
    manifest["image"] = manifest["image"].map(exams.joinpath)
    found = predicted(exam_run, manifest[["image", "exam"]], tmp_path).set_index("exam")
    expected = pd.read_csv(exam_run.workdir / "exams.csv").set_index("exam").loc[found.index]
    np.testing.assert_allclose(found["p_cancer"], expected["p_cancer"], atol=1e-3)
    assert found["decision"].tolist() == expected["decision"].tolist()
    assert found["key_image"].tolist() == [str(exams / name) for name in expected["key_image"]]


def test_an_exam_that_was_not_seen_whole_or_pooled_safely_is_not_cleared(exam_run, tmp_path):
    model = dataclasses.replace(saved.read(exam_run.workdir), policy=Policy(rule_out=0.5))
    Model(model).save(tmp_path / "model")
    longest = model.exam_pooling.most_images
    exams = {
        "whole": samples.exam_slices(90, 5, False),
        "broken": samples.exam_slices(90, 5, False),
        "long": samples.exam_slices(91, 4 * longest, True),
    }
    rows = []
    for name, slices in exams.items():
        for number, (pixels, _) in enumerate(slices):
            rows.append({"image": tmp_path / f"{name}{number}.png", "exam": name})
            Image.fromarray(pixels).save(rows[-1]["image"])
    (tmp_path / "broken2.png").write_bytes(b"no picture")
    found = predicted(tmp_path / "model", pd.DataFrame(rows), tmp_path).set_index("exam")
    assert found["decision"].to_dict() == {"whole": "normal", "broken": "review", "long": "cancer"}


def test_one_scan_in_any_form_gets_one_mask_in_the_patients_coordinates(finds_all, tmp_path):
    forms = ("RAS", "LPS", "SLP")
    files = [volume_samples.nifti(tmp_path / f"{axes}.nii.gz", scan(80), axes) for axes in forms]
    sources = volume_samples.series(tmp_path / "series", scan(80))
    attnjax.predict(finds_all, [*files, tmp_path / "series"], tmp_path / "out", masks=True)
    table = pd.read_csv(tmp_path / "out" / "exams.csv")
    assert table["mask"].tolist() == [f"masks/{name}.nii.gz" for name in (*forms, "series")]
    assert table["p_cancer"].nunique() == 1

    masks = [tmp_path / "out" / name for name in table["mask"]]
    first, *others = (np.unique(volume_samples.marked_points(m).round(2), axis=0) for m in masks)
    np.testing.assert_array_equal(others, [first] * 3)
    assert 0 < len(np.unique(first[:, 2])) < 6
    millilitres = len(first) * np.prod(volume_samples.SPACING) / 1000
    np.testing.assert_allclose(table["volume_ml"], millilitres, rtol=1e-3)
    for file, mask in zip(files, masks, strict=False):
        assert nibabel.load(mask).shape == nibabel.load(file).shape
        np.testing.assert_allclose(nibabel.load(mask).affine, nibabel.load(file).affine, atol=1e-4)

    segmentation = highdicom.seg.segread(tmp_path / "out" / "masks" / "series.seg.dcm")
    instances = [highdicom.imread(source).SOPInstanceUID for source in sources]
    voxels = segmentation.get_pixels_by_source_instance(
        instances, assert_missing_frames_are_empty=True
    )
    points = np.argwhere(voxels[..., 0])[:, ::-1] * volume_samples.SPACING + volume_samples.ORIGIN
    np.testing.assert_allclose(np.unique(points, axis=0), first)


def test_each_volume_of_an_exam_has_a_mask_and_its_lesions_count_once(finds_all, tmp_path):
    volumes = {"early": scan(80), "late": scan(80)[:, :36]}
    files = [volume_samples.nifti(tmp_path / f"{k}.nii.gz", each) for k, each in volumes.items()]
    table = pd.DataFrame({"image": files, "exam": "ann"})
    (row,) = predicted(finds_all, table, tmp_path, masks=True).to_dict("records")
    for name, values in volumes.items():
        mask = nibabel.load(tmp_path / "out" / "masks" / f"ann-{name}.nii.gz")
        assert mask.shape == values.T.shape
    key = row["key_image"].split("/")[-1].split("#")[0]
    assert row["mask"] == f"masks/ann-{key}"
    voxels = len(volume_samples.marked_points(tmp_path / "out" / row["mask"]))
    assert row["volume_ml"] == pytest.approx(voxels * np.prod(volume_samples.SPACING) / 1000, 1e-3)


def test_evaluate_and_adapt_take_another_sites_exams(exam_run, tmp_path, capsys):
    run = shutil.copytree(exam_run.workdir, tmp_path / "run")
    other = samples.exams(tmp_path / "other", count=24, first_seed=200)
    table = pd.read_csv(other / "manifest.csv").drop(columns="split")
    table.to_csv(other / "manifest.csv", index=False)
    assert samples.command("evaluate", run, f"--data={other}", f"--out={tmp_path / 'out'}") == 0
    assert "Results on 24 test exams" in capsys.readouterr().out
    assert samples.command("adapt", run, f"--data={other}", f"--out={tmp_path / 'adapted'}") == 0

    new = [samples.exam_slices(300 + seed, 5, seed % 2) for seed in range(6)]
    stacks = [np.stack([pixels for pixels, _ in exam]) for exam in new]
    found = attnjax.load(tmp_path / "adapted").predict(stacks)
    assert found.predicted == ["normal", "cancer"] * 3


def test_the_papers_networks_refuse_exams(exams, tmp_path):
    with pytest.raises(attnjax.InputError, match="only --config=fast and --config=best"):
        attnjax.train(samples.tiny_config(exams), tmp_path / "run")
