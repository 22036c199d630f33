"""A DataFrame gives what its CSV file gives."""

import shutil

import pandas as pd
import pytest

import attnjax
from attnjax import InputError
from attnjax.review import workspace
from tests import samples


@pytest.fixture
def frame(kinds, tmp_path, monkeypatch):
    """The shared manifest, with its images below the working directory."""
    shutil.copytree(kinds, tmp_path / "here" / "images", ignore=shutil.ignore_patterns("*.csv"))
    monkeypatch.chdir(tmp_path / "here")
    table = pd.read_csv(kinds / "manifest.csv")
    return table.assign(image="images/" + table["image"])


def test_check_reads_it_as_its_csv(frame):
    frame["group"] = [None, *(index // 3 for index in range(1, len(frame)))]
    frame = frame.set_index("image")
    summary = attnjax.check(frame)
    assert [record["group"] for record in summary["records"][:4]] == [None, "0", "0", "1"]
    frame.to_csv("table.csv")
    assert summary == attnjax.check("table.csv")


def test_absolute_paths_owe_nothing_to_the_working_directory(frame, kinds):
    frame["image"] = [kinds / name.removeprefix("images/") for name in frame["image"]]
    assert attnjax.check(frame)["records"] == attnjax.check(kinds)["records"]


def test_errors_count_rows_as_iloc_does(frame):
    with pytest.raises(InputError, match=r"DataFrame.*row 1: the split is 'later'"):
        attnjax.check(frame.assign(split=frame["split"].mask(frame.index == 6, "later"))[5:])
    with pytest.raises(InputError, match="column image holds pixels"):
        attnjax.check(pd.DataFrame({"image": [samples.noise(0)], "label": ["a"]}))


@pytest.mark.slow
def test_a_run_from_it_is_like_any_other(frame, cv_run, tmp_path, monkeypatch, capsys):
    config = samples.ensemble_config("unused", data__severe_classes="red")
    config.data.path = frame
    run = attnjax.train(config, tmp_path / "run")
    assert samples.weights_of(run.workdir) == samples.weights_of(cv_run.workdir)
    names = {row["image"] for row in samples.rows(run.workdir / "predictions.csv")}
    assert names == set(frame["image"][frame["split"] == "test"])
    assert attnjax.train(config, run.workdir, data=frame[::-1]) == run
    with pytest.raises(InputError, match="a run on other data"):
        attnjax.train(config, run.workdir, data=frame[1:])
    auc = run.metrics["test"]["auc"]
    assert attnjax.evaluate(run, frame).metrics["test"]["auc"] == pytest.approx(auc)

    monkeypatch.chdir(tmp_path)
    capsys.readouterr()
    assert samples.command("train", "--config=run/config.json", "--workdir=run") == 0
    assert "already finished" in capsys.readouterr().out
    assert workspace.is_there(workspace.Workspace(run.workdir).records())


@pytest.mark.parametrize("columns", [["image"], ["image", "label", "group"]])
def test_adapt_takes_it_with_or_without_labels(columns, cv_run, tmp_path, monkeypatch):
    monkeypatch.chdir(samples.two_kinds(tmp_path / "site", count=30, first_seed=600))
    site = pd.read_csv("manifest.csv")[columns][:27]
    adapted = attnjax.adapt(cv_run, site, tmp_path / "adapted")
    assert attnjax.load(adapted.workdir).classes == ("blue", "normal", "red")
    if "label" in columns:
        assert adapted.metrics["cv"]["images"]["value"] == 27


def test_a_study_hands_it_to_each_run(frame, tmp_path):
    study = attnjax.StudyConfig(base=samples.tiny_config("unused"), variants={"a": ""}, seeds=(0,))
    with pytest.raises(InputError, match=r"DataFrame.*row 0: the split is 'later'"):
        attnjax.study(study, tmp_path / "study", data=frame.assign(split="later"))
