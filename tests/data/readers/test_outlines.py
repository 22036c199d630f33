"""Each tool's shapes stay shapes."""

import numpy as np
import pytest
from PIL import Image

from attnjax.data.images import marks
from tests import samples

SIZE = 48, 40
Y, X = np.mgrid[:40, :48] + 0.5
POINTS = [[8, 4], [40, 4], [8, 35]]
TRIANGLE = (X > 8) & (Y > 4) & ((X - 8) / 32 + (Y - 4) / 31 < 1)
DISC = np.hypot(X - 20, Y - 20) < 10
FLAT = [value for point in POINTS for value in point]


def runs(flat):
    edges = np.flatnonzero(np.diff(flat, prepend=False))
    return np.diff([0, *edges, flat.size]).tolist()


def coco(segmentation, bbox, scale=1):
    image = {"id": 1, "file_name": "a.png", "width": 48 * scale, "height": 40 * scale}
    entry = {"image_id": 1, "category_id": 1, "segmentation": segmentation, "bbox": bbox}
    return {"images": [image], "annotations": [entry], "categories": [{"id": 1, "name": "x"}]}


def labelme(kind, points):
    return {"imagePath": "a.png", "shapes": [{"label": "x", "shape_type": kind, "points": points}]}


def cvat(shape):
    return f'<annotations><image name="a.png" width="48" height="40">{shape}</image></annotations>'


def via(**shape):
    region = {"shape_attributes": shape, "region_attributes": {"label": "x"}}
    return {"a": {"filename": "a.png", "regions": [region]}}


def label_studio(*drawn):
    def result(points):
        value = {"points": (100 * np.divide(points, SIZE)).tolist(), "polygonlabels": ["x"]}
        return {"type": "polygonlabels", "value": value}

    votes = [{"completed_by": n, "result": [result(points)]} for n, points in enumerate(drawn)]
    return [{"data": {"image": "a.png"}, "annotations": votes}]


RLE = ", ".join(map(str, runs(DISC[10:30, 10:30].ravel())))
CASES = {
    "coco": ("t.json", coco([FLAT], [8, 4, 32, 31]), TRIANGLE),
    "coco, at twice the size": ("t.json", coco([[2 * v for v in FLAT]], [], 2), TRIANGLE),
    "coco's runs": ("t.json", coco({"size": [40, 48], "counts": runs(DISC.T.ravel())}, []), DISC),
    "labelme": ("a.json", labelme("polygon", POINTS), TRIANGLE),
    "labelme's circle": ("a.json", labelme("circle", [[20, 20], [30, 20]]), DISC),
    "cvat": ("t.xml", cvat('<polygon label="x" points="8,4;40,4;8,35"/>'), TRIANGLE),
    "cvat's mask": (
        "t.xml",
        cvat(f'<mask label="x" rle="{RLE}" left="10" top="10" width="20" height="20"/>'),
        DISC,
    ),
    "via": ("t.json", via(name="circle", cx=20, cy=20, r=10), DISC),
    "yolo": ("a.txt", f"0 {' '.join(map(str, np.divide(POINTS, SIZE).ravel()))}", TRIANGLE),
    "label studio": ("t.json", label_studio(POINTS), TRIANGLE),
    "a vote": ("t.json", label_studio(POINTS, POINTS, [[0, 0], [48, 0], [48, 39]]), TRIANGLE),
    "a box as a polygon": ("t.json", coco([[8, 4, 40, 4, 40, 35, 8, 35]], [8, 4, 32, 31]), None),
    "labelme's rectangle": ("a.json", labelme("rectangle", [[8, 4], [40, 35]]), None),
}


@pytest.mark.parametrize("case", CASES)
def test_a_shape_gives_its_own_pixels(case, tmp_path):
    name, content, expected = CASES[case]
    samples.write(samples.images(tmp_path, "a.png") / name, content)
    (record,) = samples.read(tmp_path).records
    assert record.boxes
    assert record.is_outlined == (expected is not None)
    if record.is_outlined:
        assert (marks.outlined(record, SIZE) != expected).sum() <= 2


def test_a_mask_beside_a_box_is_its_outline_and_a_broken_one_stops_nothing(tmp_path):
    samples.images(tmp_path, "a.png", "b.png")
    Image.fromarray(DISC).save(tmp_path / "a_mask.png")
    samples.write(tmp_path / "b_mask.png", "broken")
    rows = (f"{name}.png,{name},{name}_mask.png,10,10,30,30" for name in "ab")
    samples.write(
        tmp_path / "manifest.csv", "\n".join(["image,label,mask,xmin,ymin,xmax,ymax", *rows])
    )
    first, second = (data := samples.read(tmp_path)).records
    np.testing.assert_array_equal(marks.outlined(first, SIZE), DISC)
    assert not second.is_outlined
    assert "b.png" in samples.notices(data)["unused_masks"].details[0]
    data.refuse()
