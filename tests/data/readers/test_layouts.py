"""What folders stand for, and how reading grows with their number."""

import sys

import pytest
from PIL import Image

from attnjax import InputError
from attnjax.data import readers
from tests.samples import data_settings, image, images, labels, notices, read, warned, write

VOC = (
    "<annotation><object><name>{}</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>5</xmax>"
    "<ymax>5</ymax></bndbox></object></annotation>"
)


def nested(folder, outer, inner):
    return images(folder, *(f"{a}/{b}/x.png" for a in outer for b in inner))


@pytest.mark.parametrize(
    ("patients", "classes"),
    [
        (("9000", "9001", "9002"), ("0", "1")),
        (("p1", "p2"), ("a", "b", "c")),
        (("Jones", "Smith"), ("benign", "malignant")),
    ],
)
def test_patient_then_class(tmp_path, patients, classes):
    data = read(nested(tmp_path, patients, classes))
    assert (data.classes, {record.group for record in data.records}) == (classes, set(patients))
    assert "PATIENT/CLASS" in notices(data)["patient_folders"].message


@pytest.mark.parametrize(
    ("inner", "groups"), [(("p1", "p2"), {"p1", "p2"}), (("left", "right"), {None})]
)
def test_class_then_patient_or_view(tmp_path, inner, groups):
    data = read(nested(tmp_path, classes := ("benign", "cyst", "normal"), inner))
    assert (data.classes, {record.group for record in data.records}) == (classes, groups)


def test_where_either_level_could_be_the_class_the_user_chooses(tmp_path):
    nested(tmp_path, outer := ("ash", "elm", "oak"), inner := ("red", "white"))
    with pytest.raises(InputError, match=r"label=folders and .*label=subfolders"):
        read(tmp_path)
    assert read(tmp_path, columns={"label": "folders"}).classes == outer
    assert read(tmp_path, columns={"label": "subfolders"}).classes == inner


def test_a_class_that_is_named_like_a_folder_of_masks(tmp_path):
    images(tmp_path, "GT/1.png", "normal/1.png", "ulcer/u.png")
    assert read(tmp_path).classes == ("GT", "normal", "ulcer")
    Image.new("1", (48, 40)).save(tmp_path / "GT/1.png")
    assert notices(read(tmp_path))["mask_folders"].details == ("GT/",)


def test_a_network_drives_thumbnails_are_counted_and_not_read(tmp_path):
    images(tmp_path, "a/1.png", "b/2.png", "a/@eaDir/1.png/THUMB_M.jpg", "b/.@__thumb/s2.png")
    data = read(tmp_path)
    assert (len(data.records), warned(data)) == (2, "")
    assert "2 used, 2 passed over (system files and thumb" in notices(data)["files"].message


def test_a_stray_image_beside_the_class_folders_is_named_and_left_out(tmp_path):
    images(tmp_path, "bleeding/Images/1.png", "non-bleeding/images/1.png", "poster.png")
    write(tmp_path / "bleeding/Bounding boxes/XML/1.xml", VOC.format("Bleeding"))
    data = read(tmp_path)
    assert [(r.label, len(r.boxes)) for r in data.records] == [("bleeding", 1), ("non-bleeding", 0)]
    assert notices(data)["unlisted"].images == ("poster.png",)


def test_images_with_no_label_are_refused_with_the_files_that_were_not_read(tmp_path):
    write(images(tmp_path, "images/a.png") / "scan.svs", b"slide")
    with pytest.raises(InputError, match=r"a\.png has no label.* Not read: scan\.svs"):
        read(tmp_path)


def test_a_box_that_names_another_class_than_its_folder_is_reported(tmp_path):
    write(images(tmp_path, "polyp/a.png", "ulcer/b.png") / "polyp/a.xml", VOC.format("ulcer"))
    assert notices(read(tmp_path))["label_source"].details == ("polyp/a.png",)


def test_whatever_pillow_opens_is_read_and_other_images_are_named(tmp_path):
    names = [f"a/x.{suffix}" for suffix in ("avif", "gif", "jp2", "ppm", "tga")]
    image(images(tmp_path, *names) / "b/no-suffix", format="PNG")
    write(tmp_path / "b/slide.svs", b"\x1f\x8b")
    data = read(tmp_path)
    assert list(labels(data)) == [*names, "b/no-suffix"]
    assert notices(data)["unlisted"].images == ("b/slide.svs",)


def calls(function):
    """A measure of work that, unlike time, is the same on every run."""
    count = 0

    def tally(*_):
        nonlocal count
        count += 1

    sys.setprofile(tally)
    try:
        function()
    finally:
        sys.setprofile(None)
    return count


@pytest.mark.parametrize("kind", ["voc", "yolo", "table"])
def test_reading_is_linear_with_one_file_name_in_every_patients_folder(tmp_path, kind):
    def work(patients):
        root = tmp_path / str(patients)
        for n in range(patients):
            write(root / f"site/p{n}/1.png", b"")
            if kind == "voc":
                write(root / f"site/p{n}/1.xml", VOC.format("polyp"))
            if kind == "yolo":
                write(root / f"site/p{n}/1.txt", "0 .5 .5 .5 .5")
                write(root / f"site/p{n}/classes.txt", "polyp")
        if kind == "table":
            rows = (f"D:\\old\\p{n}\\1.png,x\n" for n in range(patients))
            write(root / "labels.csv", "image,label\n" + "".join(rows))
        source = data_settings().source
        assert len(readers.read(str(root), source).annotations) == patients
        return calls(lambda: readers.read(str(root), source))

    assert work(80) < 4.1 * work(20)
