import numpy as np
import pytest

from attnjax import InputError, ops
from attnjax.data.columns.labels import guess_notices, negative_classes
from tests.samples import data_settings, image, read

GRADES = {
    "label_map": {"0": "normal", "1": "normal", "2": "refer", "3": "refer", "4": "refer"},
    "severity": ("0", "1", "2", "3", "4"),
}


@pytest.fixture
def marked(tmp_path):
    """The record of one image, from rows of annotator, label and box."""
    image(tmp_path / "a.png")

    def record(rows, **settings):
        lines = ["image,annotator,label,xmin,ymin,xmax,ymax", *(f"a.png,{row}" for row in rows)]
        (tmp_path / "manifest.csv").write_text("\n".join(lines))
        return read(tmp_path, **settings).records[0]

    return record


@pytest.mark.parametrize(
    ("rows", "label"),
    [
        (["A,1", "A,3"], "refer"),
        (["A,0", "B,1", "C,4,1,1,9,9"], "normal"),
        (["A,0", "B,0", "C,2", "D,3", "E,4"], "refer"),  # Folded first: grade 0 has most votes.
        (["A,2", "A,3", "A,4", "B,0", "C,1"], "normal"),  # One vote each, however many rows.
        (["A,0", "B,2"], "refer"),
    ],
)
def test_the_vote(marked, rows, label):
    assert marked(rows, **GRADES).label == label


@pytest.mark.parametrize("seed", range(10))
def test_boxes_merge_by_majority_or_else_by_union(marked, seed):
    random = np.random.default_rng(seed)
    corners = random.integers(0, 22, (random.integers(2, 6), 2, 2))
    boxes = np.concatenate([corners, corners + random.integers(3, 18, corners.shape)], axis=-1)
    rows = [f"{who},x,{','.join(map(str, box))}" for who, own in enumerate(boxes) for box in own]
    votes = sum(np.asarray(ops.box_mask(own, (40, 48))) for own in boxes)
    majority = 2 * votes > len(boxes) + 1  # One more annotator saw the image and drew nothing.
    merged = ops.box_mask(np.array(marked([*rows, "last,x"]).boxes), (40, 48))
    np.testing.assert_array_equal(merged, majority if majority.any() else votes > 0)


def test_negative_classes():
    classes = ("Healthy", "non-bleeding", "nonspecific", "ulcer")
    assert negative_classes(classes, data_settings(negative_classes=["ULCER"]).source) == ("ulcer",)
    with pytest.raises(InputError, match="Did you mean ulcer"):
        negative_classes(classes, data_settings(negative_classes=["ulcers"]).source)


@pytest.mark.parametrize(
    ("classes", "negative", "doubtful"),
    [
        (("Healthy", "nonspecific", "ulcer"), ("Healthy",), None),
        (("bleeding", "non-bleeding"), ("non-bleeding",), None),
        (("melanoma", "non-melanoma skin cancer", "normal"), ("normal",), "non-melanoma"),
        (("melanoma", "non-melanoma skin cancer"), (), "non-melanoma"),
        (("hodgkin", "non-hodgkin"), (), "non-hodgkin"),
        (("small cell", "non-small cell"), (), "non-small"),
    ],
)
def test_a_guess_at_the_negative_class_is_said_and_a_doubtful_one_is_not_made(
    classes, negative, doubtful
):
    source = data_settings().source
    assert negative_classes(classes, source) == negative
    said = {notice.kind: notice.message for notice in guess_notices(classes, source)}
    assert ("negative_guess" in said, "negative_doubt" in said) == (bool(negative), bool(doubtful))
    assert not doubtful or doubtful in said["negative_doubt"]
