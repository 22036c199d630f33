"""A random data set reads back the same from every format, and its files add up."""

import csv
import io
import json
from typing import NamedTuple

import numpy as np
import openpyxl
import pytest

from tests.samples import image, read, warned, write

CLASSES = ("lésion", "ulcer, deep")


class Case(NamedTuple):
    name: str
    size: tuple[int, int]
    label: str
    boxes: list[tuple[int, int, int, int]]

    def beside(self, suffix):
        return self.name.replace(".png", suffix)

    def fractions(self):
        """x, y, width and height."""
        for x, y, right, bottom in self.boxes:
            yield (np.array([x, y, right - x, bottom - y]) / (self.size * 2)).tolist()


def draw(random):
    """Three visits whose images share their names. Each class occurs."""
    cases = []
    for index in range(6):
        size = tuple(random.integers(20, 40, 2).tolist())
        corners = random.integers(0, 10, (index % 3 and random.integers(1, 4), 2))
        boxes = np.hstack([corners, corners + random.integers(2, 10, corners.shape)]).tolist()
        name = f"visit {index // 2}/scan {index % 2}.png"
        cases.append(
            Case(name, size, ("normal", *CLASSES)[index % 3], sorted({*map(tuple, boxes)}))
        )
    return cases


def as_csv(rows):
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue()


def table_rows(cases):
    return [[c.name, c.label, *box] for c in cases for box in c.boxes or [[""] * 4]]


def manifest(cases):
    header = ["image", "label", "xmin", "ymin", "xmax", "ymax"]
    return {"labels.csv": as_csv([header, *table_rows(cases)])}


def one_hot(cases):
    names = ("normal", *CLASSES)
    rows = [
        [f"/home/old/{name}", *(int(label == each) for each in names), *box]
        for name, label, *box in table_rows(cases)
    ]
    return {"truth.csv": as_csv([["image", *names, "x1", "y1", "x2", "y2"], *rows])}


def excel(cases):
    book = openpyxl.Workbook()
    for row in [["file", "class", "left", "top", "right", "bottom"], *table_rows(cases)]:
        book.active.append(row)
    book.save(content := io.BytesIO())
    return {"labels.xlsx": content.getvalue()}


def coco(cases):
    annotations = [
        {"image_id": n, "category_id": CLASSES.index(c.label), "bbox": [x, y, x2 - x, y2 - y]}
        for n, c in enumerate(cases)
        for x, y, x2, y2 in c.boxes
    ]
    images = [{"id": n, "file_name": c.name} for n, c in enumerate(cases)]
    categories = [{"id": n, "name": name} for n, name in enumerate(CLASSES)]
    return {"coco.json": {"images": images, "categories": categories, "annotations": annotations}}


def voc(cases):
    box = "<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>"
    return {
        c.beside(".xml"): "<annotation>{}</annotation>".format(
            "".join(f"<object><name>{c.label}</name>{box.format(*b)}</object>" for b in c.boxes)
        )
        for c in cases
    }


def labelme(cases):
    return {
        c.beside(".json"): {
            "imagePath": "stale.png",
            "shapes": [{"label": c.label, "points": [b[:2], b[2:]]} for b in c.boxes],
        }
        for c in cases
    }


def yolo(cases):
    return {"classes.txt": "\n".join(CLASSES)} | {
        c.beside(".txt"): "".join(
            f"{CLASSES.index(c.label)} {x + w / 2} {y + h / 2} {w} {h}\n"
            for x, y, w, h in c.fractions()
        )
        for c in cases
    }


def cvat(cases):
    box = '<box label="{}" xtl="{}" ytl="{}" xbr="{}" ybr="{}"/>'
    images = (
        f'<image name="{c.name}">{"".join(box.format(c.label, *b) for b in c.boxes)}</image>'
        for c in cases
    )
    return {"annotations.xml": f"<annotations>{''.join(images)}</annotations>"}


def via(cases):
    def regions(case):
        for x, y, x2, y2 in case.boxes:
            outline = {"name": "polygon", "all_points_x": [x, x2, x], "all_points_y": [y, y, y2]}
            yield {"shape_attributes": outline, "region_attributes": {"kind": {case.label: True}}}

    entries = {f"{c.name}-1": {"filename": c.name, "regions": [*regions(c)]} for c in cases}
    return {"project.json": {"_via_img_metadata": entries}}


def studio_regions(case):
    size = {"original_width": case.size[0], "original_height": case.size[1]}
    for box in case.fractions():
        value = dict(zip(("x", "y", "width", "height"), (100 * v for v in box), strict=True))
        yield size, value | {"rectanglelabels": [case.label]}


def studio(cases):
    def task(case):
        result = [s | {"type": "rectanglelabels", "value": v} for s, v in studio_regions(case)]
        data = {"image": f"/data/local-files/?d={case.name.replace(' ', '%20')}"}
        return {"data": data, "annotations": [{"result": result}]}

    return {"project.json": list(map(task, cases))}


def studio_min(cases):
    tasks = [
        {"annotation_id": n, "image": c.name, "label": [s | v for s, v in studio_regions(c)]}
        for n, c in enumerate(cases, start=1)
    ]
    return {"project.json": tasks}


def studio_csv(cases):
    tasks = studio_min(cases)["project.json"]
    rows = [[task["image"], json.dumps(task["label"]) if task["label"] else ""] for task in tasks]
    return {"project.csv": as_csv([["image", "label"], *rows])}


FORMATS = [manifest, one_hot, excel, coco, voc, labelme, yolo, cvat, via]
FORMATS += [studio, studio_min, studio_csv]
QUIET = [".DS_Store", "README.txt", "visit 0/@eaDir/x.jpg", "visit 1/Thumbs.db", "paper.pdf"]
LOUD = ["exam.mp4", "visit 2/scan.nii", "old.xls", "my labels.json", "masks/lost.png", ".x.png"]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("write_as", FORMATS)
def test_a_data_set_reads_back_the_same_and_its_files_add_up(tmp_path, write_as, seed):
    random = np.random.default_rng([seed, FORMATS.index(write_as)])
    cases = draw(random)
    for case in cases:
        image(tmp_path / case.name, size=case.size)
    for name, content in (written := write_as(cases)).items():
        write(tmp_path / name, content)
    for name in (strays := [name for name in QUIET + LOUD if random.random() < 0.5]):
        write(tmp_path / name, "{}")

    data = read(tmp_path, unboxed_class="normal")
    found = [Case(r.name, (r.width, r.height), r.label, sorted(r.boxes)) for r in data.records]
    assert found == cases
    assert data.account.used == len(cases) + len(written)
    assert sorted(sum(data.account.passed_over.values(), ())) == sorted(strays)
    assert [name for name in strays if name in warned(data)] == [n for n in strays if n in LOUD]
