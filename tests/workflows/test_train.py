import errno
import json
import logging
import shutil

import jax
import numpy as np
import pytest

import attnjax
from attnjax import InputError, runs
from attnjax.runtime import storage
from attnjax.training import checkpoints
from tests import samples
from tests.samples import tiny_config, weights_of


@pytest.fixture
def unfinished(run, tmp_path):
    """A copy of the run as it was after its last checkpoint."""
    folder = shutil.copytree(run.workdir, tmp_path / "run")
    shutil.rmtree(folder / "model")
    return folder


@pytest.fixture
def late_losses(monkeypatch):
    """The loop reads losses as it does on an accelerator."""
    monkeypatch.setattr("attnjax.training.loop.steps_in_flight", lambda: 4)


def test_a_run_learns_and_fills_its_folder(run):
    test = run.metrics["test"]
    assert test["accuracy"]["value"] >= 0.9
    assert test["pointing"]["value"] >= 0.9 > 2 * test["pointing_chance"]["value"]
    assert json.loads((run.workdir / "metrics.json").read_text()) == run.metrics
    assert sorted(f.name for f in (run.workdir / "checkpoints").iterdir()) == ["18", "24"]
    assert b"val/accuracy" in next(run.workdir.glob("tensorboard/events*")).read_bytes()
    assert attnjax.get_config(run.workdir / "config.json").data.negative_classes == ("normal",)
    assert len(samples.rows(run.workdir / "predictions.csv")) == 24
    assert (run.workdir / "attention.png").is_file()


@pytest.mark.slow
def test_twelve_images_run_with_one_compilation_of_each_program(tmp_path, caplog):
    data = samples.spots(tmp_path / "data", [("", 12)])
    jax.clear_caches()
    with jax.log_compiles(), caplog.at_level(logging.WARNING, "jax"):
        run = attnjax.train(tiny_config(data, train__select="loss"), tmp_path / "run")
    for name in ("train_step", "forward"):
        assert sum(f"Compiling jit({name})" in line for line in caplog.messages) == 1
    assert run.metrics["test"]["temperature"]["value"] == 1
    assert "not fitted" in run.metrics["test"]["threshold"]["reason"]
    losses = [row["val/loss"] for row in runs.read_history(run.workdir)]
    assert run.metrics["val"]["loss"]["value"] == pytest.approx(min(losses), rel=1e-4)


@pytest.mark.slow
def test_a_recipe_that_does_not_require_boxes_learns_without_any(data, tmp_path, capsys):
    manifest = shutil.copytree(data, tmp_path / "data") / "manifest.csv"
    manifest.write_text(manifest.read_text().replace("xmin,ymin,xmax,ymax", "a,b,c,d"))
    config = tiny_config(manifest, train__require_boxes=False, train__map_loss="divergence")
    history = runs.read_history(attnjax.train(config, tmp_path / "run").workdir)
    assert "the labels alone" in capsys.readouterr().out
    assert {row["train/localization"] for row in history} == {0}
    assert history[-1]["train/loss"] < history[0]["train/loss"]


@pytest.mark.parametrize(
    ("old", "new", "overrides", "message"),
    [
        (",normal,", ",spot,", {}, "needs two or more"),
        ("xmin,ymin,xmax,ymax", "a,b,c,d", {}, r"train\.map_weight=0"),
        ("Zephyrine51,", "Zephyrine0,", {}, "allow_shared_groups"),
        ("-007.png", "-700.png", {}, r"700\.png: no such file.*row 9"),
        ("", "", {"train__batch_size": 6}, "Use 4 or 8"),
    ],
)
def test_refusals_come_before_anything_is_written(data, tmp_path, old, new, overrides, message):
    manifest = shutil.copytree(data, tmp_path / "data") / "manifest.csv"
    manifest.write_text(manifest.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        attnjax.train(tiny_config(manifest, **overrides), tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_another_config_or_other_data_never_overwrites_a_run(data, unfinished, tmp_path):
    with pytest.raises(InputError, match=r"train\.epochs: 4 there, 5 now"):
        attnjax.train(tiny_config(data, train__epochs=5), unfinished)
    other = shutil.copytree(data, tmp_path / "data")
    samples.image(next(other.glob("*/*-004.png")))
    with pytest.raises(InputError, match=r"1 images are new or changed \(.*-004\.png"):
        attnjax.train(tiny_config(other), unfinished)
    with runs.locked(unfinished), pytest.raises(InputError, match="in use by another process"):
        attnjax.train(tiny_config(data), unfinished)


@pytest.mark.usefixtures("late_losses")
def test_a_moved_run_falls_back_past_a_damaged_checkpoint(data, run, unfinished, tmp_path, capsys):
    files = (file for file in unfinished.glob("checkpoints/24/state/**/*") if file.is_file())
    largest = max(files, key=lambda file: file.stat().st_size)
    largest.write_bytes(largest.read_bytes()[:1000])
    moved = shutil.copytree(data, tmp_path / "elsewhere")
    assert attnjax.train(tiny_config(moved), unfinished).metrics == run.metrics
    assert weights_of(unfinished) == weights_of(run.workdir)
    assert runs.read_history(unfinished) == runs.read_history(run.workdir)
    output = capsys.readouterr().out
    assert "checkpoint 24 is damaged" in output
    assert "Resuming from step 18" in output


def test_a_full_disk_keeps_the_last_good_state(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    saved = checkpoints.Checkpoints(tmp_path)
    saved.save({"w": np.ones(3)}, checkpoints.Progress(step=1))
    monkeypatch.setattr(storage, "write_bytes", full)
    with pytest.raises(InputError, match=r"no space left.*earlier ones are intact"):
        saved.save({"w": np.zeros(3)}, checkpoints.Progress(step=2))
    arrays, progress = saved.restore({"w": np.empty(3)})
    assert (arrays["w"].tolist(), progress.step) == ([1, 1, 1], 1)
    assert [file.name for file in tmp_path.iterdir()] == ["1"]


@pytest.mark.usefixtures("late_losses")
def test_a_loss_that_is_not_finite_names_its_images_and_is_not_saved(data, tmp_path):
    with pytest.raises(InputError, match=r"not finite at step \d, on Zephyrine/"):
        attnjax.train(tiny_config(data, train__learning_rate=1e30), tmp_path)
    assert not list(tmp_path.glob("checkpoints/*"))


def test_repeating_a_finished_run_writes_nothing_unless_its_data_moved(data, run, tmp_path):
    def files():
        found = (file for file in folder.rglob("*") if file.is_file() and file.name != ".lock")
        return {file: (file.read_bytes(), file.stat().st_mtime_ns) for file in found}

    folder = shutil.copytree(run.workdir, tmp_path / "run")
    before, notices = files(), runs.read_records(folder).notices
    assert attnjax.train(tiny_config(data), folder).metrics == run.metrics
    assert files() == before
    attnjax.train(tiny_config(moved := shutil.copytree(data, tmp_path / "moved")), folder)
    assert (runs.read_records(folder).root, runs.read_records(folder).notices) == (moved, notices)
