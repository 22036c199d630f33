import json

import numpy as np
import pytest
from PIL import Image

from attnjax import InputError
from tests.samples import image, notices, read, store

BOX = (12, 10, 36, 30)  # In an image of 48×40.


def mask(file, box=BOX):
    pixels = np.zeros((40, 48), np.uint8)
    pixels[box[1] : box[3], box[0] : box[2]] = 1
    file.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(file)


def test_class_folders_with_splits_litter_and_any_script(tmp_path):
    for name in ("Train/良性/рис 1.png", "VALID/良性/b.JPG", "test/normal/c.webp"):
        image(tmp_path / name)
    for name in ("Train/良性/._x.jpg", ".DS_Store", "__MACOSX/Train/良性/y.png"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(b"litter")
    data = read(tmp_path)
    assert [(data.split[r.name], r.label) for r in data.records] == [
        ("train", "良性"),
        ("val", "良性"),
        ("test", "normal"),
    ]
    assert [f.message for f in data.notices] == [
        "Files: 3 used, 3 passed over (system files and thumbnails: 3)."
    ]


@pytest.mark.parametrize(
    ("picture", "masks"),
    [
        ("{}/x.png", ["{}/x_mask.png", "{}/x_mask_1.png"]),
        ("images/{}/x.png", ["masks/{}/x.png", "masks/{}/x_mask_1.png"]),
        ("{}/images/x.png", ["{}/masks/x.png", "{}/masks/x_mask_1.png"]),
    ],
)
def test_masks_join_their_image_and_are_never_images(tmp_path, picture, masks):
    for label in ("ill", "normal"):
        image(tmp_path / picture.format(label))
    mask(tmp_path / masks[0].format("ill"))
    mask(tmp_path / masks[1].format("ill"), (0, 0, 6, 5))
    mask(tmp_path / masks[0].format("normal"), (0, 0, 0, 0))
    ill, normal = read(tmp_path).records
    assert (ill.label, normal.label, normal.is_localized) == ("ill", "normal", False)
    expected = np.zeros((16, 16), bool)
    expected[4:12, 4:12] = expected[:2, :2] = True
    assert ((store(16).mask(ill) > 0) == expected).all()


def coco(folder, polygon):
    shape = {"segmentation": [[12, 10, 36, 15, 20, 30]]} if polygon else {"bbox": [12, 10, 24, 20]}
    content = {
        "images": [
            {"id": 7, "file_name": "a.png", "width": 48, "height": 40},
            {"id": 8, "file_name": "b.png", "width": 48, "height": 40},
        ],
        "categories": [{"id": 3, "name": "ulcer"}, {"id": 5, "name": "polyp"}],
        "annotations": [{"id": k, "image_id": 7, "category_id": k, **shape} for k in (3, 5)],
    }
    (folder / "annotations").mkdir()
    (folder / "annotations" / "instances.json").write_text(json.dumps(content))


def voc(folder, polygon, size=(48, 40), prologue=""):
    def tags(**values):
        return "".join(f"<{key}>{value}</{key}>" for key, value in values.items())

    shape = tags(bndbox=tags(xmin=12, ymin=10, xmax=36, ymax=30))
    shape = tags(polygon=tags(x1=12, y1=10, x2=36, y2=15, x3=20, y3=30)) if polygon else shape
    objects = "".join(tags(object=tags(name=name) + shape) for name in ("ulcer", "polyp"))
    head = tags(filename="renamed.png", size=tags(width=size[0], height=size[1]))
    (folder / "images" / "a.xml").write_text(prologue + tags(annotation=head + objects))


def labelme(folder, polygon):
    shape = {"shape_type": "rectangle", "points": [[36, 30], [12, 10]]}
    shape = (
        {"shape_type": "polygon", "points": [[12, 10], [36, 15], [20, 30]]} if polygon else shape
    )
    shapes = [{"label": name, **shape} for name in ("ulcer", "polyp")]
    content = {"imagePath": "..\\images\\a.png", "imageWidth": 48, "imageHeight": 40}
    (folder / "images" / "a.json").write_text(json.dumps(content | {"shapes": shapes}))


def yolo(folder, polygon):
    shape = "0.25 0.25 0.75 0.4 0.5 0.75" if polygon else "0.5 0.5 0.5 0.5"
    (folder / "labels").mkdir()
    (folder / "labels" / "a.txt").write_text(f"0 {shape}\n1 {shape}\n")
    (folder / "data.yaml").write_text("names: [ulcer, polyp]\n")


@pytest.fixture
def pair(tmp_path):
    image(tmp_path / "images" / "a.png")
    image(tmp_path / "images" / "b.png")
    return tmp_path


ORDER = {"severity": ("polyp", "ulcer"), "unboxed_class": "normal"}


@pytest.mark.parametrize("polygon", [False, True])
@pytest.mark.parametrize("write", [coco, voc, labelme, yolo])
def test_box_formats_give_the_same_records(pair, write, polygon):
    write(pair, polygon)
    with pytest.raises(InputError, match=r"data\.severity"):
        read(pair, unboxed_class="normal")
    with pytest.raises(InputError, match=r"data\.unboxed_class"):
        read(pair, severity=ORDER["severity"])
    records = read(pair, **ORDER).records
    assert [(r.label, r.boxes) for r in records] == [("ulcer", (BOX,)), ("normal", ())]


def test_a_declared_size_is_rescaled_if_proportional_and_refused_if_transposed(pair):
    voc(pair, False, size=(96, 80))
    assert read(pair, **ORDER).records[0].boxes == ((6, 5, 18, 15),)
    voc(pair, False, size=(40, 48))
    with pytest.raises(InputError, match=r"a\.xml.*EXIF rotation"):
        read(pair, **ORDER)


def test_xml_entities_are_refused(pair):
    voc(pair, False, prologue='<!DOCTYPE annotation [<!ENTITY word "text">]>')
    with pytest.raises(InputError, match=r"a\.xml declares XML entities"):
        read(pair, **ORDER)


def test_the_source_of_boxes_is_said_when_there_are_two(pair):
    voc(pair, False)
    yolo(pair, False)
    assert "from the Pascal VOC" in notices(read(pair, **ORDER))["box_source"].message
