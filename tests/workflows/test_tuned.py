"""`tuned`, on four devices."""

import dataclasses
import json
import shutil

import jax
import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import attnjax
from attnjax import InputError, runs
from attnjax.data.splitting.folds import make_folds
from attnjax.model import saved
from attnjax.training import loop
from attnjax.workflows.fitting.common import Earlier
from attnjax.workflows.train import Retraining, train_from
from tests import samples
from tests.samples import edited, rows, weights_of

CLASSES = ("blue", "normal", "red")


def config_for(data, **overrides):
    tuning = {"model.tuned": 1, "train.epochs": 2, "train.learning_rate": 1e-3}
    return samples.ensemble_config(data, **tuning | {"data.contrast": 0.2} | overrides)


def probabilities(table):
    return np.array([[float(row[f"p_{name}"]) for name in CLASSES] for row in table])


def params_of(workdir):
    return saved.read(workdir).variables["params"]


def are_equal(first, second):
    return all(jax.tree.leaves(jax.tree.map(np.array_equal, first, second)))


@pytest.fixture(scope="module")
def tuned_run(kinds, once):
    config = config_for(kinds, data__severe_classes="red")
    return runs.finished(once("tuned", lambda path: attnjax.train(config, path)))


def test_it_trains_three_copies_on_four_devices_and_is_one_more_model(tuned_run, cv_run, kinds):
    assert jax.device_count() == 4
    params = params_of(tuned_run.workdir)
    assert are_equal(params["backbone"], params_of(cv_run.workdir)["backbone"])
    assert len(params["tuned"]) == 3
    for copy in params["tuned"].values():
        assert set(copy["backbone"]) == {"conv3"}
        assert not are_equal(copy["backbone"]["conv3"], params["backbone"]["conv3"])
    assert tuned_run.metrics["cv"]["accuracy"]["value"] >= 0.9
    assert tuned_run.metrics["test"]["box_dice"]["value"] >= 0.6
    assert not list(tuned_run.workdir.rglob("checkpoints"))
    page = (tuned_run.workdir / "report.html").read_text()
    assert "Each copy was trained for 2 epochs" in page
    assert "No image was augmented" not in page

    table = rows(tuned_run.workdir / "predictions.csv")[:4]
    model = attnjax.load(tuned_run.workdir)
    found = model.predict([kinds / row["image"] for row in table])
    np.testing.assert_allclose(found.probabilities, probabilities(table), atol=1e-5)
    pixels = np.stack([samples.noise(seed, (32, 32)) for seed in range(4)])
    applied = model.apply(model.variables, pixels)
    np.testing.assert_allclose(applied, model.predict(list(pixels)).probabilities, atol=1e-3)


def test_another_site_is_answered_without_the_copies(tuned_run):
    heads = params_of(tuned_run.workdir)["heads"]["000"]
    home, away = heads["weights"][:, sorted(heads["kernels"]).index("tuned")]
    assert home > 0
    assert away == 0


def test_a_fold_never_reaches_the_copy_that_scores_it(kinds, tmp_path, monkeypatch):
    """With labels at random, and folds that no label decides."""

    def by_site(data, settings):
        folds = make_folds(data, dataclasses.replace(settings, fold_by="site"))
        return dataclasses.replace(folds, column="")

    def labelled(north_seed, table):
        for site, seed in (("north", north_seed), ("South", 0)):
            own = [row for row in table if row[4] == site]
            for row, k in zip(own, np.random.default_rng(seed).permutation(len(own)), strict=True):
                row[1], row[5:] = CLASSES[k % 3], [str(k % 20 + n) for n in (0, 0, 12, 12)]
        return table

    def run(seed):
        manifest = edited(kinds, tmp_path / str(seed), lambda table: labelled(seed, table))
        config = config_for(manifest, train__epochs=4, data__negative_classes="")
        return attnjax.train(config, tmp_path / str(seed) / "run")

    monkeypatch.setattr("attnjax.workflows.fitting.solved.make_folds", by_site)
    first, second = run(1), run(2)
    before, after = (params_of(each.workdir)["tuned"] for each in (first, second))
    # South is the first fold, so the second copy is the one that never saw north.
    assert are_equal(before["1"], after["1"])
    assert not are_equal(before["0"], after["0"])

    held_out = first.metrics["cv"]["auc"]["value"]
    assert held_out < 0.62
    table = rows(first.workdir / "cv_predictions.csv")
    seen = attnjax.load(first.workdir).predict([kinds / row["image"] for row in table])
    truth = [row["label"] for row in table]
    assert roc_auc_score(truth, seen.probabilities, multi_class="ovr") > held_out + 0.1


def test_retraining_keeps_the_copies_and_each_images_fold(tuned_run, tmp_path, capsys):
    data = runs.read_records(tuned_run.workdir)
    changed = [record.name for record in data.development if record.label == "blue"][:6]
    records = [
        dataclasses.replace(record, label="red") if record.name in changed else record
        for record in data.records
    ]
    earlier = Earlier(saved.read(tuned_run.workdir), tuned_run.workdir)
    corrected = dataclasses.replace(data, records=tuple(records))
    config = runs.read_config(tuned_run.workdir)
    train_from(config, tmp_path, Retraining(corrected, earlier, lambda _: None))
    assert "Epoch" not in capsys.readouterr().out
    before, after = params_of(tuned_run.workdir), params_of(tmp_path)
    assert are_equal(before["tuned"], after["tuned"])
    assert not are_equal(before["heads"], after["heads"])
    then, now = (rows(each / "cv_predictions.csv") for each in (tuned_run.workdir, tmp_path))
    assert {r["image"]: r["fold"] for r in then} == {r["image"]: r["fold"] for r in now}
    stored = json.loads((tmp_path / "tuning.json").read_text())["folds"]
    assert stored == {row["image"]: int(row["fold"]) - 1 for row in now}


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"model.tuned": 4}, "reads only 3 layers"),
        ({"model.frozen": 1}, "needs a solved model to start from"),
        ({"train.batch_size": 6}, "4 devices cannot share"),
    ],
)
def test_what_cannot_be_tuned_is_refused_before_anything_is_written(
    kinds, tmp_path, overrides, message
):
    with pytest.raises(InputError, match=message):
        attnjax.train(config_for(kinds, **overrides), tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_a_killed_run_ends_with_the_same_weights(tuned_run, kinds, tmp_path, monkeypatch, capsys):
    end_epoch = loop.Loop._end_epoch

    def die_in_the_second_copy(self):
        end_epoch(self)
        if self.workdir.name == "copy-2":
            raise KeyboardInterrupt

    config = config_for(kinds, data__severe_classes="red")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop.Loop, "_end_epoch", die_in_the_second_copy)
        attnjax.train(config, tmp_path)
    with pytest.raises(InputError, match=r"train\.epochs: 2 there, 3 now"):
        attnjax.train(config_for(kinds, data__severe_classes="red", train__epochs=3), tmp_path)
    capsys.readouterr()
    attnjax.train(config, tmp_path)
    assert capsys.readouterr().out.count("Resuming from step") == 2
    assert weights_of(tmp_path) == weights_of(tuned_run.workdir)


@pytest.mark.slow
def test_folds_by_site_get_copies_of_their_own(tuned_run, kinds, tmp_path, capsys):
    attnjax.train(config_for(kinds, data__severe_classes="red", data__fold_by="site"), tmp_path)
    assert "Copy 2 of 2, on 36 images" in capsys.readouterr().out
    assert weights_of(tmp_path) == weights_of(tuned_run.workdir)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fixture", "overrides"),
    [
        ("exams", {}),
        ("findings", {"data.multilabel": True, "data.severe_classes": "Mass"}),
        ("kinds", {"data.severity": "normal,blue,red"}),
    ],
    ids=["exams", "findings", "grades"],
)
def test_every_kind_of_question_is_learned_and_exported(fixture, overrides, request, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    run = attnjax.train(config_for(request.getfixturevalue(fixture), **overrides), tmp_path / "run")
    assert run.metrics["test"]["auc"]["value"] > 0.85
    attnjax.export(run.workdir, tmp_path / "model.onnx")  # It compares the file with the model.
    outputs = onnxruntime.InferenceSession(tmp_path / "model.onnx").get_outputs()
    assert {"probabilities", "masks"} <= {each.name for each in outputs}


@pytest.mark.slow
def test_adapting_keeps_the_copies(tuned_run, tmp_path):
    site = samples.two_kinds(tmp_path / "site", 60, first_seed=900, tint=25)
    run = shutil.copytree(tuned_run.workdir, tmp_path / "run")
    adapted = attnjax.adapt(run, site, tmp_path / "adapted")
    assert adapted.metrics["cv"]["accuracy"]["value"] > 0.8
    assert are_equal(params_of(adapted.workdir)["tuned"], params_of(run)["tuned"])
