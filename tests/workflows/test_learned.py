"""Nothing that a run learned from is scored."""

import json
import shutil

import pytest
from PIL import Image

import attnjax
from attnjax import lineage, runs
from attnjax.config import DataConfig
from tests import samples
from tests.samples import command, rows


@pytest.fixture(autouse=True)
def no_report(monkeypatch):
    monkeypatch.setattr("attnjax.report.page.write_report", lambda *_: None)


def outside(folder, run):
    """Two re-encoded training images, two of their patients' others, and two strangers."""
    first, second, third = runs.read_records(run.workdir).part("train")[:6:2]
    folder.mkdir()
    Image.open(first.path).save(folder / "again.jpg", quality=90)
    Image.open(second.path).transpose(Image.FLIP_LEFT_RIGHT).save(folder / "mirrored.png")
    samples.images(folder, "same-id.png", "renamed.png", "new-1.png", "new-2.png")
    groups = ("a", "b", third.group, "a", "c", "d")
    names = ("again.jpg", "mirrored.png", "same-id.png", "renamed.png", "new-1.png", "new-2.png")
    lines = [f"{name},normal,{group}" for name, group in zip(names, groups, strict=True)]
    return samples.write(folder / "manifest.csv", "\n".join(["image,label,group", *lines]))


def scored(run):
    return {row["image"] for row in rows(run.workdir / "predictions.csv")}


@pytest.mark.parametrize("keeps_sketches", [True, False])
def test_copies_and_their_patients_are_left_out(run, tmp_path, keeps_sketches):
    table, copy = outside(tmp_path / "data", run), shutil.copytree(run.workdir, tmp_path / "run")
    if keeps_sketches:  # Then the training images need not be there.
        records = json.loads((copy / "records.json").read_text())
        samples.write(copy / "records.json", records | {"root": str(tmp_path / "gone")})
    else:
        (copy / "learned.safetensors").unlink()
    assert scored(attnjax.evaluate(copy / "model", table)) == {"new-1.png", "new-2.png"}


def test_other_people_with_the_same_ids_can_be_scored(run, tmp_path):
    data = DataConfig(path=str(outside(tmp_path / "data", run)), allow_shared_groups=True)
    found = scored(attnjax.evaluate(run, data, out=tmp_path / "out"))
    assert found == {"same-id.png", "renamed.png", "new-1.png", "new-2.png"}


@pytest.mark.parametrize("count", [24, 70])  # The second is most of the run's data.
def test_it_stops_if_nothing_is_left(run, tmp_path, count):
    for record in runs.read_records(run.workdir).development[:count]:
        (folder := tmp_path / "data" / record.label).mkdir(parents=True, exist_ok=True)
        shutil.copy(record.path, folder)
    for split in ("test", "all"):
        with pytest.raises(attnjax.InputError, match=f"no image is left.*{count} images are left"):
            attnjax.evaluate(run, tmp_path / "data", split=split, out=tmp_path / "out")


def test_a_stored_split_loses_a_test_image_that_was_trained_on(run, tmp_path):
    copy = shutil.copytree(run.workdir, tmp_path / "run")
    content = json.loads((copy / "records.json").read_text())
    content["records"][-1] |= {key: content["records"][0][key] for key in ("digest",)}
    samples.write(copy / "records.json", content)
    assert len(runs.read_own_records(copy, runs.read_config(copy)).part("test")) == 23


def test_the_model_folder_keeps_no_sketch_and_a_damaged_memory_is_named(run, tmp_path):
    assert {file.name for file in run.workdir.glob("model/*")} == {
        "model.json",
        "model.safetensors",
    }
    samples.write(tmp_path / "learned.safetensors", b"cut short")
    with pytest.raises(attnjax.InputError, match=r"learned\.safetensors is damaged"):
        lineage.read(tmp_path, samples.store())


@pytest.mark.parametrize(
    "flag",
    [
        "data.negative_classes=spot",
        "data.image_size=64",
        "data.field_of_view=full",
        "data.path=x",
    ],
)
def test_a_flag_that_would_be_ignored_is_refused(run, data, flag, capsys):
    assert command("evaluate", run.workdir, f"--data={data}", f"--config.{flag}") == 2
    assert flag.split("=")[0] in capsys.readouterr().err


@pytest.mark.parametrize("flag", ["model.sigma=0.3", "data.test_fraction=0.3"])
def test_training_refuses_one_too(data, tmp_path, flag, capsys):
    assert command("check", data, "--config=fast", f"--config.{flag}", f"--out={tmp_path}") > 0
    assert f"{flag.split('=')[0]} would have no effect" in "".join(capsys.readouterr())


def test_with_nothing_to_hold_out_there_is_no_score(tmp_path):
    samples.images(tmp_path / "data", *(f"{k}/v_{n}.png" for k in "ab" for n in range(4)))
    config = samples.tiny_config(tmp_path / "data", data__group_pattern="(v)_", train__epochs=1)
    config.train.require_boxes = False
    assert attnjax.train(config, tmp_path / "run").metrics == {}
    assert "too few independent groups" in (tmp_path / "run/report.html").read_text()
    assert attnjax.load(tmp_path / "run").classes == ("a", "b")


def test_an_adapted_run_remembers_what_its_ancestors_learned(cv_run, kinds, tmp_path):
    first, second = (samples.two_kinds(tmp_path / str(seed), 18, seed) for seed in (300, 600))
    child = attnjax.adapt(cv_run, first, tmp_path / "child")
    grandchild = attnjax.adapt(child, second, tmp_path / "grandchild", unlabelled=True)
    shutil.rmtree(child.workdir)
    for data in (kinds, first):
        with pytest.raises(attnjax.InputError, match="no image is left to score"):
            attnjax.evaluate(grandchild, data, split="train")
    assert len(scored(attnjax.evaluate(grandchild, second, split="all"))) == 18


def test_adapting_to_the_training_images_is_refused(cv_run, kinds, tmp_path):
    with pytest.raises(attnjax.InputError, match="no image is left to adapt to"):
        attnjax.adapt(cv_run, kinds, tmp_path / "adapted")
