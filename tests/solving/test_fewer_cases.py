import numpy as np
from sklearn.metrics import roc_auc_score

from attnjax.solving import fewer_cases
from attnjax.solving.examples import Examples
from attnjax.solving.stacking import Question


def examples(truth, groups):
    fields = dict.fromkeys(Examples._fields) | {"exams": np.arange(len(truth))}
    return Examples(**fields | {"truth": truth, "groups": groups})


def test_shares_are_nested_and_keep_groups_whole_and_every_class():
    groups = np.arange(160) // 2
    truth = np.where(np.arange(160) == 7, 2, groups % 2)
    rows = np.arange(120)
    quarter, half = (fewer_cases.drawn(examples(truth, groups), rows, s, 0) for s in (0.25, 0.5))
    assert set(quarter) < set(half) < set(rows) and set(truth[quarter]) == {0, 1, 2}
    assert (len(quarter), len(half)) == (2 * len(set(groups[quarter])), 2 * len(set(groups[half])))
    assert abs(len(half) - 60) <= 2


def test_only_the_learned_rows_labels_reach_a_prediction():
    random = np.random.default_rng(0)
    truth = np.arange(100) % 2
    described = {"contrast": (random.normal(size=(100, 8)) + truth[:, None]).astype(np.float16)}
    learned, held_out = np.arange(40), np.arange(60, 100)

    def risks(truth):
        given = described, examples(truth, np.arange(100)), [Question(truth, 2)]
        return fewer_cases.predicted(*given, learned, held_out)[0][:, 1]

    assert roc_auc_score(truth[held_out], risks(truth)) > 0.9
    np.testing.assert_array_equal(risks(np.r_[truth[:40], 1 - truth[40:]]), risks(truth))
