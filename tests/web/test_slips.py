"""Ordinary slips, a slow server and a lost one: in Chromium, nothing goes astray."""

import re
import shutil
import tarfile

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from attnjax.review.corrections import Verdict
from tests import samples
from tests.web.gestures import (
    cut_off,
    drag,
    hold,
    let_go,
    named,
    on_screen,
    press,
    reviewing,
    save,
    settle,
    type_into,
    unmark,
    until,
    use_the_newest,
)


def first_with_a_box(page, served):
    page.click("#filtering summary")
    page.select_option("#filters [name=label]", "red")
    image = served.images(query="label=red")[0]
    named(page, image)
    return served.ask(f"own/images/{image['id']}")


def test_an_action_belongs_to_the_image_that_was_seen(visit, served):
    page, images = reviewing(visit, served), served.images()
    places = [page.locator(each).bounding_box() for each in ("#save", "#skip", "#add-box")]
    page.click("#save")
    named(page, images[1])
    page.mouse.down(click_count=2)  # The second half of a slow double click.
    page.mouse.up(click_count=2)
    settle(page)
    assert len(served.verdicts()) == 1
    page.locator("#queue button").nth(5).dblclick(delay=150)
    named(page, images[5])
    page.click("#skip")
    expect(page.locator("#case-name")).to_have_text(images[6]["name"])
    save(page)  # Enter does not press Skip again.
    assert list(served.session.space.journal.latest()) == [images[n]["digest"] for n in (0, 6)]
    assert places == [page.locator(each).bounding_box() for each in ("#save", "#skip", "#add-box")]


def test_a_list_that_is_loaded_again_passes_over_no_image(visit, served):
    page, images = reviewing(visit, served), served.images()
    page.locator("#queue button").nth(2).click()
    named(page, images[2]).click("#filtering summary")
    page.select_option("#filters [name=status]", "")  # The end of scoring loads it again too.
    expect(page.locator("#queue button").first).to_contain_text(images[2]["name"])
    save(named(page, images[2]))
    named(page, images[0])


def test_nothing_is_saved_before_its_picture_shows(visit, served):
    page, images = reviewing(visit, served), served.images()
    picture, pattern = page.locator("#review-tab .picture"), f"**/{images[9]['id']}/picture"
    before, held = picture.get_attribute("src"), hold(page, pattern)
    page.locator("#queue button").nth(9).click()
    until(page, lambda: held)
    press(page, "Enter", "x", "1")
    expect(page.locator("#case-name")).to_have_text(images[0]["name"])
    assert picture.get_attribute("src") == before
    let_go(page, pattern, held)
    expect(named(page, images[9]).locator("#saving")).to_have_text("Not reviewed yet.")
    assert picture.get_attribute("src") != before and served.verdicts() == []


def test_a_draft_is_never_called_saved_and_outlasts_a_reload(visit, served):
    page = reviewing(visit, served)
    image = first_with_a_box(page, served)
    press(page, "2")  # Which is normal.
    expect(page.locator("#review-tab .box")).to_have_count(0)
    press(page, "1")
    expect(page.locator("#review-tab .box")).to_have_count(1)
    page.reload()
    first_with_a_box(page, served)
    expect(page.locator("#saving")).to_have_text("Edited, not saved.")
    expect(page.locator("#labels :checked")).to_have_value("blue")
    save(page)
    expect(page.locator("#saving")).to_have_text("Not reviewed yet.")
    assert served.verdicts() == [Verdict("blue", tuple(map(tuple, image["boxes"])))]
    page.locator("#queue button").first.click()
    expect(page.locator("#saving")).to_have_text("Saved as shown.")


def test_waiting_corrections_travel_to_another_browser_in_a_file(visit, tabs, served, tmp_path):
    page = reviewing(visit, served)
    cut_off(page)
    press(page, "x")
    with page.expect_download() as download:
        page.click("text=Save them to a file")
    tabs.close(page)
    tabs.context.clear_cookies()
    other = visit(served, "review")
    expect(other.locator("#case-name")).not_to_be_empty()
    other.set_input_files("#waiting-file", samples.write(tmp_path / "notes.json", "[]"))
    expect(other.locator("#failure")).to_contain_text("notes.json is not a file of corrections")
    other.set_input_files("#waiting-file", download.value.path())
    until(other, served.verdicts)
    assert [verdict.left_out for verdict in served.verdicts()] == [True]


def test_a_click_outlines_the_lesion_and_it_is_exported_as_a_mask(visit, served, tmp_path):
    page = reviewing(visit, served)
    image = first_with_a_box(page, served)
    left, top, right, bottom = image["boxes"][0]
    unmark(page)
    page.mouse.click(*on_screen(page, x := (left + right) / 2, y := (top + bottom) / 2))
    expect(page.locator("#review-tab .proposal path")).to_have_count(1)
    press(page, "a")
    expect(page.locator("#box-hint")).to_contain_text("1 outline")
    drag(page, (0.5, 0.5), (3, 3))
    save(page)
    (verdict,) = served.verdicts()
    assert (len(verdict.outlines), len(verdict.boxes)) == (1, 1)
    file = samples.write(tmp_path / "m.csv", served.client.get("/api/own/manifest.csv").data)
    (record,) = (r for r in samples.read(file).records if r.path.name == image["name"])
    mask = np.asarray(Image.open(*record.masks))
    assert mask.shape == (40, 48) and mask[int(y), int(x)] and mask.mean() < 0.5


@pytest.mark.slow
def test_a_new_folder_keeps_its_patients_copies_and_warnings(visit, serve, cv_run, tmp_path):
    new = samples.two_kinds(tmp_path / "new", count=24, first_seed=501, tint=40)
    truth = {row["image"]: row["label"] for row in samples.rows(new / "manifest.csv")}
    shutil.copy(new / (first := next(iter(truth))), new / "copy.png")
    with (new / "manifest.csv").open("a") as table:
        table.write(f"copy.png,normal,{samples.PLANTED}167,,,,,,\n")
    served = serve(cv_run.workdir / "model")
    page = visit(served, "review")
    type_into(page.locator("#place input"), str(new))
    press(page, "Enter")
    expect(page.locator("#count")).to_contain_text("0 of 25 images")
    images = {image["name"]: image for image in served.images("new")}
    served.correct(images[first], "new", label=truth.pop(first))
    page.reload()
    page.click("nav >> text=Retrain")
    said = "holds the 2 images that you labelled. It does not hold the 23 images with no label"
    expect(page.locator("[data-which=new]")).to_contain_text(said)
    for name, label in truth.items():
        served.correct(images[name], "new", label=label)
    for count in (1, 2):  # It can be pressed again, and starts afresh each time.
        page.click("#learn")
        expect(page.locator(".run table")).to_have_count(count, timeout=120_000)
        use_the_newest(page)
        expect(page.locator("#model-name")).to_have_text(f"adapted-{count}")
        served.settle()
    expect(page.locator(".run").first).to_contain_text("without having seen their patients")
    expect(page.locator(".run").first).not_to_contain_text("Passed over")
    again, once = served.ask("state")["runs"]
    assert (again["base"], again["against"]) == ("", "adapted-1")
    for now, then in zip(again["rows"], once["rows"], strict=True):
        assert now["before"]["value"] == now["after"]["value"] == then["after"]["value"]


@pytest.mark.parametrize("folder", ["vgg", "vgg/model"])
def test_release_1_and_a_bare_model_raise_no_script_error(visit, serve, tmp_path, folder):
    with tarfile.open(samples.ROOT / "tests/fixtures/release-1/runs.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    page = visit(serve(tmp_path / folder), "review")
    expect(page.locator("#review-empty h2")).to_contain_text(re.compile("cannot be|Open a folder"))
    page.click("nav >> text=Retrain")
    expect(page.locator("#learn")).to_be_disabled()
