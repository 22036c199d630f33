"""Tables of grades, and of several findings."""

from collections import Counter

import numpy as np
import pytest

from attnjax import InputError
from attnjax.data.dataset import from_reading, read_dataset, training_dataset
from attnjax.data.readers import in_memory
from attnjax.data.records import Record
from attnjax.data.splitting.splits import deal
from tests import samples

EXPECTED = ["Mass|Nodule", "No Finding", "Nodule", "Mass|Nodule", "Mass"]


def table(folder, header, *rows):
    samples.images(folder, *(f"{number}.png" for number in range(len(rows))))
    lines = [f"image,{header}", *(f"{number}.png,{row}" for number, row in enumerate(rows))]
    return samples.write(folder / "labels.csv", "\n".join(lines)).parent


def labels(folder, **fields):
    return [record.label for record in samples.read(folder, **fields).records]


def for_training(folder, **fields):
    return training_dataset(samples.data_settings(path=str(folder), **fields), samples.store())


@pytest.mark.parametrize(
    "lines",
    [
        ("label", "Mass|Nodule", "No Finding", "Nodule", "nodule | Mass", "Mass"),
        ("Finding Labels", "Nodule;Mass", "No Finding", "Nodule", "Mass; Nodule;", "Mass"),
        ("label", "\"['Mass', 'Nodule']\"", "No Finding", "['Nodule']", "Mass|Nodule", "Mass"),
        ("Mass,Nodule,Sex", "1,1,0", "0,0,1", "0,1,1", "1.0,1.0,0", "1,0,0"),
        ("No Finding,Mass,Nodule", "0,1,1", "1,0,0", "0,0,1", "0,1,1", "0,1,0"),
        ("N,Mass,Nodule", "0,1,1", "1,0,0", "0,0,1", "0,1,1", "0,1,0"),
        ("Mass,Nodule", "1,1", ",", ",1", "1,1", "1,"),
        ("Mass?,Nodule?", "yes,Yes", "no,no", "No,yes", "TRUE,TRUE", "y,n"),
    ],
)
def test_every_form_of_table_gives_the_same_findings(lines, tmp_path):
    data = samples.read(table(tmp_path, *lines))
    assert [record.label for record in data.records] == EXPECTED
    assert (data.kind, data.classes) == ("findings", ("Mass", "No Finding", "Nodule"))


def test_blank_and_minus_one_are_unknown_and_counted(tmp_path):
    rows = "1,1,0", "-1.0,0,1", "0,,0", "1,1,", "0,0,0", "0,1,-1"
    data = for_training(table(tmp_path, "Edema,Nodule/Mass,Mass", *rows))
    assert [record.label for record in data.records][1:4] == [
        "Mass|Edema?",
        "Nodule/Mass?",
        "Edema|Nodule/Mass|Mass?",
    ]
    counted = samples.notices(data)["unknown_findings"].message
    assert "1 for Edema, 2 for Mass, 1 for Nodule/Mass" in counted


def test_a_finding_that_another_table_lacks_is_unknown_there(tmp_path):
    folder = table(tmp_path, "mass,smokes", "1,1", "0,1")
    source = samples.data_settings(path=str(folder), multilabel=True).source
    data = read_dataset(source, samples.store(), ("Mass", "No Finding", "Nodule"))
    assert [record.label for record in data.records] == ["Mass|Nodule?", "Nodule?"]


def test_an_order_still_gives_each_image_its_most_severe(tmp_path):
    folder = table(tmp_path, "label", *EXPECTED)
    assert labels(folder, severity=("No Finding", "Nodule", "Mass"))[:2] == ["Mass", "No Finding"]


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (("label", "Mass/Nodule", "Mass", "Nodule"), "--config.data.multilabel=true"),
        (("A,B,C", "1,0,0", "0,1,0", "1,1,0", "0,0,1"), "--config.data.columns.label=A\\+B\\+C"),
        (("A,B", *["1,1", "0,1"] * 6, "2,0"), "row 14: A is '2'"),
    ],
)
def test_what_may_be_a_slip_is_refused(lines, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        samples.read(table(tmp_path, *lines))


def test_columns_of_yes_and_no_never_take_the_place_of_other_labels(tmp_path):
    rows = [
        f"{name},{flags}" for name in ("benign", "malignant") for flags in ("1,1", "0,1", "0,0")
    ]
    named = table(tmp_path / "named", "Pathology,pain,diabetic", *rows)
    assert set(labels(named)) == {"benign", "malignant"}
    unnamed = (row.replace("benign", "a").replace("malignant", "b") for row in rows)
    with pytest.raises(InputError, match=r"data\.columns\.label"):
        labels(table(tmp_path / "unnamed", "verdict,pain,diabetic", *unnamed))

    files = [f"{row.split(',')[0]}/{number}.png" for number, row in enumerate(rows)]
    lines = (f"{file},{row.partition(',')[2]}" for file, row in zip(files, rows, strict=True))
    folder = samples.images(tmp_path / "folders", *files)
    samples.write(folder / "clinical.csv", "\n".join(["image,pain,diabetic", *lines]))
    assert set(labels(folder)) == {"benign", "malignant"}


def test_a_finding_that_is_never_absent_is_refused_with_a_way_on(tmp_path):
    folder = table(tmp_path, "A,B,C", *["1,1,0", ",0,1", "1,1,1", "-1,0,0"] * 3)
    assert "--config.data.columns.label=B+C" in samples.warned(for_training(folder))
    assert "never_absent" not in samples.notices(for_training(folder, columns={"label": "B+C"}))


def test_annotators_vote_on_each_finding_and_boxes_keep_their_names(tmp_path):
    rows = ["Mass,ann,1,1,9,9", "Nodule,ann,20,20,30,30", "Mass|Line,bob,,,,", "Nodule,cy,,,,"]
    lines = ["image,label,annotator,xmin,ymin,xmax,ymax", *(f"a.png,{row}" for row in rows)]
    samples.write(samples.images(tmp_path, "a.png") / "manifest.csv", "\n".join(lines))
    (record,) = samples.read(tmp_path).records
    assert record.label == "Mass|Nodule"
    assert record.marked_as("Nodule").boxes == ((20, 20, 30, 30),)
    assert not record.marked_as("Line").is_localized


@pytest.mark.parametrize("seed", range(3))
def test_folds_share_a_rare_finding_evenly(seed):
    plain = dict.fromkeys(("path", "identity", "width", "height"))
    names = [f"{'AB'[n % 2]}|{'CDE'[n % 3]}{'|Rare' * (n % 29 == 0)}" for n in range(290)]
    pool = [
        Record(name=str(n), digest=str(n), label=label, cluster=n // 2, **plain)
        for n, label in enumerate(names)
    ]
    places = deal(pool, [(fold, 0.2) for fold in range(5)], seed)
    assert set(Counter(places[r.name] for r in pool if "Rare" in r.label).values()) == {2}


def test_numbers_are_grades_only_if_that_is_said(tmp_path):
    folder = table(tmp_path, "label", *["8", "9", "10"] * 3)
    data = for_training(folder)
    assert data.kind == "classes"
    assert "--config.data.ordinal=true" in samples.notices(data)["maybe_grades"].message
    data = for_training(folder, ordinal=True)
    assert (data.kind, data.classes) == ("grades", ("8", "9", "10"))


def test_an_order_of_all_classes_makes_them_grades(tmp_path):
    folder = table(tmp_path, "label", *["low", "middling", "high"] * 3)
    order = ("low", "middling", "high")
    assert for_training(folder, severity=order).classes == order
    assert for_training(folder, severity=order, ordinal=False).kind == "classes"
    assert for_training(folder, severity=order[1:]).kind == "classes"
    with pytest.raises(InputError, match="Put them all in order"):
        for_training(folder, ordinal=True)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ([["b", "a"], [], {"a"}], ["a|b", "No Finding", "a"]),
        (np.array([[1, 1], [0, 0], [np.nan, 1]]), ["0|1", "No Finding", "1|0?"]),
        (np.eye(3), ["0", "1", "2"]),
        (iter("aba"), ["a", "b", "a"]),
    ],
)
def test_labels_in_memory_are_findings_unless_they_are_one_hot(given, expected, tmp_path):
    source = samples.data_settings().source
    images = [samples.noise(seed) for seed in range(3)]
    reading = in_memory.read(images, given, None, None, source, tmp_path)
    data = from_reading(reading, source, samples.store())
    assert [record.label for record in data.records] == expected
    assert (data.kind == "findings") == ("No Finding" in expected)
