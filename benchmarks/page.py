"""How long the page keeps a clinician waiting, in headless Chromium.

    python benchmarks/page.py runs/ultrasound

It serves a copy of the run. It also times the lists on 50,000 made-up records.
"""

import argparse
import dataclasses
import itertools
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from measure import attnjax_command
from PIL import Image
from playwright.sync_api import Page, sync_playwright

from attnjax import runs
from attnjax.data.records import Catalogue
from attnjax.decisions.labels import Labels
from attnjax.review.collection import DISAGREES, Collection, Filter
from attnjax.review.queue import ImagePrediction

REPEATS, LISTED = 20, 50_000
# Resolves once the step's viewer shows a picture other than `last`.
SHOWN = """async ([step, last]) => {
    const shown = () => document.querySelector(`#${step}-tab .picture`).src;
    while ([last, ""].includes(shown())) await new Promise(requestAnimationFrame);
    return shown();
}"""


def report(title: str, act: Callable[[], object], repeats: int = 1, pause: float = 0) -> None:
    times = []
    for _ in range(repeats):
        time.sleep(pause)
        start = time.perf_counter()
        act()
        times.append(time.perf_counter() - start)
    print(f"{title}: median {np.median(times):.2f} s, slowest {max(times):.2f} s", flush=True)


def time_page(page: Page, data: Catalogue, scratch: Path) -> None:
    last = ""

    def until_shown(step: str, act: Callable[[], object]) -> Callable[[], None]:
        def run() -> None:
            nonlocal last
            act()
            last = page.evaluate(SHOWN, [step, last])

        return run

    files = itertools.cycle(record.path for record in data.part("test"))
    drop = until_shown("try", lambda: page.set_input_files("#files", next(files)))
    report("A dropped image of the set", drop, REPEATS)
    Image.open(next(files)).convert("RGB").resize((4000, 3000)).save(photo := scratch / "photo.jpg")
    files = (shutil.copy(photo, scratch / f"{number}.jpg") for number in itertools.count())
    report("The same at 12 megapixels", drop, 5)

    until_shown("review", lambda: page.click("nav >> text=Review"))()
    page.click("#reviewer")
    page.keyboard.type("benchmark")
    page.keyboard.press("Enter")
    advance = until_shown("review", lambda: page.keyboard.press("Enter"))
    report("Save, to the next image, after a second's look", advance, REPEATS, pause=1)
    report("The same with no pause", advance, REPEATS)

    def outline() -> None:
        page.keyboard.press("o")
        page.locator(".proposal path").first.wait_for()
        page.keyboard.press("Escape")

    page.keyboard.press("1")  # An image with no finding takes no outline.
    report("A click, to its outline", outline, REPEATS)
    advance()

    def retrain() -> None:
        page.get_by_role("button", name="Retrain").click()
        page.wait_for_selector(".run table")

    page.click("nav >> text=Retrain")
    report("Retraining, to the before and after", retrain)
    report("From there to the finished run", lambda: page.wait_for_selector("text=Use this model"))


def time_lists(data: Catalogue) -> None:
    images, random = Collection(data.root, Labels(data.classes)), np.random.default_rng(0)
    for number, record in zip(range(LISTED), itertools.cycle(data.records), strict=False):
        made_up = {
            "name": f"{number}.png",
            "cluster": number,
            "metadata": {"site": f"{number % 7}"},
        }
        chances = dict(zip(data.classes, random.dirichlet([1] * len(data.classes)), strict=True))
        images.put(
            [dataclasses.replace(record, **made_up)],
            ImagePrediction(chances, max(chances, key=chances.get)),
        )
    report(f"Ordering {LISTED} images, once", images.cases)
    for wanted in Filter("open"), Filter(value="77"), Filter("open", "", DISAGREES, "site", "3"):
        report(f"A page of them, {wanted}", lambda w=wanted: images.page(w, {}, "", 40), 5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    data = runs.read_records(run := parser.parse_args().run)
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        copy = shutil.copytree(run, Path(scratch, "run"), ignore=shutil.ignore_patterns("review"))
        command = attnjax_command("serve", copy, "--port=0", "--no-browser")
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
                page = browser.new_page()
                page.set_default_timeout(600_000)
                page.goto(server.stdout.readline().split()[-1], wait_until="networkidle")
                time_page(page, data, Path(scratch))
            finally:
                server.terminate()
    time_lists(data)


if __name__ == "__main__":
    main()
