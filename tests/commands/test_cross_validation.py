import shutil

import numpy as np
import pytest
from sklearn.metrics import log_loss, roc_auc_score

import attnjax
from attnjax import InputError
from tests import samples
from tests.samples import ensemble_config, rows, weights_of

CLASSES = ("blue", "normal", "red")


def probabilities(table):
    return np.array([[float(row[f"p_{name}"]) for name in CLASSES] for row in table])


def edited(kinds, folder, edit):
    """A copy whose manifest's rows, as lists of cells, went through `edit`."""
    manifest = shutil.copytree(kinds, folder / "data") / "manifest.csv"
    header, *lines = manifest.read_text().splitlines()
    table = edit([line.split(",") for line in lines])
    manifest.write_text("\n".join([header, *map(",".join, table)]))
    return manifest


def test_it_learns_and_scores_each_image_outside_the_test_split_once(cv_run, kinds):
    manifest = {row["image"]: row for row in rows(kinds / "manifest.csv")}
    table = rows(cv_run.workdir / "cv_predictions.csv")
    assert [row["image"] for row in table] == [
        n for n in manifest if manifest[n]["split"] != "test"
    ]
    assert {row["fold"] for row in table} == set("12345")
    assert len({(manifest[row["image"]]["group"], row["fold"]) for row in table}) == 24
    cv, labels = cv_run.metrics["cv"], [row["label"] for row in table]
    assert cv.keys() >= cv_run.metrics["val"].keys()
    assert cv["loss"]["value"] == pytest.approx(log_loss(labels, probabilities(table)), abs=1e-5)
    val = [row for row in table if manifest[row["image"]]["split"] == "val"]
    expected = log_loss([row["label"] for row in val], probabilities(val))
    assert cv_run.metrics["val"]["loss"]["value"] == pytest.approx(expected, abs=1e-5)
    for split in ("cv", "test"):
        assert cv_run.metrics[split]["accuracy"]["value"] >= 0.9
        assert cv_run.metrics[split]["pointing"]["value"] >= 0.9


def test_predicting_gives_the_runs_numbers(cv_run, kinds):
    table = rows(cv_run.workdir / "predictions.csv")
    found = attnjax.load(cv_run.workdir).predict([kinds / row["image"] for row in table])
    np.testing.assert_allclose(found.probabilities, probabilities(table), atol=1e-6)


def test_shuffled_labels_score_at_chance_and_reuse_every_feature(cv_run, kinds, tmp_path, capsys):
    def shuffle(table):
        # Boxes go with their label, as they would in real data.
        order = np.random.default_rng(0).permutation(len(table))
        return [
            [row[0], table[other][1], *row[2:5], *table[other][5:]]
            for row, other in zip(table, order, strict=True)
        ]

    manifest = edited(kinds, tmp_path, shuffle)
    run = attnjax.train(ensemble_config(manifest, train__epochs=12), tmp_path / "run")
    assert "72 views are ready; 72 were stored already" in capsys.readouterr().out
    held_out = run.metrics["cv"]["auc"]["value"]
    assert abs(held_out - 0.5) < 0.1
    # Such images score clearly higher with heads that saw them, so a leak would show.
    seen = attnjax.evaluate(run, split="train").metrics["train"]["auc"]["value"]
    assert seen > held_out + 0.15


def test_sites_are_held_out_in_turn_and_a_wrong_label_is_listed(kinds, tmp_path):
    def mislabel(table):
        table[1][1] = "blue"
        return table

    manifest = edited(kinds, tmp_path, mislabel)
    run = attnjax.train(ensemble_config(manifest, data__fold_by="Site"), tmp_path / "run")
    sites = {row["image"]: row["site"] for row in rows(manifest)}
    table = rows(run.workdir / "cv_predictions.csv")
    assert all(row["fold"] == sites[row["image"]] for row in table)
    for site in rows(run.workdir / "cv_subgroups.csv"):
        own = [row for row in table if row["fold"] == site["value"]]
        expected = roc_auc_score([r["label"] for r in own], probabilities(own), multi_class="ovr")
        assert float(site["auc"]) == pytest.approx(expected, abs=1e-5)
    page = (run.workdir / "report.html").read_text()
    assert "Each Site, held out in turn" in page
    suspects = page.partition("Labels worth a second look")[2]
    assert suspects.partition('alt="')[2].startswith(f"{samples.PLANTED}-001.png")


def test_few_groups_and_a_class_in_one_fold_are_said(kinds, tmp_path, capsys):
    def regroup(table):
        kept = [row for n, row in enumerate(table) if row[1] != "blue" or n < 3 or row[3] == "test"]
        for number, row in enumerate(kept):
            row[2:4] = row[2:4] if row[3] == "test" else [f"ward{number // 25}", "train"]
        return kept

    run = attnjax.train(ensemble_config(edited(kinds, tmp_path, regroup)), tmp_path / "run")
    output = capsys.readouterr().out
    assert "folds instead of 5" in output
    assert "All images of blue lie in one fold" in output
    assert np.isfinite(run.metrics["cv"]["loss"]["value"])
    assert "5 groups with a finding" in run.metrics["cv"]["threshold"]["reason"]


def test_without_boxes_attention_alone_is_cross_validated(kinds, tmp_path, capsys):
    manifest = edited(kinds, tmp_path, lambda table: [row[:5] for row in table])
    run = attnjax.train(ensemble_config(manifest, model__mirror=True), tmp_path / "run")
    assert "Left out of the model: patches, locator, zoom" in capsys.readouterr().out
    assert run.metrics["cv"]["auc"]["value"] > 0.8


def test_a_stopped_run_resumes_to_the_same_weights(cv_run, kinds, tmp_path, capsys):
    folder = shutil.copytree(cv_run.workdir, tmp_path / "run")
    for name in ("model", "checkpoints/36"):
        shutil.rmtree(folder / name)
    assert attnjax.train(ensemble_config(kinds), folder).metrics == cv_run.metrics
    assert "Resuming from step 27" in capsys.readouterr().out
    assert weights_of(folder) == weights_of(cv_run.workdir)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"data__fold_by": "sight"}, "no such column. Did you mean site"),
        ({"data__fold_by": "site", "model__frozen": 0}, "needs a recipe that cross-validates"),
        ({"model__members": "zoom"}, "must be empty, or name attention"),
    ],
)
def test_refusals_come_before_anything_is_written(kinds, tmp_path, overrides, message):
    with pytest.raises(InputError, match=message):
        attnjax.train(ensemble_config(kinds, **overrides), tmp_path / "run")
    assert not (tmp_path / "run").exists()
