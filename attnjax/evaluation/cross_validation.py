"""The split `cv`: each image as scored by the fold's model that never saw it."""

from pathlib import Path

import numpy as np

from attnjax.data.splitting.folds import Folds
from attnjax.data.store import ImageStore
from attnjax.evaluation import rows
from attnjax.evaluation.results import Folding, Suspect
from attnjax.evaluation.scores import Scores
from attnjax.evaluation.subgroups import subgroup_rows
from attnjax.model.scorer import Scorer
from attnjax.runtime import storage

_MOST_SUSPECTS = 12


def write_cross_validation(scores: Scores, folds: Folds, scorer: Scorer, out: Path) -> Folding:
    """Writes its tables, and returns its part of the report."""
    fold_names = {record.name: name for name, part in folds.parts.items() for record in part}
    pointing = {
        record.name: None if np.isnan(hit) else int(hit)
        for record, hit in zip(scores.records, scores.measures["pointing"], strict=True)
    }
    table = [
        row | {"fold": fold_names[row["image"]], "pointing": pointing.get(row["image"])}
        for row in rows.predictions(scores, scorer.model)
    ]
    storage.write_csv(out / "cv_predictions.csv", table)
    if by_exam := rows.exams(scores, scorer.model):
        table = [row | {"fold": fold_names[row["key_image"]]} for row in by_exam]
        storage.write_csv(out / "cv_exams.csv", table)
    held_out = []
    if folds.column:
        values = [fold_names[record.name] for record in scores.records]
        held_out = subgroup_rows(scores, folds.column, values)
        storage.write_csv(out / "cv_subgroups.csv", held_out)
    return Folding(len(folds), held_out, _suspects(scores, scorer.images))


def _suspects(scores: Scores, images: ImageStore) -> list[Suspect]:
    """The wrong predictions that leave their label the least probability."""
    is_right = scores.is_right
    confidence = scores.confidence
    wrong = [row for row in np.argsort(scores.plausibility) if is_right[row] == 0]
    return [
        Suspect(
            record=scores.records[row],
            predicted=scores.decision(row).predicted(scores.labels),
            confidence=float(confidence[row]),
            picture=images.picture(scores.records[row]),
            mask=images.outline(scores.records[row]),
        )
        for row in wrong[:_MOST_SUSPECTS]
    ]
