import io

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw

from attnjax.data.audit import alignment, duplicates


def clouds(seed):
    """Texture at every scale, as tissue has."""
    random = np.random.default_rng(seed)
    layers = (random.normal(0, 40 / side**0.7, (side, side)) for side in (4, 8, 16, 32, 64))
    return 128 + sum(cv2.resize(each, (192, 192), interpolation=cv2.INTER_CUBIC) for each in layers)


def picture(values):
    return Image.fromarray(values.clip(0, 255).astype(np.uint8)).convert("RGB")


def mammogram(seed):
    """Synthetic: all share their outline, their background and their lettering."""
    y, x = np.indices((192, 192)) / 192
    outline = np.hypot(x / (0.65 + seed % 7 / 100), (y - 0.5) / 0.46)
    scan = picture(clouds(seed) * np.clip(8 * (1 - outline), 0, 1))
    ImageDraw.Draw(scan).text((140, 10), "L MLO\n28 kV\n63 mAs", "white")
    return scan


def film(seed):
    """Synthetic: a faint breast of its own shape, and the large label that all films share."""
    random = np.random.default_rng(seed)
    y, x = np.indices((192, 192)) / 192
    outline = np.hypot(x / random.uniform(0.3, 0.5), (y - 0.5) / random.uniform(0.4, 0.55))
    scan = picture((100 + clouds(seed) / 3) * np.sqrt(np.clip(3 * (1 - outline), 0, 1)))
    left, top = random.integers((110, 10), (120, 20)).tolist()
    pen = ImageDraw.Draw(scan)
    pen.rectangle((left, top, left + 64, top + 54), "silver")
    pen.text((left + 4, top + 2), "R ML\nAXIL", "black", font_size=21)
    return scan


def saved_again(image):
    image.save(buffer := io.BytesIO(), "JPEG", quality=60)
    return Image.open(buffer)


def likeness(images):
    sketches = np.stack([each.convert("L").resize((64, 64), Image.BILINEAR) for each in images])
    thumbnails = np.stack([each.resize((32, 32), Image.BILINEAR) for each in images])
    return duplicates.find_duplicates(sketches, thumbnails, list(map(str, range(len(images)))))


@pytest.mark.parametrize(
    ("change", "is_same_view"),
    [
        (lambda image: image.transpose(Image.FLIP_LEFT_RIGHT), True),
        (lambda image: image.transpose(Image.ROTATE_90), True),
        (lambda image: image.resize((120, 90)), True),
        (lambda image: image.point(lambda level: 0.8 * level), True),
        (lambda image: image.rotate(10, Image.BILINEAR), None),
        (lambda image: image.crop((0, 20, 160, 192)), False),
    ],
)
def test_copies_are_joined_to_their_originals_alone(change, is_same_view):
    originals = [picture(clouds(seed)) for seed in range(8)]
    same, near = likeness([*originals, *(saved_again(change(each)) for each in originals)])
    assert (near[:8].tolist(), len(set(near))) == (near[8:].tolist(), 8)
    assert is_same_view is None or len(set(same)) == (8 if is_same_view else 16)


def test_look_alikes_stay_apart_and_a_copy_among_them_is_found():
    scans = list(map(mammogram, range(60)))
    near = likeness([*scans, saved_again(scans[0].transpose(Image.FLIP_LEFT_RIGHT))]).near
    assert (len(set(near)), near[0]) == (60, near[-1])


def test_a_shared_label_joins_no_films_and_hides_no_copy():
    films = list(map(film, range(18)))
    near = likeness([*films, saved_again(films[0].transpose(Image.FLIP_LEFT_RIGHT))]).near
    assert (len(set(near)), near[0]) == (18, near[-1])


def test_films_that_share_all_their_edges_and_no_tissue_stay_apart():
    def faint(seed):
        scan = picture(100 + clouds(seed) / 8)
        pen = ImageDraw.Draw(scan)
        for corner in ((10, 10), (120, 10), (10, 125)):
            pen.text(corner, "R ML\nAXIL", "white", font_size=24)
        return scan

    near = likeness([faint(0), faint(1), faint(2), saved_again(faint(0))]).near
    assert (len(set(near)), near[0]) == (3, near[-1])


def test_the_same_view_with_another_spot_is_no_copy():
    plain, marked = picture(clouds(0)), picture(clouds(0))
    ImageDraw.Draw(marked).ellipse((80, 80, 110, 110), (220, 90, 90))
    same, near = likeness([plain, marked])
    assert (len(set(same)), len(set(near))) == (2, 1)


def test_many_copies_do_not_hide_another():
    first = picture(clouds(0))
    views = [
        each.resize((side, side)) for each in (first, first.rotate(12)) for side in range(150, 158)
    ]
    assert len(set(likeness(views).near)) == 1


def test_the_index_finds_copies_among_more_images_than_it_compares():
    originals = [picture(clouds(seed)) for seed in range(80)]  # Over 4,096 keypoints in all.
    near = likeness([*originals, *(each.transpose(Image.TRANSPOSE) for each in originals)]).near
    assert (near[:80].tolist(), len(set(near))) == (near[80:].tolist(), 80)


def test_blank_pictures_are_like_nothing():
    assert len(set(likeness([Image.new("RGB", (9, 9), (n, n, n)) for n in (0, 99)]).near)) == 2


def test_mirroring_a_descriptor_gives_that_of_the_mirror_image():
    sketch = np.asarray(picture(clouds(0)).convert("L").resize((64, 64)))
    ours, theirs = (alignment.keypoints(each) for each in (sketch, sketch[:, ::-1].copy()))
    cosines = (
        alignment.rooted(alignment.mirrored(ours.descriptors))
        @ alignment.rooted(theirs.descriptors).T
    )
    assert np.median(cosines.max(axis=1)) > 0.98
