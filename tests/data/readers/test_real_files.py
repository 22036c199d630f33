"""Files that other tools wrote, with the results that their README gives."""

import itertools
import shutil

import pytest
from PIL import Image

import attnjax
from tests.samples import notices, read, rows

BLOOD = {"severity": ("RBC", "Platelets", "WBC")}


def test_voc(shared):
    data = read(shared / "formats" / "voc", **BLOOD)
    assert len(data.records) == 2
    (name,) = notices(data)["boxes_dropped"].images
    assert "BloodImage_00338" in name


def test_roboflow_csv(shared):
    data = read(shared / "formats" / "roboflow-csv", **BLOOD)
    assert list(data.split.values()) == ["test", "test"]
    assert all(record.boxes for record in data.records)
    assert "bad_boxes" not in notices(data)


def test_coco(shared):
    folder = shared / "formats" / "coco"
    (record,) = read(folder, severity=("Right Lung", "Left Lung")).records
    assert len(record.boxes) == 2
    assert record.boxes[0] == (45, 22, 432, 670)


def test_wcebleedgen(shared):
    data = read(shared / "formats" / "wcebleedgen")
    assert (len(data.records), len(data.classes)) == (6, 2)
    assert all("img-" in record.name for record in data.records)
    assert all(bool(r.boxes) == (r.label == "bleeding") for r in data.records)
    assert "from the Pascal VOC" in notices(data)["box_source"].message


def test_kvasir_capsule(shared, tmp_path):
    folder = shutil.copytree(shared / "formats" / "kvasir-capsule", tmp_path / "kvasir")
    for table in list(folder.glob("*.csv")):
        for line in table.read_text().splitlines()[1:]:
            Image.new("RGB", (336, 336)).save(folder / line.replace(";", ",").split(",")[0])
    data = read(folder / "metadata.csv")
    assert all(record.name.startswith(record.group) for record in data.records)
    assert any(record.boxes for record in data.records)

    config = attnjax.get_config("tala")
    config.data.group_pattern = "^([0-9a-f]+)_"
    config.data.split_files = {"train": "split_0.csv", "test": "split_1.csv"}
    found = {f["kind"]: f for f in attnjax.check(folder, config)["findings"]}
    assert len(found["shared_groups"]["details"]) == 6


def test_the_ultrasound_sets_duplicates_are_found(shared):
    summary = attnjax.check(shared / "ultrasound" / "images")
    (conflicts,) = (f for f in summary["findings"] if f["kind"] == "conflicting_labels")
    assert any("benign (433)" in x and "malignant (145)" in x for x in conflicts["details"])
    ours = {name: n for n, names in enumerate(summary["near_duplicates"]) for name in names}
    manifest = rows(shared / "ultrasound" / "manifest.csv")
    theirs = {row["image"].removeprefix("images/"): row["group"] for row in manifest}
    pairs = [(a, b) for a, b in itertools.combinations(theirs, 2) if theirs[a] == theirs[b]]
    assert sum(ours.get(a, a) == ours.get(b, b) for a, b in pairs) >= 0.9 * len(pairs) > 0
    assert max(map(len, summary["near_duplicates"])) <= 20


@pytest.mark.slow
def test_the_capsule_sets_border_is_a_shortcut(shared):
    assert "shortcut_border" in {f["kind"] for f in attnjax.check(shared / "capsule")["findings"]}
