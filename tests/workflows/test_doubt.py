"""Adapting cannot switch doubt off, or move the operating point in silence."""

import dataclasses

import numpy as np
import pytest
from PIL import Image

import attnjax
from attnjax import InputError, runs
from attnjax.decisions.calibration import soften
from attnjax.decisions.policy import Goals
from attnjax.evaluation import summary
from attnjax.evaluation.scores import Scores, redecided
from attnjax.model import saved
from attnjax.model.core import Provenance
from attnjax.model.forward import Reading
from attnjax.workflows.adapting import with_labels
from tests import samples
from tests.samples import command, rows


def with_ramps(folder, own, ramps):
    """A site like the training data, whose last images are smooth ramps. Returns those."""
    table = rows(samples.two_kinds(folder, own + ramps, first_seed=3000) / "manifest.csv")
    lines = [f"{row['image']},{row['label']},{row['group']}\n" for row in table]
    (folder / "manifest.csv").write_text("".join(["image,label,group\n", *lines]))
    files = [folder / row["image"] for row in table[own:]]
    for index, file in enumerate(files):
        ramp = np.add.outer(np.arange(40), np.arange(48)) * (1 + index / 8) + index
        ramp += 12 * np.sin(np.arange(48) / (3 + index) + index)[None] + 12
        Image.fromarray(ramp.astype(np.uint8)).save(file)
    return files


@pytest.mark.parametrize("unlabelled", [False, True])
def test_another_kind_of_picture_is_refused(cv_run, tmp_path, unlabelled):
    with_ramps(tmp_path / "site", own=9, ramps=6)
    with pytest.raises(InputError, match="6 of 15 images are another kind of picture"):
        attnjax.adapt(cv_run, tmp_path / "site", tmp_path / "new", unlabelled=unlabelled)
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize("unlabelled", [False, True])
def test_a_few_are_left_out_and_stay_unfamiliar(cv_run, tmp_path, capsys, unlabelled):
    (ramp,) = with_ramps(tmp_path / "site", own=9, ramps=1)
    new = attnjax.adapt(cv_run, tmp_path / "site", tmp_path / "new", unlabelled=unlabelled).workdir
    assert "1 of 10 images are another kind" in capsys.readouterr().out
    assert "were left out" in (new / "report.html").read_text()
    model = attnjax.load(new)
    assert model.predict(ramp).decision == ["review"]
    assert model.threshold == attnjax.load(cv_run.workdir).threshold
    table = rows(new / "predictions.csv")
    assert len(table) == (10 if unlabelled else 9)
    assert "0" in {row["other_site"] for row in table}


def test_other_site_is_each_images_own_in_the_csv_and_in_python(cv_run, run, tmp_path):
    here = sorted(samples.two_kinds(tmp_path / "here", 3, first_seed=3000).glob("*.png"))
    there = sorted(samples.two_kinds(tmp_path / "there", 3, tint=45).glob("*.png"))
    model, files = attnjax.load(cv_run.workdir), here + there
    alone = [model.predict(file).other_site[0] for file in files]
    assert model.predict(files).other_site == alone == [False] * 3 + [True] * 3
    assert command("predict", cv_run.workdir, *files, f"--out={tmp_path / 'p'}") == 0
    assert [row["other_site"] for row in rows(tmp_path / "p" / "predictions.csv")] == list("000111")
    for name in ("predictions.csv", "cv_predictions.csv"):
        assert np.mean([int(row["other_site"]) for row in rows(cv_run.workdir / name)]) < 0.2
    assert {row["other_site"] for row in rows(run.workdir / "predictions.csv")} == {""}


@pytest.fixture
def timid(cv_run):
    """Refits a model at a site where it gives findings scores that are far too low."""
    model = saved.read(cv_run.workdir)
    policy = dataclasses.replace(model.policy, threshold=0.9, review_below=0.7)
    model = dataclasses.replace(model, policy=policy, familiarity=None)
    labels = model.labels

    def refit(count, goals):
        records = list(runs.read_records(cv_run.workdir).records[:count])
        truth = labels.indices(record.label for record in records)
        logits = np.random.default_rng(0).normal(size=(count, 3))
        logits += 3 * np.eye(3)[truth] - 4 * labels.is_finding
        vectors = {"sharpness": np.ones((count, 1))}
        reading = Reading({"main": soften(np.exp(logits), 1)}, {}, vectors, {})
        before = redecided(Scores(labels, records, None, reading=reading), model)
        with_goals = dataclasses.replace(model, provenance=Provenance(goals))
        return with_labels.refit(with_goals, before.restricted(records), None)

    return refit


def test_a_refit_keeps_the_threshold_and_the_close_calls_and_says_what_it_flags(timid):
    new, _, outcome, _ = timid(18, Goals(tolerated_error=0.5))
    assert (new.policy.threshold, new.policy.review_below) == (0.9, 0.7)
    assert "class biases were refitted" in outcome
    assert "The threshold stays at 0.900" in outcome
    assert "sensitivity goes from 0.00 to" in outcome


def test_too_few_labels_cannot_move_a_model_off_its_target_sensitivity(timid):
    new, _, outcome, _ = timid(18, Goals(target_sensitivity=0.9))
    assert not new.corrections
    assert "could lose the target sensitivity of 0.9" in outcome


def test_a_moved_threshold_is_not_scored_on_the_images_that_set_it(timid):
    new, after, outcome, _ = timid(60, Goals(target_sensitivity=1))
    assert f"The threshold moves from 0.900 to {new.policy.threshold:.3f}" in outcome
    sensitivity = summary.estimates(after)["sensitivity"]["value"]
    has_finding = new.labels.is_finding[after.truth]
    assert sensitivity == pytest.approx(after.decisions.finding[has_finding].mean())
    assert sensitivity < 1
