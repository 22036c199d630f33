import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import attnjax
from attnjax import InputError, runs
from attnjax.evaluation import stored
from attnjax.model import saved
from tests import samples
from tests.samples import command, ensemble_config, rows


def column(table, name):
    return [float(row[name]) for row in table]


def test_the_joint_model_beats_each_part_and_names_no_patient(case_run):
    cv = case_run.metrics["cv"]
    assert cv["auc"]["value"] > 0.97
    for part in ("image_only", "inputs_only", "without/smoker"):
        gain = cv[f"gain_over/{part}/auc"]
        assert gain["value"] == pytest.approx(cv["auc"]["value"] - cv[f"{part}/auc"]["value"])
        assert gain["low"] > 0.03
    assert abs(cv["gain_over/without/age/auc"]["value"]) < 0.01
    assert (
        samples.PLANTED.lower() not in (case_run.workdir / "model/model.json").read_text().lower()
    )
    page = (case_run.workdir / "report.html").read_text()
    assert all(t in page for t in ("Does the image add anything?", "Attention, target bar"))


def test_a_target_is_learned_and_scored_without_its_blanks(case_run):
    table = [r for r in rows(case_run.workdir / "cv_predictions.csv") if r["target/bar/label"]]
    truth, cv = [row["target/bar/label"] == "Yes" for row in table], case_run.metrics["cv"]
    assert cv["target/bar/images"]["value"] == len(table) == 90
    expected = roc_auc_score(truth, column(table, "target/bar/p_yes"))
    assert cv["target/bar/auc"]["value"] == pytest.approx(expected, abs=1e-3)
    assert expected > 0.95


def test_a_table_and_python_give_the_runs_numbers(case_run, cases, tmp_path):
    expected = rows(case_run.workdir / "predictions.csv")
    assert command("predict", case_run.workdir, cases / "manifest.csv", f"--out={tmp_path}") == 0
    table = rows(tmp_path / "predictions.csv")[:32]
    for name in ("p_ill", "target/bar/p_yes"):
        assert column(table, name) == pytest.approx(column(expected, name), abs=1e-6)
    assert [row["decision"] for row in table] == [row["decision"] for row in expected]

    model, files = attnjax.load(case_run.workdir), [cases / "001.png", cases / "003.png"]
    found = model.predict(
        files, {"smoker": [False, True], "AGE": [37.5, 51.5], "ward": "east&west"}
    )
    assert found.probabilities[:, 0] == pytest.approx(column(expected[1:4:2], "p_ill"), abs=1e-6)
    assert found.targets["bar"]["yes"] == pytest.approx(
        column(table[1:4:2], "target/bar/p_yes"), abs=1e-6
    )
    with pytest.warns(UserWarning, match="by the image alone"):
        alone = model.predict(files)
    assert 0.2 < alone.probabilities[0, 0] < 0.8
    np.testing.assert_array_equal(alone.attention, found.attention)
    with pytest.warns(UserWarning, match="new or rare count as missing. south"):
        new = model.predict(files[0], [{"smoker": "no", "age": 40, "ward": "south"}])
    with pytest.warns(UserWarning, match="No image has a value for ward"):
        blank = model.predict(files[0], {"smoker": "no", "age": 40})
    np.testing.assert_array_equal(new.probabilities, blank.probabilities)


@pytest.mark.slow
def test_adapting_follows(case_run, cases, tmp_path):
    alone = shutil.copytree(case_run.workdir / "model", tmp_path / "alone")
    new = attnjax.adapt(alone, cases, tmp_path / "new").metrics["test"]
    for key, then in (("against/auc", "auc"), ("target/bar/auc", "target/bar/auc")):
        assert new[key]["value"] == pytest.approx(case_run.metrics["test"][then]["value"])


def test_adapting_refits_a_target_that_the_site_names_more_often(case_run, cases, tmp_path):
    table = pd.read_csv(cases / "manifest.csv", sep=";").query("split == 'train'")[:24]
    table = table.assign(image=table["image"].map(cases.joinpath), label="normal")
    table["bar"] = np.where(np.arange(24) % 8, "yes", "no")
    alone = shutil.copytree(case_run.workdir / "model", tmp_path / "alone")
    before = attnjax.evaluate(alone, table, split="all", out=tmp_path / "before").metrics["all"]
    after = attnjax.adapt(alone, table, tmp_path / "new").metrics["cv"]
    assert after["target/bar/loss"]["value"] < 0.7 * before["target/bar/loss"]["value"]


def test_check_says_how_it_understood_each_column(cases, capsys):
    attnjax.check(cases, ensemble_config(cases, data__inputs="smoker,age,ward"))
    output = " ".join(capsys.readouterr().out.split())
    assert "smoker holds yes or no; 0% missing" in output
    assert "age holds numbers; 11% missing" in output
    assert "ward holds categories (east, west)" in output


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"data.inputs": "label"}, "names label, which is the label"),
        ({"data.inputs": "Split"}, "which is the split"),
        ({"data.inputs": "smokre"}, "Did you mean Smoker"),
        ({"data.inputs": "bar", "data.targets": "Bar"}, "name bar twice"),
        ({"data.targets": "age"}, "needs from 2 to 20 classes"),
        ({"data.targets": "bar", "model.members": ""}, "--config=fast"),
    ],
)
def test_refusals_come_before_anything_is_written(cases, tmp_path, overrides, message):
    with pytest.raises(InputError, match=message):
        attnjax.train(ensemble_config(cases, **overrides), tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_changed_input_is_other_data(case_run, cases, tmp_path):
    manifest = shutil.copytree(cases, tmp_path / "data") / "manifest.csv"
    manifest.write_text(manifest.read_text().replace(";NO;", ";yes;", 1))
    config = attnjax.get_config(case_run.workdir / "config.json")
    config.data.path = str(manifest)
    with pytest.raises(InputError, match="1 images are new or changed"):
        attnjax.train(config, shutil.copytree(case_run.workdir, tmp_path / "run"))


def test_a_value_far_out_of_range_goes_to_review_and_a_code_for_unknown_does_not(case_run, cases):
    model = attnjax.load(case_run.workdir)
    given = {"smoker": "no", "ward": "east", "age": [40, 750, -1]}
    with pytest.warns(UserWarning, match="far outside the training range: 1"):
        found = model.predict([cases / "000.png"] * 3, given)
    assert found.decision[:2] == ["normal", "review"]
    assert ["far outside" in reason for reason in found.reason] == [False, True, False]


def test_ill_patients_whose_inputs_are_missing_are_not_cleared(case_run, cases):
    """Only with `smoker` is the model sure, so the threshold that was fitted with it is high."""
    model = attnjax.load(case_run.workdir)
    ill = [
        cases / row["image"]
        for row in rows(case_run.workdir / "predictions.csv")
        if row["label"] == "ill"
    ]
    for given in (None, {"age": 40, "ward": "east"}):
        with pytest.warns(UserWarning):
            found = model.predict(ill, given)
        assert "normal" not in found.decision


def test_cv_figures_of_targets_and_of_the_image_alone_follow_their_own_folds(case_run):
    """They are counted again from the stored decisions, which the shipped policy did not make."""
    model = saved.read(case_run.workdir)
    scores = stored.read(case_run.workdir, runs.read_records(case_run.workdir), model.labels)
    cv = case_run.metrics["cv"]
    is_ill = model.labels.is_finding[scores.truth]
    alone = scores.ablations["image_only"]
    assert cv["image_only/sensitivity"]["value"] == pytest.approx(alone.finding[is_ill].mean())
    with_shipped = alone.probabilities[:, 0] >= model.other_policies["image_only"].threshold
    assert (alone.finding != with_shipped).any()
    has_bar = model.targets[0].indices(scores.records) == 1
    flagged = scores.targets["target/bar"].finding
    assert cv["target/bar/sensitivity"]["value"] == pytest.approx(flagged[has_bar].mean())
