"""Which pixels of a mask are the lesion, alone and among the masks of a data set."""

import numpy as np
import pytest
from PIL import Image

from attnjax.data.images import masks
from tests.samples import image, noise, notices, read, warned

ROWS, COLUMNS = np.mgrid[:40, :48]
DISC = np.hypot(ROWS - 20, COLUMNS - 24) <= 7
AT_THE_EDGE = np.hypot(ROWS - 20, COLUMNS) <= 9
FILLING = np.hypot(ROWS - 20, COLUMNS - 24) <= 29
NOTHING = DISC & False


def lesions(folder, *drawn):
    for number, pixels in enumerate(drawn):
        Image.fromarray(pixels).save(image(folder / f"x/{number}.png").with_stem(f"{number}_mask"))
    data = read(folder)
    return data, [masks.decode_mask(r.masks[0]) if r.masks else NOTHING for r in data.records]


@pytest.mark.parametrize("side", [1, 3])
@pytest.mark.parametrize(
    ("name", "kind"),
    [("a.png", np.uint8), ("a.png", np.uint16), ("a.tif", np.int32), ("a.webp", np.uint8)],
)
def test_every_numbered_instance_is_lesion(tmp_path, name, kind, side):
    values = np.zeros((40, 48), kind)
    for number in range(80):
        top, left = 1 + number // 10 * 4, 1 + number % 10 * 4
        values[top : top + side, left : left + side] = number + 1
    Image.fromarray(values).save(tmp_path / name, lossless=True)
    assert (masks.decode_mask(tmp_path / name) == (values > 0)).all()


@pytest.mark.parametrize(
    ("name", "lesion", "background"),
    [
        ("a.png", 0, 255),
        ("a.jpg", 0, 255),
        ("a.png", 0, 1),
        ("a.png", 128, 255),
        ("a.png", 2, 1),
        ("a.png", (0, 0, 0), (255, 255, 255)),
        ("a.png", (255, 0, 0), (255, 255, 255)),
    ],
)
def test_the_background_need_not_be_black(tmp_path, name, lesion, background):
    values = np.array([background, lesion], np.uint8)[DISC.astype(int)]
    Image.fromarray(values).save(tmp_path / name)
    assert (masks.decode_mask(tmp_path / name) == DISC).all()


def test_probabilities_are_cut_at_half(tmp_path):
    Image.fromarray(np.where(DISC, 0.9, 0.02).astype(np.float32)).save(tmp_path / "a.tif")
    assert (masks.decode_mask(tmp_path / "a.tif") == DISC).all()


@pytest.mark.parametrize("is_inverted", [False, True])
def test_a_set_shows_which_way_its_doubtful_masks_are_drawn(tmp_path, is_inverted):
    truth = [DISC, DISC, AT_THE_EDGE, FILLING, NOTHING]
    data, found = lesions(tmp_path, *(mask ^ is_inverted for mask in truth))
    np.testing.assert_array_equal(found, truth)
    assert (warned(data), "inverted_masks" in notices(data)) == ("", is_inverted)


def test_lesions_that_all_fill_the_frame_are_not_inverted(tmp_path):
    data, found = lesions(tmp_path, *(truth := [FILLING, FILLING, ~NOTHING]))
    np.testing.assert_array_equal(found, truth)
    assert warned(data) == ""


def test_a_mask_that_is_drawn_unlike_the_others_is_not_guessed_at(tmp_path):
    data, _ = lesions(tmp_path, DISC, DISC, ~DISC)
    assert notices(data)["unread_masks"].images == ("x/2_mask.png",)


def test_a_picture_is_refused_as_a_mask(tmp_path):
    data, _ = lesions(tmp_path, DISC, noise(0))
    assert "many shades" in notices(data)["unreadable"].details[0]
