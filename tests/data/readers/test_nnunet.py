import shlex

import numpy as np
import pytest
from PIL import Image

from attnjax import InputError
from attnjax.data.files import given
from attnjax.data.images import masks
from tests import samples

LABELS = {"background": 0, "cyst": 1, "tumour": 2, "ignore": 3}


def lay_out(root, cases, labels=LABELS):
    """Each value of a case fills ten times as many pixels of its mask."""
    samples.write(root / "dataset.json", {"labels": labels, "file_ending": ".png"})
    for case, values in cases.items():
        samples.image(root / f"images{case}_0000.png")
        mask = np.zeros((40, 48), np.uint8)
        for value in values:
            mask[5 * value : 6 * value, 10:20] = value
        (root / f"labels{case}").parent.mkdir(exist_ok=True)
        Image.fromarray(mask).save(root / f"labels{case}.png")


def lesions(data):
    return [(r.label, sum(masks.decode_mask(m).sum() for m in r.masks)) for r in data.records]


@pytest.mark.parametrize("labels", [LABELS, {str(value): name for name, value in LABELS.items()}])
def test_the_masks_give_the_classes_and_the_folders_the_split(tmp_path, labels):
    root = tmp_path / "Dataset001_Kidney"
    lay_out(root, {"Tr/a": [1], "Tr/b": [2, 3], "Tr/c": [], "Tr/d": [3], "Ts/e": [2]}, labels)
    samples.images(root, "imagesTs/f_0000.png")
    data = samples.read(tmp_path)
    assert lesions(data) == [("cyst", 10), ("tumour", 20), ("background", 0), ("tumour", 20)]
    assert list(data.split.values()) == ["train", "train", "train", "test"]
    assert data.account.used == 9
    assert all(name in samples.warned(data) for name in ("d_0000.png", "f_0000.png"))
    assert len(given.gather([str(root)]).files) == 6


def test_the_channels_of_a_case_share_its_mask_and_stay_together(tmp_path):
    lay_out(tmp_path, {"Tr/a": [1], "Tr/b": [2]})
    samples.images(tmp_path, "imagesTr/a_0001.png", "imagesTr/b_0001.png")
    data = samples.read(tmp_path)
    assert lesions(data) == [("cyst", 10)] * 2 + [("tumour", 20)] * 2
    assert [record.group for record in data.records] == list("aabb")


@pytest.mark.parametrize("column", ["mask", "note"])
def test_what_is_ignored_is_no_lesion_beside_a_table(tmp_path, column):
    lay_out(tmp_path, {"Tr/a": [1, 3], "Tr/b": [3]})
    cells = ("labelsTr/a.png", "labelsTr/b.png") if column == "mask" else ("", "")
    table = f"image,label,{column}\na_0000.png,x,{cells[0]}\nb_0000.png,y,{cells[1]}"
    samples.write(tmp_path / "manifest.csv", table)
    data = samples.read(tmp_path)
    assert (lesions(data), samples.warned(data)) == ([("x", 10), ("y", 0)], "")


@pytest.mark.parametrize("has_table", [False, True])
@pytest.mark.parametrize("kidney", [1, [1, 2]])
def test_an_organ_and_its_tumour_are_refused_with_a_flag_that_works(tmp_path, kidney, has_table):
    lay_out(tmp_path, {"Tr/a": [1, 2], "Tr/b": [1]}, {"kidney": kidney, "tumour": 2})
    if has_table:
        samples.write(tmp_path / "manifest.csv", "image,label\na_0000,x\nb_0000,y")
    with pytest.raises(InputError, match="If kidney is no lesion") as error:
        samples.read(tmp_path)
    _, pairs = shlex.split(str(error.value).splitlines()[1])[-1].split("=", 1)
    data = samples.read(tmp_path, label_map=dict(pair.split("=") for pair in pairs.split(",")))
    classes = ("x", "y") if has_table else ("tumour", "background")
    assert (lesions(data), samples.warned(data)) == (list(zip(classes, (20, 0), strict=True)), "")
