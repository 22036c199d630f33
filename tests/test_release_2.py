"""What release 2 stored still works. See fixtures/release-2/README.md."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest

import attnjax
from attnjax import runs
from attnjax.config import DataConfig
from attnjax.review.workspace import Workspace
from attnjax.workflows import retraining
from tests.samples import ROOT, command

PINS = ROOT / "tests" / "fixtures" / "release-2"
EXPECTED = json.loads((PINS / "expected.json").read_text())


@pytest.fixture(autouse=True)
def unpacked(tmp_path, monkeypatch):
    with tarfile.open(PINS / "runs.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", EXPECTED["predictions"])
def test_a_stored_model_predicts_as_it_did(name):
    found, expected = attnjax.load(name).predict(EXPECTED["files"]), EXPECTED["predictions"][name]
    np.testing.assert_allclose(found.probabilities, expected["probabilities"], atol=2e-4)
    np.testing.assert_allclose(found.attention[:, ::8, ::8], expected["attention"], atol=2e-3)
    # Adapting made the tinted site familiar, which no longer counts for one so far away.
    start = 4 * (name == "adapted")
    assert found.decision == ["review"] * start + expected["decision"][start:]


def test_a_stored_run_is_evaluated_and_adapted():
    stored, found = runs.finished(Path("best")).metrics["test"], attnjax.evaluate("best").metrics
    for key in ("loss", "auc", "sensitivity", "pointing"):
        assert found["test"][key]["value"] == pytest.approx(stored[key]["value"], abs=1e-3), key
    adapted = attnjax.adapt("best", DataConfig(path="site", columns={"split": ""}), "again")
    assert adapted.metrics["cv"]["accuracy"]["value"] >= 0.75
    assert attnjax.load("again").classes == attnjax.load("best").classes


def test_a_finished_run_stays_as_it_is(capsys):
    before = Path("best/config.json").read_bytes()
    assert command("train", "--config=best", *EXPECTED["flags"], "--workdir=best") == 0
    assert "already finished" in capsys.readouterr().out
    assert Path("best/config.json").read_bytes() == before


def test_a_half_done_run_finishes_by_the_new_recipe_with_its_split(capsys):
    split = runs.read_records(Path("stopped")).split
    assert command("train", "--config=best", *EXPECTED["flags"], "--workdir=stopped") == 0
    assert "now finishes by this release's recipe" in " ".join(capsys.readouterr().out.split())
    assert runs.read_records(Path("stopped")).split == split
    assert runs.finished(Path("stopped")).metrics["test"]["auc"]["value"] > 0.9


def test_its_corrections_open_and_are_learned_from():
    space, shown = Workspace(Path("fast")), {}
    assert [each.verdict.label for each in space.journal.latest().values()] == ["red"]
    assert space.choices.model == "retrained-1"
    retraining.retrain(space, shown.__setitem__)
    assert "With a new label: 1." in " ".join(shown["retrained-2"].notes)


def test_a_stored_model_is_adapted_without_labels_and_opens_again():
    attnjax.adapt("best", "site", "shifted", unlabelled=True)
    files = sorted(Path("site").glob("*.png"))[:4]
    before, after = (attnjax.load(name).predict(files) for name in ("best", "shifted"))
    assert np.abs(after.probabilities - before.probabilities).max() > 1e-3
