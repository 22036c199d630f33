import numpy as np
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from attnjax.data import clinical
from attnjax.data.records import Record
from attnjax.training.joint import fit_joint

COUNT, RANDOM = 400, np.random.default_rng(0)
FOLDS = np.arange(COUNT) % 5
SEEN, AGE = 2 * RANDOM.normal(size=(2, COUNT))
LABELS = (RANDOM.random(COUNT) < expit(SEEN + AGE)).astype(int)
IMAGE = np.stack([expit(-SEEN), expit(SEEN)], axis=1)
CELLS = {"age": 50 + 5 * AGE, "noise": RANDOM.choice(list("abcdefghijkl"), COUNT)}


def fitted(names, labels=LABELS, cells=CELLS):
    common = {"path": None, "name": "", "digest": "", "identity": "", "width": 9, "height": 9}
    records = [
        Record(label="", cluster=n, metadata={k: str(cells[k][n]) for k in names}, **common)
        for n in range(COUNT)
    ]
    columns = clinical.understand(names, records)
    return fit_joint(columns, records, IMAGE, labels, FOLDS), clinical.of_records(columns, records)


def aucs(names):
    """Out of fold: of both, and of the inputs alone."""
    (joint, values), found = fitted(names), np.zeros((2, COUNT))
    for fold in range(5):
        own, held = joint.of_fold(fold), fold == FOLDS
        found[:, held] = (
            own.joined(IMAGE[held], values[held])[:, 1],
            own.inputs_only(values[held])[:, 1],
        )
    return [roc_auc_score(LABELS, scores) for scores in found]


def test_both_clearly_beat_each_part_and_noise_costs_little():
    (both, alone), image = aucs(["age"]), roc_auc_score(LABELS, SEEN)
    assert both > max(image, alone) + 0.07
    assert both > roc_auc_score(LABELS, SEEN + AGE) - 0.01
    assert aucs(["age", "noise"])[0] > both - 0.01
    assert aucs(["noise"])[0] > image - 0.01


def test_a_fold_is_fitted_without_its_own_labels_and_values():
    changed = CELLS | {"age": np.where(FOLDS == 0, 99, CELLS["age"])}
    other = fitted(["age"], np.where(FOLDS == 0, 1 - LABELS, LABELS), changed)[0].arrays
    for name, array in fitted(["age"])[0].arrays.items():
        np.testing.assert_array_equal(other[name][0], array[0])
    assert other["centre"][1] > 55
