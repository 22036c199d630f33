"""Does an input give the label away, as a biopsy's result would?"""

from collections.abc import Sequence

import numpy as np

from attnjax.data import clinical
from attnjax.data.records import Finding, Record
from attnjax.metrics.classification import roc_auc

_TELLING_AUC, _FEWEST_IMAGES = 0.95, 5


def giveaways(
    columns: Sequence[clinical.Column], records: Sequence[Record], allowed: Sequence[str] = ()
) -> list[Finding]:
    """Each column alone, its blanks included, predicts the label of groups that it has not seen."""
    from sklearn.tree import DecisionTreeClassifier

    classes, labels = np.unique([record.label for record in records], return_inverse=True)
    folds = np.unique([record.cluster for record in records], return_inverse=True)[1] % 5
    common = np.flatnonzero(np.bincount(labels) >= _FEWEST_IMAGES)
    if len(common) < 2 or not folds.any():
        return []
    findings = []
    for column in (column for column in columns if column.slots):
        values = np.nan_to_num(clinical.of_records([column], records), nan=-1e30)
        scores = np.zeros((len(labels), len(classes)))
        for held in (folds == fold for fold in np.unique(folds)):
            tree = DecisionTreeClassifier(max_leaf_nodes=8, min_samples_leaf=3, random_state=0)
            tree.fit(values[~held], labels[~held])
            scores[np.ix_(held, tree.classes_)] = tree.predict_proba(values[held])
        everyone = np.ones((1, len(labels)))
        auc, best = max((roc_auc(labels == k, scores[:, k], everyone)[0], k) for k in common)
        if auc >= _TELLING_AUC:
            message = (
                f"The input {column.name} alone predicts {classes[best]} with AUC {auc:.2f}, so it "
                "nearly gives the label away. Leave it out unless it is known before the diagnosis."
            )
            findings.append(Finding("input_leak", "warning", message))
    return findings
