"""What release 1 offered and stored still works. See fixtures/release-1/README.md."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest

import attnjax
from tests.samples import ROOT, command, rows

PINS = ROOT / "tests" / "fixtures" / "release-1"
SURFACE, EXPECTED = (json.loads((PINS / f"{n}.json").read_text()) for n in ("surface", "expected"))


@pytest.fixture(autouse=True)
def unpacked(tmp_path, monkeypatch):
    with tarfile.open(PINS / "runs.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


def assert_predicts_as(name, workdir, atol=1e-4):
    expected = EXPECTED["predictions"][name]
    found = attnjax.load(workdir).predict(sorted(Path("data").glob("*.png"))[:8])
    np.testing.assert_allclose(found.probabilities, expected["probabilities"], atol=atol)
    assert found.maps.keys() == expected["maps"].keys()
    for key, maps in expected["maps"].items():
        np.testing.assert_allclose(found.maps[key][:2], maps, atol=20 * atol)


def assert_keeps(found, released):
    assert set(released) <= set(found)


def columns(file):
    return file.read_text().splitlines()[0].split(",")


def test_a_config_file_in_the_style_of_the_shipped_ones():
    Path("own.py").write_text(
        "from attnjax.config import Budget, Config, DataConfig, ModelConfig, TrainConfig\n"
        "def get_config():\n"
        "    return Config(data=DataConfig(), model=ModelConfig(), train=TrainConfig(epochs=3),"
        " real=Budget())"
    )
    assert attnjax.get_config("own.py").train.epochs == 3


def test_what_check_returns():
    summary = attnjax.check("data")
    found = {"summary": summary, "record": summary["records"][0], "finding": summary["findings"][0]}
    for name, released in SURFACE["check"].items():
        assert set(released) <= set(found[name])


@pytest.mark.parametrize("name", EXPECTED["predictions"])
def test_a_stored_model_predicts_as_it_did(name):
    assert_predicts_as(name, name)


def test_a_stored_run_is_evaluated_as_it_was():
    stored = json.loads(Path("best/metrics.json").read_text())["test"]
    run = attnjax.evaluate("best")
    for key, estimate in stored.items():
        # For two classes, it stored twice the usual Brier score.
        expected = estimate["value"] / 2 if key == "brier" else estimate["value"]
        assert run.metrics["test"][key]["value"] == pytest.approx(expected, abs=1e-4), key


def test_a_stopped_run_finishes_under_the_same_command(capsys):
    assert command("train", *EXPECTED["commands"]["best"], "--workdir=best-stopped") == 0
    assert "now finishes by this release's recipe" in " ".join(capsys.readouterr().out.split())
    folder = Path("best-stopped")
    assert set(SURFACE["files"]) - {"tensorboard"} <= {file.name for file in folder.iterdir()}
    for split, released in SURFACE["metric_keys"]["best"].items():
        assert set(released) <= set(json.loads((folder / "metrics.json").read_text())[split])
    for file, released in SURFACE["columns"]["train"].items():
        assert_keeps(columns(folder / file), released)


def test_the_metric_keys_of_two_branches():
    found = attnjax.evaluate("tala").metrics["test"]
    assert set(SURFACE["metric_keys"]["tala"]["test"]) <= set(found)


def test_the_columns_of_predictions():
    assert command("predict", "best", "data/00.png", "data.mkv", "--overlays", "--out=p") == 0
    for file, released in SURFACE["columns"]["predict"].items():
        assert_keeps(columns(Path("p", file)), released)


def test_a_stored_study_gives_its_tables_without_training(capsys):
    released = rows(table := Path("study/results.csv"))
    table.unlink()
    assert command("study", *EXPECTED["commands"]["study"], "--workdir=study") == 0
    assert capsys.readouterr().out.count("already finished") == 2
    assert_keeps(list(rows(table)[0]), SURFACE["columns"]["study"]["results.csv"])
    assert [row["auc"] for row in rows(table)] == [row["auc"] for row in released]
