import dataclasses

import pytest

from attnjax import InputError
from attnjax.data.columns import grades, severity
from attnjax.data.records import Record
from tests import samples


@pytest.mark.parametrize(
    ("classes", "fields", "expected"),
    [
        ("benign,Malignant,normal", {}, "Malignant"),
        ("akiec,bcc,bkl,mel,nv", {}, "akiec,bcc,mel"),
        ("cancer,non-cancer,precancerous", {}, "cancer"),
        ("benign,non-small cell carcinoma,non-melanoma", {}, "non-small cell carcinoma"),
        ("bleeding,normal", {}, "bleeding"),
        ("normal,polyp,ulcer", {}, ""),
        ("carcinoma,sarcoma", {}, ""),
        ("normal,polyp,ulcer", {"severity": ("polyp", "Ulcer")}, "ulcer"),
        ("a,b,c", {"severity": ("1", "2"), "label_map": {"1": "c", "2": "a"}}, "a"),
        ("benign,malignant,normal", {"severe_classes": ("BENIGN",)}, "benign"),
        ("benign,malignant,normal", {"severe_classes": ()}, ""),
    ],
)
def test_what_must_not_be_missed(classes, fields, expected):
    source = samples.data_settings(**fields).source
    assert ",".join(severity.severe_classes(classes.split(","), ["normal"], source)) == expected


def test_where_it_cannot_be_told_the_flag_is_printed():
    (finding,) = severity.findings(["normal", "polyp", "ulcer"], samples.data_settings().source)
    assert "--config.data.severe_classes=ulcer" in finding.message


def graded(asked, cells):
    blank = dict.fromkeys((field.name for field in dataclasses.fields(Record)), "")
    records = [Record(**blank | {"metadata": {asked.partition(":")[0]: each}}) for each in cells]
    return grades.read(asked, records, {"normal": 0, "benign": 1, "malignant": 2})


@pytest.mark.parametrize(
    ("asked", "cells", "ranks", "cut"),
    [
        ("BI-RADS", "5|4A|2|4c|4a||3", [4, 2, 0, 3, 2, -1, 1], 2),
        ("g", "BI-RADS-3|BI-RADS 4b|birads 2", [1, 2, 0], 2),
        ("g", "10|9|2,5", [2, 1, 0], None),
        ("g", "IV|i|III", [2, 0, 1], None),
        ("g", "Yes|n|TRUE|n/a", [1, 0, 1, -1], 1),
        ("g", "high|Low|medium", [2, 0, 1], None),
        ("g", "Malignant|normal|benign", [2, 0, 1], None),
        ("g:calm,odd,alarming", "alarming|Calm|odd", [2, 0, 1], None),
    ],
)
def test_grades_are_put_in_order(asked, cells, ranks, cut):
    reader = graded(asked, cells.split("|"))
    assert (reader.ranks.tolist(), reader.usual_cut) == (ranks, cut)


@pytest.mark.parametrize("cells", ["calm|odd", "4|4a|5", "0|2|5", "T1|N2"])
def test_grades_with_no_clear_order_are_refused_with_the_way_to_state_it(cells):
    with pytest.raises(InputError, match=r"cannot be told.*--reader=birads:"):
        graded("birads", cells.split("|"))
