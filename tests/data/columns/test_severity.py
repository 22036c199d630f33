import dataclasses

import pytest

from attnjax import InputError
from attnjax.data.columns import grades, severity
from attnjax.data.dataset import training_dataset
from attnjax.data.records import Record
from tests import samples


@pytest.mark.parametrize(
    ("classes", "fields", "expected"),
    [
        ("benign,Malignant,normal", {}, "Malignant"),
        ("akiec,bcc,bkl,mel,nv", {}, "akiec,bcc,mel"),
        ("cancer,non-cancer", {}, "cancer"),
        ("0,1,2,3,4", {}, ""),
        ("GBM,cancer negative,non-small cell lung cancer", {}, "GBM,non-small cell lung cancer"),
        ("nevus,Nodular_Melanoma", {}, "Nodular_Melanoma"),
        ("chondroblastoma,normal,osteosarcoma,pseudolymphoma", {}, "osteosarcoma"),
        ("Mild,Moderate,Proliferative,Severe,normal", {}, "Proliferative,Severe"),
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
    assert not severity.questions(classes.split(","), ["normal"], source)


def test_where_it_cannot_be_told_the_flag_is_printed_and_no_class_is_picked():
    classes, source = ["normal", "polyp", "ulcer"], samples.data_settings().source
    (notice,) = severity.notices(classes, ["normal"], source)
    assert "severe_classes=CLASS,CLASS and choose from: polyp, ulcer." in notice.message


@pytest.mark.parametrize(
    ("classes", "stored"),
    [
        ("acral lentiginous,melanoma,nevus,normal", "acral lentiginous,melanoma"),
        ("cyst,normal,renal cell carcinoma", "renal cell carcinoma"),
        ("carcinoma,normal,pseudolymphoma,ulcer", "carcinoma,pseudolymphoma,ulcer"),
        ("carcinoma,ulcer", "carcinoma"),
    ],
)
def test_an_unknown_class_beside_a_cancer_stops_a_new_run_and_is_severe_in_a_stored_one(
    tmp_path, classes, stored
):
    classes = classes.split(",")
    samples.images(tmp_path, *(f"{name}/a.png" for name in classes))
    settings = samples.data_settings(path=str(tmp_path))
    with pytest.raises(InputError, match="severe_classes=CLASS,CLASS and choose from"):
        training_dataset(settings, samples.store()).refuse()
    training_dataset(settings, samples.store(), classes).refuse()
    assert ",".join(severity.guessed(classes, ["normal"])) == stored
    named = samples.data_settings(severe_classes=stored.split(",")).source
    assert not severity.questions(classes, ["normal"], named)


@pytest.mark.parametrize(
    ("severe", "is_questioned"),
    [(None, True), (("carcinoma",), True), (("carcinoma", "polyp"), False)],
)
def test_an_order_that_ranks_a_cancer_below_a_mild_class_is_questioned(severe, is_questioned):
    source = samples.data_settings(severity=("carcinoma", "polyp"), severe_classes=severe).source
    asked = severity.questions(["carcinoma", "normal", "polyp"], ["normal"], source)
    assert [notice.kind for notice in asked] == ["severity_order"] * is_questioned


def test_named_grades_have_their_order():
    order = ("No DR", "Mild", "Moderate", "Severe", "Proliferative")
    assert severity.ranked(sorted(order), samples.data_settings().source) == order


def graded(asked, cells):
    blank = dict.fromkeys((field.name for field in dataclasses.fields(Record)), "")
    records = [Record(**blank | {"metadata": {asked.partition(":")[0]: each}}) for each in cells]
    return grades.read(asked, records, {"normal": 0, "benign": 1, "malignant": 2})


@pytest.mark.parametrize(
    ("asked", "cells", "ranks", "cut"),
    [
        ("BI-RADS", "5|4A|2|4c|4a||3", [4, 2, 0, 3, 2, -1, 1], 2),
        ("g", "BI-RADS-3|BI-RADS 4b|birads 2", [1, 2, 0], 2),
        ("BI-RADS", "2|incomplete|3|4|0 - more views", [0, -1, 1, 2, -1], 2),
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


@pytest.mark.parametrize("cells", ["calm|odd", "4|4a|5", "T1|N2"])
def test_grades_with_no_clear_order_are_refused_with_the_way_to_state_it(cells):
    with pytest.raises(InputError, match=r"cannot be told.*--reader=birads:LEAST"):
        graded("birads", cells.split("|"))


@pytest.mark.parametrize(
    ("asked", "cells", "ranks"),
    [
        ("birads", "0|2|5|0", [-1, 0, 1, -1]),
        ("birads:0,2,5", "0|2|5", [-1, 0, 1]),
        ("assessment", "0.0|1.0|4.0", [-1, 0, 1]),
        ("g", "0|2|4a", [-1, 0, 1]),
        ("g", "BI-RADS 0|BI-RADS 2|BI-RADS 4", [-1, 0, 1]),
        ("g:2,5", "0|2|5", [-1, 0, 1]),
        ("g:0,2,5", "0|2|5", [0, 1, 2]),
        ("kl", "0|2|4", [0, 1, 2]),
        ("CAD-RADS", "0|2|5", [0, 1, 2]),
        ("birads_positive", "0|1", [0, 1]),
    ],
)
def test_birads_0_is_incomplete_and_on_other_scales_0_is_the_lowest(asked, cells, ranks):
    reader = graded(asked, cells.split("|"))
    assert (reader.ranks.tolist(), reader.incomplete) == (ranks, ranks.count(-1))


def test_a_0_that_may_be_either_has_a_flag_for_each():
    with pytest.raises(InputError, match=r"--reader=g:2,5 .* --reader=g:0,2,5"):
        graded("g", ["0", "2", "5"])
