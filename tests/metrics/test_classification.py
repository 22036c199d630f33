import numpy as np
import pytest
from sklearn import metrics as sk

from attnjax.decisions import calibration
from attnjax.decisions.labels import Labels
from attnjax.decisions.policy import Policy
from attnjax.decisions.rule import decide
from attnjax.evaluation import summary
from attnjax.metrics import localization

BINARY = Labels(("normal", "lesion"), ("normal",))


def measure(truth, probabilities, labels, weights=None, threshold=0.5):
    weights = np.ones(len(truth)) if weights is None else weights
    made = decide(labels, Policy(threshold=threshold).cuts, np.array(probabilities))
    found = summary.measure(labels, np.array(truth), made, weights[None])
    return {key: metric.values[0] for key, metric in found.items()}


def binary(scores):
    return np.stack([1 - np.array(scores), scores], axis=1)


@pytest.mark.parametrize("seed", range(5))
def test_matches_scikit_learn_with_ties_and_weights(seed):
    random = np.random.default_rng(seed)
    labels, weights = random.integers(3, size=80), random.integers(4, size=80).astype(float)
    votes = random.integers(1, 5, (80, 3)) + 2 * np.eye(3)[labels]
    p = votes / votes.sum(axis=1, keepdims=True)
    guess, sick, score = p.argmax(axis=1), labels > 0, p[:, 1] + p[:, 2]
    flagged, weighted = score >= 0.65, {"sample_weight": weights}
    expected = {
        "accuracy": sk.accuracy_score(labels, guess, **weighted),
        "majority_accuracy": np.bincount(labels, weights).max() / weights.sum(),
        "balanced_accuracy": sk.balanced_accuracy_score(labels, guess, **weighted),
        "auc": sk.roc_auc_score(labels, p, multi_class="ovr", **weighted),
        "auc/b": sk.roc_auc_score(labels == 1, p[:, 1], **weighted),
        "recall/c": sk.recall_score(labels == 2, guess == 2, **weighted),
        "macro_f1": sk.f1_score(labels, guess, average="macro", **weighted),
        "kappa": sk.cohen_kappa_score(labels, guess, **weighted),
        "mcc": sk.matthews_corrcoef(labels, guess, **weighted),
        "loss": sk.log_loss(labels, p, **weighted),
        "brier": sum(sk.brier_score_loss(labels == k, p[:, k], **weighted) for k in range(3)),
        "sensitivity": sk.recall_score(sick, flagged, **weighted),
        "specificity": sk.recall_score(~sick, ~flagged, **weighted),
        "precision": sk.precision_score(sick, flagged, **weighted),
        "finding_auc": sk.roc_auc_score(sick, score, **weighted),
        "pr_auc": sk.average_precision_score(sick, score, **weighted),
    }
    found = measure(labels, p, Labels(("a", "b", "c"), ("a",)), weights, threshold=0.65)
    assert {key: found[key] for key in expected} == pytest.approx(expected)


def test_two_classes_have_the_usual_brier_score():
    random = np.random.default_rng(0)
    labels, risks = random.integers(2, size=50), random.uniform(size=50)
    found = measure(labels, binary(risks), BINARY)
    assert found["brier"] == pytest.approx(sk.brier_score_loss(labels, risks))


def test_the_first_papers_known_answer():
    scores = [0.9] * 83 + [0.1] * 15 + [0.1] * 87 + [0.9] * 19
    found = measure([1] * 98 + [0] * 106, binary(scores), BINARY)
    keys = ("accuracy_at_threshold", "sensitivity", "specificity", "precision")
    assert [round(found[key], 4) for key in keys] == [0.8333, 0.8469, 0.8208, 0.8137]


def test_calibration_error_by_hand():
    found = measure([1, 0, 1, 1], binary([0.95, 0.95, 0.65, 0.65]), BINARY)
    assert found["calibration_error"] == pytest.approx((0.45 + 0.35) / 2)


def test_what_is_undefined_is_not_zero():
    found = measure([0, 0], binary([0.1, 0.2]), BINARY)
    undefined = ("auc", "sensitivity", "precision", "pr_auc", "mcc", "kappa", "recall/lesion")
    assert np.isnan([found[key] for key in undefined]).all()
    assert np.isnan(measure([0, 1], binary([0.1, 0.9]), Labels(("a", "b")))["sensitivity"])


def test_the_temperature_undoes_overconfidence():
    random = np.random.default_rng(0)
    true = binary(random.random(5000))
    labels = (random.random(5000) < true[:, 1]).astype(int)
    overconfident = true**3 / (true**3).sum(axis=1, keepdims=True)
    assert calibration.fit_temperature(labels, overconfident).value == pytest.approx(3, rel=0.1)


def test_npv_by_hand():
    found = measure([1, 1, 0, 0, 0], binary([0.9, 0.1, 0.6, 0.3, 0.1]), BINARY)
    assert found["npv"] == pytest.approx(2 / 3)


def test_localization_and_its_baselines():
    attention, lesion = np.random.default_rng(0).random((8, 10)), np.zeros((8, 10), bool)
    lesion[:2, :4], attention[1, 3] = True, 2
    found = localization.localization(attention, lesion)
    assert (found["pointing"], found["pointing_centre"], found["pointing_chance"]) == (1, 0, 0.1)
    assert found["attention_in_box"] == pytest.approx(attention[:2, :4].sum() / attention.sum())
    expected = sk.average_precision_score(lesion.ravel(), attention.ravel())
    assert found["pixel_ap"] == pytest.approx(expected)
    assert localization.localization(np.zeros((8, 10)), lesion)["pointing"] == 0
