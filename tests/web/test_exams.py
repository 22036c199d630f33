"""On the page an exam is one item: in Try, in Review, in a retraining and in the manifest."""

import io
import re

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from attnjax import runs
from attnjax.data.images import marks
from attnjax.data.records import exams as grouped
from attnjax.review import manifest
from attnjax.review.corrections import Marks, Verdict
from tests import samples
from tests.data.images.test_video import clip
from tests.samples import rows
from tests.volume_samples import MARKER, marked_points, nifti, scan, series
from tests.web.gestures import drag, on_screen, pick, press, reviewing, save
from tests.web.test_routes import download, upload

AROUND_MARKER = [[[13, 17, 16, 17, 16, 20, 13, 20]]]


@pytest.fixture
def served(serve, exam_run):
    return serve(exam_run.workdir)


def by_name(records):
    return {exam[0].exam_name: exam for exam in grouped(records)}


def is_at(page, tab, place):
    expect(page.locator(f"#{tab}-tab .where")).to_contain_text(f"Image {place + 1} of")
    assert f"/{place}/picture" in page.locator(f"#{tab}-tab .picture").get_attribute("src")


def test_an_exam_is_queued_once_with_its_out_of_fold_prediction(served):
    development = by_name(runs.read_records(served.workdir).development)
    assert sorted(item["name"] for item in served.images()) == sorted(development)
    item = served.images(query="label=cancer")[0]
    found = served.ask(f"own/images/{item['id']}")
    (row,) = (r for r in rows(served.workdir / "cv_exams.csv") if r["exam"] == item["name"])
    assert found["probabilities"]["cancer"] == pytest.approx(float(row["p_cancer"]), abs=1e-5)
    exam = development[item["name"]]
    assert exam[found["exam"]["key"]].name == row["key_image"]
    assert [i["is_marked"] for i in found["exam"]["images"]] == [bool(r.boxes) for r in exam]
    served.ask(f"own/images/{item['id']}/{len(exam)}", "GET", 404)
    for wrong in (
        {"boxes": [[1, 1, 9, 9]]},
        {"images": [{"place": len(exam), "boxes": []}]},
        {"images": [{"place": 0, "boxes": []}] * 2},
        {"images": [{"place": 0, "boxes": [[0, 0, 49, 9]]}]},
    ):
        served.correct(item, status=400, **wrong)


@pytest.mark.slow
def test_retraining_and_the_manifest_keep_exams_whole(served, tmp_path):
    before = runs.read_records(served.workdir)
    old = by_name(before.records)
    edited, cleared, dropped = served.images(query="label=cancer")[:3]
    bare = next(record.place for record in old[edited["name"]] if not record.boxes)
    served.correct(edited, images=[{"place": bare, "boxes": [[1, 2, 30, 40]]}])
    served.correct(cleared, label="normal")
    served.correct(dropped, left_out=True)
    expected = {name: [(r.name, r.label, r.boxes) for r in exam] for name, exam in old.items()}
    expected[edited["name"]][bare] = old[edited["name"]][bare].name, "cancer", ((1, 2, 30, 40),)
    expected[cleared["name"]] = [(record.name, "normal", ()) for record in old[cleared["name"]]]
    del expected[dropped["name"]]

    served.ask("training", "POST")
    state = served.settle()
    assert state["jobs"]["training"]["error"] == ""
    said = str(state["runs"][0])
    assert "Exams reviewed: 3. Learned from: 2. With a new label: 1. With new boxes: 1." in said
    assert "the same 12 test exams" in said and re.search(r"Missed cancer exams: \d of 6,", said)
    retrained = runs.read_records(served.workdir / "review" / "retrained-1")
    assert [r.name for r in retrained.left_out] == [r.name for r in old[dropped["name"]]]
    exported = samples.read(download(served, "own/manifest.csv", tmp_path / "manifest.csv"))
    for data in (retrained, exported):
        found = by_name(data.records)
        assert {
            n: [(r.path.name, r.label, r.boxes) for r in e] for n, e in found.items()
        } == expected

    served.ask("model", "PUT", name="retrained-1")  # It has no stored scores of what was left out.
    assert served.ask(f"own/images/{dropped['id']}")["exam"]["images"][0]["score"] is not None


def test_a_new_folders_video_is_an_exam(served, tmp_path):
    (tmp_path / "new").mkdir()
    clip(tmp_path / "new" / "clip.mp4", 5)
    served.ask("new/folder", "PUT", path=str(tmp_path / "new"))
    assert served.settle()["collections"]["new"]["notes"] == []
    (item,) = served.images("new")
    assert served.client.get(f"/api/new/images/{item['id']}/4/picture").mimetype == "image/jpeg"
    served.correct(item, "new", label="cancer", images=[{"place": 3, "boxes": [[2, 3, 9, 8]]}])
    exported = samples.read(download(served, "new/manifest.csv", tmp_path / "manifest.csv"))
    assert [record.boxes for record in exported.records] == [(), (), (), ((2, 3, 9, 8),), ()]


def test_a_new_folders_volumes_are_exported_with_their_marks(served, tmp_path):
    nifti(tmp_path / "new" / "a.nii.gz", scan(1), "RAS")
    series(tmp_path / "new" / "b", scan(2))
    series(tmp_path / "new" / "c", scan(3))
    served.ask("new/folder", "PUT", path=str(tmp_path / "new"))
    assert served.settle()["collections"]["new"]["notes"] == []
    items = sorted(served.images("new"), key=lambda item: item["name"])
    assert [item["images"] for item in items] == [5, 5, 5]
    for item in items[:2]:
        path = f"new/images/{item['id']}/3"
        shown = np.asarray(Image.open(io.BytesIO(served.client.get(f"/api/{path}/picture").data)))
        np.testing.assert_array_equal(shown[..., 0] > 200, scan()[3] == 1000)
        assert served.ask(f"{path}/outline", "POST", clicks=[[14, 18, True]])["outlines"]
    edits = [
        {"place": 1, "boxes": [[2, 3, 9, 8]]},
        {"place": 3, "boxes": [], "outlines": AROUND_MARKER},
    ]
    for item in items[:2]:
        served.correct(item, "new", label="cancer", images=edits)
    served.correct(items[2], "new", label="normal")

    table = download(served, "new/manifest.csv", tmp_path / "manifest.csv")
    for mask in filter(None, (row["mask"] for row in rows(table))):
        assert marked_points(mask).mean(axis=0) == pytest.approx(MARKER)
    found = by_name(samples.read(table).records)
    assert sorted(found) == [item["name"] for item in items]
    *marked, normal = (found[item["name"]] for item in items)
    assert [(record.label, record.is_localized) for record in normal] == [("normal", False)] * 5
    for exam in marked:
        assert [record.is_localized for record in exam] == [False, True, False, True, False]
        assert exam[1].boxes == ((2, 3, 9, 8),)
        np.testing.assert_array_equal(marks.outlined(exam[3], (20, 24)), scan()[3] == 1000)
        for place, is_kept in ((1, True), (3, False)):  # Only an edited slice loses its mask.
            again = manifest.corrected(exam, Verdict("cancer", images=(Marks(place),)), ["normal"])
            assert bool(again[3].masks) == is_kept


@pytest.mark.slow
@pytest.mark.parametrize("is_labelled", [True, False])
def test_it_adapts_to_a_new_folders_exams(served, tmp_path, is_labelled):
    new = samples.exams(tmp_path / "new", count=24, first_seed=500)
    served.ask("new/folder", "PUT", path=str(new))
    assert served.settle()["collections"]["new"]["images"] == 24
    truth = {row["exam"]: row["label"] for row in rows(new / "manifest.csv")}
    for item in served.images("new") if is_labelled else ():
        served.correct(item, "new", label=truth[item["name"]])
    served.ask("training", "POST")
    state = served.settle()
    assert state["jobs"]["training"]["error"] == ""
    assert ("these 24 exams" in str(state["runs"][0]["places"])) == is_labelled


def test_the_downloads_are_what_predict_writes(served, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = [nifti(tmp_path / "scan.nii.gz", scan()), clip(tmp_path / "clip.mp4", 5)]
    trials = [upload(served, file) for file in files]
    assert samples.command("predict", served.workdir, *(f.name for f in files), "--out=out") == 0
    for name in ("predictions.csv", "exams.csv"):
        found = rows(download(served, f"trials/{name}", tmp_path / name))
        for ours, theirs in zip(found, rows(tmp_path / "out" / name), strict=True):
            assert list(ours) == list(theirs)
            for column, value in theirs.items():
                is_same = ours[column] == value
                assert is_same or float(ours[column]) == pytest.approx(float(value), abs=1e-5)
    assert [t["views"][0]["number"] for t in trials] == [int(row["key_frame"]) for row in found]
    (group,) = (r for r in rows(tmp_path / "out" / "groups.csv") if r["group"] == "clip.mp4")
    assert trials[1]["headline"]["p_cancer"] == pytest.approx(float(group["p_cancer"]), abs=1e-5)


def test_try_joins_a_series_and_goes_through_its_slices(visit, served, tmp_path):
    files = series(tmp_path / "series", scan(), SeriesDescription="Chest")
    volume = nifti(tmp_path / "scan.nii.gz", scan(), "RAS")
    page = visit(served, "try")
    page.set_input_files("#files", [*files[:2], volume, *files[:1:-1]])
    expect(page.locator("#trials li")).to_have_text([re.compile(r"\(5 slices\)")] * 2)
    expect(page.locator("#uploading")).to_be_hidden()
    expect(page.locator("#result")).to_contain_text("The whole exam")
    of_volume, of_series = (trial["exam_row"] for trial in served.ask("trials"))
    assert of_series["p_cancer"] == pytest.approx(of_volume["p_cancer"], abs=1e-5)
    key = of_series["key_frame"]
    assert (of_series["exam"], of_series["key_image"]) == ("IM1.dcm (Chest)", files[key].name)
    assert len(list(served.session.trials.folder.glob("tmp*"))) == 2  # The drop's own is gone.

    is_at(page, "try", key)
    page.focus("#try-tab .viewport")
    press(page, "Home", "ArrowDown", "ArrowDown")
    is_at(page, "try", 2)
    page.hover("#try-tab .viewport")
    page.mouse.wheel(0, -100)
    is_at(page, "try", 1)
    expect(page.locator("#try-tab .heat")).to_have_attribute("src", re.compile("^data:"))
    expect(page.locator("#try-tab .score")).to_have_text("Not scored")  # It is unfamiliar.
    page.click("#try-tab .key")
    is_at(page, "try", key)
    with page.expect_download() as saved:
        page.click("#exams-csv")
    assert len(rows(saved.value.path())) == 2


def test_review_marks_several_slices_and_saves_them_at_once(visit, served):
    page = reviewing(visit, served)
    item = served.images(query="label=normal")[0]
    pick(page, served, item)
    press(page, "1", "Home")  # The classes are cancer and normal.
    expect(page.locator("#review-tab .where")).to_contain_text("Image 1 of")
    drag(page, (10, 10), (20, 20))
    press(page, "ArrowRight", "Escape", "ArrowRight")  # The first moves the box.
    is_at(page, "review", 1)
    expect(page.locator("#review-tab .box")).to_have_count(0)

    width = page.locator("#review-tab .picture").bounding_box()["width"]
    page.mouse.move(*on_screen(page, 24, 20))
    page.keyboard.down("Control")
    page.mouse.wheel(0, -100)
    page.keyboard.up("Control")
    page.mouse.wheel(0, 100)
    is_at(page, "review", 2)
    assert page.locator("#review-tab .picture").bounding_box()["width"] > 1.2 * width
    page.mouse.click(*on_screen(page, 24, 20))
    expect(page.locator("#accept")).to_be_enabled()
    press(page, "PageDown")
    is_at(page, "review", 3)
    expect(page.locator("#box-hint")).to_contain_text("An outline waits to be accepted on image 3.")
    press(page, "PageUp")
    is_at(page, "review", 2)
    press(page, "a", "PageDown")
    is_at(page, "review", 3)
    drag(page, (20, 15), (26, 21))
    press(page, "PageUp")
    is_at(page, "review", 2)
    press(page, "u")
    is_at(page, "review", 3)
    expect(page.locator("#review-tab .marked")).to_have_attribute("d", re.compile("^(M[^M]+){2}$"))
    save(page)
    (verdict,) = served.verdicts()
    outlined = Marks(2, (), verdict.images[1].outlines)
    assert verdict == Verdict("cancer", images=(Marks(0, ((11, 10, 21, 20),)), outlined))
    assert outlined.outlines
