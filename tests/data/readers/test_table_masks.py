"""Masks that a table names, or holds as run lengths."""

import itertools

import numpy as np
import openpyxl
import pytest

from attnjax.data.images.masks import decode_mask
from tests.data.readers.test_mask_files import draw, masks_of, stops
from tests.samples import image, images, labels, read, warned, write


def blob(width, height):
    rows, columns = np.mgrid[:height, :width]
    return np.hypot(rows - 12, columns - 25) <= 7


def encoded(mask, order, first=1):
    """With `first` as None, a start counts from the end of the run before."""
    numbers, position, end = [], 0, 0
    for is_on, run in itertools.groupby(mask.flatten("F" if order == "columns" else "C")):
        length = len(list(run))
        if is_on:
            numbers += [position - end if first is None else position + first, length]
            end = position + length
        position += length
    return " ".join(map(str, numbers))


def table(folder, header, cell, size=(48, 40)):
    image(folder / "a.png", size=size)
    image(folder / "b.png", size=size)
    return write(folder / "manifest.csv", f'image,label,{header}\na.png,x,"{cell}"\nb.png,y,-1')


@pytest.mark.parametrize("order", ["columns", "rows"])
@pytest.mark.parametrize(
    ("header", "first", "size"),
    [
        ("EncodedPixels", 1, (48, 40)),
        ("segmentation", 1, (64, 32)),
        ("px", 1, (40, 80)),
        ("rle", None, (48, 40)),
    ],
)
def test_run_lengths_are_read_the_way_that_the_data_shows(tmp_path, header, first, size, order):
    data = read(table(tmp_path, header, encoded(blob(*size), order, first), size))
    a, b = data.records
    assert ((decode_mask(*a.masks) == blob(*size)).all(), b.masks, warned(data)) == (True, (), "")


@pytest.mark.parametrize("order", ["columns", "rows"])
def test_on_square_images_the_user_says_which_way_they_run(tmp_path, order):
    file = table(tmp_path, "rle", encoded(blob(40, 40), order), (40, 40))
    assert f"--config.data.columns.mask=rle:{order}" in stops(read(file))["unread_masks"]
    data = read(file, columns={"mask": f"rle:{order}"})
    assert ((decode_mask(*data.records[0].masks) == blob(40, 40)).all(), stops(data)) == (True, {})


@pytest.mark.parametrize(
    "cell",
    ["5000 9", "[[1, 2, 30, 4, 5, 26]]", "30 2 5 26 1 2", "{'counts': 'a1', 'size': [4, 4]}"],
)
@pytest.mark.parametrize("header", ["segmentation", "lesion_mask"])
def test_other_masks_in_cells_stop_training_unless_switched_off(tmp_path, header, cell):
    file = table(tmp_path, header, cell)
    assert list(stops(read(file))) == ["unread_masks"]
    assert stops(read(file, columns={"mask": ""})) == {}


def test_an_outline_beside_a_box_is_not_missed(tmp_path):
    rows = 'image,label,x,y,w,h,segmentation\na.png,x,1,1,9,9,"[[1, 1, 9, 1, 9, 9]]"'
    assert warned(read(write(images(tmp_path, "a.png") / "manifest.csv", rows))) == ""


@pytest.mark.parametrize("given", ["", "clinical.xlsx"])
def test_scans_with_two_kinds_of_masks_and_a_workbook_beside_them(tmp_path, given):
    images(tmp_path / "scans", "case001.png", "case002.png")
    tumour, *others = [f"case001_{kind}.png" for kind in ("tumor", "other1", "other2")]
    draw(tmp_path / "scans", tumour, *others)
    book = openpyxl.Workbook()
    first, second = "Mask_tumor_filename", "Mask_other_filename"
    book.active.append(["CaseID", "Image_filename", first, second, "Age", "Classification"])
    book.active.append([1, "case001.png", tumour, "&".join(others), 50, "benign"])
    book.active.append([2, "case002.png", None, None, "not available", "normal"])
    book.save(tmp_path / "clinical.xlsx")

    readings = {first: [tumour], second: others, f"{first}+{second}": [tumour, *others]}
    asked = stops(read(tmp_path / given, columns={"label": "Classification"}))
    assert asked == {"unread_masks": tuple(f"--config.data.columns.mask={r}" for r in readings)}
    for column, names in readings.items():
        data = read(tmp_path / given, columns={"label": "Classification", "mask": column})
        assert list(labels(data).values()) == ["benign", "normal"]
        assert list(masks_of(data).values()) == [[f"scans/{name}" for name in names], []]
        assert warned(data) == ""
