"""The files of labelling tools, as the tools really write them. Images are 48×40."""

import json
import math

import pytest

from attnjax import InputError
from tests.samples import image, images, labels, notices, read, warned, write

NORMAL = {"unboxed_class": "normal"}
UPRIGHT = (22, 4, 26, 36)  # A box of 32×4 about (24, 20), after a quarter turn.
ROW = "0.5 0.5 0.5 0.5"


@pytest.fixture
def folder(tmp_path):
    return images(tmp_path, "images/a.png", "images/b.png")


def coco(names=("a.png",), ids=None, **shape):
    ids = ids or range(1, len(names) + 1)
    return {
        "images": [{"id": n, "file_name": name} for n, name in zip(ids, names, strict=True)],
        "categories": [{"id": 1, "name": "polyp"}],
        "annotations": [{"image_id": 1, "category_id": 1, "bbox": [8, 18, 32, 4], **shape}],
    }


def voc(shape, name="polyp"):
    return f"<annotation><object><name>{name}</name>{shape}</object></annotation>"


BNDBOX = "<bndbox><xmin>8</xmin><ymin>18</ymin><xmax>40</xmax><ymax>22</ymax></bndbox>"


def cvat(shape):
    return f'<annotations><image name="a.png" width="48" height="40">{shape}</image></annotations>'


def studio(*results, name="a.png"):
    results = [{"original_width": 48, "original_height": 40, **result} for result in results]
    return {
        "data": {"image": f"/data/upload/3/0a1b2c3d-{name}"},
        "annotations": [{"result": results}],
    }


def region(kind="rectanglelabels", label="polyp", **value):
    return {"type": kind, "value": {**value, kind: [label]}}


def via(**shape):
    regions = [{"shape_attributes": shape, "region_attributes": {"type": "polyp"}}]
    return {"a.png7": {"filename": "a.png", "size": 7, "regions": regions}}


def labelme(label, path, **flags):
    shapes = [{"label": label, "points": [[2, 3], [9, 8]]}] if label else []
    return {"shapes": shapes, "imagePath": path, "flags": flags}


TURN = "<attributes><attribute><name>rotation</name><value>90</value></attribute></attributes>"
ROBNDBOX = f"<cx>24</cx><cy>20</cy><w>32</w><h>4</h><angle>{math.pi / 2}</angle>"
ROTATED = {
    "coco.json": coco(attributes={"rotation": 90}),
    "images/a.xml": voc(BNDBOX + TURN),
    "Annotations/a.xml": voc(f"<robndbox>{ROBNDBOX}</robndbox>"),
    "box.xml": cvat('<box label="polyp" xtl="8" ytl="18" xbr="40" ybr="22" rotation="90"/>'),
    "ellipse.xml": cvat('<ellipse label="polyp" cx="24" cy="20" rx="16" ry="2" rotation="90"/>'),
    "mask.xml": cvat('<mask label="polyp" rle="0, 128" left="22" top="4" width="4" height="32"/>'),
    "studio.json": [studio(region(x=2600 / 48, y=10, width=3200 / 48, height=10, rotation=90))],
    "oval.json": [
        studio(region("ellipselabels", x=50, y=50, radiusX=1600 / 48, radiusY=5, rotation=90))
    ],
    "via.json": via(name="ellipse", cx=24, cy=20, rx=16, ry=2, theta=math.pi / 2),
    "labels/a.txt": f"0 {26 / 48} 0.1 {26 / 48} 0.9 {22 / 48} 0.9 {22 / 48} 0.1",
}


@pytest.mark.parametrize("name", ROTATED)
def test_a_rotated_shape_gives_the_box_around_it(folder, name):
    write(folder / name, ROTATED[name])
    assert read(folder, **NORMAL).records[0].boxes == (UPRIGHT,)


@pytest.mark.parametrize(
    "content",
    [
        cvat('<cuboid label="polyp" xtl1="3"/>'),
        [studio(region("brushlabels", format="rle", rle=[1, 2]))],
        via(name="spline", cx=3, cy=4),
        coco(bbox=[], segmentation={"counts": "ab"}),
    ],
)
def test_a_shape_with_no_box_is_named_and_keeps_its_label(folder, content):
    write(folder / ("x.xml" if isinstance(content, str) else "x.json"), content)
    data = read(folder, **NORMAL)
    assert labels(data) == {"images/a.png": "polyp"}
    assert "x." in notices(data)["unread_shapes"].details[0]
    assert "images/b.png" in notices(data)["unlisted"].images


def test_a_repeated_coco_id_is_refused(folder):
    write(folder / "c.json", coco(["a.png", "b.png"], ids=[1, 1]))
    with pytest.raises(InputError, match=r"c\.json.*image id 1 is repeated, for a\.png and b\.png"):
        read(folder, **NORMAL)


def test_coco_with_label_studios_paths_and_a_file_of_captions(folder):
    listed = coco(["..\\..\\label-studio\\media\\upload\\4\\a.png"])
    write(folder / "annotations/instances.json", listed)
    captions = listed | {"annotations": [{"image_id": 1, "caption": "a polyp"}]}
    write(folder / "annotations/captions.json", captions)
    data = read(folder)
    assert [(r.name, r.boxes) for r in data.records] == [("images/a.png", ((8, 18, 40, 22),))]
    assert "captions.json" in warned(data)


def test_cvats_tracks(tmp_path):
    images(tmp_path, "images/frame_000000.PNG", "images/frame_000001.PNG")
    boxes = (f'<box frame="{n}" outside="{n}" xtl="1" ytl="2" xbr="5" ybr="6"/>' for n in (0, 1))
    track = f'<annotations><track label="polyp">{"".join(boxes)}</track></annotations>'
    found = read(write(tmp_path / "annotations.xml", track), **NORMAL).records
    assert [(r.label, r.boxes) for r in found] == [("polyp", ((1, 2, 5, 6),)), ("normal", ())]


def test_label_studios_choices_votes_and_skipped_tasks(folder):
    def verdict(who, choice, **more):
        result = {"type": "choices", "from_name": "dx", "value": {"choices": [choice]}}
        return {"completed_by": who, "result": [result], **more}

    votes = [verdict(1, "ulcer"), verdict(2, "polyp"), verdict(3, "ulcer")]
    skipped = [verdict(1, "polyp", was_cancelled=True)]
    tasks = [studio() | {"annotations": votes}, studio(name="b.png") | {"annotations": skipped}]
    write(folder / "project.json", tasks)
    data = read(folder, **NORMAL)
    assert (labels(data), "images/b.png" in warned(data)) == ({"images/a.png": "ulcer"}, True)


def test_label_studios_csv_of_choices(folder):
    several = json.dumps({"choices": ["polyp", "ulcer"]}).replace('"', '""')
    rows = f'0,1,polyp,/data/upload/1/0a1b2c3d-a.png\n1,1,"{several}",/data/upload/1/b.png'
    write(folder / "export.csv", f"annotation_id,annotator,choice,image\n{rows}")
    assert read(folder, severity=("polyp", "ulcer")).classes == ("polyp", "ulcer")


@pytest.mark.parametrize(("encoding", "name"), [("GBK", "病变"), ("windows-1251", "язва")])
def test_xml_is_read_as_its_header_declares(folder, encoding, name):
    text = f'<?xml version="1.0" encoding="{encoding}"?>{voc(BNDBOX, name)}'
    write(folder / "images/a.xml", text.encode(encoding))
    data = read(folder, **NORMAL)
    assert (data.records[0].label, warned(data)) == (name, "")


def test_a_copied_labelme_file_belongs_to_its_namesake(folder):
    write(folder / "images/a.json", labelme("polyp", "a.png"))
    write(folder / "images/b.json", labelme("ulcer", "a.png"))
    data = read(folder, **NORMAL)
    assert labels(data) == {"images/a.png": "polyp", "images/b.png": "ulcer"}
    assert notices(data)["stale_paths"].details == ("images/b.json names a.png",)


@pytest.mark.parametrize(
    ("shapes", "flags", "expected"),
    [
        (("polyp", "ulcer"), ("blurry", None), ["polyp", "ulcer"]),
        (("lesion", "lesion"), ("polyp", "ulcer"), ["polyp", "ulcer"]),
        (("polyp", None), (None, "healthy"), ["polyp", "healthy"]),
        (("polyp", None), ("blurry", "blurry"), ["polyp", "normal"]),
    ],
)
def test_a_flag_is_the_label_only_where_it_can_be(folder, shapes, flags, expected):
    for stem, shape, flag in zip("ab", shapes, flags, strict=True):
        write(folder / f"images/{stem}.json", labelme(shape, f"{stem}.png", **{str(flag): flag}))
    data = read(folder, **NORMAL)
    assert list(labels(data).values()) == expected
    assert "--config.data.columns.label=flags" in "".join(notices(data)["label_source"].details)


def test_where_shapes_and_flags_could_both_be_the_label_the_user_chooses(folder):
    write(folder / "images/a.json", labelme("polyp", "a.png", left=True))
    write(folder / "images/b.json", labelme("ulcer", "b.png", right=True))
    with pytest.raises(InputError, match=r"(?s)columns\.label=shapes.*columns\.label=flags"):
        read(folder)
    assert read(folder, columns={"label": "flags"}).classes == ("left", "right")
    assert read(folder, columns={"label": "shapes"}).classes == ("polyp", "ulcer")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("images/b.json", ""),
        ("images/b.json", '{"version": "5'),
        ("images/b.json", {"unknown": 1}),
        ("other/b.txt", "polyp 3 4 20 22"),
        ("createml.json", [{"image": "b.png", "marks": [{"coordinates": {"x": 3}}]}]),
    ],
)
def test_an_image_whose_annotation_is_unread_never_becomes_normal(folder, name, content):
    write(folder / "images/a.json", labelme("polyp", "a.png"))
    write(folder / name, content)
    image(folder / "images/c.png")
    data = read(folder, **NORMAL)
    assert labels(data) == {"images/a.png": "polyp", "images/c.png": "normal"}
    with pytest.raises(InputError, match=f"b.png: its annotation in {name}"):
        data.refuse()


def test_a_second_format_fills_in_but_does_not_contradict(folder):
    write(folder / "images/a.xml", voc(BNDBOX))
    write(folder / "images/b.json", labelme("ulcer", "b.png"))
    assert read(folder, **NORMAL).classes == ("polyp", "ulcer")
    write(folder / "images/b.xml", "<annotation/>")
    assert "b.png: its annotation in images/b.json" in warned(read(folder, **NORMAL))


def test_an_annotation_whose_image_is_gone_takes_no_other_patients(tmp_path):
    images(tmp_path, "p1/a.png", "p2/b.png")
    write(tmp_path / "p2/a.xml", voc(BNDBOX))
    data = read(tmp_path, **NORMAL)
    assert (data.classes, "p2/a: no such file" in warned(data)) == (("normal",), True)


@pytest.mark.parametrize(
    ("row", "settings"),
    [
        (f"1.0 {ROW}", ""),
        ("1.000e+00 5.000e-01 5.000e-01 5.000e-01 5.000e-01", ""),
        ("1,0.5,0.5,0.5,0.5", ""),
        ("1, 0.5, 0.5, 0.5, 0.5", ""),
        ("1 0,5 0,5 0,5 0,5", ""),
        (f"1\t{ROW} 0.93\r\n", ""),
        (f"1 {ROW} 0.1 0.1 0.9 0.9", "kpt_shape: [2, 2]"),
        (f"1 {ROW} 0.1 0.1 2 0.9 0.9 0", ""),
    ],
)
def test_yolo_rows_as_they_are_found(folder, row, settings):
    write(folder / "labels/a.txt", row)
    write(folder / "data.yaml", f"names: [ulcer, polyp]\n{settings}")
    found = [(record.label, record.boxes) for record in read(folder, **NORMAL).records]
    assert found == [("polyp", ((12, 10, 36, 30),)), ("normal", ())]


@pytest.mark.parametrize("row", [f"0.5 {ROW}", f"0 {ROW} 1.57", "0 1 2", f"0 {ROW} 0.1 0.1 1"])
def test_a_yolo_row_that_is_not_understood_is_named(folder, row):
    write(folder / "labels/a.txt", f"0 {ROW}\n{row}")
    with pytest.raises(InputError, match=r"a\.txt, line 2 is not valid YOLO"):
        read(folder, **NORMAL)


def test_each_folder_has_its_own_classes_unless_a_data_file_disagrees(tmp_path):
    for batch, names in {"first": "polyp\nulcer", "second": "ulcer\npolyp"}.items():
        image(tmp_path / batch / "a.png")
        write(tmp_path / batch / "a.txt", f"0 {ROW}")
        write(tmp_path / batch / "classes.txt", names)
    assert labels(read(tmp_path)) == {"first/a.png": "polyp", "second/a.png": "ulcer"}
    write(tmp_path / "data.yaml", "names: [polyp, ulcer]")
    with pytest.raises(InputError, match=r"classes\.txt calls class 0 ulcer.*data\.yaml"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("name", "splits"),
    [
        ("data.yaml", "train: images/A\nval: images/B\ntest: images/C"),
        ("data.yaml", "train: ../images/A\nvalid: [../images/B]\ntest: C:\\set\\images\\C"),
        ("data.yaml", "path: /elsewhere\ntrain: first.txt\nval: images/B\ntest: images/C"),
        ("../settings/my.yaml", "path: ../set\ntrain: images/A\nval: images/B\ntest: images/C"),
    ],
)
def test_the_data_file_that_is_named_gives_names_and_splits(tmp_path, name, splits):
    for site in "ABCD":
        image((folder := tmp_path / "set") / f"images/{site}/a.png")
        write(folder / f"labels/{site}/a.txt", f"0 {ROW}")
    write(folder / "aaa.yaml", "names: [wrong]")
    write(folder / "first.txt", "./images/A/a.png")
    data = read(write(folder / name, f"{splits}\nnames: [polyp]"))
    assert (data.classes, list(data.split.values())) == (("polyp",), ["train", "val", "test"])
    assert "images/D/a.png" in warned(data)
