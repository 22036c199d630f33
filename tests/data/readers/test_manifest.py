import openpyxl
import pytest

from attnjax import InputError
from tests.samples import image, notices, read

TABLE = [
    ["image", "label", "group", "split", "xmin", "ymin", "xmax", "ymax", "site"],
    ["img/a.png", "lésion", "p1", "train", "2.5", "3", "20", "30", "Köln"],
    ["img/a.png", "lésion", "p1", "train", "22", "3", "30", "9", "Köln"],
    ["img/b c.png", "normal", "p2", "val", "", "", "", "", ""],
    ["img/d.png", "normal", "p3", "test", "", "", "", "", ""],
]
EXPECTED = [
    ("img/a.png", "lésion", "p1", "train", ((2.5, 3, 20, 30), (22, 3, 30, 9)), {"site": "Köln"}),
    ("img/b c.png", "normal", "p2", "val", (), {}),
    ("img/d.png", "normal", "p3", "test", (), {}),
]


def text(rows=TABLE, separator=","):
    return "".join(separator.join(row) + "\n" for row in rows)


def summary(data):
    return [
        (r.name, r.label, r.group, data.split[r.name], r.boxes, r.metadata) for r in data.records
    ]


@pytest.fixture
def table(tmp_path):
    """Writes a table beside three images of 48×40, and returns its path."""
    for name in ("a", "b c", "d"):
        image(tmp_path / "img" / f"{name}.png")

    def write(content, name="labels.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


SAVED_AS = {
    "plain": text(),
    "tabs": text(separator="\t"),
    "semicolons and decimal commas": text(separator=";").replace("2.5", "2,5"),
    "BOM": text().encode("utf-8-sig"),
    "UTF-16": text(separator="\t").encode("utf-16"),
    "Windows-1252": text().encode("cp1252"),
    "CRLF": text().replace("\n", "\r\n"),
    "title rows": "Study 7\nexported, by hand\n\n" + text(),
    "blank rows": text().replace("\n", "\n,,,\n\n"),
    "short rows": text().replace(",,,,,", ""),
    "stray spaces": text(separator=" , "),
    "letter case": text().replace("image,label", "Image,LABEL").replace("val,", "Valid,"),
    "backslashes": text().replace("img/", "img\\"),
    "bare names": text().replace("img/", ""),
    "another machine's paths": text().replace("img/", "C:\\study\\img\\"),
    "other headers": text().replace("image,label,group", "filename,class,patient_id"),
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_a_table_reads_the_same_however_it_was_saved(table, way):
    file = table(SAVED_AS[way])
    assert summary(read(file)) == summary(read(file.parent)) == EXPECTED


def test_excel_with_a_title_and_a_merged_cell(table):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet()
    for row in [["Study 7"], *TABLE]:
        sheet.append([float(cell) if cell[:1].isdigit() else cell or None for cell in row])
    sheet.merge_cells("B3:B4")
    book.save(file := table("", "labels.xlsx"))
    assert summary(read(file)) == EXPECTED


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("x,y,width,height", "4,6,10,20"),
        ("x_center,y_center,w,h", "9,16,10,20"),
        ("x1,y1,x2,y2,x3,y3,x4,y4", "14,6,14,26,4,26,4,6"),
        ("x0,y0,x1,y1", "4,6,14,26"),
        ("width,height,xmin,ymin,xmax,ymax", "96,80,8,12,28,52"),
    ],
)
def test_each_way_to_write_a_box(table, header, cells):
    (record,) = read(table(f"image,label,{header}\na.png,x,{cells}\n")).records
    assert record.boxes == ((4, 6, 14, 26),)


def test_unusual_columns_are_named_in_the_config(table):
    file = table("photo,verdict\na.png,ill\n")
    with pytest.raises(InputError, match=r"(?s)photo, verdict.*data\.columns"):
        read(file)
    assert read(file, columns={"image": "photo", "label": "verdict"}).classes == ("ill",)


def test_labels_differing_in_case_are_one_class(table):
    data = read(table("image,label\na.png,Ulcer\nb c.png,ulcer\nd.png,ulcer \n"))
    assert data.classes == ("ulcer",)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a.png,x,,30,2,20,8", r"row 2: box \(30, 2, 20, 8\) has xmax < xmin"),
        ("a.png,x,,1,2,3,", "row 2: ymax is empty"),
        ("a.png,x,,1,2,3,many", "row 2: ymax is 'many'"),
        ("a.png,x,holdout", "row 2: the split is 'holdout'"),
        (",x", "row 2: the column image is empty"),
        ("a.png,", "row 2: a.png has no label"),
        ("a.png,x,,1,2,3,4,5", "row 2: 8 fields"),
        ("a.png,x,train\na.png,x,test", "row 3: a.png is in the splits"),
        ("a.png,x,train\nd.png,x", "row 3: d.png is in no split"),
        ('a.png,"x\nd.png,y,\nb c.png,y,', "quote is not closed"),
        ("", "no rows"),
    ],
)
def test_a_wrong_row_is_named(table, rows, message):
    with pytest.raises(InputError, match=rf"labels\.csv.*{message}"):
        read(table(f"image,label,split,xmin,ymin,xmax,ymax\n{rows}\n"))


def test_a_bare_name_with_two_matches_is_an_error(table, tmp_path):
    image(tmp_path / "other" / "a.png")
    with pytest.raises(InputError, match=r"matches 2 files: img/a\.png, other/a\.png"):
        read(table("image,label\na.png,x\n"))


def test_all_unreadable_images_are_listed_and_skipped_only_on_request(table, tmp_path):
    (tmp_path / "img" / "d.png").write_bytes(b"not an image")
    file = table("image,label\nimg/a.png,x\nimg/d.png,x\nother/a.png,x\n")
    with pytest.raises(InputError, match=r"(?s)skip_unreadable.*img/d\.png.*other/a\.png.*row 4"):
        read(file).refuse()
    data = read(file, skip_unreadable=True)
    assert (len(data.records), notices(data)["unreadable"].severity) == (1, "warning")


def test_boxes_are_clipped_or_dropped_and_counted(table):
    header = "image,label,xmin,ymin,xmax,ymax\n"
    data = read(table(header + "a.png,x,40,-2,60,9\nd.png,x,5,5,5,9\n"))
    assert [record.boxes for record in data.records] == [((40, 0, 48, 9),), ()]
    assert {k: f.images for k, f in notices(data).items() if "boxes" in k} == {
        "boxes_clipped": ("img/a.png",),
        "boxes_dropped": ("img/d.png",),
    }
    faults = {"bad_boxes": "a.png,x,90,2,99,9\n" * 3, "fractional_boxes": "a.png,x,.1,.1,.5,.9\n"}
    for kind, rows in faults.items():
        assert notices(read(table(header + rows)))[kind].severity == "error"


def test_splits_from_lists_and_groups_from_a_pattern(table):
    table("a.png\nimg/b c.png\n", "train.txt")
    file = table("image,label\na.png,x\nb c.png,y\nd.png,y\n")
    table("d\n", "test.txt")
    data = read(file.parent, group_pattern=r"^(\w)")
    assert [(data.split[r.name], r.group) for r in data.records] == [
        ("train", "a"),
        ("train", "b"),
        ("test", "d"),
    ]
    table("a.png\n", "test.txt")
    with pytest.raises(InputError, match="also listed"):
        read(file.parent)
