import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import attnjax
from attnjax.config import recipes
from attnjax.data.records import Record
from attnjax.report.tables import latex, markdown
from attnjax.workflows.study import outcomes
from attnjax.workflows.study.plan import plan
from tests.samples import TINY, command, rows, tiny_config


@pytest.mark.slow
def test_a_study_is_shared_by_jobs_survives_a_failure_and_pairs_its_runs(data, tmp_path, capsys):
    settings = TINY | {"data.path": data, "model.backbone": "vgg19", "model.weights": "random"}
    flags = [f"--config.base.{name}={value}" for name, value in settings.items()]
    flags += [
        "--config.variants.broken=data.box_fraction=0",
        "--config.only=attention,guided,broken",
    ]
    flags += ["--config=guided_attention", "--config.seeds=0", "--config.base.train.epochs=1"]
    flags += ["--config.variants.attention=train.map_weight=0 train.learning_rate=1e-9"]
    assert command("study", *flags, f"--workdir={tmp_path}", "--jobs=3", "--job=1") == 0
    assert "Missing runs: attention/seed-0, broken" in (tmp_path / "results.md").read_text()
    assert command("study", *flags, f"--workdir={tmp_path}", "--config.only=guided") == 0
    assert "Paired" not in (tmp_path / "results.md").read_text()
    assert command("study", *flags, f"--workdir={tmp_path}") == 1
    output = capsys.readouterr().out
    assert (output.count("already finished"), output.count("Epoch 1/1")) == (2, 2)
    assert "These runs failed: broken/seed-0" in output

    def auc(variant):
        table = rows(tmp_path / variant / "seed-0" / "predictions.csv")
        return roc_auc_score([r["label"] for r in table], [float(r["p_spot"]) for r in table])

    _, guided = rows(tmp_path / "results.csv")
    assert float(guided["auc"]) == pytest.approx(auc("guided"))
    low, gap, high = (float(guided[f"auc_difference{end}"]) for end in ("_low", "", "_high"))
    assert low <= gap == pytest.approx(auc("guided") - auc("attention"))
    assert gap <= high
    assert (tmp_path / "maps.png").is_file()


def test_the_pictured_images_spread_over_groups_and_classes():
    common = {"path": None, "name": "", "identity": "", "width": 9, "height": 9}
    records = [
        Record(digest=f"{n:02}", label="ab"[n >= 20], cluster=n // 2, **common) for n in range(30)
    ]
    pictured = outcomes.pictured(records)
    assert [record.label for record in pictured] == list("ababab")
    assert len({record.cluster for record in pictured}) == 6


def test_folds_test_each_group_once_and_spare_the_test_split(data):
    tested = []
    for fold in range(3):
        records = attnjax.check(data, tiny_config(data, data__folds=3, data__fold=fold))["records"]
        assert len({(r["group"], r["split"]) for r in records}) == 52
        assert {r["split"] for r in records[80:]} == {"unused"}
        tested += [index for index, r in enumerate(records) if r["split"] == "test"]
    assert sorted(tested) == list(range(80))


def test_only_training_images_lose_their_boxes(data):
    records = attnjax.check(data, tiny_config(data, data__box_fraction=0.25))["records"]
    assert np.add.reduceat([len(r["boxes"]) for r in records], [0, 48]).tolist() == [6, 28]


def test_the_shipped_studies_and_a_wrong_variant():
    assert len(plan(recipes.get_study("guided_attention"))) == 9
    ablations = plan(recipes.get_study("best"))
    assert len({str(trial.config.model) + str(trial.config.train) for trial in ablations}) == 9
    assert {trial.config.data.folds for trial in ablations} == {3}  # Never the test split.
    study = recipes.get_study("tala")
    assert len({str(trial.config.model) + str(trial.config.train) for trial in plan(study)}) == 8
    study.variants["typo"] = "model.zom=none"
    with pytest.raises(attnjax.InputError, match=r"variant typo.*Did you mean zoom"):
        plan(study)


def test_class_names_stay_text_in_tables():
    table = [["<b>a|b", "50% & $x_1$"]]
    assert r"| \<b\>a\|b | 50% \& \$x_1\$ |" in markdown("", table)
    assert r"$<$b$>$a$|$b & 50\% \& \$x\_1\$" in latex("", table)
