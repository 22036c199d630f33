import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.metrics import cohen_kappa_score

import attnjax
from attnjax.solving.stacking import Question, fit_heads
from tests import samples


def test_from_a_table_of_numbers_to_a_report_that_leads_with_kappa(tmp_path, capsys):
    rows = []
    for seed in range(108):
        pixels, grade = samples.noise(seed), 8 + seed % 3
        pixels[14:26, :, 1] += np.uint8(3 * (grade - 8))
        Image.fromarray(pixels).save(tmp_path / f"{seed}.png")
        rows.append({"image": tmp_path / f"{seed}.png", "label": grade, "group": seed // 3})
    config = samples.ensemble_config("", data__ordinal=True, model__members="attention,locator")
    run = attnjax.train(config, tmp_path / "run", data=pd.DataFrame(rows))
    assert "test images:\nThe quadratic weighted kappa is" in capsys.readouterr().out

    table = pd.read_csv(run.workdir / "predictions.csv")
    probabilities = table[["p_8", "p_9", "p_10"]].to_numpy()
    assert table["predicted"].tolist() == (8 + (probabilities.cumsum(1) < 0.5).sum(1)).tolist()
    np.testing.assert_allclose(table["expected_grade"], probabilities @ [8, 9, 10], atol=1e-3)
    kappa = cohen_kappa_score(table["label"], table["predicted"], weights="quadratic")
    assert run.metrics["test"]["weighted_kappa"]["value"] == pytest.approx(kappa) and kappa > 0.6
    assert run.metrics["cv"]["auc/at_least/10"]["low"] > 0.5
    model = attnjax.load(run.workdir)
    assert (model.kind, model.classes, model.severe_classes) == (
        "grades",
        ("8", "9", "10"),
        ("10",),
    )
    found = model.predict([tmp_path / name for name in table["image"]])
    assert found.predicted == table["predicted"].astype(str).tolist()


@pytest.mark.parametrize("is_one_axis", [True, False])
def test_the_order_helps_where_it_is_one_axis_and_else_does_no_harm(is_one_axis):
    random = np.random.default_rng(0)
    truth = random.choice(5, 200, p=[0.3, 0.3, 0.25, 0.1, 0.05])
    centres = (
        np.outer(range(5), random.normal(size=300)) if is_one_axis else random.normal(size=(5, 300))
    )
    x = (0.15 * centres[truth] + random.normal(size=(200, 300))).astype(np.float32)
    questions = [Question(truth, 5), Question(truth, 5, is_ordered=True)]
    rows = np.arange(200)
    found = fit_heads({"contrast": x}, rows, questions, rows)
    as_classes, in_order = (-np.log(each[rows, truth]).mean() for _, each in found)
    assert in_order < 0.85 * as_classes if is_one_axis else in_order <= as_classes + 1e-4
