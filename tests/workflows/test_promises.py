"""What the commands say about a patient, and what no later step may loosen."""

import shutil

import numpy as np
import pytest
from PIL import Image

import attnjax
from attnjax.decisions.held_out import folds
from attnjax.evaluation.scores import redecided, score
from attnjax.model import saved
from attnjax.model.scorer import Scorer
from attnjax.review.corrections import Verdict
from attnjax.review.workspace import Workspace
from attnjax.runtime import storage
from attnjax.workflows import retraining
from attnjax.workflows.adapting import with_labels
from tests import samples
from tests.samples import rows
from tests.workflows.test_predict import write_video


def test_a_suspicious_or_unreadable_image_keeps_its_patient_from_being_cleared(
    cv_run, kinds, tmp_path
):
    tested = rows(cv_run.workdir / "predictions.csv")
    normal = next(kinds / row["image"] for row in tested if row["decision"] == "normal")
    red = next(kinds / row["image"] for row in tested if row["decision"] == "red")
    broken = samples.write(tmp_path / "broken.png", b"broken")
    patients = {"well": [normal] * 2, "ill": [normal] * 19 + [red], "unread": [normal, broken]}
    table = [
        {"image": shutil.copy(file, tmp_path / f"{name}-{number}.png").name, "patient": name}
        for name, files in patients.items()
        for number, file in enumerate(files)
    ]
    storage.write_csv(tmp_path / "table.csv", table)
    failures = attnjax.predict(cv_run, tmp_path / "table.csv", tmp_path / "out")
    assert [file.name for file in failures] == ["unread-1.png"]
    found = {row["group"]: row for row in rows(tmp_path / "out" / "groups.csv")}
    assert found["well"]["decision"] == "normal"
    assert found["ill"]["decision"] in ("red", "review")
    assert found["unread"]["decision"] == "review"
    assert found["unread"]["reason"] == "an image could not be read"


def test_a_clips_headline_is_its_row_and_its_severe_frame_comes_first(cv_run, tmp_path):
    frames = [samples.noise(seed) for seed in range(20)]
    frames[2] = np.ascontiguousarray(samples.spot(2)[0][..., ::-1])
    frames[15] = samples.spot(15)[0]
    write_video(tmp_path / "loop.mkv", frames)
    attnjax.predict(cv_run, tmp_path / "loop.mkv", tmp_path / "out")
    (clip,) = rows(tmp_path / "out" / "groups.csv")
    assert clip["decision"] in ("red", "review")
    assert f"Decision: <b>{clip['decision']}</b>" in (tmp_path / "out" / "review.html").read_text()
    first = rows(tmp_path / "out" / "findings.csv")[0]
    assert (first["frame"], first["decision"]) == ("15", "red")


def test_leaving_the_hardest_cancers_out_does_not_loosen_the_threshold(kinds, tmp_path):
    data = shutil.copytree(kinds, tmp_path / "data")
    hidden = [row for row in rows(data / "manifest.csv") if row["label"] == "red"][:2]
    for seed, row in enumerate(hidden):  # Nothing shows in these.
        Image.fromarray(samples.noise(900 + seed)).save(data / row["image"])
    run = attnjax.train(samples.ensemble_config(data, data__severe_classes="red"), tmp_path / "run")
    space = Workspace(run.workdir)
    for record in space.records().records:
        if record.name in {row["image"] for row in hidden}:
            verdict = Verdict("red", left_out=True)
            space.journal.append(record, verdict, reviewer="A", edit=record.name, seen=0)
    retrained = space.path(retraining.retrain(space, lambda *_: None))
    assert not {row["image"] for row in hidden} & {
        r["image"] for r in rows(retrained / "cv_predictions.csv")
    }
    # Without them, the lowest score would be near 1, and the threshold near 0.37.
    assert saved.read(retrained).policy.rule_out <= 1.5 * space.served.policy.rule_out < 0.05
    assert len(Workspace(retrained).records().left_out) == 2


@pytest.mark.parametrize("tint", [0, 12])
def test_adapting_without_labels_clears_no_image_that_was_suspect(cv_run, tmp_path, tint):
    site = samples.two_kinds(tmp_path / "site", 30, 500, tint)
    adapted = attnjax.adapt(cv_run, site, tmp_path / "adapted", unlabelled=True)
    old, new = (attnjax.load(run.workdir) for run in (cv_run, adapted))
    assert new.rule_out <= (0.75 if tint else 1) * old.rule_out
    files = sorted(site.glob("*.png"))
    before, after = old.predict(files), new.predict(files)
    for then, reason, now in zip(before.decision, before.reason, after.decision, strict=True):
        assert now in ("red", "review") or not (then == "red" or "not ruled out" in reason)


def test_a_sites_labels_reach_no_decision_on_their_own_patient(case_run, cases, tmp_path):
    """Nor the close calls, which this run has."""
    alone = shutil.copytree(case_run.workdir / "model", tmp_path / "alone")
    model = saved.read(alone)
    data = samples.read(cases)
    before = score(Scorer(model), data.records[:60], with_vectors=True)
    _, after, _, _ = with_labels.refit(model, before, None)
    held = next(folds(before.truth, before.groups))
    own = with_labels.refit(model, before.rows(np.flatnonzero(~held)), None).model
    expected = redecided(before.rows(np.flatnonzero(held)), own)
    np.testing.assert_array_equal(after.decisions.decision[held], expected.decisions.decision)
    np.testing.assert_allclose(after.probabilities[held], expected.probabilities)
