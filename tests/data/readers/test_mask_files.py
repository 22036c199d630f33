"""Masks are told from images, paired with them, or reported."""

import numpy as np
import pytest
from PIL import Image

from attnjax.data.dataset import UNREAD_REGIONS
from attnjax.data.files import given
from tests.data.images.test_masks import DISC
from tests.samples import image, images, labels, noise, read, warned, write


def draw(folder, *names, pixels=DISC):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels * np.uint8(255)).save(folder / name)
    return folder


def masks_of(data):
    return {r.name: [m.relative_to(data.root).as_posix() for m in r.masks] for r in data.records}


def stops(data):
    return {f.kind: f.images or f.details for f in data.notices if f.kind in UNREAD_REGIONS}


@pytest.mark.parametrize(
    ("picture", "mask"),
    [
        *(
            ("{c}/{n}.png", f"{{c}}/{{n}}{ending}")
            for ending in ("_masks.png", "_tumor.png", "-lesion-0.png", "_Anno.bmp", " roi.jpg")
        ),
        ("{c}/{n}.png", "{c}/{n}label.png"),
        ("{c}/{n}.png", "{c}/mask_{n}.png"),
        ("{c}/{n}.jpg", "{c}/{n}.png"),
        ("{c}/{n}_img.png", "{c}/{n}_lbl.png"),
        ("{c}/img_{n}.png", "{c}/contour_{n}.gif"),
        ("{c}/{n}.png", "masks/{n}-lesion-1.png"),
        ("{c}/{n}.png", "masks/tumor/{n}.png"),
        ("{c}/{n}.png", "{c}_masks/{n}.png"),
        ("{c}/{n}.png", "{c}_outlines/{n}.png"),
        ("{c}/{n}.png", "outlines/{c}/{n}.png"),
        ("{c}/images/{n}.png", "{c}/expert 1/{n}_x.png"),
    ],
)
def test_a_mask_is_known_and_paired_whatever_its_name(tmp_path, picture, mask):
    cases = [{"c": c, "n": n} for c, n in (("ill", "a1"), ("ill", "a10"), ("well", "b2"))]
    expected = {picture.format(**case): [mask.format(**case)] for case in cases}
    draw(images(tmp_path, *expected), *(own for (own,) in expected.values()))
    data = read(tmp_path)
    assert (masks_of(data), data.classes, warned(data)) == (expected, ("ill", "well"), "")
    assert set(given.gather([str(tmp_path)]).files) == {tmp_path / name for name in expected}


def test_a_mask_may_share_only_its_number_with_its_image(tmp_path):
    data = read(draw(images(tmp_path, "x/case01.png"), "x/outline01.png"))
    assert masks_of(data) == {"x/case01.png": ["x/outline01.png"]}


def test_a_blank_frame_is_no_mask_of_its_namesake_in_another_class(tmp_path):
    images(tmp_path, *(names := [f"{label}/img_{n}.png" for label in "xy" for n in range(3)]))
    assert list(labels(read(draw(tmp_path, names[0], pixels=DISC & False)))) == names


def test_empty_and_stray_masks_are_no_images_either(tmp_path):
    draw(images(tmp_path, "ill/a.png", "well/b.png"), "ill/a_tumor.png", "ill/lost_tumor.png")
    data = read(draw(tmp_path, "well/b_tumor.png", pixels=DISC & False))
    assert masks_of(data) == {"ill/a.png": ["ill/a_tumor.png"], "well/b.png": []}
    assert stops(data) == {"unpaired_masks": ("ill/lost_tumor.png",)}


def test_photographs_are_no_masks_whatever_their_names(tmp_path):
    names = ["lesion/1.png", "lesion/1_lesion.png", "roi/1.png", "thumb/1.png", "x/face_mask.png"]
    images(tmp_path, *names)
    dark, cut_out = noise(1) * DISC[..., None], np.dstack([noise(2), DISC * np.uint8(255)])
    Image.fromarray(dark).save(tmp_path / "roi/1.png")
    Image.fromarray(cut_out).save(tmp_path / "lesion/1_lesion.png")
    assert list(labels(read(tmp_path))) == names


@pytest.mark.parametrize("name", ["x/a_superpixels.png", "x/a_overlay.jpg", "overlays/a.png"])
def test_by_products_are_neither_images_nor_masks(tmp_path, name):
    data = read(images(tmp_path, "x/a.jpg", "y/b.jpg", name))
    assert (masks_of(data), warned(data)) == ({"x/a.jpg": [], "y/b.jpg": []}, "")


@pytest.mark.parametrize(
    ("pictures", "mask"),
    [
        (["images/ill/1.png", "images/well/3.png"], "masks/ill/3.png"),
        (["ill/1.png", "well/3.png"], "ill/3_mask.png"),
        (["train/ill/1.png", "test/ill/3.png"], "train/ill/3_mask.png"),
        (["ill/a1.png", "ill/b3.png"], "ill/a3_mask.png"),
        (["ill/p1.png", "ill/p1_2.png", "ill/p3.png"], "masks/p3_2.png"),
    ],
)
def test_a_mask_never_goes_to_another_image(tmp_path, pictures, mask):
    data = read(draw(images(tmp_path, *pictures), mask))
    assert (any(masks_of(data).values()), stops(data)) == (False, {"unpaired_masks": (mask,)})


@pytest.mark.parametrize(
    "name", ["x/a_mask.nii.gz", "x/a.seg.nrrd", "x/a_tumor.mha", "x/a.npy", "masks/other.nii"]
)
def test_masks_in_other_formats_must_be_converted(tmp_path, name):
    write(image(tmp_path / "x/a.png").parents[1] / name, b"\x1f\x8b")
    assert stops(data := read(tmp_path)) == {"unread_masks": (name,)}
    assert "Convert" in warned(data)
    assert stops(read(tmp_path, columns={"mask": ""})) == {}


def test_a_table_with_no_column_of_masks_gets_those_beside_it(tmp_path):
    images(tmp_path, "images/a.png", "images/b.png", "images/unlisted.png")
    draw(tmp_path, "masks/a.png", "masks/unlisted.png")
    write(tmp_path / "manifest.csv", "image,label\na.png,ill\nb.png,well")
    expected = {"images/a.png": ["masks/a.png"], "images/b.png": []}
    assert (masks_of(data := read(tmp_path)), stops(data)) == (expected, {})
    data = read(tmp_path, columns={"mask": ""})
    assert (any(masks_of(data).values()), stops(data)) == (False, {})
    assert stops(read(draw(tmp_path, "masks/7.png"))) == {"unpaired_masks": ("masks/7.png",)}


def test_only_a_mask_that_a_listed_image_lacks_stops_a_table_with_masks(tmp_path):
    images(tmp_path, *(f"images/{name}.png" for name in "abcde"))
    draw(tmp_path, *(f"masks/{name}.png" for name in "abcez"))
    draw(tmp_path, "masks/d.png", pixels=DISC & False)
    rows = ["image,label,mask,x,y,w,h", "a,x,masks/a.png", "b,x,", "c,x,,1,1,9,9", "d,y,"]
    write(tmp_path / "manifest.csv", "\n".join(rows))
    assert stops(read(tmp_path)) == {"unread_masks": ("masks/b.png",)}


def test_masks_of_images_in_no_split_stop_nothing(tmp_path):
    draw(images(tmp_path, "x/a.png", "x/b.png"), "x/a_mask.png", "x/b_mask.png")
    write(tmp_path / "train.txt", "a.png")
    assert (masks_of(data := read(tmp_path)), stops(data)) == ({"x/a.png": ["x/a_mask.png"]}, {})
