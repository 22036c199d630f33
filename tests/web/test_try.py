"""Try lists each file once, and shows no result but its own and the current model's."""

import dataclasses
import re

import numpy as np
from PIL import Image
from playwright.sync_api import expect

from attnjax.model import saved
from attnjax.model.public import Model
from tests import samples
from tests.web.gestures import hold, look_again, named, press, until


def shows(page, file):
    expect(page.locator("#result .file")).to_have_text(file.name)
    expect(page.locator("#try-tab .picture")).to_be_visible()


def downloaded(page):
    with page.expect_download() as download:
        page.click("#predictions-csv")
    return [row["image"] for row in samples.rows(download.value.path())]


def test_an_old_tab_keeps_its_results_or_says_that_they_are_gone(visit, served, kinds):
    mine, also_mine, theirs = sorted(kinds.glob("*.png"))[:3]
    old, new = visit(served, "try"), visit(served, "try")
    old.set_input_files("#files", mine)
    shows(old, mine)
    result = old.locator("#result").text_content()
    new.set_input_files("#files", [also_mine, theirs])
    expect(new.locator("#uploading")).to_be_hidden()
    expect(new.locator("#trials li")).to_have_count(3)
    look_again(old)
    expect(old.locator("#trials li")).to_have_count(3)
    expect(old.locator("#trials")).not_to_contain_text("Waiting")
    expect(old.locator("#result")).to_have_text(result)
    assert downloaded(old) == [mine.name, also_mine.name, theirs.name]

    link = old.locator("#predictions-csv").get_attribute("href")
    served.restart()
    new.set_input_files("#files", theirs)
    shows(new, theirs)
    assert served.client.get(link[link.index("/api") :]).status_code == 400
    look_again(old)
    expect(old.locator("#result")).to_contain_text(f"{mine.name}The result is gone.")
    expect(old.locator("#try-tab .picture")).to_be_hidden()
    expect(old.locator("#trials li", has_text="The result is gone")).to_have_count(2)
    assert downloaded(old) == [theirs.name]


def test_after_a_reload_each_of_ten_files_is_scored_or_listed_as_not(visit, served, kinds):
    files = sorted(kinds.glob("*.png"))[:10]
    page = visit(served, "try")
    held = hold(page, re.compile(f"name={files[4].name}"))
    page.set_input_files("#files", files)
    until(page, lambda: held)
    page.reload()
    rows = page.locator("#trials li")
    expect(rows.filter(has_text="Not scored")).to_contain_text([file.name for file in files[4:]])
    expect(rows.filter(has_text=re.compile("inding|clinician"))).to_have_count(4)
    expect(rows).to_have_count(10)
    rows.last.click()
    expect(page.locator("#result")).to_contain_text("loaded again before the file was sent")
    page.set_input_files("#files", files[-1])
    shows(page, files[-1])
    expect(rows).to_have_count(10)


def test_the_same_file_is_one_row_and_a_namesake_is_another(visit, served, kinds, tmp_path):
    file, other = sorted(kinds.glob("*.png"))[:2]
    namesake = samples.write(tmp_path / file.name, other.read_bytes())
    page = visit(served, "try")
    for dropped, count in (file, 1), (file, 1), (namesake, 2):
        with page.expect_response("**/api/trials?name=*"):
            page.set_input_files("#files", dropped)
        expect(page.locator("#trials")).not_to_contain_text("Waiting")
        expect(page.locator("#trials li")).to_have_count(count)
    assert len(list(served.session.trials.folder.rglob("upload*"))) == 2


def test_it_says_what_is_unfamiliar_from_elsewhere_or_ruled_out(visit, serve, cv_run, tmp_path):
    model = saved.read(cv_run.workdir)
    policy = dataclasses.replace(model.policy, rule_out=0.3, threshold=0.5, review_below=0)
    saved.write(model := dataclasses.replace(model, policy=policy), tmp_path / "model")
    shades = [np.clip(samples.noise(700) + np.int16(n), 0, 255).astype("B") for n in range(40)]
    found = Model(model).predict(shades)
    elsewhere = np.flatnonzero(np.array(found.other_site) & ~np.array(found.unfamiliar))[0]
    odd = np.zeros((40, 48, 3), np.uint8)
    odd[8:30, 8:30, 0] = 255
    (new := tmp_path / "new").mkdir()
    for name, pixels in {"clear": shades[0], "site": shades[elsewhere], "odd": odd}.items():
        Image.fromarray(pixels).save(new / f"{name}.png")
    page = visit(serve(tmp_path / "model"), "try")
    result = page.locator("#result")

    def drop(name):
        page.set_input_files("#files", new / name)
        shows(page, new / name)

    drop("clear.png")
    expect(result).to_contain_text("The model ruled out red in this image.")
    expect(result).not_to_contain_text("another site")
    drop("site.png")
    expect(result).to_contain_text("From another site.")
    drop("odd.png")
    expect(result).to_contain_text("Unfamiliar")
    expect(result).not_to_contain_text(re.compile(r"%|diameter|ruled out"))
    expect(page.locator("#try-tab .outlines")).to_have_count(0)
    expect(page.locator("#try-tab .heat")).to_be_hidden()

    page.click("nav >> text=Review")
    page.locator("#place input").fill(str(new))
    press(page, "Enter")
    page.click("#queue >> text=odd.png")
    expect(named(page, {"name": "odd.png"}).locator("#opinion")).to_contain_text("Nothing that")
    expect(page.locator("#opinion .chances, #review-tab .predicted path")).to_have_count(0)
    page.click("#close-folder")
    expect(page.locator("#review-empty")).to_contain_text("Open a folder of new images")
    assert serve(tmp_path / "model").ask("state")["collections"] == {}
