import json
import re
import shutil

import numpy as np
import pytest
from PIL import Image

import attnjax
from attnjax import InputError
from attnjax.data.images import decode
from attnjax.model import adapted, batching, saved
from attnjax.model.scorer import Scorer
from attnjax.nn.encoder import restored
from tests import samples
from tests.samples import command, rows


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.fixture(scope="module")
def site(once):
    """Another camera, which makes everything redder."""
    return once("site", lambda path: samples.two_kinds(path, 72, first_seed=1002, tint=45))


@pytest.fixture
def bare(site, tmp_path):
    return shutil.copytree(site, tmp_path / "bare", ignore=shutil.ignore_patterns("*.csv"))


@pytest.mark.whole_report
@pytest.mark.slow
def test_the_model_folder_alone_adapts_and_stays_untouched(cv_run, site, tmp_path, capsys):
    model = shutil.copytree(cv_run.workdir / "model", tmp_path / "model")
    before, files = contents(model), sorted(site.glob("*.png"))
    assert command("predict", model, site, f"--out={tmp_path / 'p'}") == 0
    assert "another site" in capsys.readouterr().out
    cv_threshold = attnjax.load(model).threshold
    new = tmp_path / "new"
    assert command("adapt", model, f"--data={site}", f"--out={new}") == 0
    assert contents(model) == before
    assert not any(samples.PLANTED.encode() in text for text in contents(new / "model").values())

    metrics = json.loads((new / "metrics.json").read_text())
    assert (metrics["cv"]["images"]["value"], len(rows(new / "cv_predictions.csv"))) == (48, 48)
    test = {key: found["value"] for key, found in metrics["test"].items()}
    table = rows(new / "predictions.csv")
    old = attnjax.load(model).predict([site / row["image"] for row in table]).predicted
    labels = np.array([row["label"] for row in table])
    assert test["against/accuracy"] == pytest.approx((old == labels).mean())
    assert test["difference/accuracy"] == pytest.approx(test["accuracy"] - test["against/accuracy"])
    assert test["difference/loss"] < 0
    report, said = (new / "report.html").read_text(), " ".join(capsys.readouterr().out.split())
    assert "Before and after adapting" in report
    for text in (report, said):
        assert re.search(f"threshold (stays at|moves from) {cv_threshold:.3f}", text)
        assert "sensitivity goes from" in text

    assert command("predict", new, site, f"--out={tmp_path / 'p'}") == 0
    assert "another site" not in capsys.readouterr().out
    found, written = attnjax.load(new).predict(files), rows(tmp_path / "p" / "predictions.csv")
    assert found.decision == [row["decision"] for row in written]
    assert found.finding_score == pytest.approx([float(row["finding_score"]) for row in written])
    again = attnjax.evaluate(new).metrics["test"]["loss"]["value"]
    assert again == pytest.approx(test["loss"])


def test_a_refit_gives_the_logits_that_were_fitted_also_on_top_of_another(cv_run):
    model, random = saved.read(cv_run.workdir), np.random.default_rng(0)
    images = [(seed, decode.Pixels(samples.noise(seed, (32, 32)))) for seed in range(4)]

    def answers(model):
        return batching.stacked([answer for _, answer in Scorer(model).score(images)])

    for slope in (0.5, 1.7):
        before = answers(model)
        inputs = adapted.classifier_inputs(before.reading.vectors)
        bias, matrix = random.normal(size=3), random.normal(size=(inputs.shape[1], 3))
        model = adapted.refitted(model, "main", before.reading.vectors, slope, bias, matrix)
        odds = before.decisions.probabilities**slope * np.exp(bias + inputs @ matrix)
        found = answers(model).decisions.probabilities
        np.testing.assert_allclose(found, odds / odds.sum(axis=1, keepdims=True), atol=1e-5)


def test_without_labels_the_features_are_shifted(cv_run, kinds, bare, tmp_path, capsys):
    new = attnjax.adapt(cv_run, bare, tmp_path / "new")
    assert "The threshold stays at" in capsys.readouterr().out
    files, model = sorted(bare.glob("*.png")), saved.read(new.workdir)

    stored = Scorer(model).features

    def mean_features(files):
        squares = ((0, decode.square(Image.open(file), 32)) for file in files)
        return np.mean([restored(x) for _, x in stored.patches(squares)], (0, 1, 2), float)

    development = [kinds / row["image"] for row in rows(cv_run.workdir / "cv_predictions.csv")]
    moved = mean_features(files) + model.variables["params"]["patches_bias"]
    np.testing.assert_allclose(moved, mean_features(development), atol=1e-3)
    before, after = (attnjax.load(r.workdir).predict(files).probabilities for r in (cv_run, new))
    assert np.abs(after - before).max() > 1e-3
    (bare / "manifest.csv").write_text("image;site\n" + "".join(f"{f.name};x\n" for f in files))
    listed = attnjax.adapt(cv_run, bare, tmp_path / "listed")
    assert samples.weights_of(listed.workdir) == samples.weights_of(new.workdir)


def test_release_1s_model_adapts_its_biases_and_says_that_it_cannot_doubt(data, tmp_path, capsys):
    old = samples.ROOT / "tests" / "fixtures" / "version-1" / "run"
    assert attnjax.load(old).predict(samples.noise(0)).unfamiliar == [None]
    new = attnjax.adapt(old / "model", data, tmp_path / "new")
    assert "class biases" in capsys.readouterr().out
    assert new.metrics["test"]["difference/loss"]["value"] < 0
    assert command("predict", new.workdir, data, f"--out={tmp_path / 'p'}") == 0
    assert "cannot tell" in capsys.readouterr().out
    assert {row["unfamiliar"] for row in rows(tmp_path / "p" / "predictions.csv")} == {""}


def test_refusals_leave_nothing_behind(cv_run, run, site, bare, tmp_path):
    manifest = shutil.copytree(site, tmp_path / "odd") / "manifest.csv"
    manifest.write_text(manifest.read_text().replace(",blue,", ",green,"))
    (out := tmp_path / "out").mkdir()
    with pytest.raises(InputError, match="has the labels green"):
        attnjax.adapt(cv_run, manifest, out / "new")
    with pytest.raises(InputError, match="keeps no summaries"):
        attnjax.adapt(run, bare, out / "new")
    with pytest.raises(InputError, match="is not empty"):
        attnjax.adapt(cv_run, site, cv_run.workdir)
    assert not any(out.iterdir())


def test_strange_pictures_go_to_review_and_its_own_do_not(cv_run):
    ramp = np.tile(np.arange(48, dtype=np.uint8) * 5, (40, 1))
    stripes = np.kron(np.indices((6, 6)).sum(axis=0) % 2, np.full((8, 8), 255)).astype(np.uint8)
    found = attnjax.load(cv_run.workdir).predict([Image.new("RGB", (48, 40)), ramp, stripes])
    assert (found.unfamiliar, found.decision) == ([True] * 3, ["review"] * 3)
    assert cv_run.metrics["test"]["unfamiliar"]["value"] < 0.06


def test_two_runs_are_compared_and_a_prevalence_is_applied(run, data, tmp_path):
    old = samples.ROOT / "tests" / "fixtures" / "version-1" / "run"
    flags = [f"--against={old}", "--prevalence=0.1", f"--out={tmp_path}"]
    assert command("evaluate", run.workdir, *flags) == 0
    found = json.loads((tmp_path / "metrics.json").read_text())["test"]
    table = rows(tmp_path / "predictions.csv")
    theirs = attnjax.load(old).predict([data / row["image"] for row in table]).predicted
    gap = np.mean(
        [
            (r["predicted"] == r["label"]) - int(p == r["label"])
            for r, p in zip(table, theirs, strict=True)
        ]
    )
    assert found["difference/accuracy"]["value"] == pytest.approx(gap)
    hits, misses = 0.1 * found["sensitivity"]["value"], 0.9 * (1 - found["specificity"]["value"])
    assert found["ppv_at_prevalence"]["value"] == pytest.approx(hits / (hits + misses))
    page = (tmp_path / "report.html").read_text()
    assert "trained on 48 of them, and 32 served" in page.partition("Methods, ready to paste")[2]


def test_a_trained_networks_methods_claim_no_augmentation_from_the_site(run, tmp_path):
    site = samples.spots(tmp_path / "site", (("train", 24),), first_seed=4000)
    adapted = attnjax.adapt(run, site, tmp_path / "adapted")
    methods = (adapted.workdir / "methods.md").read_text()
    assert "trained for 4 epochs" in methods
    assert "At random, training images" not in methods
