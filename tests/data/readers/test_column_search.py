"""Tables with unusual headers, which must be read or asked about, and never passed over."""

import numpy as np
import pytest

from attnjax import InputError
from attnjax.data.dataset import read_dataset
from attnjax.data.readers import listings
from tests.samples import data_settings, images, labels, read, store, write

RIGHT = ["benign", "malignant", "malignant", "benign"]
NAMES = ["a1", "a2", "a3", "a4"]


def table(header, *columns, separator=","):
    rows = [header.split(","), *zip(*columns, strict=True)]
    return "\n".join(separator.join(map(str, row)) for row in rows)


@pytest.fixture
def parts(tmp_path):
    return images(tmp_path, "part_1/a1.png", "part_1/a2.png", "part_2/a3.png", "part_2/a4.png")


@pytest.mark.parametrize(
    "text",
    [
        table("id,label", NAMES, RIGHT),
        table("image,pathology", NAMES, RIGHT),
        table("Image Index,Finding Labels", [f"{name}.png" for name in NAMES], RIGHT),
        table("id,benign,malignant", NAMES, "1001", "0110"),
        "Study 7\n\n" + table("Bild,Alter,Befund", NAMES, ["4,5"] * 4, RIGHT, separator=";"),
        table("image,class,target", NAMES, RIGHT, "0110"),
        table("image,label,diagnosis", NAMES, RIGHT, "wxyz"),
    ],
)
def test_a_table_with_one_reading_is_read(parts, text):
    file = write(parts / "study.csv", text)
    assert list(labels(read(parts)).values()) == list(labels(read(file)).values()) == RIGHT
    assert len(listings.gather([str(file)], data_settings().source, wants_cells=True).files) == 4


def test_a_patients_id_may_name_the_image_and_is_still_the_group(tmp_path):
    images(tmp_path, *(f"images/00{number}.png" for number in range(1, 5)))
    write(tmp_path / "study.csv", table("patient_id,visits,label", "1234", "1122", RIGHT))
    records = read(tmp_path).records
    assert [(r.group, r.label) for r in records] == list(zip("1234", RIGHT, strict=True))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.csv", table("id,sex,verdict", NAMES, "mfmf", "abba"), r"it:\n.*label=verdict\nIf"),
        ("t.csv", table("id,folder,verdict", NAMES, ["part_1"] * 4, "abba"), "label=verdict"),
        ("t.csv", table("patient,label", "wxyz", RIGHT), "none of its columns names the images"),
        ("t.csv", table("a1,benign", NAMES[1:], RIGHT[1:]), "has no header"),
        ("t.csv", table("left,right,label", NAMES, NAMES[::-1], RIGHT), r"image=left\n.*=right"),
        ("t.csv", table("id,pathology,histology", NAMES, RIGHT, "wxyz"), "label=histology"),
        ("t.csv", table("image,mass,effusion", NAMES, "1100", "1010"), r"label=mass\+effusion"),
        ("labels.csv", table("verdict", RIGHT), "with the columns image and label"),
        ("t.ods", b"PK", "Save it as CSV"),
        ("labels.json", {"a1.png": "benign"}, "Save it as CSV"),
    ],
)
def test_folders_never_stand_in_for_a_table_that_is_not_understood(parts, name, text, message):
    write(parts / name, text)
    with pytest.raises(InputError, match=f"(?s){message}.*label=folders"):
        read(parts)
    assert read(parts, columns={"label": "folders"}).classes == ("part_1", "part_2")


def test_beside_class_folders_notes_pass_and_a_table_that_differs_is_asked_about(tmp_path):
    images(tmp_path, *(f"{label}/{name}.png" for name, label in zip(NAMES, RIGHT, strict=True)))
    write(tmp_path / "notes.csv", table("id,quality", NAMES, "abab"))
    write(tmp_path / "classes.csv", table("id,class", "01", RIGHT[:2]))
    assert read(tmp_path).layout == "class folders"
    (tmp_path / "classes.csv").unlink()
    write(tmp_path / "study.csv", table("id,pathology", NAMES, RIGHT))
    assert "label=pathology" in read(tmp_path).layout
    write(tmp_path / "study.csv", table("id,radiologist", NAMES, sorted(RIGHT)))
    with pytest.raises(InputError, match=r"They differ.*label=folders"):
        read(tmp_path)


def test_of_two_columns_that_could_be_the_label_a_model_knows_its_own(parts):
    file = write(parts / "t.csv", table("image,Diagnosis,Classification", NAMES, "wxyz", RIGHT))
    with pytest.raises(InputError, match=r"label=Diagnosis\n.*label=Classification"):
        read(file)
    source = data_settings(path=str(file)).source
    assert list(labels(read_dataset(source, store(), "wxyz")).values()) == list("wxyz")


def test_a_column_of_findings_beside_the_one_hot_ones_is_not_dropped(parts):
    header = "Path,No Finding,Opacity,Pneumonia,portable"
    write(parts / "t.csv", table(header, NAMES, "1000", "0111", "0001", "1100"))
    with pytest.raises(InputError, match=r"Pneumonia may be.*'No Finding\+Opacity\+Pneumonia'"):
        read(parts)
    named = {"label": "No Finding+Opacity+Pneumonia"}
    data = read(parts, columns=named, severity=("Opacity", "Pneumonia"))
    assert list(labels(data).values()) == ["No Finding", "Opacity", "Opacity", "Pneumonia"]


def test_the_program_that_is_printed_for_medmnists_arrays_converts_them(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 255, (4, 28, 28), dtype=np.uint8)
    halves = {"train_images": pixels[:2], "test_images": pixels[2:]}
    np.savez(tmp_path / "set.npz", **halves, train_labels=[[0], [1]], test_labels=[[1], [0]])
    with pytest.raises(InputError, match="convert them") as refusal:
        read(tmp_path)
    exec(str(refusal.value).partition("\n\n")[2], {})
    data = read(tmp_path / "set")
    assert labels(data) == {
        f"{split}/{label}/{split}{number}.png": label
        for split, written in (("train", "01"), ("test", "10"))
        for number, label in enumerate(written)
    }
    assert sorted(data.split.values()) == ["test", "test", "train", "train"]
