"""What is said of the severe classes is counted again from the tables that users get."""

import json
import re

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from attnjax.runtime import storage
from tests import samples


@pytest.fixture(scope="module")
def results(cv_run, once):
    """At a site whose labels are partly wrong, so that there are misses to count."""

    def make(folder):
        site, random = samples.two_kinds(folder / "site", 60, 900), np.random.default_rng(0)
        rows = samples.rows(site / "manifest.csv")
        for number, row in enumerate(rows):
            row["label"] = (
                {0: "red", 1: "blue"}.get(number % 7, row["label"]) if row["xmin"] else "normal"
            )
            grade = ("2", "3", "4a", "5")[random.integers(3) + (row["label"] == "red")]
            row |= {
                "split": "test",
                "reader": {0: "", 2: "0"}.get(number, grade),
                "age": 40 + number // 3,
            }
            row |= {"pixel_mm": (0.5, 1, 2)[number // 20], "doctor": samples.PLANTED}
        storage.write_csv(site / "manifest.csv", rows)
        for out, more in (("out", ()), ("shared", ("--shareable",))):
            flags = f"--data={site}", "--reader=reader", f"--out={folder / out}", *more
            assert samples.command("evaluate", cv_run.workdir, *flags) == 0

    return once("severe", make)


def value(results, key):
    return json.loads((results / "out" / "metrics.json").read_text())["test"][key]["value"]


@pytest.mark.parametrize(("table", "prefix"), [("predictions", ""), ("groups", "per_group/")])
def test_the_figures_follow_the_decisions(results, table, prefix):
    rows = samples.rows(results / "out" / f"{table}.csv")
    severe = np.array([row["label"] == "red" for row in rows])
    cleared = np.array([row["decision"] in ("normal", "blue") for row in rows])
    auc = roc_auc_score(severe, [float(row["p_red"]) for row in rows])
    found = [value(results, f"{prefix}severe/{key}") for key in ("missed", "specificity", "auc")]
    assert found == pytest.approx([cleared[severe].mean(), cleared[~severe].mean(), auc], abs=0.01)
    risks = np.array([float(row["p_red"]) for row in rows])
    has_lesion = np.array([row["label"] != "normal" for row in rows])
    expected = {
        "auc_among_findings": roc_auc_score(severe[has_lesion], risks[has_lesion]),
        "precision": severe[~cleared].mean(),
        "npv": 1 - severe[cleared].mean() if cleared.any() else None,
        "brier": np.square(risks - severe).mean(),
    }
    found = {key: value(results, f"{prefix}severe/{key}") for key in expected}
    assert found == pytest.approx(expected, abs=0.01)
    page = (results / "out" / "report.html").read_text()
    assert re.search(rf"{cleared[severe].sum()} of {severe.sum()} (with )?red", page)


def test_a_patient_has_their_worst_label_and_predict_gives_the_same_answer(
    results, cv_run, tmp_path
):
    images = samples.rows(results / "out" / "predictions.csv")
    groups = samples.rows(results / "out" / "groups.csv")
    ill = {row["group"] for row in images if row["label"] == "red"}
    assert {row["group"] for row in groups if row["label"] == "red"} == ill
    samples.command(
        "predict", cv_run.workdir, results / "site" / "manifest.csv", f"--out={tmp_path}"
    )
    predicted = {row["group"]: row["decision"] for row in samples.rows(tmp_path / "groups.csv")}
    assert predicted == {row["group"]: row["decision"] for row in groups}


def test_the_reader_is_compared_on_the_graded_images(results):
    grades = {
        row["image"]: row["reader"] for row in samples.rows(results / "site" / "manifest.csv")
    }
    rows = samples.rows(results / "out" / "predictions.csv")
    rows = [row for row in rows if grades[row["image"]] not in ("", "0")]
    assert value(results, "reader/reader/incomplete") == 1
    assert "(category 0) are left out here: 1." in (results / "out" / "report.html").read_text()
    severe = [row["label"] == "red" for row in rows]
    theirs = roc_auc_score(severe, [int(grades[row["image"]][0]) for row in rows])
    ours = roc_auc_score(severe, [float(row["p_red"]) for row in rows])
    assert value(results, "reader/reader/auc") == pytest.approx(theirs)
    assert value(results, "reader/reader/difference") == pytest.approx(ours - theirs, abs=0.01)
    for row in samples.rows(results / "out" / "disagreements.csv"):
        is_model_right = (row["decision"] in ("red", "review")) == (row["label"] == "red")
        assert row["right"] == ("model" if is_model_right else "reader")


def test_the_tables_count_lesions_by_size_and_patients_by_age(results):
    text = (results / "out" / "tables.tex").read_text()
    sizes = {
        row["image"]: row["pixel_mm"] for row in samples.rows(results / "site" / "manifest.csv")
    }
    rows = samples.rows(results / "out" / "predictions.csv")
    small = [row for row in rows if row["label"] == "red" and sizes[row["image"]] == "0.5"]
    found = sum(row["decision"] in ("red", "review") for row in small)
    assert f"Up to 10 mm & {len(small)} & {found} &" in text  # Their side is 12 pixels.
    assert f"Bland–Altman bias, mm & {value(results, 'diameter_bias_mm'):z.3f}" in text
    assert "age, median (quartiles) & 49.5 (44.75 to 54.25)" in text


def test_what_is_shareable_names_nobody(results):
    written = {file.name: file.read_text() for file in (results / "shared").glob("*.*")}
    assert {"tables.tex", "tables.html", "model-card.md"} <= written.keys()
    assert not {"groups.csv", "disagreements.csv"} & written.keys()
    assert not any(samples.PLANTED in text or str(results) in text for text in written.values())
