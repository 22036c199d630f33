"""No subgroup of fewer than five patients can be read off a shareable report, or worked out."""

import itertools
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import attnjax
from attnjax.data.records import Catalogue, Record
from attnjax.decisions.labels import Labels
from attnjax.evaluation.characteristics import characteristics
from attnjax.evaluation.disclosure import Disclosure
from attnjax.runtime import storage
from tests import samples


def catalogue(patients, **columns):
    plain = {"path": Path(), "digest": "", "identity": "", "width": 1, "height": 1, "label": "a"}
    records = tuple(
        Record(
            name=str(row),
            group=f"p{patient}",
            cluster=patient,
            metadata={name: cells[row] for name, cells in columns.items()},
            **plain,
        )
        for row, patient in enumerate(patients)
    )
    split = {record.name: "test" for record in records}
    return Catalogue(Path(), "manifest", ("a",), records, split, ())


def can_be_worked_out(subgroups, patients):
    """By trying every four patients: some combination of the subgroups holds only their images."""
    matrix = np.stack(subgroups, axis=1).astype(float)
    fours = itertools.combinations(np.unique(patients), 4)
    without = np.stack([matrix * ~np.isin(patients, four)[:, None] for four in fours])
    return bool((np.linalg.matrix_rank(without) < np.linalg.matrix_rank(matrix)).any())


@pytest.mark.parametrize("seed", range(12))
def test_no_combination_of_subgroups_holds_few_patients_and_safe_ones_stay_whole(seed):
    random = np.random.default_rng(seed)
    patients = np.repeat(np.arange(17), random.integers(1, 4, 17))
    data = catalogue(patients.tolist())
    disclosure = Disclosure(data, data.records, shareable=True)
    published, values = [np.ones(len(patients), bool)], np.zeros(len(patients), int)
    for column in range(5):
        drawn = random.choice(4, len(patients), p=(0.45, 0.35, 0.15, 0.05))
        if column % 2:  # Nearly the column before, so that their difference is a few patients.
            values = np.where(random.random(len(patients)) < 0.1, drawn, values)
        else:  # By patient, or by image.
            values = drawn[patients] if random.random() < 0.6 else drawn
        asked = {str(value): values == value for value in np.unique(values)}
        shown = disclosure.coarsened(data.records, asked, ordered=bool(seed % 2))
        is_safe = not can_be_worked_out([*published, *asked.values()], patients)
        assert (list(shown) == list(asked)) == is_safe
        assert (sum(shown.values()) == 1).all()
        published += shown.values()
        assert not can_be_worked_out(published, patients)


def test_table_1_withholds_a_small_count_and_another_that_would_give_it_away():
    ward = ["east"] * 9 + ["west"] * 6 + [samples.PLANTED] * 2 + ["east"] * 3
    age = [*map(str, range(40, 55)), "not available", "pending", "70", "71", "72"]
    data = catalogue(range(20), ward=ward, age=age)
    cases = [replace(r, label="ab"[row >= 17]) for row, r in enumerate(data.records)]

    def table(shareable):
        disclosure = Disclosure(data, cases, shareable=shareable)
        return characteristics(cases, Labels(("a", "b")), ["ward"], disclosure)

    assert table(shareable=True)[3:] == [
        ["ward: east", "12 (60%)", "withheld", "withheld"],
        ["age, median (quartiles)", "48.5 (44.25 to 52.75)", "withheld", "withheld"],
        ["age: no number", "withheld", "withheld", "withheld"],
    ]
    assert ["age: no number", "2 (10%)", "2 (12%)", "0 (0%)"] in table(shareable=False)


@pytest.mark.whole_report
def test_ages_sizes_and_grades_of_a_few_patients_reach_no_shareable_file(cv_run, tmp_path):
    site = samples.two_kinds(tmp_path / "site", 72, 900)  # 24 patients, with three images each.
    table = samples.rows(site / "manifest.csv")
    for number, row in enumerate(table):
        patient = number // 3
        row["split"] = "test"
        row["Age"] = {0: "not available", 1: "pending", 23: "97"}.get(patient, 30 + patient)
        row["ward"] = samples.PLANTED if patient == 9 else ("east", "west", "north")[patient % 3]
        row["pixel_mm"] = 0.5 if patient < 2 else (1, 2)[patient % 2]
        row["first"] = "" if patient == 5 else 2 + 3 * (row["label"] == "red")
        row["second"] = 2 + 3 * (row["label"] == "red")
    storage.write_csv(site / "manifest.csv", table)
    asked = {"by": ["Age", "ward"], "reader": ["first", "second"]}
    out = attnjax.evaluate(cv_run, site, out=tmp_path / "out", shareable=True, **asked).workdir

    rows = samples.rows(out / "subgroups.csv")
    assert [(row["value"], row["groups"]) for row in rows if row["column"] == "Age"] == [
        ("up to 37", "6"),
        ("over 37 to 42", "5"),
        ("over 42 to 48", "6"),
        ("over 48; (no number)", "7"),
    ]
    assert [(row["value"], row["groups"]) for row in rows if row["column"] == "ward"] == [
        ("north", "8"),
        ("west", "8"),
        ("(other)", "8"),
    ]
    assert not any(samples.PLANTED.encode() in file.read_bytes() for file in out.rglob("*.*"))
    text = (out / "tables.tex").read_text()
    assert "Up to 10 mm; Over 10, to 20 mm & 13 &" in text and "no number & withheld" in text
    assert not list(out.glob("figures/bland*"))
    metrics = json.loads((out / "metrics.json").read_text())["test"]
    assert "reader/second/auc" in metrics and "reader/first/auc" not in metrics
    assert "leaves out the reader first" in (out / "report.html").read_text()
