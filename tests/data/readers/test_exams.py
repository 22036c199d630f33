"""Volumes, clips and views as exams. All pictures and scans are synthetic."""

import shutil

import numpy as np
import pytest
from PIL import Image

from attnjax import InputError, runs
from attnjax.data import dataset
from attnjax.data.files import given
from attnjax.data.files.accounting import Reason
from attnjax.data.images import marks, pixel_size
from attnjax.data.readers import listings
from attnjax.data.records import exams
from attnjax.data.splitting import groups, learned
from attnjax.data.store import ImageStore, is_intact
from tests import samples
from tests.volume_samples import nifti, scan, series

MARKED = scan() == 1000


def table(root, *lines):
    samples.write(root / "manifest.csv", "\n".join(lines))


def noise(file, seed):
    file.parent.mkdir(parents=True, exist_ok=True)
    pixels = np.random.default_rng(seed).integers(0, 256, (16, 16), np.uint8) * bool(seed)
    Image.fromarray(pixels).resize((64, 64), Image.Resampling.BICUBIC).save(file)


def summary(data):
    return {images[0].exam: (images[0].label, len(images)) for images in exams(data.records)}


def marked(data):
    """The marked slices, each with whether its marks lie just on the scan's bright marker."""
    store = samples.store()
    found = {}
    for record in (record for record in data.records if record.is_localized):
        lesion = (marks.boxed if record.boxes else marks.outlined)(
            record, (record.width, record.height)
        )
        grey = np.asarray(store.full_picture(record))[..., 0]
        found[record.name] = np.array_equal(lesion, grey == 255)
    return found


def test_rows_that_share_an_exam_are_in_natural_order_and_must_agree(tmp_path):
    for number in (1, 2, 10):
        noise(tmp_path / f"s{number}.png", number)
    table(tmp_path, "image,label,exam,patient", "s10.png,a,e,p", "s2.png,a,e,", "s1.png,b,,")
    found = [(r.name, r.exam, r.place, r.group) for r in samples.read(tmp_path).records]
    assert found == [("s2.png", "e", 0, "p"), ("s10.png", "e", 1, "p"), ("s1.png", "", 0, None)]
    table(tmp_path, "image,label,exam", "s10.png,a,e", "s2.png,b,e")
    with pytest.raises(InputError, match=r"exam e has the labels a, b.*columns\.exam="):
        samples.read(tmp_path)
    assert not any(r.exam for r in samples.read(tmp_path, columns={"exam": ""}).records)


@pytest.mark.parametrize("header", ["right,left", "image,image2"])
def test_a_row_with_several_files_is_one_exam(tmp_path, header):
    for seed, name in enumerate(("0r", "0l", "1l", "2r"), start=1):
        noise(tmp_path / f"{name}.png", seed)
    rows = "0r.png,0l.png,a", ",1l.png,b", "2r.png,gone.png,b"
    table(tmp_path, f"{header},label", *rows)
    data = samples.read(tmp_path, skip_unreadable=True)
    assert [[r.name for r in each] for each in exams(data.records)] == [
        ["0r.png", "0l.png"],
        ["1l.png"],
    ]


def test_volumes_series_and_clips_in_class_folders(tmp_path):
    root = tmp_path / "data"
    nifti(root / "benign/a.nii.gz", scan(1), "RAS", spacing=(1.5, 0.75, 3))
    for seed, name in enumerate(("benign/ann", "malignant/bob", "malignant/cy"), start=2):
        series(root / name, scan(seed))
    series(root / "benign/ann", scan(5)[:1], prefix="L", SeriesDescription="Scout")
    frames = [Image.fromarray(plane.astype(np.uint8)) for plane in scan(6)[:3]]
    frames[0].save(root / "malignant/loop.gif", save_all=True, append_images=frames[1:])
    data = samples.read(root)
    data.refuse()
    assert summary(data) == {
        "benign/a.nii.gz": ("benign", 5),
        "benign/ann": ("benign", 5),
        "malignant/bob": ("malignant", 5),
        "malignant/cy": ("malignant", 5),
        "malignant/loop.gif": ("malignant", 3),
    }
    assert data.account.passed_over == {Reason.LOCALIZER: ("benign/ann/L1.dcm",)}
    assert data.records[3].name == "benign/a.nii.gz#3"
    assert pixel_size.of_record(data.records[3])[:2] == ((40, 24), (0.75, 0.75))

    runs.write_records(tmp_path, data)
    assert runs.read_records(tmp_path).records == data.records
    uncached = ImageStore(32, samples.data_settings(disk_cache_mb=0).caching)
    for record, thumbnail in reversed(list(zip(data.records, data.thumbnails, strict=True))):
        assert np.array_equal(uncached.image(record), thumbnail)
    series(root / "malignant/cy", scan(9))
    assert {r.exam for r in data.records if not is_intact(r)} == {"malignant/cy"}

    found = given.gather([str(root)])
    assert [found.exams[file] for file in found.files] == list(summary(data))
    assert found.clips == [root / "malignant/loop.gif"]
    assert set(found.volumes) == set(found.files) - set(found.clips)
    assert groups.of_given_files(found)[root / "malignant/bob/IM1.dcm"] == "bob"
    assert not given.gather([str(root / "malignant/bob/IM1.dcm")]).exams


def test_the_window_is_part_of_what_is_cached(tmp_path):
    nifti(tmp_path / "a/x.nii", scan())
    nifti(tmp_path / "b/y.nii", scan(1))
    record = samples.read(tmp_path).records[0]
    store = ImageStore(32, samples.data_settings().caching, window=(2000, 100))
    assert not store.image(record).any()
    with pytest.raises(InputError, match="positive width"):
        samples.data_settings(window=(40, 0))


def test_slices_with_labels_of_their_own_stay_single_images(tmp_path):
    files = series(tmp_path / "benign", scan())
    (tmp_path / "malignant").mkdir()
    for file in files[3:]:
        shutil.move(file, tmp_path / "malignant")
    assert [r.exam for r in samples.read(tmp_path).records] == [""] * 5


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("x.nii.gz", "b/x_mask.nii.gz"),
        ("x.nii.gz", "b/x_tumor.nii"),
        ("x.nii.gz", "masks/x.nii.gz"),
        ("c1/imaging.nii.gz", "b/c1/segmentation.nii.gz"),
        ("x", "b/x_seg.nii.gz"),
        ("x", "b/x/label.nii.gz"),
    ],
)
def test_a_mask_beside_a_volume_lands_on_its_slice(tmp_path, image, mask):
    nifti(tmp_path / "a/y.nii.gz", scan(1))
    (nifti if "." in image else series)(tmp_path / "b" / image, scan())
    nifti(tmp_path / mask, MARKED.astype(np.uint8), "SAR")
    data = samples.read(tmp_path)
    assert len(data.records) == 10
    assert marked(data) == {f"b/{image}#3" if "." in image else "b/x/IM4.dcm": True}
    assert len(given.gather([str(tmp_path)]).files) == 2


def test_nnunet_volumes_keep_only_the_lesion(tmp_path):
    labels = {"background": 0, "liver": 1, "tumour": 2}
    samples.write(tmp_path / "dataset.json", {"labels": labels})
    for seed in (0, 1):
        nifti(tmp_path / f"imagesTr/c{seed}_0000.nii.gz", scan(seed))
        nifti(tmp_path / f"labelsTr/c{seed}.nii.gz", np.uint8(1 + seed * MARKED))
    data = samples.read(tmp_path, label_map={"liver": "background", "tumour": "tumour"})
    assert list(summary(data).values()) == [("background", 5), ("tumour", 5)]
    assert marked(data) == {"imagesTr/c1_0000.nii.gz#3": True}


@pytest.mark.parametrize("cosines", [(1, 0, 0, 0, 1, 0), (-1, 0, 0, 0, 1, 0), (0, 1, 0, -1, 0, 0)])
def test_boxes_land_on_their_slices(tmp_path, cosines):
    series(tmp_path / "scans/one", scan(), ImageOrientationPatient=list(cosines))
    series(tmp_path / "scans/two", scan(1))
    nifti(tmp_path / "three.nii", scan(2))
    rows = "scans/one/IM4.dcm,b,13,17,16,20", "two,a,,,,", "three.nii#3,b,13,17,16,20"
    table(tmp_path, "image,label,xmin,ymin,xmax,ymax", *rows)
    data = samples.read(tmp_path)
    assert summary(data) == {"scans/one": ("b", 5), "scans/two": ("a", 5), "three.nii": ("b", 5)}
    assert marked(data) == {"scans/one/IM4.dcm": True, "three.nii#3": True}
    found = listings.gather([str(tmp_path)], samples.data_settings().source, wants_cells=True)
    assert [found.exams[file] for file in found.files] == list(summary(data))


def test_a_copied_exam_is_found_and_blank_slices_join_nothing(tmp_path):
    stated = {"a": (1, "x", "train"), "b": (2, "y", "train"), "copy": (1, "x", "test")}
    stated |= {"c": (3, "y", "test"), "d": (4, "x", "train"), "relabelled": (4, "y", "train")}
    rows = []
    for exam, (seed, label, split) in stated.items():
        for place in range(9):
            name = f"{exam}/{place}.{'jpg' if exam == 'copy' else 'png'}"
            noise(tmp_path / name, 0 if place < 3 else 10 * seed + place)
            rows.append(f"{name},{label},{split},{exam}")
    table(tmp_path, "image,label,split,exam", *rows)
    store = samples.store()
    data = dataset.training_dataset(samples.data_settings(path=str(tmp_path)), store)
    assert {r.exam for r in data.part("unused")} == {"copy", "d", "relabelled"}
    assert len(data.part("unused")) == 27
    assert len({r.cluster for r in data.records}) == 4
    known = learned.Learned.from_store(data.part("train"), store)
    others = [r for r in data.records if r.exam in ("copy", "c")]
    vetted = learned.without_learned(samples.read(tmp_path), others, known, store, False)
    assert {r.exam for r in vetted.part("unused")} == {"copy"}


def test_marks_are_kept_by_exam_and_the_number_of_slices_is_a_cue(tmp_path):
    rows = []
    for exam in range(20):
        for place in range(2 + exam % 2):
            noise(tmp_path / f"{exam}_{place}.png", 1 + 3 * exam + place)
            rows.append(f"{exam}_{place}.png,{'ab'[exam % 2]},e{exam},train,1,1,9,9")
    table(tmp_path, "image,label,exam,split,xmin,ymin,xmax,ymax", *rows)
    store = samples.store()
    settings = samples.data_settings(path=str(tmp_path), box_fraction=0.5)
    data = dataset.training_dataset(settings, store)
    kept = [{r.is_localized for r in images} for images in exams(data.part("train"))]
    assert kept.count({True}) == (len(kept) + 1) // 2 == len(kept) - kept.count({False})
    assert "shortcut_slices" in {notice.kind for notice in data.shortcuts(store.disk)}


def test_a_table_that_lists_only_some_slices_gives_single_images(tmp_path):
    files = series(tmp_path / "elsewhere", scan())
    table(tmp_path / "data", "image,label", *(f"{file},a" for file in files[:2]))
    assert [r.exam for r in samples.read(tmp_path / "data").records] == ["", ""]
