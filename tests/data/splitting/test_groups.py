"""A patient stays whole, however the data tells who that is."""

import shlex
from collections import defaultdict

import numpy as np
import pydicom
import pytest

import attnjax
from attnjax.config.flags import overridden
from attnjax.data.files import given
from attnjax.data.splitting.groups import of_given_files
from tests import samples
from tests.data.images.test_pixels import GREY, dicom

LETTERS = "abcdefghijkl"


def check(folder, **fields):
    named = ((name.replace("__", "."), value) for name, value in fields.items())
    return attnjax.check(folder, overridden(attnjax.get_config("fast"), named))


@pytest.fixture(autouse=True)
def no_shortcuts(monkeypatch):
    monkeypatch.setattr("attnjax.data.dataset.Dataset.shortcuts", lambda *_: [])


def lay_out(folder, pattern):
    """Twelve patients with three images each. Returns each patient's files."""
    patients = [
        {
            pattern.format(c="xy"[p % 2], p=p, v=v, n=3 * p + v, w=LETTERS[p] * 4, h=f"{p}{v}" * 12)
            for v in range(3)
        }
        for p in range(12)
    ]
    samples.images(folder, *set().union(*patients))
    return patients


def assert_whole(summary, patients):
    groups, splits = defaultdict(set), defaultdict(set)
    for record in summary["records"]:
        groups[record["group"]].add(record["image"])
        splits[record["group"]].add(record["split"])
    assert sorted(map(sorted, groups.values())) == sorted(map(sorted, patients))
    assert {len(each) for each in splits.values()} == {1}
    assert not errors(summary)


def errors(summary):
    return {f["kind"]: f for f in summary["findings"] if f["severity"] == "error"}


@pytest.mark.parametrize(
    "pattern",
    [
        "{c}/patient{p:03}/{v}.png",
        "{c}/P{p}/{v}.png",
        "{c}/{p}/{v}.png",
        "{c}/TCGA-{p:04}-A/study{v}/0.png",
        "{c}/batch1/S{p:02}/{v}.png",
        "{c}/patient{p:03}_view{v}.png",
        "{c}/IMG{n}_Subject-{p}.png",
        "{c}/sub-{p:02}_ses-{v}.png",
        "{c}/case{p}-{v}.png",
        "{c}/{p:08}_{v:03}.png",
        "{c}/{w}_{v:03}.png",
        "{c}/{w}_jpg.rf.{h}.png",
        "{c}/patient{p}_view{v}_png.rf.{h}.png",
    ],
)
def test_from_folders_and_names(tmp_path, pattern):
    patients = lay_out(tmp_path, pattern)
    assert_whole(check(tmp_path), patients)
    assert not any(r["group"] for r in check(tmp_path, data__columns__group="")["records"])


@pytest.mark.parametrize(
    "pattern",
    ["{c}/IMG_{n:04}.png", "{c}/{c} ({n}).png", "{c}/part{v}/{n}.png", "{c}/{v}0X/case{n}.png"],
)
def test_with_no_groups_it_says_so_and_claims_none(tmp_path, pattern, capsys):
    lay_out(tmp_path, pattern)
    assert not any(record["group"] for record in check(tmp_path)["records"])
    said = " ".join(capsys.readouterr().out.split())
    assert "split one by one" in said
    assert "whole" not in said


@pytest.mark.parametrize(
    "header",
    [
        "pid,series",
        "Patient No.,Study ID",
        "MRN,lesion_id",
        "anon_patient_id,Study ID",
        "Subject #,group",
    ],
)
def test_from_a_column_where_a_patient_ranks_above_a_study(tmp_path, header):
    patients = lay_out(tmp_path, "{n}.png")
    rows = [f"{n}.png,{'xy'[n // 3 % 2]},P{n // 3},S{n}" for n in range(36)]
    samples.write(tmp_path / "manifest.csv", "\n".join([f"image,label,{header}", *rows]))
    assert_whole(check(tmp_path), patients)


@pytest.mark.parametrize("tag", ["H{p}", "Anonymous", "12345"])
def test_from_dicom_unless_all_have_one_id(tmp_path, tag):
    patients = defaultdict(set)
    for n in range(24):
        file = pydicom.Dataset()
        file.PatientID, file.SOPClassUID = tag.format(p=n // 2), pydicom.uid.CTImageStorage
        file.set_pixel_data(np.ascontiguousarray(samples.noise(n)[..., 0]), "MONOCHROME2", 8)
        (tmp_path / (name := f"{'xy'[n // 2 % 2]}/IM{n:04}")).parent.mkdir(exist_ok=True)
        file.save_as(tmp_path / name, enforce_file_format=True)
        patients[n // 2 if "{" in tag else 0].add(name)
    summary = check(tmp_path)
    if len(patients) > 1:
        assert_whole(summary, patients.values())
    else:
        assert not any(record["group"] for record in summary["records"])


def test_a_dicom_loop_keeps_its_patient_beside_the_images(tmp_path):
    loop = np.stack([GREY] * 2)
    contents = {
        "a.dcm": dicom(PatientID="H1"),
        "b.dcm": dicom(loop, PatientID="H1"),
        "c.dcm": dicom(loop, PatientID="H2")[128:],
        "d.dcm": dicom(loop),
    }
    files = [samples.write(tmp_path / name, content) for name, content in contents.items()]
    found = given.gather([str(tmp_path)])
    assert list(map(of_given_files(found).get, files)) == ["H1", "H1", "H2", str(files[3])]
    listed = found._replace(cells={files[0]: {"group": "Ann"}})
    assert list(map(of_given_files(listed).get, files)) == ["Ann", "Ann", "H2", str(files[3])]


def test_worded_subfolders_are_refused_with_a_flag_for_each_reading(tmp_path):
    patients = lay_out(tmp_path, "{c}/{w}/{v}.png")
    words = shlex.split(errors(check(tmp_path))["subfolders"]["message"])
    as_patients, as_nothing = (w.removeprefix("--config.").split("=") for w in words if "=" in w)
    assert_whole(check(tmp_path, **dict([as_patients])), patients)
    assert not errors(check(tmp_path, **dict([as_nothing])))


def test_a_patient_in_two_named_splits_is_refused(tmp_path):
    lay_out(tmp_path, "train/{c}/patient{p}_{v}.png")
    samples.images(tmp_path, "test/x/patient4_9.png", "test/y/patient99_0.png")
    assert errors(check(tmp_path))["shared_groups"]["details"] == ["patient 4: test, train"]


def test_a_patient_in_two_folds_is_refused_by_name(tmp_path):
    lay_out(tmp_path, "{n}.png")
    rows = [
        f"{n}.png,{'xy'[n // 3 % 2]},P{n // 3},{'AB'[n > 15]},{('train', 'test')[n > 29]}"
        for n in range(36)
    ]
    samples.write(tmp_path / "manifest.csv", "\n".join(["image,label,pid,site,split", *rows]))
    (line,) = errors(check(tmp_path, data__fold_by="site"))["groups_across_folds"]["details"]
    assert line.startswith("P5: ")


def test_a_group_column_that_is_not_there_is_refused(tmp_path):
    lay_out(tmp_path, "{c}/{n}.png")
    with pytest.raises(attnjax.InputError, match="no image has a value"):
        check(tmp_path, data__columns__group="who")
