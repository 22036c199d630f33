"""What release 3 stored still works, by public means alone. See fixtures/release-3/README.md."""

import http.cookiejar
import json
import shutil
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import numpy as np
import pytest

import attnjax
from tests.samples import ROOT, command, finish, rows

PINS = ROOT / "tests" / "fixtures" / "release-3"
EXPECTED = json.loads((PINS / "expected.json").read_text())


@pytest.fixture(autouse=True)
def unpacked(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.unpack_archive(PINS / "runs.tar.xz", filter="data")


def numbers(cells):
    return np.array([np.nan if cell in ("", None) else float(cell) for cell in cells])


def assert_as_before(table, expected):
    """The probabilities stay, and a decision stays or becomes `review`."""
    for column in filter(lambda name: "p_" in name, expected):
        found = numbers(row[column] for row in table)
        np.testing.assert_allclose(found, expected[column], atol=1e-3, err_msg=column)
    for row, decision in zip(table, expected["decision"], strict=True):
        assert row["decision"] in (decision, "review")


@pytest.mark.filterwarnings("ignore:.*no value for age")
@pytest.mark.parametrize("name", EXPECTED["runs"])
def test_a_stored_model_says_what_it_said_or_asks_for_review(name):
    expected = EXPECTED["runs"][name]
    assert command("predict", name, "new/manifest.csv", "--masks", "--out=out") == 0
    images = rows(Path("out/predictions.csv"))
    assert_as_before(images, expected["images"])
    assert_as_before(rows(Path("out/groups.csv")), expected["patients"])

    # An image that was cleared had no outline, and gains one if it now goes to review.
    outlined = np.array(expected["areas"]) > 0
    for column in ("diameter_px", "diameter_mm"):
        found = numbers(row[column] for row in images)
        before = numbers(expected["images"][column])
        np.testing.assert_allclose(found[outlined], before[outlined], rtol=0.1)
    model = attnjax.load(name)
    areas = np.array(
        [mask.sum() for mask in model.predict(sorted(Path("new").glob("*.png"))).masks]
    )
    np.testing.assert_allclose(areas[outlined], np.array(expected["areas"])[outlined], atol=3)
    for key in ("classes", "negative_classes", "severe_classes"):
        assert list(getattr(model, key)) == expected[key]


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("fast", ("loss", "auc", "image_only/auc", "target/bar/auc")),
        ("best", ("loss", "auc", "pointing", "dice")),
    ],
)
def test_a_stored_run_scores_as_it_did(name, keys):
    stored = json.loads(Path(name, "metrics.json").read_text())["test"]
    found = attnjax.evaluate(name).metrics["test"]
    for key in keys:
        assert found[key]["value"] == pytest.approx(stored[key]["value"], abs=5e-3), key


@pytest.mark.parametrize("name", ["adapted", "unlabelled"])
def test_an_adapted_run_is_evaluated_on_other_data(name):
    found = attnjax.evaluate(name, "data", split="all").metrics["all"]
    assert 0 < found["images"]["value"] < 108  # It knows which of them it learned from.


def test_images_that_a_stored_run_was_fitted_on_are_not_scored():
    with pytest.raises(attnjax.InputError, match="stores no out-of-fold scores"):
        attnjax.evaluate("best", split="val")


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_stored_model_clears_no_image_that_lacks_all_its_clinical_inputs():
    model = attnjax.load("fast")
    found = model.predict(sorted(Path("new").glob("*.png")))
    assert model.severe_classes and set(found.decision) <= {*model.severe_classes, "review"}


def test_a_stored_config_opens_and_its_finished_run_stays_as_it_is(capsys):
    config = attnjax.get_config("fast/config.json")
    assert (config.data.inputs, config.data.targets) == (("age", "smoker"), ("bar",))
    before = Path("fast/model/model.safetensors").read_bytes()
    for flags in (["--config=fast/config.json"], ["--config=fast", *EXPECTED["flags"]["fast"]]):
        assert command("train", *flags, "--workdir=fast") == 0
        assert "already finished" in capsys.readouterr().out
    assert Path("fast/model/model.safetensors").read_bytes() == before


def test_the_page_shows_the_corrections_and_the_retrained_run():
    serve = [sys.executable, "-m", "attnjax", "serve", "fast", "--port=0", "--no-browser"]
    server = subprocess.Popen(serve, stdout=subprocess.PIPE, text=True)
    try:
        link = next(line for line in server.stdout if line.startswith("Open ")).split()[1]
        cookies = urllib.request.HTTPCookieProcessor(http.cookiejar.CookieJar())
        browser = urllib.request.build_opener(urllib.request.ProxyHandler({}), cookies)
        browser.open(link).close()

        def ask(route):
            with browser.open(f"{link.partition('?')[0]}api/{route}") as answer:
                return json.load(answer)

        while any(job["state"] == "running" for job in ask("state")["jobs"].values()):
            time.sleep(0.1)
        (run,) = ask("state")["runs"]
        assert (run["name"], run["ready"]) == ("retrained-1", True)
        corrections = ask("state")["corrections"]
        verdicts, page = {}, {"more": True, "images": [{"id": ""}]}
        while page["more"]:
            page = ask(f"own/images?after={page['images'][-1]['id']}")
            for each in page["images"]:
                verdicts[each["name"]] = corrections.get(each["digest"], {}).get("verdict")
        assert {name: said for name, said in verdicts.items() if said} == EXPECTED["corrections"]
    finally:
        server.terminate()
        finish(server)
