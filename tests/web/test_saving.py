"""Review saves only what was shown, and says only what is current."""

import dataclasses
import json
import re

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from attnjax.data.images import polygons
from attnjax.decisions.labels import Labels
from attnjax.model import saved
from attnjax.review.corrections import Verdict
from attnjax.web import pictures
from tests import samples
from tests.web.gestures import (
    drag,
    hold,
    let_go,
    look_again,
    named,
    on_screen,
    pick,
    press,
    reviewing,
    save,
    settle,
    signed,
    unmark,
    until,
)

FIRST, SECOND = (2, 3, 12, 13), (30, 20, 44, 36)


def draw(page, box):
    """As the image's only mark. The classes are blue, normal and red."""
    press(page, "3")
    unmark(page)
    drag(page, box[:2], box[2:])


def says(page, status):
    expect(page.locator("#saving")).to_have_text(status)


def test_two_tabs_each_save_their_own_marks_and_the_later_one_is_asked(visit, served):
    first, second = reviewing(visit, served), reviewing(visit, served)
    draw(first, FIRST)
    draw(second, SECOND)
    save(first)
    assert served.verdicts() == [Verdict("red", (FIRST,))]

    look_again(second)
    expect(second.locator("#why")).to_contain_text("Corrected elsewhere, since you began")
    press(second, "Enter")
    dialog = second.locator("#conflict")
    expect(dialog.locator("figure .box")).to_have_count(2)
    press(second, "Enter", "Escape")  # Neither is an answer.
    dialog.get_by_text("Keep theirs").click()
    settle(second)
    assert served.verdicts() == [Verdict("red", (FIRST,))]

    second.click("#undo")  # What lost comes back as an edit.
    says(second, "Edited, not saved.")
    save(second)
    assert served.verdicts() == [Verdict("red", (SECOND,))]
    press(first, "u")  # It would take back the other tab's save too.
    first.click("text=Replace with mine")
    settle(first)
    assert served.verdicts() == [None]


@pytest.fixture
def masked(serve, cv_run, tmp_path):
    """The run, in which each lesion also came with a mask."""
    served = serve(cv_run.workdir)
    content = json.loads((file := served.workdir / "records.json").read_text())
    for row in (row for row in content["records"] if row["boxes"]):
        left, top, right, bottom = map(int, row["boxes"][0])
        mask = np.zeros((40, 48), np.uint8)
        mask[top:bottom, left:right] = 255
        Image.fromarray(mask).save(tmp_path / row["name"])
        row["masks"] = [str(tmp_path / row["name"])]
    samples.write(file, content)
    served.session.open("own")
    return served


def test_selecting_a_box_or_a_stray_tap_leaves_the_mask_as_it_is(visit, masked, tmp_path):
    page = reviewing(visit, masked)
    item = next(each for each in masked.images() if each["label"] == "red")
    (box,) = masked.ask(f"own/images/{item['id']}")["boxes"]
    pick(page, masked, item)
    mask, proposal = (page.locator(f"#review-tab .{each} path") for each in ("mask", "proposal"))
    expect(mask).to_have_count(1)
    heat = page.locator("#review-tab .heat")
    expect(heat).to_have_css("opacity", "0")
    press(page, "m")
    expect(heat).to_have_css("opacity", "0.45")

    page.mouse.click(*on_screen(page, box[0] + 6, box[1] + 6))
    expect(page.locator("#review-tab .box.selected")).to_have_count(1)
    expect(page.locator("#accept")).to_be_hidden()
    press(page, "Escape")
    page.mouse.click(*on_screen(page, 45, 2))
    expect(proposal).not_to_have_count(0)
    save(page)
    expect(heat).to_have_css("opacity", "0")
    expect(page.locator("#last-step")).to_contain_text("without its proposed outline")
    assert masked.verdicts() == [Verdict("red", (tuple(box),))]
    table = samples.write(tmp_path / "m.csv", masked.client.get("/api/own/manifest.csv").data)
    own = [row["mask"] for row in samples.rows(table) if row["image"].endswith(item["name"])]
    assert str(tmp_path / item["name"]) in own

    page.reload()  # The proposal stays until it is accepted or dismissed.
    page.click("#filtering summary")
    page.select_option("#filters [name=status]", "reviewed")
    expect(named(page, item).locator("#queue li")).to_contain_text(["Outline not accepted"])
    expect(proposal).not_to_have_count(0)
    press(page, "a")
    expect(mask).to_have_count(0)
    press(page, "u", "Escape")
    expect(proposal).to_have_count(0)
    expect(mask).to_have_count(1)
    says(page, "Saved as shown.")


def test_a_masks_edges_are_shown_with_its_holes(cv_run, tmp_path):
    rows, columns = np.mgrid[:400, :480]
    distance = np.hypot(rows - 150, columns - 300)
    Image.fromarray(ring := (distance > 40) & (distance < 100)).save(file := tmp_path / "m.png")
    (record,) = samples.read(
        samples.write(
            tmp_path / "t.csv",
            f"image,label,mask\n{samples.image(tmp_path / 'a.png', size=(480, 400))},x,{file}\n",
        )
    ).records
    inner, outer = sorted(
        (polygons.drawn([edge], (480, 400)) for edge in pictures.marked(record)), key=np.sum
    )
    assert ((outer & ~inner) != ring).sum() < 0.04 * ring.sum()


def test_saving_undoing_and_saving_again_is_no_conflict(visit, served):
    page, image = reviewing(visit, served), served.images()[0]
    draw(page, FIRST)
    save(page)
    press(page, "u")
    says(named(page, image), "Edited, not saved.")
    settle(page)
    assert served.verdicts() == [None]
    press(page, "u", "1")  # Back to an edit from before the save.
    drag(page, SECOND[:2], SECOND[2:])
    save(page)
    assert served.verdicts() == [Verdict("blue", (SECOND,))]


def test_work_is_offered_when_the_server_comes_back_on_another_port(visit, served):
    page, (first, second, *_) = reviewing(visit, served), served.images()
    press(page, "s")
    press(named(page, second), "u")  # Both are in the tab now.
    named(page, first)
    served.stop()
    press(page, "x")
    draw(named(page, second), SECOND)
    expect(page.locator("#unsent")).to_contain_text("Not saved yet: 1 correction")

    served.restart(moves=True)
    page = visit(served, "try")
    expect(page.locator("#offers")).to_contain_text(second["name"])
    until(page, served.verdicts)  # Its Leave out was pressed, and needs no second word.
    assert [verdict.left_out for verdict in served.verdicts()] == [True]
    page.click("text=Open the edits")
    says(signed(named(page, second)), "Edited, not saved.")
    save(page)
    assert served.verdicts()[1] == Verdict("red", (SECOND,))
    assert [each["path"] for each in page.context.cookies() if "spare" in each["name"]] == []


def test_a_large_spare_copy_comes_back_whole_and_one_too_large_is_warned_of(visit, served):
    page = reviewing(visit, served)
    keep = """async drafts => {
        const { orphans, writeSpare } = await import("/static/spares.js");
        writeSpare("spare-1", { drafts, letters: [] });
        return (await orphans()).map((each) => each.drafts);
    }"""
    draft = {"name": 'ä; "|", 肺.png', "outlines": np.arange(0, 300, 0.5).round(1).tolist()}
    for count in (12, 2):
        assert page.evaluate(keep, [draft] * count) == [[draft] * count]
    assert page.evaluate(keep, [draft] * 40) == []
    expect(page.locator("#no-spare")).to_be_visible()


def test_what_release_3_left_in_the_browser_is_sent_or_offered(visit, served):
    page, (first, second, *_) = reviewing(visit, served), served.images()
    verdict = {"label": "red", "boxes": [FIRST], "outlines": [], "left_out": False}
    letter = {"path": f"own/images/{first['id']}", "digest": first["digest"], "name": first["name"]}
    letter |= {"verdict": verdict, "reviewer": "A", "seen": 0, "edit": "e", "time": 1}
    key = served.session.space.key
    kept = {
        f"attnjax/{key}/e": json.dumps(letter),
        f"attnjax-drafts/{key}/own/images/{second['id']}": json.dumps(verdict | {"seen": 0}),
    }
    page.evaluate("kept => { Object.assign(localStorage, kept); }", kept)
    page.reload()
    page.click("text=Open the edits")
    save(named(page, second))
    assert served.verdicts() == [Verdict("red", (FIRST,))] * 2
    assert page.evaluate("Object.keys(localStorage)") == ["reviewer"]


def test_saved_names_the_image_that_was_saved_and_only_once_it_is(visit, served):
    page, (first, second, *_) = reviewing(visit, served), served.images()
    held = hold(page, pattern := f"**/images/{first['id']}")
    press(page, "Enter")
    says(named(page, second), "Not reviewed yet.")
    expect(page.locator("#last-step")).to_have_text(f"Not saved yet: {first['name']}")
    until(page, lambda: held)
    let_go(page, pattern, held)
    expect(page.locator("#last-step")).to_have_text(f"Saved {first['name']}")
    says(page, "Not reviewed yet.")
    draw(page, FIRST)
    expect(page.locator("#last-step")).to_be_empty()


def test_undo_takes_back_a_skip_and_back_to_the_original_a_save(visit, served):
    page, (first, second, third, *_) = reviewing(visit, served), served.images()
    draw(page, FIRST)
    save(page)
    press(named(page, second), "s")
    expect(named(page, third).locator("#last-step")).to_have_text(f"Skipped {second['name']}")
    press(page, "u")
    expect(named(page, second).locator("#last-step")).to_have_text(f"Saved {first['name']}")
    assert served.verdicts() == [Verdict("red", (FIRST,))]
    expect(page.locator("#original")).to_be_disabled()

    page.locator("#queue button").first.click()
    named(page, first).click("#original")
    says(page, "Not reviewed yet.")
    expect(page.locator("#labels :checked")).to_have_value(first["label"])
    assert served.verdicts() == [None]
    press(page, "u")
    says(page, "Saved as shown.")
    assert served.verdicts() == [Verdict("red", (FIRST,))]


def test_a_grade_is_chosen_by_its_own_digit(visit, serve, cv_run, tmp_path):
    model = saved.read(cv_run.workdir)
    saved.write(dataclasses.replace(model, labels=Labels(("0", "1", "2"))), tmp_path / "model")
    served = serve(tmp_path / "model")
    served.ask("new/folder", "PUT", path=str(samples.image(tmp_path / "new" / "a.png").parent))
    served.settle()
    page = named(visit(served, "review"), {"name": "a.png"})
    for digit in "20":
        press(page, digit)
        expect(page.locator("#labels :checked")).to_have_value(digit)


def test_a_tab_saves_nothing_into_another_run_on_its_port(visit, served, serve, tmp_path):
    page = reviewing(visit, served)
    served.stop()
    other = serve(served.workdir.rename(tmp_path / "another"))
    other.listen(served.port)
    press(page, "x")
    expect(page.locator("#offline")).to_contain_text("Another run is served here now")
    expect(page.locator("#unsent")).to_contain_text(re.compile("Not saved yet: 1 "))
    assert other.verdicts() == []
