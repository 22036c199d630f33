"""Clinical columns with units, signs and slips of the keyboard."""

from pathlib import Path

import numpy as np
import pytest

from attnjax import InputError
from attnjax.data.audit.giveaways import giveaways
from attnjax.data.columns import clinical
from attnjax.data.records import Record


def records(texts, name="x", labels="a"):
    same = {"digest": "", "identity": "", "width": 1, "height": 1, "boxes": (), "masks": ()}
    return [
        Record(
            path=Path(),
            name=f"{n}.png",
            label=labels[n % len(labels)],
            group=None,
            metadata={name: text},
            cluster=n,
            **same,
        )
        for n, text in enumerate(texts)
    ]


def values(texts, name="x"):
    rows = records(texts, name)
    return clinical.of_records(clinical.understand([name], rows), rows)[:, 0]


@pytest.mark.parametrize(
    ("name", "texts", "expected"),
    [
        ("age", ["058Y", "006M", "41"], [58, 0.5, 41]),
        ("age", ["58 years", "60 y/o", "41"], [58, 60, 41]),
        ("depth", ["1 mm", "0.6mm", "0.6"], [1, 0.6, 0.6]),
        ("Size (mm)", ["12", "1,5 cm", "9 mm"], [12, 15, 9]),
        ("er", ["+", "-", "", "pos"], [1, 0, np.nan, 1]),
        ("age", ["40", "-", "50"], [40, np.nan, 50]),
    ],
)
def test_cells_become_the_numbers_that_were_meant(name, texts, expected):
    np.testing.assert_allclose(values(texts, name), expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        (["1 mm", "2 kg", "3 mm"], "mixes mm with kg"),
        (["1 mm", "2 cm", "3 mm", "4"], "Write its unit"),
        (["yes", "", "yes"], "may mean no"),
    ],
)
def test_what_has_two_readings_is_refused(texts, cause):
    with pytest.raises(InputError, match=cause):
        values(texts)


@pytest.mark.parametrize("slips", [[], ["750"]])
def test_a_value_far_outside_the_training_range_is_named_and_missing(slips):
    columns = clinical.understand(["age"], records([*map(str, range(25, 85)), *slips], "age"))
    rows = [(f"row {age}", {"age": age}) for age in ("750", "-1", "101", "12")]
    values = clinical.of_records(columns, records(["750", "-1", "101", "12"], "age"))
    np.testing.assert_equal(values[:, 0], [np.nan, np.nan, 101, 12])
    found = {finding.kind: finding for finding in clinical.surprises(columns, rows)}
    assert found["out_of_range"].details == ("row 750: 750",)  # -1 is a code for "unknown".


@pytest.mark.parametrize("texts", [("clear", "carcinoma"), ("", "grade 2"), ("1", "9")])
def test_an_input_that_gives_the_label_away_needs_a_flag(texts):
    rows = records(texts * 20, labels="ab")
    columns = clinical.understand(["x"], rows)
    assert [finding.severity for finding in giveaways(columns, rows)] == ["error"]
    assert [finding.severity for finding in giveaways(columns, rows, ["X"])] == ["info"]
