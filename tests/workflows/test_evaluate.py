import json
import shutil

import pytest
from PIL import Image
from sklearn import metrics

import attnjax
from attnjax import runs
from attnjax.evaluation import occlusion
from attnjax.evaluation.scores import score
from attnjax.model import saved
from attnjax.model.scorer import Scorer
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


def test_the_figures_are_printed_before_the_report_is_drawn(run, tmp_path, monkeypatch, capsys):
    printed = []
    monkeypatch.setattr(
        "attnjax.workflows.reporting.draw_charts",
        lambda *_: printed.append(capsys.readouterr().out) or {},
    )
    attnjax.evaluate(run.workdir, out=tmp_path)
    assert "ROC AUC" in printed[0]
    assert capsys.readouterr().out.splitlines() == [f"Report: {tmp_path / 'report.html'}"]


def test_hiding_the_peak_costs_more_than_hiding_a_random_patch(run):
    scorer = Scorer(saved.read(run.workdir))
    scores = score(scorer, runs.read_records(run.workdir).part("test"))
    found = occlusion.figures(scores, scorer, share=0.6)  # It hides a whole spot.
    assert run.metrics["test"]["drop_peak_hidden"]["value"] is not None
    assert found["drop_peak_hidden"]["value"] == pytest.approx(0.5, abs=0.1)  # Half have a spot.
    assert found["drop_difference"]["low"] > 0


def test_outside_data_keeps_the_classes_and_leaves_out_what_was_trained_on(run, data, tmp_path):
    for seed in range(3):
        samples.image(tmp_path / "data" / "Normal" / f"{seed}.png")
    shutil.copy(min(data.glob("*/*.png")), tmp_path / "data" / "Normal")
    found = attnjax.evaluate(run, tmp_path / "data", out=tmp_path / "out").metrics["test"]
    assert found["threshold"] == run.metrics["test"]["threshold"]
    for key in ("auc", "sensitivity", "recall/spot", "pointing"):
        assert found[key]["value"] is None
        assert found[key]["reason"]
    assert found["images"]["value"] == 3
    assert "1 images are left out" in (tmp_path / "out/report.html").read_text()
    (tmp_path / "data" / "Normal").rename(tmp_path / "data" / "benign")
    with pytest.raises(attnjax.InputError, match=r"labels benign.*label_map"):
        attnjax.evaluate(run, tmp_path / "data", out=tmp_path / "out")


@pytest.mark.whole_report
def test_a_planted_name_reaches_nothing_shareable(run, tmp_path):
    assert command("evaluate", run.workdir, "--shareable", "--by=site", f"--out={tmp_path}") == 0
    assert PLANTED in (own := (run.workdir / "report.html").read_text())
    assert "holds patient images" in own[: own.index("<h1")]
    page = (tmp_path / "report.html").read_text()
    assert ("<img" in page, "cases below" in page, "By site" in page) == (False, False, True)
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


@pytest.fixture(scope="module")
def grouped_run(once):
    """A run on 80 images in class folders, whose names tell their patients."""

    def make(path):
        for n in range(80):
            samples.image(path / "data" / ("normal", "spot")[n % 2] / f"p{n // 4}_{n}.png")
        settings = {"train__map_weight": 0, "train__epochs": 1, "data__group_pattern": "^p[0-9]+"}
        attnjax.train(samples.tiny_config(path / "data", **settings), path / "run")

    return once("grouped", make)


def test_a_moved_and_renamed_copy_keeps_the_runs_split(grouped_run, tmp_path):
    copy = shutil.copytree(grouped_run / "data", tmp_path / "copy")
    for file in list(copy.glob("*/*.png")):
        file.rename(file.with_name(file.stem[::-1] + ".png"))
    assert command("evaluate", grouped_run / "run", f"--data={copy}", f"--out={tmp_path}/out") == 0
    found, own = (
        json.loads((folder / "metrics.json").read_text())["test"]
        for folder in (tmp_path / "out", grouped_run / "run")
    )
    assert found["images"]["value"] == 16
    for key in ("groups", "accuracy", "auc", "loss"):
        assert found[key] == pytest.approx(own[key])


def test_a_copy_that_gained_lost_and_relabelled_images_keeps_it_too(grouped_run, tmp_path):
    copy = shutil.copytree(grouped_run / "data", tmp_path / "copy")
    gone, moved, *kept = (row["image"] for row in rows(grouped_run / "run" / "predictions.csv"))
    (copy / gone).unlink()
    (copy / moved).rename(copy / "spot" / "relabelled.png")
    samples.image(copy / "spot" / "new.png")
    out = attnjax.evaluate(grouped_run / "run", copy, out=tmp_path / "out").workdir
    found = {row["image"]: row["label"] for row in rows(out / "predictions.csv")}
    assert set(found) == {*kept, "spot/relabelled.png", "spot/new.png"}
    assert found["spot/relabelled.png"] == "spot"
    assert "79 images are the run" in (out / "report.html").read_text()


@pytest.fixture
def model(run, tmp_path):
    return shutil.copytree(run.workdir / "model", tmp_path / "model")


def test_a_second_evaluation_keeps_the_first(model, tmp_path, monkeypatch):
    monkeypatch.setattr("attnjax.report.page.write_report", lambda *_: None)
    for site, count in (("north", 4), ("south", 2)):
        data = samples.spots(tmp_path / site / "images", [("test", count)])
        out = attnjax.evaluate(model, data).workdir
    assert out == model / "evaluation-images-test"
    assert [len(rows(at / "predictions.csv")) for at in (out / "earlier-1", out)] == [4, 2]


def test_a_shareable_folder_holds_only_what_its_command_wrote(model, tmp_path):
    data = samples.spots(tmp_path / PLANTED, [("test", 30)])
    for by in (["doctor"], [], []):
        out = attnjax.evaluate(model, data, by=by, shareable=True).workdir
    assert PLANTED not in out.name
    assert not any(PLANTED.encode() in file.read_bytes() for file in out.rglob("*.*"))
    (earlier,) = model.glob("*-earlier-*")  # The third gave the same as the second.
    assert PLANTED in (earlier / "subgroups.csv").read_text()
