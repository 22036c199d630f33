"""Several findings, from a table to decisions, maps and a new site."""

import dataclasses
import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import attnjax
from attnjax.data.images import decode
from attnjax.decisions.policy import Policy
from attnjax.model import saved
from attnjax.model.public import Model
from tests import samples

NAMES = ["Line", "Mass", "Nodule"]


def pictures(seeds):
    return [samples.with_findings(seed)[0] for seed in seeds]


def test_each_finding_is_learned_scored_and_pointed_at(findings_run):
    figures = json.loads((findings_run.workdir / "metrics.json").read_text())
    test = {key: each["value"] for key, each in figures["test"].items()}
    table = pd.read_csv(findings_run.workdir / "predictions.csv")
    for name in NAMES:
        known = table[~table["label"].str.contains(f"{name}?", regex=False)]
        auc = roc_auc_score(known["label"].str.contains(name), known[f"p_{name}"])
        assert test[f"auc/{name}"] == pytest.approx(auc) and auc > 0.9
        assert test[f"unknown/{name}"] == len(table) - len(known) == 4 * (name == "Line")
        assert (table[f"p_{name}"] >= test[f"threshold/{name}"]).equals(
            table["predicted"].str.contains(name)
        )
    assert test["auc"] == pytest.approx(np.mean([test[f"auc/{name}"] for name in NAMES]))
    assert "auc/No Finding" not in test
    assert min(test["pointing/Mass"], test["pointing/Nodule"]) > 0.9
    assert test["rule_out/Mass"] and test["rule_out/Line"] is None
    assert "Each finding" in (findings_run.workdir / "report.html").read_text()


def test_predict_gives_what_training_reported(findings_run, findings, tmp_path):
    expected = pd.read_csv(findings_run.workdir / "predictions.csv")
    files = list(map(findings.joinpath, expected["image"]))
    attnjax.predict(findings_run, files, tmp_path, masks=True)
    columns = ["decision", "predicted", *(f"decision_{name}" for name in NAMES)]
    assert pd.read_csv(tmp_path / "predictions.csv")[columns].equals(expected[columns])
    model = attnjax.load(findings_run.workdir)
    found = model.predict(files)
    assert found.predicted == expected["predicted"].tolist()
    assert found.findings["Mass"] == expected["decision_Mass"].tolist()
    of_classes = expected[[f"p_{name}" for name in model.classes]]
    np.testing.assert_allclose(found.probabilities, of_classes, atol=1e-3)


def test_an_exam_has_the_findings_of_all_its_views(findings_run):
    model = attnjax.load(findings_run.workdir)
    views = pictures([801, 802, 800])
    assert model.predict(views).predicted == ["Mass", "Nodule", "No Finding"]
    assert model.predict(views, exams=[1] * 3).predicted == ["Mass|Nodule"]


@pytest.mark.slow
def test_apply_exam_agrees(findings_run):
    model = attnjax.load(findings_run.workdir)
    views = pictures([801, 802, 800])
    found = model.predict(views, exams=[1] * 3)
    squares = np.stack([decode.square(decode.from_array(each), 32) for each in views])
    np.testing.assert_allclose(
        model.apply_exam(model.variables, squares), found.probabilities[0], atol=1e-3
    )


def test_a_severe_finding_that_is_not_ruled_out_goes_to_review(findings_run):
    strict = {"finding/Mass": Policy(rule_out=0)}
    found = Model(saved.read(findings_run.workdir).with_policies(strict)).predict(pictures([802]))
    assert (found.decision, found.reason) == (["review"], ["Mass is not ruled out"])
    assert found.findings == {"Line": ["no"], "Mass": ["review"], "Nodule": ["yes"]}


def test_adapting_mends_a_finding_that_another_site_calls_differently(findings_run, tmp_path):
    site = samples.findings(tmp_path / "site", count=24, first_seed=400)
    rows = [{"image": f"{seed}.png", "line": 1 - (seed >> 2 & 1)} for seed in range(400, 424)]
    table = pd.DataFrame(rows).assign(image=lambda t: t["image"].map(site.joinpath))
    before = attnjax.evaluate(findings_run, table, out=tmp_path / "before").metrics["test"]
    assert (before["unknown/Mass"]["value"], before["auc/Mass"]["value"]) == (24, None)
    after = attnjax.adapt(findings_run, table, tmp_path / "new").metrics["cv"]
    assert after["loss"]["value"] < 0.75 * before["loss"]["value"]

    old, new = (saved.read(run) for run in (findings_run.workdir, tmp_path / "new"))
    assert list(new.corrections) == ["finding/Line"]
    assert new.policy_of("finding/Mass").rule_out <= old.policy_of("finding/Mass").rule_out


def test_fit_learns_from_pairs_of_views_and_a_frame_of_findings():
    """Each finding shows in one view only."""
    seeds = np.arange(40)
    views = pictures(8 * (2 * n + view) + (n & 1 << view) for n in seeds for view in range(2))
    frame = pd.DataFrame({"Mass": seeds & 1, "Nodule": seeds >> 1 & 1}, dtype=float)
    frame.loc[:3, "Nodule"] = np.nan
    config = samples.ensemble_config("", model__members="attention,locator")
    exams = seeds.repeat(2)
    model = attnjax.fit(views, frame.iloc[exams], exams=exams, config=config)
    assert (model.kind, model.cv["unknown/Nodule"].value) == ("findings", 4)
    assert model.cv["auc"].value > 0.9
    assert model.predict(pictures([801, 802]), exams=[1, 1]).predicted == ["Mass|Nodule"]


def test_what_cannot_learn_several_findings_says_so(findings, tmp_path):
    config = samples.tiny_config(findings, data__multilabel=True, data__severe_classes="Mass")
    with pytest.raises(attnjax.InputError, match="several findings, which only --config=fast"):
        attnjax.train(config, tmp_path)
    config.data = dataclasses.replace(config.data, ordinal=True)
    with pytest.raises(attnjax.InputError, match="does not go with several findings"):
        attnjax.check(findings, config)
