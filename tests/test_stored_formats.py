"""What a release stored must open in every later one. Never make these fixtures again."""

import hashlib
import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
from flax.traverse_util import flatten_dict

import attnjax
from attnjax.model import saved
from attnjax.nn import weights
from attnjax.review import comparison
from attnjax.review.corrections import Verdict
from attnjax.review.workspace import Workspace
from tests import samples
from tests.samples import ROOT, rows

FIXTURES = ROOT / "tests" / "fixtures"


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """A finished run of one VGG layer, beside its twelve synthetic images."""
    monkeypatch.chdir(shutil.copytree(FIXTURES / "version-1", tmp_path / "copy"))
    return tmp_path / "copy" / "run"


def assert_predicts_as_it_did(workdir):
    expected = rows(FIXTURES / "version-1" / "expected.csv")
    found = attnjax.load(workdir).predict([f"data/{row['image']}" for row in expected])
    np.testing.assert_allclose(
        found.probabilities[:, 1], [float(row["p_spot"]) for row in expected], atol=1e-4
    )


def test_the_model_and_the_records_open(stored):
    assert_predicts_as_it_did(stored)
    assert attnjax.evaluate(stored, split="all").metrics["all"]["images"]["value"] == 12


def test_the_config_and_a_checkpoint_resume(stored, capsys):
    shutil.rmtree(stored / "model")
    attnjax.train(attnjax.get_config(stored / "config.json"), stored)
    assert "Resuming from step 2." in capsys.readouterr().out
    assert_predicts_as_it_did(stored)


@pytest.mark.parametrize(
    "name", ["config.json", "records.json", "model/model.json", "checkpoints/2/checkpoint.json"]
)
def test_a_newer_version_is_refused(stored, name):
    config, content = (
        attnjax.get_config(stored / "config.json"),
        json.loads((stored / name).read_text()),
    )
    (stored / name).write_text(json.dumps(content | {"format_version": 99}))
    with pytest.raises(attnjax.InputError, match="format version 99"):
        attnjax.load(stored) if "model" in name else attnjax.train(config, stored)


@pytest.mark.parametrize("case", json.loads((FIXTURES / "layouts-1.json").read_text()), ids=str)
def test_the_large_networks_keep_their_variables(case):
    """They are too large for a fixture, so their names and shapes are pinned by a digest."""
    assert layout_digest(case["model"]) == case["digest"]


def layout_digest(fields):
    size = 70 if fields["backbone"] == "dinov2_small" else 64
    shapes = flatten_dict(weights.shapes(samples.network(size, **fields), size), sep="/")
    return hashlib.sha256(
        str(sorted((k, v.shape) for k, v in shapes.items())).encode()
    ).hexdigest()[:16]


@pytest.fixture
def second(tmp_path, monkeypatch):
    """Version 2: a cross-validated run with inputs and a target, and the same after adapting."""
    with tarfile.open(FIXTURES / "version-2.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


@pytest.mark.usefixtures("second")
def test_version_2_predicts_as_it_did():
    assert samples.command("predict", "adapted", "data", "--out=now") == 0
    for now, then in zip(rows(Path("now/predictions.csv")), rows(Path("then.csv")), strict=True):
        for name in ("p_ill", "target/bar/p_yes"):
            assert float(now[name]) == pytest.approx(float(then[name]), abs=1e-3)
        assert (now["decision"], now["unfamiliar"]) == (then["decision"], then["unfamiliar"])


@pytest.mark.parametrize("release", ["release-1", "release-2", "release-3"])
def test_every_stored_model_is_the_same_once_it_is_saved_again(release, tmp_path):
    shutil.unpack_archive(FIXTURES / release / "runs.tar.xz", tmp_path, filter="data")
    files = list(tmp_path.rglob("model.json"))
    assert files
    for file in files:
        opened = saved.read(file.parent)
        saved.write(opened, tmp_path / "again")
        again = saved.read(tmp_path / "again")
        for name in ("labels", "policy", "pooling", "other_policies", "inputs", "provenance"):
            assert getattr(again, name) == getattr(opened, name), (file, name)
        assert again.program == opened.program
        for name in ("variables", "corrections", "familiarity"):
            np.testing.assert_equal(getattr(again, name), getattr(opened, name))


def test_a_review_of_version_1_opens(stored):
    shutil.copytree(FIXTURES / "review-1", stored / "review")
    space = Workspace(stored)
    latest = space.journal.latest()
    found = {r.name: latest[r.digest] for r in space.records().records if r.digest in latest}
    assert [(c.verdict, c.reviewer, c.revision) for c in found.values()] == [
        (Verdict("spot", ((1, 2, 9, 10.5),)), "Reviewer Ä", 1),
        (None, "Reviewer Ä", 2),
    ]
    assert space.choices == ("retrained-1", "data", "new")
    made = comparison.read_all(space.folder)["retrained-1"]
    assert made.rows[0]["verdict"] == "the same"
