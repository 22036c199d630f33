import numpy as np
import pytest
from sklearn import metrics as reference

from attnjax.metrics import findings, grades, intervals

NAMES = ("a", "b", "c", "d")


def weighted(random, count):
    return np.r_[np.ones((1, count)), random.integers(4, size=(1, count))]


@pytest.mark.parametrize("seed", range(4))
def test_the_grades_metrics_are_scikit_learns(seed):
    random = np.random.default_rng(seed)
    truth = random.choice([0, 1, 3] if seed else 4, 60)  # One grade may be absent.
    predicted = np.clip(truth + random.integers(-2, 3, 60), 0, 3)
    probabilities, weights = random.dirichlet(np.ones(4), 60), weighted(random, 60)
    found = grades.agreement(truth, predicted, probabilities, weights, NAMES)
    for row, each in enumerate(weights):
        kappa = reference.cohen_kappa_score(
            truth, predicted, labels=range(4), weights="quadratic", sample_weight=each
        )
        expected = {
            "weighted_kappa": kappa,
            "grade_error": reference.mean_absolute_error(truth, predicted, sample_weight=each),
            "within_one": np.average(abs(truth - predicted) < 2, weights=each),
        }
        for cut in (1, 2, 3):
            scores = 1 - probabilities[:, :cut].sum(axis=1)
            auc = reference.roc_auc_score(truth >= cut, scores, sample_weight=each)
            expected[f"auc/at_least/{NAMES[cut]}"] = auc
        assert {key: metric.values[row] for key, metric in found.items()} == pytest.approx(expected)


@pytest.mark.parametrize("unknown", [0, 0.2])
def test_the_findings_metrics_are_scikit_learns_on_what_is_known(unknown):
    random = np.random.default_rng(0)
    truth = random.integers(2, size=(80, 4))
    probabilities = (truth + random.uniform(0, 3, truth.shape)) / 4
    called, is_known = probabilities > 0.5, random.uniform(size=truth.shape) >= unknown
    weights = weighted(random, 80)
    found = findings.multilabel(
        np.where(is_known, truth, -1), called, probabilities, weights, NAMES
    )
    for row, each in enumerate(weights):

        def of_each(score, given, each=each, **more):
            columns = zip(truth.T, given.T, is_known.T, strict=True)
            return [score(t[k], g[k], sample_weight=each[k], **more) for t, g, k in columns]

        expected = {
            "auc": of_each(reference.roc_auc_score, probabilities),
            "recall": of_each(reference.recall_score, called),
            "specificity": of_each(reference.recall_score, called, pos_label=0),
            "precision": of_each(reference.precision_score, called),
        }
        for key, values in expected.items():
            assert [found[f"{key}/{name}"].values[row] for name in NAMES] == pytest.approx(values)
        flat = truth[is_known], probabilities[is_known]
        of_answers = np.broadcast_to(each[:, None], truth.shape)[is_known]
        overall = {
            "auc": np.mean(expected["auc"]),
            "macro_f1": np.mean(of_each(reference.f1_score, called)),
            "balanced_accuracy": np.mean(of_each(reference.balanced_accuracy_score, called)),
            "loss": reference.log_loss(*flat, sample_weight=of_answers),
            "brier": reference.brier_score_loss(*flat, sample_weight=of_answers),
            "accuracy": reference.accuracy_score(
                truth * is_known, called * is_known, sample_weight=each * is_known.any(axis=1)
            ),
        }
        assert {key: found[key].values[row] for key in overall} == pytest.approx(overall)


def test_unknown_cases_do_not_narrow_an_interval():
    random = np.random.default_rng(0)
    truth = np.r_[np.arange(40) % 2, np.full(400, -1)][:, None]
    probabilities = (np.maximum(truth, 0) + random.uniform(0, 3, truth.shape)) / 4

    def width(count):
        given = truth[:count], probabilities[:count] > 0.5, probabilities[:count]
        found = intervals.estimate(
            lambda weights: findings.multilabel(*given, weights, "a"),
            np.zeros(count, int),
            np.arange(count),
        )["auc/a"]
        return found["high"] - found["low"]

    assert width(440) == pytest.approx(width(40), rel=0.15)
