import json
import shutil

import pytest
from PIL import Image
from sklearn import metrics

import attnjax
from tests import samples
from tests.samples import PLANTED, command, rows


def test_the_runs_own_data_gives_the_runs_figures_in_any_place(run, data, tmp_path):
    moved = shutil.copytree(data, tmp_path / "moved")
    assert attnjax.evaluate(run, moved, out=tmp_path / "out").metrics["test"] == run.metrics["test"]
    table = rows(tmp_path / "out" / "predictions.csv")
    truth, scores = [r["label"] == "spot" for r in table], [float(r["p_spot"]) for r in table]
    found = run.metrics["test"]
    assert found["auc"]["value"] == pytest.approx(metrics.roc_auc_score(truth, scores))
    sites = [row for row in rows(tmp_path / "out" / "subgroups.csv") if row["column"] == "site"]
    assert [(row["value"], row["images"]) for row in sites] == [("north", "12"), ("south", "12")]


def test_hiding_the_peak_costs_more_than_hiding_a_random_patch(run, tmp_path, monkeypatch):
    monkeypatch.setattr("attnjax.assessment._PATCH", 0.6)  # Enough to hide a whole spot.
    found = attnjax.evaluate(run, out=tmp_path).metrics["test"]
    assert found["drop_peak_hidden"]["value"] == pytest.approx(0.5, abs=0.1)  # Half have a spot.
    assert found["drop_difference"]["low"] > 0


def test_outside_data_keeps_the_classes_and_flags_what_was_trained_on(run, data, tmp_path):
    for seed in range(3):
        samples.image(tmp_path / "data" / "Normal" / f"{seed}.png")
    shutil.copy(min(data.glob("*/*.png")), tmp_path / "data" / "Normal")
    found = attnjax.evaluate(run, tmp_path / "data", out=tmp_path / "out").metrics["test"]
    assert found["threshold"] == run.metrics["test"]["threshold"]
    for key in ("auc", "sensitivity", "recall/spot", "pointing"):
        assert found[key]["value"] is None
        assert found[key]["reason"]
    assert (
        "1 images (1 in test) are files that the run" in (tmp_path / "out/report.html").read_text()
    )
    (tmp_path / "data" / "Normal").rename(tmp_path / "data" / "benign")
    with pytest.raises(attnjax.InputError, match=r"labels benign.*label_map"):
        attnjax.evaluate(run, tmp_path / "data", out=tmp_path / "out")


def test_a_planted_name_reaches_nothing_shareable(run, tmp_path):
    assert command("evaluate", run.workdir, "--shareable", "--by=site", f"--out={tmp_path}") == 0
    assert PLANTED in (own := (run.workdir / "report.html").read_text())
    assert "holds patient images" in own[: own.index("<h1")]
    page = (tmp_path / "report.html").read_text()
    assert ("<img" in page, "By site" in page) == (False, True)
    for file in [*tmp_path.rglob("*.*"), *run.workdir.glob("model/*"), *run.workdir.rglob("*.png")]:
        assert PLANTED.encode() not in file.read_bytes(), file
        assert str(run.workdir.parents[1]).encode() not in file.read_bytes(), file
        assert file.suffix != ".png" or not Image.open(file).getexif()


def test_users_text_stays_text(run, tmp_path):
    model = shutil.copytree(run.workdir / "model", tmp_path / "model")
    described = json.loads((model / "model.json").read_text())
    described["classes"] = ["normal", label := "<script>$x$"]
    (model / "model.json").write_text(json.dumps(described))
    lines = ["image,label,site"]
    for n in range(8):
        name = samples.image(tmp_path / "data" / f"=SUM({n})<script>.png").name
        lines.append(f"{name},{('normal', label)[n % 2]},{('=SUM(1)', '<script>')[n // 4]}")
    (tmp_path / "data" / "manifest.csv").write_text("\n".join(lines))
    out = attnjax.evaluate(model, tmp_path / "data", out=tmp_path / "out").workdir
    page = (out / "report.html").read_text()
    assert ("<script" in page, "&lt;script&gt;$x$" in page, "://" in page) == (False, True, False)
    cells = [cell for file in out.glob("*.csv") for row in rows(file) for cell in row.values()]
    assert "'=SUM(1)" in cells
    assert not any(cell.startswith("=") for cell in cells)
