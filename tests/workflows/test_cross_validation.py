import shutil

import numpy as np
import pytest
from sklearn.metrics import log_loss, roc_auc_score

import attnjax
from attnjax import InputError
from attnjax.evaluation import learning_curve
from tests import samples
from tests.samples import edited, ensemble_config, rows, weights_of

CLASSES = ("blue", "normal", "red")


def probabilities(table):
    return np.array([[float(row[f"p_{name}"]) for name in CLASSES] for row in table])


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
    run = attnjax.train(ensemble_config(manifest), tmp_path / "run")
    assert "72 images are ready; 72 were stored already" in capsys.readouterr().out
    held_out = run.metrics["cv"]["auc"]["value"]
    assert abs(held_out - 0.5) < 0.12
    # Such images score clearly higher with heads that saw them, so a leak would show.
    table = rows(run.workdir / "cv_predictions.csv")
    seen = attnjax.load(run.workdir).predict([manifest.parent / row["image"] for row in table])
    truth = [row["label"] for row in table]
    assert roc_auc_score(truth, seen.probabilities, multi_class="ovr") > held_out + 0.15

    # Evaluating the run's own images gives the out-of-fold scores, and never those.
    val = attnjax.evaluate(run, split="val").metrics["val"]
    for key in ("auc", "loss", "sensitivity", "review"):
        assert val[key]["value"] == pytest.approx(run.metrics["val"][key]["value"])
    whole = attnjax.evaluate(run, split="all")
    everything = {row["image"]: row for row in rows(whole.workdir / "predictions.csv")}
    assert len(everything) == 108
    again = [everything[row["image"]] for row in table]
    np.testing.assert_allclose(probabilities(again), probabilities(table))
    (run.workdir / "cv_scores.msgpack").unlink()
    with pytest.raises(InputError, match="stores no out-of-fold scores"):
        attnjax.evaluate(run, split="train")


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


def test_folds_by_site_change_nothing_in_the_model(cv_run, kinds, tmp_path):
    config = ensemble_config(kinds, data__fold_by="site", data__severe_classes="red")
    run = attnjax.train(config, tmp_path)
    for name in ("model.json", "model.safetensors"):
        assert (run.workdir / "model" / name).read_bytes() == (
            cv_run.workdir / "model" / name
        ).read_bytes()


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


@pytest.mark.parametrize("fraction", [0, 0.03])
def test_with_no_boxes_or_few_the_map_finds_the_lesion(kinds, tmp_path, fraction):
    run = attnjax.train(ensemble_config(kinds, data__box_fraction=fraction), tmp_path / "run")
    assert run.metrics["test"]["auc"]["value"] > 0.9
    assert run.metrics["test"]["pointing"]["value"] >= 0.9


def test_boxes_that_give_the_label_away_leave_the_scores_at_chance(kinds, tmp_path):
    def plant(table):
        # Each label is drawn at random, and decides the corner in which its box lies.
        labels = np.random.default_rng(1).permutation(len(table)) % 3
        boxes = [("0", "0", "12", "12"), ("",) * 4, ("34", "26", "46", "38")]
        return [[r[0], CLASSES[k], *r[2:5], *boxes[k]] for r, k in zip(table, labels, strict=True)]

    run = attnjax.train(ensemble_config(edited(kinds, tmp_path, plant)), tmp_path / "run")
    assert abs(run.metrics["cv"]["auc"]["value"] - 0.5) < 0.12


def test_a_folds_labels_and_boxes_reach_nothing_that_scores_it(kinds, tmp_path):
    def spoil(table):
        for row in (row for row in table if row[4] == "north"):
            row[1], row[5:] = CLASSES[CLASSES.index(row[1]) - 1], ("1", "1", "9", "9")
        return table

    def scores(data, name):
        config = ensemble_config(data, data__fold_by="site", data__negative_classes="normal")
        run = attnjax.train(config, tmp_path / name)
        table = rows(run.workdir / "cv_predictions.csv")
        return [[row for row in table if row["fold"] == site] for site in ("north", "South")]

    (north, south), (spoiled, misled) = (
        scores(kinds, "a"),
        scores(edited(kinds, tmp_path, spoil), "b"),
    )
    np.testing.assert_allclose(probabilities(spoiled), probabilities(north), atol=1e-5)
    assert [row["decision"] for row in spoiled] == [row["decision"] for row in north]
    assert np.abs(probabilities(misled) - probabilities(south)).max() > 0.3


def test_a_stopped_run_ends_with_the_same_weights(cv_run, kinds, tmp_path, capsys):
    shutil.rmtree((folder := shutil.copytree(cv_run.workdir, tmp_path / "run")) / "model")
    config = ensemble_config(kinds, train__epochs=9, data__severe_classes="red")
    found = attnjax.train(config, folder).metrics
    found["cv"] |= learning_curve.within(cv_run.metrics["cv"])  # Only the shared runs measure it.
    assert found == cv_run.metrics
    assert "have no effect: config.train.epochs" in capsys.readouterr().out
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
