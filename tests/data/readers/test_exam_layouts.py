"""The layouts of public sets of exams, in small synthetic copies."""

import nibabel
import numpy as np
import pytest

from attnjax import InputError
from attnjax.data import volumes
from attnjax.data.files import given
from attnjax.data.files.accounting import Reason
from attnjax.data.records import exams
from tests import samples
from tests.data.readers.test_exams import MARKED, marked, noise, summary
from tests.volume_samples import nifti, scan, series

MASK = MARKED.astype(np.uint8)


def labels(root, *lines):
    samples.write(root / "labels.csv", "\n".join(lines))


def test_a_patients_folder_of_phases_is_one_exam_without_its_4d_file(tmp_path):
    for patient in ("p1", "p2"):
        start = tmp_path / "scans" / patient / patient
        for phase in ("01", "12"):
            nifti(start.with_name(f"{patient}_frame{phase}.nii.gz"), scan())
        nifti(start.with_name(f"{patient}_frame12_gt.nii.gz"), 3 * MASK)
        cine = nibabel.Nifti1Image(np.stack([scan(), scan(1)], axis=-1), np.eye(4))
        cine.to_filename(start.with_name(f"{patient}_4d.nii.gz"))
    labels(tmp_path, "patient,Group", "p1,DCM", "p2,RV")
    with pytest.raises(InputError, match=r"columns\.label=Group"):
        samples.read(tmp_path)
    data = samples.read(tmp_path, columns={"label": "Group"})
    assert summary(data) == {"scans/p1": ("DCM", 10), "scans/p2": ("RV", 10)}
    assert marked(data) == {f"scans/{p}/{p}_frame12.nii.gz#3": True for p in ("p1", "p2")}
    assert len(data.account.passed_over[Reason.ALL_PHASES]) == 2
    assert len(given.gather([str(tmp_path)]).files) == 4


def test_a_mask_with_its_folders_name_is_that_of_each_sequence(tmp_path):
    for name in ("a/x/x_t1", "a/x/x_flair", "b/y/y", "b/y/y_later"):
        nifti(tmp_path / f"{name}.nii.gz", scan())
    for name in ("a/x/x_seg", "b/y/y_seg"):
        nifti(tmp_path / f"{name}.nii.gz", MASK)
    expected = {f"{name}.nii.gz#3": True for name in ("a/x/x_t1", "a/x/x_flair", "b/y/y")}
    assert marked(samples.read(tmp_path)) == expected


def test_the_channels_of_an_nnunet_case_are_one_exam(tmp_path):
    samples.write(tmp_path / "dataset.json", {"labels": {"background": 0, "tumour": 1}})
    for case in (0, 1):
        nifti(tmp_path / f"labelsTr/c{case}.nii.gz", MASK * case)
        for channel in (0, 1):
            nifti(tmp_path / f"imagesTr/c{case}_000{channel}.nii.gz", scan(channel))
    data = samples.read(tmp_path)
    assert summary(data) == {"imagesTr/c0": ("background", 10), "imagesTr/c1": ("tumour", 10)}
    assert list(marked(data).values()) == [True, True]
    assert set(given.gather([str(tmp_path)]).exams.values()) == set(summary(data))
    labels(tmp_path, "case,label", "c0,benign", "c1,malignant")
    with pytest.raises(InputError, match="none of its columns names the images"):
        samples.read(tmp_path)


def test_a_dicom_seg_finds_the_series_that_it_names(tmp_path):
    series(tmp_path / "a/p1/study/1", scan(1))
    series(tmp_path / "b/p2/study/1", scan(2))
    files = series(tmp_path / "b/p2/study/2", scan())
    (tmp_path / "b/p2/study/300").mkdir()
    file = tmp_path / "b/p2/study/300/1-1.dcm"
    volumes.write_segmentation(MARKED, volumes.read(files[0]), file, "lesion")
    assert marked(samples.read(tmp_path)) == {"b/p2/study/2/IM4.dcm": True}


def test_a_split_list_may_name_a_series_folder(tmp_path):
    for seed, name in enumerate(("a/p1", "a/p2", "b/p3")):
        series(tmp_path / name, scan(seed))
    samples.write(tmp_path / "train.txt", "a/p1\np3")
    samples.write(tmp_path / "test.txt", "p2")
    data = samples.read(tmp_path)
    assert [data.split[r.name] for r in data.records] == ["train"] * 5 + ["test"] * 5 + [
        "train"
    ] * 5


def test_a_split_list_may_name_an_exam_or_one_of_its_files(tmp_path):
    rows = [f"{exam}{side}.png,a,e{exam}" for exam in (1, 2) for side in "lr"]
    for seed, row in enumerate(rows, start=1):
        noise(tmp_path / row.split(",")[0], seed)
    labels(tmp_path, "image,label,exam", *rows)
    samples.write(tmp_path / "train.txt", "e1")
    samples.write(tmp_path / "test.txt", "2r.png")
    assert list(samples.read(tmp_path).split.values()) == ["train", "train", "test", "test"]


@pytest.mark.parametrize(
    ("header", "form"),
    [
        ("left,right", "{side}/{patient}.png"),
        ("left,right", "p{patient}/{side}.png"),
        ("image,image2", "{patient}_{side}"),
    ],
)
def test_both_eyes_are_read_however_they_are_named(tmp_path, header, form):
    rows = [[form.format(patient=n, side=side) for side in ("left", "right")] for n in range(3)]
    for seed, name in enumerate(np.ravel(rows), start=1):
        noise((tmp_path / name).with_suffix(".png"), seed)
    switches = ("1,0,0", "0,1,0", "0,0,1")  # H is hypertension, and no box's height.
    labels(tmp_path, f"{header},N,H,M", *map(",".join, np.column_stack([rows, switches])))
    found = exams(samples.read(tmp_path).records)
    assert [[r.name.removesuffix(".png") for r in each] for each in found] == [
        [name.removesuffix(".png") for name in row] for row in rows
    ]
    assert [each[0].label for each in found] == ["N", "H", "M"]


def test_one_eyes_label_is_not_given_to_the_other(tmp_path):
    samples.images(tmp_path, "1l.png", "1r.png")
    labels(tmp_path, "left_eye,right_eye,left_grade,right_grade", "1l.png,1r.png,0,3")
    with pytest.raises(InputError, match=r"label of one side.*columns\.image=right_eye$"):
        samples.read(tmp_path, columns={"label": "right_grade"})


def test_blank_and_empty_volumes_are_named_as_unreadable(tmp_path):
    series(tmp_path / "a/p", scan())
    nifti(tmp_path / "b/blank.nii", scan() * np.float32("nan"))
    (tmp_path / "b/scan2.nii").touch()  # It is no mask of IM2.dcm.
    with pytest.raises(InputError, match=r"blank.nii: it is blank.*\n.*scan2.nii: its header"):
        samples.read(tmp_path).refuse()
