import json
import shutil

import numpy as np
import pytest
from PIL import Image

import attnjax
from attnjax import cli
from attnjax.config import Config, DataConfig
from attnjax.data.dataset import training_dataset
from tests import samples


def kinds(folder):
    return {notice["kind"]: notice for notice in attnjax.check(folder)["findings"]}


def view(seed, shift=0):
    """A smooth scene. Shifted a little, it is another frame of the same view."""
    scene = Image.fromarray(samples.noise(seed, (10, 10))).resize((140, 140), Image.BICUBIC)
    return scene.crop((shift, 0, shift + 128, 128))


def save(picture, file):
    file.parent.mkdir(parents=True, exist_ok=True)
    picture.save(file)


def test_check_counts_draws_and_ends_with_a_command(data, tmp_path, capsys):
    assert cli.main(["check", str(data), f"--json={tmp_path}/c.json", f"--out={tmp_path}"]) == 0
    summary = json.loads((tmp_path / "c.json").read_text())
    assert (summary["images"], summary["boxes"]) == (104, 52)
    assert summary["classes"] == {"normal": 52, "spot": 52}
    assert Image.open(tmp_path / "contact-sheet.png").width > 1000
    last = capsys.readouterr().out.splitlines()[-1]
    assert last == f"attnjax train --config=best --config.data.path={data}"


def test_copies_and_near_copies_across_splits_and_labels(tmp_path):
    for seed, name in enumerate(("train/x/a", "train/x/b", "train/y/c", "train/y/d", "val/y/e")):
        save(view(seed), tmp_path / f"{name}.png")
    save(view(0).resize((90, 90)), tmp_path / "test/x/a-again.jpg")
    save(view(1, shift=3), tmp_path / "test/x/b-next.png")
    shutil.copy(tmp_path / "train/y/c.png", tmp_path / "train/x/c.png")
    found = kinds(tmp_path)
    assert set(found["duplicates_across_splits"]["images"]) == {
        "train/x/a.png",
        "test/x/a-again.jpg",
    }
    assert "test/x/b-next.png" in found["near_duplicates_across_splits"]["images"]
    assert set(found["conflicting_labels"]["images"]) == {"train/x/c.png", "train/y/c.png"}
    assert "test split has no image of x, y" in found["missing_class"]["message"]
    unused = {r["image"] for r in attnjax.check(tmp_path)["records"] if r["split"] == "unused"}
    assert unused == {"test/x/a-again.jpg", "test/x/b-next.png", "train/x/c.png", "train/y/c.png"}


def test_a_split_that_attnjax_makes_keeps_near_copies_together(tmp_path):
    for seed in range(20):
        for shift in (0, 3):
            save(view(seed, shift), tmp_path / "xy"[seed % 2] / f"{seed}-{shift}.png")
    config = Config(data=DataConfig(columns={"group": ""}))  # The names would tell too.
    records = attnjax.check(tmp_path, config)["records"]
    assert len({(r["image"].split("-")[0], r["split"]) for r in records}) == 20
    assert {r["split"] for r in records} == {"train", "val", "test"}


@pytest.mark.parametrize("cue", [None, "border", "colour", "size"])
def test_shortcuts(tmp_path, cue):
    for seed in range(60):
        marked = cue if seed % 2 else None
        pixels = samples.noise(seed, (64, 48) if marked == "size" else (48, 48))
        pixels[:5, :5] *= marked != "border"
        pixels[..., 0] += 30 * (marked == "colour")
        save(Image.fromarray(pixels), tmp_path / "xy"[seed % 2] / f"{seed}.png")
    found = {kind for kind in kinds(tmp_path) if kind.startswith("shortcut")}
    assert found == ({f"shortcut_{cue}"} if cue else set())


def test_a_telling_border_of_round_frames_is_hidden_or_refused(tmp_path):
    distance = np.hypot(*np.indices((48, 48)) - 23.5)
    for seed in range(40):
        pixels = samples.noise(seed, (48, 48)) * (distance < (24, 30)[seed % 2])[..., None]
        save(Image.fromarray(pixels), tmp_path / "xy"[seed % 2] / f"{seed}.png")

    def settled(**fields):
        settings = samples.data_settings(path=str(tmp_path), **fields)
        data = training_dataset(settings, samples.store())
        return data.field_of_view, [f.kind for f in data.notices if f.severity == "error"]

    assert attnjax.get_config("fast").data.field_of_view == "auto"
    assert settled(field_of_view="auto") == settled(field_of_view="circle") == ("circle", [])
    assert settled() == ("full", ["field_of_view"])
    assert settled(allow_border_shortcut=True) == ("full", [])
