import numpy as np
import pytest

from attnjax import InputError
from attnjax.data.audit.giveaways import giveaways
from attnjax.data.columns import clinical, targets
from attnjax.data.records import Record

NAN = np.nan


def records(texts, labels=None):
    common = {"path": None, "digest": "", "identity": "", "width": 9, "height": 9}
    labels = labels or "a" * len(texts)
    return [
        Record(name=f"{n}.png", label=label, cluster=n, metadata={"Column": text}, **common)
        for n, (text, label) in enumerate(zip(texts, labels, strict=True))
    ]


def encoded(texts, copies=1):
    columns = clinical.understand(["column"], rows := records(texts * copies))
    return columns[0], clinical.of_records(columns, rows[: len(texts)])


@pytest.mark.parametrize(
    ("texts", "kind", "expected"),
    [
        (["45", "3,5", " 1,250", "Not Available", ""], "numbers", [45, 3.5, 1.25, NAN, NAN]),
        (["-1.5", "1e2", "n/a", "?"], "numbers", [-1.5, 100, NAN, NAN]),
        (["Yes", "NO", "y", "false", "1", "unknown"], "yes or no", [1, 0, 1, 0, 1, NAN]),
    ],
)
def test_numbers_and_answers_as_people_type_them(texts, kind, expected):
    column, values = encoded(texts)
    assert column.kind == kind
    np.testing.assert_array_equal(values[:, 0], np.float32(expected))


def test_several_values_in_a_cell():
    column, values = encoded(["pain&discharge", "Discharge; PAIN", "none", "pain", "NA"], copies=5)
    assert column.categories == ("discharge", "none", "pain")
    np.testing.assert_array_equal(values, [[1, 0, 1], [1, 0, 1], [0, 1, 0], [0, 0, 1], [NAN] * 3])


def test_a_rare_or_new_category_is_not_stored_and_counts_as_missing():
    column, values = encoded(["north"] * 5 + ["south"] * 5 + ["Zephyrine"] * 4)
    assert column.categories == ("north", "south")
    assert np.isnan(values[-1]).all()
    _, new = clinical.surprises([column], [("a", {"column": "east"}), ("b", {"column": "north"})])
    assert new.details == ("east",)


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["40", "50", "sixty"], r"2\.png: column is 'sixty', and must be a number"),
        (["900", "1,200"], r"1\.png: column is 1,200, which may or may not be thousands"),
        (["", "n/a"], "no such column holds a value"),
    ],
)
def test_what_is_unclear_is_refused(texts, message):
    with pytest.raises(InputError, match=message):
        encoded(texts)


def test_a_blank_target_is_never_a_no():
    rows = records(["Yes", "no", "", "not available", "TRUE"])
    (target,) = targets.understand(["column"], rows)
    assert (target.classes, target.indices(rows).tolist()) == (("no", "yes"), [1, 0, -1, -1, 1])
    with pytest.raises(InputError, match="yes/no column of its own"):
        targets.understand(["column"], records(["halo&shadow", "halo"]))


def test_an_input_that_gives_the_label_away_is_named_even_by_its_blanks():
    labels, noise = "ab" * 30, list(map(str, np.random.default_rng(0).integers(99, size=60)))
    for texts, count in ((["clear", "tumour"] * 30, 1), (["", "3.5"] * 30, 1), (noise, 0)):
        rows = records(texts, labels)
        assert len(giveaways(clinical.understand(["column"], rows), rows)) == count
