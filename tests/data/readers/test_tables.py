"""Tables as spreadsheets, contests and other machines leave them."""

import time

import numpy as np
import openpyxl
import pytest
from PIL import Image

from attnjax import InputError
from attnjax.data.files.text import TextReader
from tests.samples import image, images, labels, notices, read, store, warned, write

RIGHT = [["image", "label"], ["a.png", "ulcer"], ["b.png", "normal"]]
WRONG = [["image", "label"], ["a.png", "normal"], ["b.png", "ulcer"]]
LABELS = {"img/a.png": "ulcer", "img/b.png": "normal"}


@pytest.fixture
def folder(tmp_path):
    return images(tmp_path, "img/a.png", "img/b.png")


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return book


@pytest.mark.parametrize(
    "text",
    [
        "image,ulcer,normal\na,1.0,0.0\nb,0.0,1.0",
        "image;smoker;ulcer;normal;unknown;age\na;1;1;0;0;61\nb;1;0;1;0;47",
        "image,ulcer,normal\na,1.00E+00,0.00E+00\nb,0,1",
        "image,ulcer,normal\na,TRUE,FALSE\nb,FALSE,TRUE",
    ],
)
def test_one_hot_labels(folder, text):
    file = write(folder / "GroundTruth.csv", text)
    assert labels(read(file)) == labels(read(folder)) == LABELS


def test_columns_that_are_nearly_one_hot_are_named_with_their_flag(folder):
    write(folder / "truth.csv", "image,ulcer,polyp\na,1,0\nb,0,0")
    (folder / "img").rename(folder / "scans")
    with pytest.raises(InputError, match=r"one-hot.*--config.data.columns.label=ulcer\+polyp$"):
        read(folder)
    data = read(folder, columns={"label": "ulcer+polyp"}, unboxed_class="normal")
    assert list(labels(data).values()) == ["ulcer", "normal"]


def test_a_one_hot_cell_that_is_neither_0_nor_1_is_named(folder):
    write(folder / "truth.csv", "image,ulcer,polyp\na,1,0\nb,0,1\nc,1,0.5")
    with pytest.raises(InputError, match=r"truth\.csv, row 4: polyp is '0\.5'"):
        read(folder)


def test_one_hot_notes_do_not_replace_class_folders(tmp_path):
    images(tmp_path, "ulcer/a.png", "normal/b.png")
    write(tmp_path / "notes.csv", "image,male,female\na,1,0\nb,0,1")
    with pytest.raises(InputError, match=r"columns\.label=folders"):
        read(tmp_path)
    assert read(tmp_path, columns={"label": "folders"}).classes == ("normal", "ulcer")


def test_ids_that_became_numbers(tmp_path):
    images(tmp_path, "img/00003.png", "img/00040.png")
    file = write(tmp_path / "labels.csv", "image_id,label\n3,x\n40.0,y")
    assert labels(read(file)) == {"img/00003.png": "x", "img/00040.png": "y"}
    image(tmp_path / "img/003.png")
    with pytest.raises(InputError, match="row 2: 3 matches 2 files"):
        read(file)
    with pytest.raises(InputError, match=r"row 2: .* 1\.23E\+15, and lost digits"):
        read(write(file, "image_id,label\n1.23E+15,x"))


def test_paths_from_another_machine_go_by_their_longest_ending_and_never_merge(tmp_path):
    images(tmp_path, "here/p1/a.png", "here/p2/a.png", "here/p2/c.png", "b.png")

    def table(*paths):
        rows = "".join(f"C:\\scans\\{path},{n}\n" for n, path in enumerate(paths))
        return read(write(tmp_path / "labels.csv", f"image,label\n{rows}"))

    assert labels(table("p2\\a.png", "p1\\a.png")) == {"here/p2/a.png": "0", "here/p1/a.png": "1"}
    assert "p3/c.png: no such file" in warned(table("p1\\a.png", "p3\\c.png"))
    with pytest.raises(InputError, match=r"row 2: .*x\\b\.png and row 3: .*y\\b\.png name differ"):
        table("x\\b.png", "y\\b.png")


def test_a_quote_may_span_lines_and_name_a_file(folder):
    text = (
        'image,label,note\na.png,ulcer,"first line\nsee b.png, same lesion"\nb.png,normal,5" wide'
    )
    assert labels(read(write(folder / "t.csv", text))) == LABELS


@pytest.mark.parametrize("rest", ["", "\nb,normal,ok\n", '\nb,normal,"small\n'])
def test_a_quote_that_never_closes_is_refused(folder, rest):
    write(folder / "t.csv", f'image_id,label,note\na,ulcer,"big{rest}')
    with pytest.raises(InputError, match=r"t\.csv, row 2: a quote is not closed"):
        read(folder)


def test_a_number_that_may_hold_thousands_needs_others_to_show_the_decimal_mark(folder):
    header = "image;label;xmin;ymin;xmax;ymax\n"
    with pytest.raises(InputError, match=r"xmin is 1\.100, which may or may not be thousands"):
        read(write(folder / "t.csv", f"{header}a;x;1.100;2;9;9"))
    data = read(write(folder / "t.csv", f"{header}a;x;1.100;2.5;9;9"))
    assert data.records[0].boxes == ((1.1, 2.5, 9, 9),)


def test_an_assumed_encoding_is_named_and_can_be_overruled(folder):
    write(folder / "t.csv", "image,label\ra.png,lésion\rb.png,normal".encode("mac_roman"))
    assert "Windows-1252" in notices(read(folder))["encoding"].message
    data = read(folder, encoding="mac_roman")
    assert (data.classes, warned(data)) == (("lésion", "normal"), "")
    with pytest.raises(InputError, match="no known encoding"):
        read(folder, encoding="roman-2")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_unicode_is_never_taken_for_anything_else(tmp_path, encoding):
    words, random = (
        ["lésion", "µm", "°C", "±3", "ÉÈ", "良性", "€", "***", "1"],
        np.random.default_rng(0),
    )
    for _ in range(100):
        text = "a," + ",".join(random.choice(words, random.integers(1, 6)))
        assert TextReader("").read(write(tmp_path / "t", text.encode(encoding))) == text


def test_a_contests_answer_form_is_no_table_of_labels(folder):
    write(folder / "train.csv", "image_name,diagnosis,target\na,ulcer,1\nb,normal,0")
    write(folder / "sample_submission.csv", "image_name,target\nc,0")
    data = read(folder)
    assert (labels(data), "sample_submission.csv" in warned(data)) == (LABELS, True)
    assert notices(data)["label_source"].details == ("--config.data.columns.label=target",)
    (folder / "sample_submission.csv").rename(folder / "guesses.csv")
    with pytest.raises(InputError, match=r"several tables of labels: guesses\.csv, train\.csv"):
        read(folder)


def test_hidden_sheets_are_not_read_and_several_need_a_name(folder):
    book = workbook(old=WRONG, new=RIGHT)
    book.save(file := folder / "labels.xlsx")
    with pytest.raises(InputError, match=r"several sheets: old, new.*columns\.sheet=old"):
        read(folder)
    assert labels(read(folder, columns={"sheet": "new"})) == LABELS
    book["old"].sheet_state, book.active = "hidden", 1
    book.save(file)
    assert labels(read(folder)) == LABELS


def test_sheets_that_are_named_after_splits(folder):
    workbook(Train=RIGHT[:2], Test=RIGHT[::2]).save(folder / "labels.xlsx")
    assert read(folder).split == {"img/a.png": "train", "img/b.png": "test"}


@pytest.mark.parametrize(("cell", "cause"), [("=LEFT(A2)", "no stored value"), ("#REF!", "failed")])
def test_a_formula_without_a_result_is_named(folder, cell, cause):
    workbook(only=[["image", "label", "patient"], ["a", "x", cell]]).save(folder / "labels.xlsx")
    with pytest.raises(InputError, match=f"row 2: patient is .*{cause}"):
        read(folder)


def test_a_coloured_cell_in_the_last_row_costs_little(folder):
    book = workbook(only=RIGHT)
    book["only"]["J1048576"].fill = openpyxl.styles.PatternFill("solid", "FFFF00")
    book.save(folder / "labels.xlsx")
    start = time.process_time()
    assert labels(read(folder)) == LABELS
    assert time.process_time() - start < 10


@pytest.mark.parametrize("scans", ["scans", "Lesions_USG-images_and_masks", "Images & Masks"])
def test_scans_and_masks_beside_a_clinical_workbook(tmp_path, scans):
    images(tmp_path / scans, "case001.png", "case002.png")
    mask = np.zeros((40, 48, 4), np.uint8)
    mask[:20, :24] = 255
    for name in ("case001_tumor.png", "case001_other1.png"):
        Image.fromarray(mask).save(tmp_path / scans / name)
    rows = [
        ["CaseID", "Image_filename", "Mask_tumor_filename", "Diagnosis", "Classification"],
        [1, "case001.png", "case001_tumor.png", "Fibroadenoma", "benign"],
        [2, "case002.png", None, "not applicable", "normal"],
    ]
    workbook(clinical=rows).save(tmp_path / "clinical.xlsx")
    with pytest.raises(InputError, match=r"label=Diagnosis\n.*label=Classification"):
        read(tmp_path)
    data = read(tmp_path, columns={"label": "Classification", "mask": "Mask_tumor_filename"})
    assert [(r.label, (store().mask(r) > 0).mean()) for r in data.records] == [
        ("benign", 0.25),
        ("normal", 0),
    ]
    assert data.account.counts() == {"masks that are not needed": 1}
