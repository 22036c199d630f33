"""Where labelling tools keep the label, the patient and the frames."""

import numpy as np
import pytest

from attnjax import InputError
from attnjax.data.readers.tools import geometry, run_lengths
from tests.samples import image, images, labels, read, write

CORNERS = 'xtl="4" ytl="2" xbr="20" ybr="18"'


def task(number, frames, size=(48, 40), subset="default"):
    return (
        f"<task><id>{number}</id><name>film {number}</name><size>{frames}</size>"
        f"<mode>interpolation</mode><subset>{subset}</subset><original_size><width>{size[0]}"
        f"</width><height>{size[1]}</height></original_size></task>"
    )


def track(number, label, frames, subset="default"):
    boxes = "".join(f'<box frame="{frame}" outside="0" {CORNERS}/>' for frame in frames)
    return f'<track label="{label}" task_id="{number}" subset="{subset}">{boxes}</track>'


def project(folder, tasks, tracks):
    meta = f"<meta><project><tasks>{''.join(tasks)}</tasks></project></meta>"
    write(folder / "annotations.xml", f"<annotations>{meta}{''.join(tracks)}</annotations>")
    return folder


def test_each_video_has_its_own_size_and_is_a_group(tmp_path):
    for frame, size in enumerate([(48, 40), (48, 40), (96, 80)]):
        image(tmp_path / f"images/frame_{frame:06}.png", size=size)
    tracks = [track(1, "polyp", [0, 1]), track(2, "ulcer", [2])]
    data = read(project(tmp_path, [task(1, 2), task(2, 1, (96, 80))], tracks))
    assert {record.boxes for record in data.records} == {((4, 2, 20, 18),)}
    assert [record.group[:6] for record in data.records] == ["film 1", "film 1", "film 2"]


def test_frames_start_again_in_each_subset(tmp_path):
    images(tmp_path, "images/Train/frame_000000.png", "images/Test/frame_000000.png")
    tasks = [task(1, 1, subset="Test"), task(2, 1, subset="Train")]
    data = read(project(tmp_path, tasks, [track(1, "a", [0], "Test"), track(2, "b", [0], "Train")]))
    assert {data.split[r.name]: r.label for r in data.records} == {"test": "a", "train": "b"}


def test_frames_that_no_track_passes_take_the_unboxed_class(tmp_path):
    images(tmp_path, *(f"images/frame_{frame:06}.png" for frame in range(3)))
    data = read(project(tmp_path, [task(1, 3)], [track(1, "polyp", [1])]), unboxed_class="normal")
    assert list(labels(data).values()) == ["normal", "polyp", "normal"]


def test_an_attribute_can_be_the_label_and_a_wrong_name_is_refused(tmp_path):
    images(tmp_path, "a.png", "b.png")
    entries = "".join(
        f'<image name="{name}.png"><box label="{shape}" {CORNERS}>'
        f'<attribute name="histology">{value}</attribute></box></image>'
        for name, shape, value in (("a", "polyp", "benign"), ("b", "ulcer", "malignant"))
    )
    write(tmp_path / "annotations.xml", f"<annotations>{entries}</annotations>")
    assert read(tmp_path, columns={"label": "histology"}).classes == ("benign", "malignant")
    with pytest.raises(InputError, match="several fields could be the label"):
        read(tmp_path)
    with pytest.raises(InputError, match="no field histolgy"):
        read(tmp_path, columns={"label": "histolgy"})


def test_voc_with_a_namespace(tmp_path):
    corners = "<xmin>4</xmin><ymin>2</ymin><xmax>20</xmax><ymax>18</ymax>"
    entry = f"<object><name>polyp</name><bndbox>{corners}</bndbox></object>"
    write(images(tmp_path, "a.png") / "a.xml", f'<annotation xmlns="urn:x">{entry}</annotation>')
    assert read(tmp_path).records[0].boxes == ((4, 2, 20, 18),)


def test_label_studio_renames_uploads_and_lists_each_regions_choice(tmp_path):
    region = {"x": 5, "y": 5, "width": 20, "height": 20, "rectanglelabels": ["lesion"]}
    tasks = [
        {
            "annotation_id": count,
            "image": f"/data/upload/1/0a1b2c3d-scan_{count}.png",
            "box": [region] * count,
            "dx": choice,
        }
        for count, choice in ((1, "benign"), (2, ["malignant", "malignant"]))
    ]
    write(images(tmp_path, "scan (1).png", "scan (2).png") / "export.json", tasks)
    found = labels(read(tmp_path, columns={"label": "dx"}))
    assert found == {"scan (1).png": "benign", "scan (2).png": "malignant"}


@pytest.mark.parametrize("path", ["images/7/0a1b2c3d-a.png", "images\\7\\0a1b2c3d-a.png"])
def test_label_studios_coco_names_a_project_folder_that_is_not_there(tmp_path, path):
    document = {
        "images": [{"id": 0, "file_name": path}],
        "categories": [{"id": 0, "name": "polyp"}],
        "annotations": [{"id": 0, "image_id": 0, "category_id": 0, "bbox": [4, 2, 16, 16]}],
    }
    write(images(tmp_path, "images/0a1b2c3d-a.png") / "result.json", document)
    assert labels(read(tmp_path)) == {"images/0a1b2c3d-a.png": "polyp"}


@pytest.mark.parametrize("counts", [[5, 2, 2, 2, 9], "52207"])
def test_the_box_around_cocos_run_lengths(counts):
    assert geometry.painted(run_lengths.of_coco({"size": [4, 5], "counts": counts})).box == (
        1,
        1,
        3,
        3,
    )


def test_the_box_around_a_brush_stroke():
    pixels = np.zeros((3, 4, 4), int)
    pixels[1, 1:3] = 255
    header = f"{pixels.size:032b}{7:05b}" + "".join(f"{bits - 1:04b}" for bits in (3, 4, 8, 16))
    bits = f"{header}010{pixels.size - 1:08b}" + "".join(f"{word:08b}" for word in pixels.flat)
    packed = np.packbits(list(map(int, bits))).tolist()
    assert geometry.painted(run_lengths.of_brush(packed, (4, 3))).box == (1, 1, 3, 2)
