"""A study with no test split: what its paper says is counted again from the rows."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from PIL import Image
from sklearn import metrics as sk

import attnjax
from attnjax import InputError, runs
from attnjax.model import saved
from attnjax.report import charts
from attnjax.review import predictions
from attnjax.runtime import storage
from attnjax.workflows import retraining
from attnjax.workflows.study import outcomes
from tests import samples
from tests.samples import PLANTED, command

GRADES = ("2", "3", "4a", "4b", "5")


def lesions(folder, count, first_seed=0):
    """`cancer` sorts before `naevus`, and neither is negative. A few patients have two images."""
    random = np.random.default_rng(first_seed)
    rows = []
    folder.mkdir(parents=True)
    for number in range(count):
        is_cancer = number % 5 < 2
        pixels = samples.noise(first_seed + number)
        pixels[14:26, :, 0] += np.uint8(np.clip(random.normal(4 + 8 * is_cancer, 3), 0, 30))
        Image.fromarray(pixels).save(folder / f"{PLANTED}-{number}.png")
        grade = GRADES[np.digitize(random.normal(1.5 * is_cancer), (-0.5, 0.2, 0.9, 1.6))]
        rows.append(
            {
                "image": f"{PLANTED}-{number}.png",
                "label": "cancer" if is_cancer else "naevus",
                "group": f"{PLANTED}{first_seed + number - (number % 10 == 1)}",
                "birads": grade,
                "reader": grade,
                "age": "" if number % 10 == 3 else 40 + number % 31,
            }
        )
    storage.write_csv(folder / "manifest.csv", rows)
    return folder


def config(data):
    more = {"data.test_fraction": 0, "data.inputs": "age", "model.members": "attention,locator"}
    return samples.ensemble_config(data, data__severe_classes="cancer", **more)


@pytest.fixture(scope="module")
def study(once):
    def make(folder):
        attnjax.train(config(lesions(folder / "data", 100)), folder / "run")

    return once("small-study", make)


@pytest.fixture(scope="module")
def table(study):
    scores = pd.read_csv(study / "run" / "cv_predictions.csv")
    given = pd.read_csv(study / "data" / "manifest.csv", dtype={"birads": str})
    joined = scores.merge(given[["image", "birads", "age"]])
    return joined.assign(ill=joined.label == "cancer", cleared=joined.decision == "naevus")


@pytest.fixture(scope="module")
def paper(study, tmp_path_factory):
    """A shareable evaluation, with the results that its charts would be drawn from."""
    out = tmp_path_factory.mktemp("paper")
    seen = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "attnjax.workflows.reporting.draw_charts", lambda each, _: seen.append(each) or {}
        )
        patch.setattr("attnjax.model.scorer.Scorer.score", None)  # The scores are stored.
        flags = "--reader=birads", "--by=age", "--prevalence=0.1", "--width=0.2", "--shareable"
        assert command("evaluate", study / "run", *flags, f"--out={out}") == 0
    return out, seen[0]


def values(folder):
    found = json.loads((folder / "metrics.json").read_text())
    assert list(found) == ["cv"]
    return {key: each["value"] for key, each in found["cv"].items()}


def test_the_clinical_figures_follow_the_decisions_and_scikit_learn(study, table):
    found = values(study / "run")
    ill, acted, risk = table.ill, ~table.cleared, table.p_cancer
    assert len(table) == found["images"] == 100 and table.cleared.any()
    expected = {
        "sensitivity": sk.recall_score(ill, acted),
        "specificity": sk.recall_score(~ill, ~acted),
        "precision": sk.precision_score(ill, acted),
        "npv": sk.precision_score(~ill, ~acted),
        "pr_auc": sk.average_precision_score(ill, risk),
        "brier": sk.brier_score_loss(ill, risk),
        "severe/auc_among_findings": sk.roc_auc_score(ill, risk),
    }
    assert {key: found[key] for key in expected} == pytest.approx(expected, abs=1e-5)
    # At the intercept, the risks add up to the cancers. For the other class its sign would flip.
    odds = risk / (1 - risk) * np.exp(found["calibration_intercept"])
    assert (odds / (1 + odds)).sum() == pytest.approx(ill.sum(), abs=0.01)
    assert "no class is negative" not in (study / "run" / "report.html").read_text()


def test_evaluate_reads_the_stored_scores(study, paper, table):
    found, own = values(paper[0]), values(study / "run")
    same = [key for key in own if not key.startswith(("planning/test_cases", "planning/width"))]
    assert {key: found[key] for key in same} == pytest.approx({key: own[key] for key in same})
    hits, false_alarms = 0.1 * own["sensitivity"], 0.9 * (1 - own["specificity"])
    assert found["ppv_at_prevalence"] == pytest.approx(hits / (hits + false_alarms))
    theirs = sk.roc_auc_score(table.ill, table.birads.map(GRADES.index))
    assert found["reader/birads/difference"] == pytest.approx(own["auc"] - theirs)
    assert found["planning/test_cases/auc"] < own["planning/test_cases/auc"] / 2
    assert not any(PLANTED.encode() in file.read_bytes() for file in paper[0].rglob("*.*"))


def test_each_grade_counts_whom_the_model_clears(paper, table):
    rows = samples.rows(paper[0] / "reader_grades.csv")
    assert [grade for row in rows for grade in row["grade"].split("; ")] == list(GRADES)
    for row in rows:
        own = table[table.birads.isin(row["grade"].split("; "))]
        masks = own.ill, own.ill & own.cleared, ~own.ill, ~own.ill & own.cleared
        assert list(map(int, list(row.values())[2:])) == [len(own), *(m.sum() for m in masks)]
    spared = (table.birads.isin(GRADES[2:]) & ~table.ill & table.cleared).sum()
    assert values(paper[0])["reader/birads/suspicious/others_cleared"] == spared


def test_the_tables_are_by_outcome_and_hold_the_gain_from_inputs(study, table):
    text = (study / "run" / "tables.tex").read_text()
    assert "& All & Labelled cancer & Labelled naevus" in text and "Images & 100 & 40 & 60" in text
    medians = [part.age.median() for part in (table, table[table.ill], table[~table.ill])]
    assert re.search("median .quartiles. & {:g} .*& {:g} .*& {:g} ".format(*medians), text)
    gain = values(study / "run")["gain_over/image_only/auc"]
    assert f"Gain from the inputs & {gain:z.3f} (" in text


def test_the_learning_curve_ends_at_the_result_and_says_what_is_lacking(study, table):
    curve = pd.read_csv(study / "run" / "learning_curve.csv")
    found = values(study / "run")
    assert curve.share.tolist() == [0.25, 0.5, 1]
    assert curve.groups.to_numpy() == pytest.approx(curve.share * 90 * 0.8, abs=1.5)
    assert curve.auc[2] == pytest.approx(found["image_only/auc"]) and curve.auc[0] > 0.7
    assert curve["gain/auc"][2] == pytest.approx(curve.auc[2] - curve.auc[1], abs=1e-6)
    assert found["planning/severe_cases_lacking"] == 59 - table[table.ill].group.nunique() == 29
    assert (study / "run" / "figures" / "learning_curve.png").is_file()


def drawn(chart, results):
    axes = Figure().subplots()
    chart(axes, results)
    return axes


@pytest.mark.parametrize("chart", [charts._review, charts._rule_out])
def test_the_models_point_lies_on_its_curve(paper, chart):
    curve, point, *_ = drawn(chart, paper[1]).lines
    assert np.abs(curve.get_xydata() - point.get_xydata()).sum(axis=1).min() < 1e-9


def test_two_classes_have_one_roc_curve_and_the_risk_of_the_severe_one(paper, table):
    _, curve, _ = drawn(charts._roc, paper[1]).lines
    auc = sk.roc_auc_score(table.ill, table.p_cancer)
    assert sk.auc(*curve.get_data()) == pytest.approx(auc)
    shown = curve.get_label().removeprefix("cancer, AUC ").split()[0]
    assert float(shown) == pytest.approx(auc, abs=0.00051)
    bins = table.groupby(pd.qcut(table.p_cancer, 4), observed=True)[["p_cancer", "ill"]].mean()
    dots = drawn(charts._calibration, paper[1]).lines[1].get_xydata()
    np.testing.assert_allclose(dots, bins, atol=1e-5)


def test_the_methods_count_what_the_results_do(study, tmp_path):
    own = (study / "run" / "methods.md").read_text()
    cohort = "100 images (40 cancer and 60 naevus) of 90 patients or videos."
    assert cohort in own and "No test split was held out. In 5-fold" in own
    assert "age was missing or unusable in 10 of the 100" in own and "validation." not in own

    site = lesions(tmp_path / "site", 20, 500)
    shutil.copy(site / f"{PLANTED}-5.png", site / f"{PLANTED}-15.png")  # Joins two patients.
    pd.read_csv(site / "manifest.csv").drop(columns="age").to_csv(
        site / "manifest.csv", index=False
    )
    found = attnjax.evaluate(study / "run", site, out=tmp_path / "out").metrics["test"]
    text = (tmp_path / "out" / "methods.md").read_text()
    assert (found["per_group/images"]["value"], found["groups"]["value"]) == (18, 17)
    assert cohort in text and "of 18 patients or videos, which form 17 independent groups" in text
    assert "all scored images were judged by the image alone" in text and "fold cross" not in text
    assert "Gain from" not in (tmp_path / "out" / "tables.tex").read_text()
    with pytest.raises(InputError, match="--data holds others"):
        attnjax.evaluate(study / "run", site, split="cv")


def test_a_column_can_be_added_later_and_another_run_compared(study, tmp_path):
    copy = shutil.copytree(study / "data", tmp_path / "copy")
    given = pd.read_csv(copy / "manifest.csv")
    given.assign(opinion=given.label).to_csv(copy / "manifest.csv", index=False)
    run = study / "run"
    found = attnjax.evaluate(run, copy, reader="opinion", against=run, out=tmp_path / "out")
    cv = found.metrics["cv"]
    assert (cv["reader/opinion/auc"]["value"], cv["difference/auc"]["value"]) == (1, 0)
    assert cv["auc"]["value"] == pytest.approx(values(run)["auc"])


def test_grades_in_a_column_called_reader_are_read_again(study, paper, tmp_path):
    found = attnjax.evaluate(study / "run", reader="reader", out=tmp_path).metrics["cv"]
    assert found["reader/reader/auc"]["value"] == values(paper[0])["reader/birads/auc"]


def test_a_small_test_split_is_shown_beside_cross_validation(cv_run):
    page = (cv_run.workdir / "report.html").read_text()
    assert "Quote the cross-validation on the other 72 as the main result" in page
    assert page.index("Out of fold: the main result") < page.index("On the test split")
    assert "main_result" in cv_run.metrics["cv"] and "main_result" not in cv_run.metrics["test"]


def test_the_queue_and_retraining_keep_every_image(study):
    run = study / "run"
    labels = saved.read(run).labels
    assert len(predictions.out_of_fold(run, labels)) == 100
    again = retraining._config(runs.read_config(run), runs.read_records(run), labels)
    assert again.data.test_fraction == 0


@pytest.mark.parametrize("kind", ["out of fold", "exams"])
def test_a_study_scores_each_case_of_a_run_once(study, exam_run, tmp_path, kind):
    run = runs.finished(study / "run") if kind == "out of fold" else exam_run
    outcomes.record(folder := shutil.copytree(run.workdir, tmp_path / "run"))
    outcome = outcomes.read(folder)
    found = outcome.measure("", np.ones((1, len(outcome.records))))
    assert found["loss"][0] == pytest.approx([*run.metrics.values()][-1]["loss"]["value"], rel=1e-4)


def test_a_finished_run_says_that_its_brier_score_is_the_old_one(study, tmp_path, capsys):
    folder = shutil.copytree(study / "run", tmp_path / "run")
    found = json.loads((folder / "metrics.json").read_text())
    del found["cv"]["severe/brier"]
    storage.write_json(folder / "metrics.json", found)
    assert attnjax.train(config(study / "data"), folder).metrics == found
    assert "twice the usual one" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--config.data.negative_classes=normal", "is settled when a model is trained"),
        ("--config.data.encoding=utf-8", "there is no --data"),
        ("--config.train.epochs=3", "the model keeps what it was trained with"),
        ("--split=cv", "was not cross-validated"),
        ("--width=0", "The width is 0"),
    ],
)
def test_evaluate_says_what_is_the_matter(run, flag, message, capsys):
    assert command("evaluate", run.workdir, flag) == 2
    assert message in capsys.readouterr().err


def test_no_test_split_needs_folds_and_data_that_names_none(kinds, tmp_path):
    with pytest.raises(InputError, match="test_fraction=0 needs a recipe that cross-validates"):
        attnjax.train(samples.tiny_config(kinds, data__test_fraction=0), tmp_path / "run")
    asked = samples.ensemble_config(kinds, data__test_fraction=0)
    with pytest.raises(InputError, match=r"already given.*columns\.split="):
        attnjax.train(asked, tmp_path / "run")
    asked.data.columns = {"split": ""}
    summary = attnjax.check(kinds, asked)
    assert {record["split"] for record in summary["records"]} == {"train"}
    assert {each["severity"] for each in summary["findings"]} == {"info"}
