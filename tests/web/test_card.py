"""A new run's card compares it with the model in use, and hides nothing that was lost."""

import dataclasses
import json
import re
import shutil

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from attnjax import runs
from attnjax.data.store import file_digest
from attnjax.model import saved
from attnjax.review import comparison
from attnjax.review.comparison import Comparison
from tests import samples
from tests.web.gestures import look_again, overflow, settle


def offer(served, name, **policy):
    """A run in the review's folder, with the served model's weights and other thresholds."""
    model = served.session.space.served
    folder = served.workdir / "review" / name
    changed = dataclasses.replace(model, policy=dataclasses.replace(model.policy, **policy))
    saved.write(changed, folder / "model")
    for file in ("learned.safetensors", "records.json", "cv_scores.msgpack"):
        shutil.copy(served.workdir / file, folder)
    comparison.write(Comparison("", False, "2020-01-01T00:00:00+00:00", [], [], ""), folder)
    return folder


def with_copy(served, tmp_path):
    """Adds a red training image to the run's records again, saved as another file."""
    content = json.loads((file := served.workdir / "records.json").read_text())
    row = next(r for r in content["records"] if (r["label"], r["split"]) == ("red", "train"))
    root = shutil.copytree(content["root"], tmp_path / "data")
    Image.open(root / row["name"]).save(root / "copy.bmp")
    digest = file_digest(root / "copy.bmp")
    content["records"].append(row | {"name": "copy.bmp", "digest": digest, "identity": digest})
    samples.write(file, content | {"root": str(root)})
    return row["name"]


def test_the_card_leads_with_what_is_worse_than_the_model_in_use(visit, served, kinds, tmp_path):
    original = with_copy(served, tmp_path)
    offer(served, "retrained-1", rule_out=0.0)  # It clears nothing.
    served.ask("model", "PUT", name="retrained-1")
    images = {image["name"]: image for image in served.images()}
    served.correct(images[original], label="blue", boxes=[[2, 2, 14, 14]])
    marked, dropped = served.images(query="label=normal")[:2]
    served.correct(marked, label="blue", boxes=[[1, 2, 30, 40]])
    served.correct(dropped, left_out=True)
    page, other = visit(served, "review"), visit(served, "try")
    page.locator("#reviewer").fill("A")
    other.set_input_files("#files", next(kinds.glob("*-000.png")))  # It is normal.
    expect(other.locator("#trials li")).to_contain_text(["Needs a clinician's look"])

    page.click("nav >> text=Retrain")
    page.click("#learn")
    card = page.locator(".run").first
    expect(card).to_contain_text("compared with retrained-1, which is in use", timeout=120_000)
    expect(card.locator("> *").first).to_contain_text(re.compile("rules out red .* against 0%"))
    expect(card).to_contain_text(re.compile(r"Others cleared: \d+ of 24, against 0 before"))
    expect(card).to_contain_text("Images reviewed: 3. Learned from: 1. With a new label: 1.")
    served.settle()
    expect(card.locator(".pairs .layers")).to_have_count(4)
    left_out, copies = (
        card.locator("details", has_text=cause) for cause in ("left it out", "another label")
    )
    expect(left_out.locator("> p")).to_have_text(dropped["name"])
    expect(copies.locator("> p")).to_have_text(", ".join(sorted([original, "copy.bmp"])))
    copies.get_by_text("Label all 2 as blue").click()
    expect(copies).to_contain_text("They now have one label.")
    settle(page)
    assert served.session.space.journal.latest()[images["copy.bmp"]["digest"]].verdict[0] == "blue"
    page.set_viewport_size({"width": 360, "height": 740})
    assert not overflow(page)

    look_again(other)
    expect(other.locator("#ended")).to_contain_text("retrained-2 is ready")
    card.get_by_text("Use this model").click()
    expect(page.locator("#switching")).to_contain_text("rules out red more readily")
    page.keyboard.press("Enter")
    expect(page.locator("#switching")).to_be_hidden()
    assert served.ask("state")["model"] == "retrained-1"
    card.get_by_text("Use this model").click()
    page.click("text=Use the new one")
    expect(page.locator("#model-name")).to_have_text("retrained-2")
    look_again(other)
    expect(other.locator("#trials li")).to_contain_text(["No finding"])


def test_a_card_of_release_3_is_drawn_and_asks_before_its_model_is_used(visit, served):
    old = samples.ROOT / "tests/fixtures/review-1/retrained-1/comparison.json"
    shutil.copy(old, offer(served, "retrained-1"))
    page = visit(served, "retrain")
    expect(page.locator(".run tbody tr").first).to_contain_text("Pointing")
    page.click(".run >> text=Use this model")
    expect(page.locator("#switching")).to_contain_text("does not compare it with")


def test_with_no_test_images_both_models_are_scored_out_of_fold(served, monkeypatch):
    monkeypatch.setattr("attnjax.data.splitting.splits.complete", lambda _, named, __: (named, []))
    content = json.loads((file := served.workdir / "records.json").read_text())
    kept = [row for row in content["records"] if row["split"] != "test"]
    samples.write(file, content | {"records": kept})
    served.session.open("own")
    relabelled = served.images(query="label=blue")[:6]
    for image in relabelled:
        served.correct(image, label="red")
    served.ask("training", "POST")
    (made,) = served.settle()["runs"]
    new = served.workdir / "review" / made["name"]
    truth = {record.name: record.label for record in runs.read_records(new).records}
    (accuracy,) = (row for row in made["rows"] if row["title"] == "Accuracy")
    for side, run in ("before", served.workdir), ("after", new):
        rows = samples.rows(run / "cv_predictions.csv")
        expected = np.mean([row["predicted"] == truth[row["image"]] for row in rows])
        assert accuracy[side]["value"] == pytest.approx(expected)
