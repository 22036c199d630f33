"""The page in headless Chromium."""

import dataclasses
import errno
import os
import re
import threading
from pathlib import Path

import pytest
from playwright.sync_api import expect

from attnjax.decisions.patients import Pooling
from attnjax.decisions.policy import Policy
from attnjax.model import saved
from attnjax.model.public import Model
from attnjax.review.corrections import Verdict
from attnjax.runtime import console
from attnjax.web import app
from tests import samples
from tests.data.images.test_video import clip
from tests.web.gestures import (
    cut_off,
    drag,
    look_again,
    named,
    on_screen,
    overflow,
    press,
    reviewing,
    save,
    settle,
    type_into,
    unmark,
    until,
)
from tests.workflows.test_predict import write_video

MARKUP = "<img src=x onerror=alert(1)>.png"


def test_try_reads_the_fields_and_keeps_names_as_text(visit, serve, case_run, cases, tmp_path):
    page = visit(serve(case_run.workdir), "try")
    page.locator("#clinical").get_by_label("smoker").select_option("yes")
    type_into(page.locator("#clinical").get_by_label("age"), "41,5")
    file = samples.write(tmp_path / MARKUP, (cases / "003.png").read_bytes())
    page.set_input_files("#files", [file, samples.write(tmp_path / "notes.png", "no image")])
    expect(page.locator("#trials li")).to_have_text(
        [re.compile(re.escape(MARKUP)), re.compile("Not scored")]
    )
    expect(page.locator("#result")).to_contain_text("41,5")
    expect(page.locator("#try-tab .heat")).to_be_visible()
    with page.expect_download() as download:
        page.click("text=Download CSV")
    row = samples.rows(download.value.path())[0]
    table = samples.write(tmp_path / "one.csv", f"image;smoker;age\n{file};yes;41,5\n")
    samples.command("predict", case_run.workdir, table, f"--out={tmp_path / 'out'}")
    (expected,) = samples.rows(tmp_path / "out" / "predictions.csv")
    assert float(row["p_ill"]) == pytest.approx(float(expected["p_ill"]), abs=1e-6)
    expect(page.locator("#result")).to_contain_text(re.compile(r"The chance of .* is \d+"))
    expect(page.locator("#result")).to_contain_text(re.compile(r"Longest diameter: \d+ pixels"))
    expect(page.locator("#try-tab .outlines path").first).to_be_visible()
    page.reload()
    page.locator("#clinical").get_by_label("smoker").select_option("no")
    page.click("text=Score with the fields")
    expect(page.locator("#result dd").first).to_have_text("no")
    expect(page.locator("#trials li")).to_have_count(2)
    page.click("#clear")
    expect(page.locator("#try-empty")).to_be_visible()


def test_a_dropped_video_can_be_cancelled(visit, served, tmp_path, monkeypatch):
    page, going = visit(served, "review"), threading.Event()
    expect(page.locator("#case-name")).not_to_be_empty()
    drop = """bytes => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([new Uint8Array(bytes)], "clip.mp4"));
        dispatchEvent(new DragEvent("drop", { dataTransfer }));
    }"""
    page.evaluate(drop, content := list(clip(tmp_path / "clip.mp4", 6).read_bytes()))
    expect(page.locator("#trials")).to_contain_text("(video, 6 frames)")

    def endless(*_):
        while not going.wait(0.01):
            console.report("Scoring frames", 1)

    monkeypatch.setattr("attnjax.model.rows.scored_rows", endless)
    page.click("#result >> text=Remove")
    expect(page.locator("#try-empty")).to_be_visible()
    page.evaluate(drop, content)
    expect(page.locator("#uploading")).to_contain_text("Scoring frames")
    page.click("#uploading button")
    expect(page.locator("#uploading")).to_be_hidden()
    expect(page.locator("#result")).to_contain_text("Not scored. It was cancelled.")
    monkeypatch.undo()
    page.click("text=Score again")
    expect(page.locator("#trials li")).to_contain_text(["(video, 6 frames)"])


def test_a_clips_headline_is_predicts_and_its_worst_frame_leads(visit, serve, cv_run, tmp_path):
    """Red is the severe class. A sure blue spot comes first, and later a faint red one."""
    frames = [samples.noise(900 + number) for number in range(20)]
    frames[2] = samples.spot(902)[0][..., ::-1].copy()
    frames[14][10:22, 10:22, 0] += 45
    model = saved.read(cv_run.workdir)
    found = Model(model).predict(frames)
    # Only the faint spot is too suspect to clear, and no frame but the blue one is a finding.
    limit = sum(sorted(found.severe_score)[-2:]) / 2
    threshold = (found.finding_score[2] + found.finding_score[14]) / 2
    policy = Policy(threshold=threshold, rule_out=limit, stricter_elsewhere=1)
    model = dataclasses.replace(model, policy=policy, pooling=Pooling(policy), familiarity=None)
    saved.write(model, tmp_path / "model")
    write_video(file := tmp_path / "exam.mkv", frames)
    samples.command("predict", tmp_path / "model", file, f"--out={tmp_path / 'out'}")
    (group,) = samples.rows(tmp_path / "out" / "groups.csv")
    assert (group["decision"], group["reason"]) == ("review", "red is not ruled out")

    served = serve(tmp_path / "model")
    page = visit(served, "try")
    page.set_input_files("#files", file)
    expect(page.locator("#trials li")).to_contain_text(
        "Needs a clinician's look (video, 20 frames)"
    )
    card = page.locator("#result")
    expect(card.locator("h2").nth(1)).to_have_text("The whole videoNeeds a clinician's look")
    expect(card).to_contain_text(f"Reason: {group['reason']}.")
    expect(card.locator("h3").first).to_have_text("The frame at 0:07.0. Needs a clinician's look")
    (trial,) = served.ask("trials")
    assert [view["row"]["decision"] for view in trial["views"]] == ["review", "blue"]
    for name in ("p_red", "p_blue", "p_normal"):
        assert trial["headline"][name] == pytest.approx(float(group[name]), abs=1e-6)


def test_boxes_are_in_the_originals_pixels_at_any_zoom(visit, served):
    page = reviewing(visit, served)
    press(page, "1")  # The classes are blue, normal and red.
    unmark(page)
    drag(page, (10, 30), (-0.5, 40.5))  # Backwards, and over the edge.
    press(page, "+", "+")
    drag(page, (20, 15), (26, 21))
    drag(page, (23, 18), (25, 19))
    drag(page, (28, 22), (31, 25))
    save(page)
    assert served.verdicts() == [Verdict("blue", ((0, 30, 10, 40), (22, 16, 31, 25)))]


def test_the_keyboard_edits_skips_leaves_out_and_undoes(visit, served):
    page, (first, second, third, *_) = reviewing(visit, served), served.images()
    press(page, "3")
    unmark(page)
    press(page, "b", "Delete", "b", "ArrowRight", "Shift+ArrowDown", "s")
    expect(named(page, second).locator("#queue li").first).to_contain_text("Edited, not saved")
    press(page, "x")
    settle(named(page, third))
    assert [verdict.left_out for verdict in served.verdicts()] == [True]
    press(page, "u")
    settle(named(page, second))
    page.locator("#queue button").first.click()
    press(named(page, first), "ArrowRight", "Tab", "ArrowLeft", "u")
    save(page)
    assert served.verdicts() == [None, Verdict("red", ((20, 15, 30, 26),))]


def test_typing_in_a_field_sets_off_no_shortcut(visit, served):
    page, first, shortcuts = visit(served, "review"), served.images()[0], "Xu Bo-m 120+s"
    press(named(page, first), "x")  # With no name yet, it asks for one.
    expect(page.locator("#reviewer")).to_be_focused()
    type_into(page.locator("#reviewer"), shortcuts)
    press(page, "Backspace", "Home", "Delete", "ArrowRight", "x", "Enter")
    expect(page.locator("#review-tab .viewport")).to_be_focused()
    expect(named(page, first).locator("#saving")).to_have_text("Not reviewed yet.")
    assert served.verdicts() == []
    save(page)
    (correction,) = served.session.space.journal.latest().values()
    assert correction.reviewer == "ux Bo-m 120+"
    page.select_option("#source", "new")
    type_into(page.locator("#place input"), shortcuts)


def test_no_script_sets_a_handler_that_could_cancel_its_event():
    for script in (Path(app.__file__).parent / "static").glob("*.js"):
        assert not re.findall(r"\.on[a-z]+ =|\bon(?!ce)[a-z]+:", script.read_text()), script.name


def test_one_finger_draws_and_two_zoom(visit, served):
    page = reviewing(visit, served)
    page.set_viewport_size({"width": 820, "height": 1180})
    session = page.context.new_cdp_session(page)
    session.send("Emulation.setTouchEmulationEnabled", {"enabled": True, "maxTouchPoints": 2})

    def touch(*moments):
        screens = [[on_screen(page, *pixel) for pixel in fingers] for fingers in moments]
        for kind, fingers in zip(("Start", "Move", "End"), (*screens, []), strict=True):
            points = [{"x": x, "y": y, "id": n} for n, (x, y) in enumerate(fingers)]
            session.send(
                "Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points}
            )

    page.click("#labels >> text=red")
    unmark(page)
    width = page.locator("#review-tab .picture").bounding_box()["width"]
    touch([(20, 20), (28, 20)], [(16, 20), (32, 20)])
    zoomed = page.locator("#review-tab .picture").bounding_box()["width"]
    assert zoomed / width == pytest.approx(2, abs=0.05)
    touch([(20, 16)], [(30, 24)])
    button = page.locator("#save").bounding_box()
    tap = [{"x": button["x"] + 20, "y": button["y"] + 20}]
    session.send("Input.dispatchTouchEvent", {"type": "touchStart", "touchPoints": tap})
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    until(page, served.verdicts)
    assert served.verdicts() == [Verdict("red", ((20, 16, 30, 24),))]
    page.click("#filtering summary")
    for width, height in (820, 1180), (1024, 768), (360, 740):
        page.set_viewport_size({"width": width, "height": height})
        assert not overflow(page)
        for field in page.locator("#filters select").all():
            assert field.bounding_box()["width"] > 120  # "To review" and "File name" are whole.
    session.detach()


def test_an_edit_outlasts_a_lost_server_a_reload_and_a_full_disk(visit, served, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    page = reviewing(visit, served)
    cut_off(page)
    press(page, "x")
    expect(page.locator("#offline")).to_contain_text("does not answer")
    expect(page.locator("#unsent")).to_contain_text("Not saved yet: 1 correction")
    with monkeypatch.context() as patch:
        patch.setattr("attnjax.review.corrections.Journal.append", full)
        page.unroute("**/api/**")
        page.reload()
        expect(page.locator("#unsent")).to_contain_text("No space left")
        assert served.verdicts() == []
    look_again(page)
    expect(page.locator("#unsent")).to_be_hidden()
    assert [verdict.left_out for verdict in served.verdicts()] == [True]


def test_the_filter_narrows_the_queue_and_can_be_cleared(visit, served):
    page = visit(served, "review")
    page.click("#filtering summary")
    type_into(page.locator("#filters [name=value]"), "no such name")
    page.click("text=Clear the filter")
    page.select_option("#filters [name=label]", "red")
    expect(page.locator("#count")).to_contain_text("The filter finds 24")
    expect(page.locator("#labels :checked")).to_have_value("red")
