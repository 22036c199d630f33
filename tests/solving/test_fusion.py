import numpy as np
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from attnjax.data.columns import clinical
from attnjax.data.records import Record
from attnjax.solving.fusion import fit_fusion

COUNT, RANDOM = 400, np.random.default_rng(0)
FOLDS = np.arange(COUNT) % 5
SEEN, AGE = 2 * RANDOM.normal(size=(2, COUNT))
LABELS = (RANDOM.random(COUNT) < expit(SEEN + AGE)).astype(int)
IMAGE = np.stack([expit(-SEEN), expit(SEEN)], axis=1)
CELLS = {"age": 50 + 5 * AGE, "noise": RANDOM.choice(list("abcdefghijkl"), COUNT)}


def fitted(names, rows):
    common = {"path": None, "name": "", "digest": "", "identity": "", "width": 9, "height": 9}
    records = [
        Record(label="", cluster=n, metadata={k: str(CELLS[k][n]) for k in names}, **common)
        for n in range(COUNT)
    ]
    columns = clinical.understand(names, records)
    values = clinical.of_records(columns, records)
    return fit_fusion(columns, values[rows], IMAGE[rows], LABELS[rows], groups=rows), values


def aucs(names):
    """Out of fold: of both, and of the inputs alone."""
    found = np.zeros((2, COUNT))
    for held in (fold == FOLDS for fold in range(5)):
        own, values = fitted(names, np.flatnonzero(~held))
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
