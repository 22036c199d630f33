"""Boxes, groups and labels that would be lost without a word."""

import pytest

from attnjax.data.readers import listings
from tests.data.readers.test_layouts import VOC
from tests.data.readers.test_mask_files import stops
from tests.samples import data_settings, images, labels, notices, read, warned, write

BOXES = "image,xmin,ymin,xmax,ymax\na.png,1,1,5,5"
UNKNOWN = {
    "ill/a.json": {"lesion": {"polygon": [1, 1, 5, 1, 5, 5]}},
    "ill/a.txt": "1 1 5 5",
    "export.json": [{"photo": "a.png", "bbox": [1, 1, 5, 5]}, {"photo": "b.png"}],
    "by-id.json": {"7": {"bbox": [1, 1, 5, 5]}},
    "boxes.csv": "photo,xmin,ymin,xmax,ymax\na.png,1,1,5,5",
}


@pytest.fixture(params=["folders", "table"])
def data(tmp_path, request):
    if request.param == "table":
        write(tmp_path / "manifest.csv", "image,label\na.png,ill\nb.png,well")
    return images(tmp_path, "ill/a.png", "well/b.png")


@pytest.mark.parametrize(
    ("name", "content"), [("boxes.csv", BOXES), ("ill/a.xml", VOC.format("lesion"))]
)
def test_boxes_in_another_file_than_the_labels_are_read(data, name, content):
    write(data / name, content)
    found = read(data)
    assert [(r.label, r.boxes) for r in found.records] == [("ill", ((1, 1, 5, 5),)), ("well", ())]
    assert warned(found) == ""


@pytest.mark.parametrize("name", UNKNOWN)
def test_shapes_in_an_unknown_form_stop_training_unless_they_are_a_second_format(data, name):
    write(data / name, UNKNOWN[name])
    assert stops(read(data)) == {"unread_annotations": (name,)}
    write(data / "mine.csv", BOXES)
    assert stops(read(data)) == {}


def test_a_rival_table_with_more_boxes_stops_training(data):
    write(data / "first.csv", BOXES)
    write(data / "second.csv", BOXES + "\nb.png,1,1,5,5")
    assert stops(read(data)) == {"unread_annotations": ("second.csv",)}


def test_numbers_that_are_no_shapes_stop_nothing(data):
    write(data / "clinical.csv", "image,age,weight,height,pulse\na.png,50,70,180,60")
    write(data / "log.txt", "0.1 0.2 0.3 0.4")
    write(data / "README.txt", "The boxes, as xmin and so on, of a.png are not published.")
    assert stops(read(data)) == {}


def test_patients_in_another_table_are_the_groups(data):
    write(data / "patients.csv", "image,patient_id\na.png,p1\nb.png,p2")
    assert [record.group for record in read(data).records] == ["p1", "p2"]
    assert [record.group for record in read(data, columns={"group": ""}).records] == [None, None]


@pytest.mark.parametrize(
    ("header", "cells", "is_lost"),
    [
        ("bbox", '"[1, 1, 5, 5]"', True),
        ("box_l,box_t,box_r,box_b", "1,1,5,5", True),
        ("region,n_boxes,points", "left arm,1,3", False),
    ],
)
def test_only_columns_with_coordinates_are_unread_boxes(tmp_path, header, cells, is_lost):
    write(images(tmp_path, "a.png") / "manifest.csv", f"image,label,{header}\na.png,x,{cells}")
    assert list(stops(read(tmp_path))) == ["unread_boxes"] * is_lost


def test_a_dash_is_a_label_beside_a_plus_and_otherwise_blank(tmp_path):
    for other, dash in {"+": "-", "ill": "well"}.items():
        rows = f"image,label\na.png,{other}\nb.png,-"
        file = write(images(tmp_path, "a.png", "b.png") / "manifest.csv", rows)
        assert labels(read(file, unboxed_class="well")) == {"a.png": other, "b.png": dash}


def test_a_task_that_nobody_annotated_has_no_label_but_can_be_predicted_on(tmp_path):
    rows = "annotation_id,image,choice,lead_time\n1,a.png,ill,2\n2,b.png,,2\n,c.png,,"
    file = write(images(tmp_path, "a.png", "b.png", "c.png") / "export.csv", rows)
    assert labels(read(file, unboxed_class="well")) == {"a.png": "ill", "b.png": "well"}
    assert len(listings.gather([str(file)], data_settings().source, wants_cells=False).files) == 3


def test_where_folders_and_shapes_disagree_each_flag_gives_its_reading(tmp_path):
    images(tmp_path, "polyp/a.png", "ulcer/b.png")
    write(tmp_path / "polyp/a.xml", VOC.format("ulcer"))
    write(tmp_path / "ulcer/b.xml", VOC.format("polyp"))
    dispute = notices(read(tmp_path))["label_source"]
    for source, expected in {"folders": ["polyp", "ulcer"], "shapes": ["ulcer", "polyp"]}.items():
        assert (dispute.severity, f"label={source}" in dispute.message) == ("error", True)
        found = read(tmp_path, columns={"label": source})
        assert (list(labels(found).values()), warned(found)) == (expected, "")


def test_a_class_in_a_format_that_is_not_read_is_an_error(tmp_path):
    write(images(tmp_path, "ill/a.png", "well/b.png") / "worse/c.svs", b"slide")
    assert notices(read(tmp_path))["unreadable_folders"].details == ("worse/",)
    assert "unreadable_folders" not in notices(read(tmp_path, skip_unreadable=True))


@pytest.mark.parametrize("text", ["id,label\na,ill\nb,well", "image,pathology\na,ill\nb,well"])
def test_a_table_with_unusual_headers_gets_the_boxes_of_a_tool(tmp_path, text):
    write(images(tmp_path, "a.png", "b.png") / "study.csv", text)
    write(tmp_path / "a.xml", VOC.format("lesion"))
    records = read(tmp_path).records
    assert [(r.label, r.boxes) for r in records] == [("ill", ((1, 1, 5, 5),)), ("well", ())]


def test_an_image_whose_label_says_it_has_none_is_not_counted_as_unlisted(tmp_path):
    rows = "image,label\na.png,0\nb.png,1\nc.png,-1"
    data = read(write(images(tmp_path, "a.png", "b.png", "c.png") / "manifest.csv", rows))
    assert data.account.counts() == {"images whose label says that they have none": 1}
    assert "unlisted" not in notices(data)
