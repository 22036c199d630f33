"""What the names of classes say, and what stops the run because they do not say enough."""

import numpy as np
import pytest
from PIL import Image

import attnjax
from attnjax import InputError
from attnjax.config import Config, DataConfig
from attnjax.data.columns import class_names
from tests import samples


def labelled(folder, *labels):
    samples.images(folder, *(f"{number}.png" for number in range(len(labels))))
    rows = [f'{number}.png,"{label}"' for number, label in enumerate(labels)]
    return samples.write(folder / "manifest.csv", "\n".join(["image,label", *rows]))


def check(table, **fields):
    return attnjax.check(table, Config(data=DataConfig(**fields)))


@pytest.mark.parametrize(
    ("name", "other"),
    [
        ("control", "lesion"),
        ("no_lesion", "lesion"),
        ("No Finding", "mass"),
        ("NonTumor", "tumor"),
        ("healthy controls", "ulcer"),
    ],
)
def test_a_class_that_means_no_finding(tmp_path, name, other):
    assert check(labelled(tmp_path, name, other))["negative_classes"] == [name]


def test_where_a_name_may_mean_no_finding_each_reading_has_its_flag(tmp_path):
    table = labelled(tmp_path, "Hodgkin", "non-Hodgkin")
    (doubt,) = (f for f in check(table)["findings"] if f["severity"] == "error")
    assert [line.split("=")[1] for line in doubt["details"]] == ["", "non-Hodgkin"]
    assert not any(f["severity"] == "error" for f in check(table, negative_classes=())["findings"])


def test_a_class_cannot_be_mistaken_for_the_decision_to_review(tmp_path):
    with pytest.raises(InputError, match="label_map='Review=needs review'"):
        check(table := labelled(tmp_path, "Review", "normal"))
    assert "needs review" in check(table, label_map={"Review": "needs review"})["classes"]


@pytest.mark.parametrize(
    "spellings",
    [
        ("basal cell", "basal_cell", "Basal-cell"),
        ("normal", "normal.", "\uff4e\uff4f\uff52\uff4d\uff41\uff4c"),
        ("lésion", "lesion", "LESION"),
    ],
)
def test_spellings_are_one_class(tmp_path, spellings):
    assert sorted(check(labelled(tmp_path, *spellings, "nevus"))["classes"].values()) == [1, 3]


@pytest.mark.parametrize("names", [("1-5", "15"), ("ER+", "ER-"), ("I-II", "III"), ("3+4", "4+3")])
def test_punctuation_that_means_something_keeps_classes_apart(tmp_path, names):
    assert set(check(labelled(tmp_path, *names))["classes"]) == set(names)


@pytest.mark.parametrize(
    "both", ["Mass|Nodule", "Nodule; Mass", "Mass, Nodule", "['Mass', 'Nodule']"]
)
def test_a_list_of_findings_takes_the_most_severe(tmp_path, both):
    table = labelled(tmp_path, both, "Mass", "Nodule", "normal")
    with pytest.raises(InputError, match=r"the separator is.*data\.severity"):
        check(table, multilabel=False)
    counts = check(table, severity=("normal", "Nodule", "Mass"))["classes"]
    assert counts == {"Mass": 2, "Nodule": 1, "normal": 1}


def test_a_misspelled_grade_stops_the_run(tmp_path):
    found = check(labelled(tmp_path, "mild", "marked"), label_map={"mild": "a", "markd": "b"})
    (error,) = (f for f in found["findings"] if f["severity"] == "error")
    assert "mild=a,marked=b" in error["details"][1]


@pytest.mark.parametrize(
    ("mild", "other", "marked", "negative"),
    [
        ("non_neoplastic", "neoplastic", 4, []),
        ("non_neoplastic", "neoplastic", 1, []),
        ("non-Hodgkin", "Hodgkin", 4, []),
        ("normal", "polyp", 4, []),
        ("normal", "polyp", 1, ["normal"]),
        ("non-bleeding", "bleeding", 0, ["non-bleeding"]),
    ],
)
def test_a_class_whose_masks_mark_something_is_a_finding(tmp_path, mild, other, marked, negative):
    for name, count in ((mild, marked), (other, 4)):
        for number in range(4):
            samples.image(tmp_path / name / f"{number}.png")
            mask = np.zeros((40, 48), np.uint8)
            mask[5:15, 5:15] = 255 * (number < count)
            Image.fromarray(mask).save(tmp_path / name / f"{number}_mask.png")
    found = check(tmp_path, box_fraction=0.3)
    assert found["negative_classes"] == negative
    assert found["severe_classes"] == [other] or other == "Hodgkin"
    assert not any(f["severity"] == "error" for f in found["findings"])


@pytest.mark.parametrize(
    ("written", "fields", "classes"),
    [
        (("0", "1", "-1"), {}, {"0", "1"}),
        (("0.0", "1.0", "-1.0"), {}, {"0", "1"}),
        (("cyst", "normal", "Unknown"), {}, {"cyst", "normal"}),
        (("0", "1", "-1"), {"label_map": {"-1": "uncertain"}}, {"0", "1", "uncertain"}),
        (("-1", "1"), {}, {"-1", "1"}),
        (("-2", "-1", "0"), {}, {"-2", "-1", "0"}),
    ],
)
def test_a_label_that_says_there_is_none_is_left_out_and_counted(
    tmp_path, written, fields, classes
):
    found = check(labelled(tmp_path, *written), **fields)
    assert set(found["classes"]) == classes
    left_out = [f["details"] for f in found["findings"] if f["kind"] == "unlabelled"]
    assert left_out == [["2.png"]] * (len(written) - len(classes))


def test_the_only_order_that_is_suggested_is_a_known_one(tmp_path):
    with pytest.raises(InputError, match=r"severity=normal,polyp,carcinoma\n"):
        check(labelled(tmp_path, "polyp|carcinoma", "normal"), multilabel=False)
    with pytest.raises(InputError, match=r"severity=LEAST,\.\.\.,MOST with atypia, carcinoma, n"):
        check(labelled(tmp_path, "atypia|carcinoma", "normal"), multilabel=False)


def test_non_benign_is_never_taken_for_no_finding():
    assert class_names.negative(["benign", "non-benign"]) == ()
