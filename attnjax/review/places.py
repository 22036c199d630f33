"""Scores two models on the same images, each without having learned from them."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from attnjax import runs
from attnjax.data.records import Catalogue, Record, exams, first_images, units
from attnjax.evaluation import stored
from attnjax.evaluation.scores import Scores, score
from attnjax.model.scorer import Scorer
from attnjax.review.differences import Place


class Rival(NamedTuple):
    """One of the two models, with its run."""

    scorer: Scorer
    folder: Path


def on_test_images(before: Rival, after: Rival, test: Sequence[Record]) -> Place:
    method = (
        f"Both models are scored on the same {len(exams(test))} test {units(test)}. These are "
        "never in the queue or in training, and keep their labels, so agreeing with the model "
        "cannot raise a score."
    )
    tables = (score(each.scorer, test, with_outlines=False) for each in (before, after))
    return Place(f"the test {units(test)}", method, *tables)


def out_of_fold(before: Rival, after: Rival, data: Catalogue) -> Place | None:
    """On the run's own images. None unless both runs were cross-validated on them."""
    records = data.development
    known = [_stored(each, data) for each in (before, after)]
    if not all(known):
        return None
    method = (
        f"The run has no test {units(records)}, so both models are scored out of fold, against "
        f"the corrected labels of its {len(exams(records))} {units(records)}. A label that was "
        "changed to agree with a model raises both scores."
    )
    tables = map(_completed, known, (before, after), (records, records))
    return Place(f"the run's own {units(records)}", method, *tables)


def at_the_site(before: Rival, after: Rival, site: Catalogue) -> Place:
    """On a new folder's labelled images. A model that was adapted to them has them out of fold."""
    records = site.development
    unit = units(records)
    has_patients = any(record.group for record in records)
    said = [
        f"Both models are scored against your labels on these {len(exams(records))} {unit}. A "
        f"model that was adapted to them is scored without having seen "
        f"{'their patients' if has_patients else 'each one'}.",
        *["No patients are known, which may flatter it."] * (not has_patients),
        f"The queue favours hard {unit}.",
    ]
    known = [_stored(each, site) for each in (before, after)]
    if not known[0] and _has_learned(before, records):
        said.append("The model in use stored no such scores and has seen some, which flatters it.")
    tables = map(_completed, known, (before, after), (records, records))
    return Place(f"the new folder's {unit}", " ".join(said), *tables)


def _stored(rival: Rival, data: Catalogue) -> Scores | None:
    scores = stored.read(rival.folder, data, rival.scorer.model.labels)
    return scores if scores and scores.records else None


def _has_learned(rival: Rival, records: Sequence[Record]) -> bool:
    if not (rival.folder / "records.json").is_file():
        return False
    learned = {record.digest for record in runs.read_records(rival.folder).development}
    return any(record.digest in learned for record in records)


def _completed(known: Scores | None, rival: Rival, records: Sequence[Record]) -> Scores:
    """A row for each exam: the stored one, or else the model's answer now."""
    tables = [known] if known else []
    names = {record.exam_name for table in tables for record in table.records}
    if rest := [record for record in records if record.exam_name not in names]:
        tables.append(score(rival.scorer, rest, with_outlines=False))
    joined = Scores.joined([Scores(t.labels, t.records, t.decisions) for t in tables])
    rows = {record.exam_name: row for row, record in enumerate(joined.records)}
    cases = first_images(records)
    ordered = joined.rows([rows[record.exam_name] for record in cases])
    # Stored pointing was measured against other marks than there are now.
    measures = {"pointing": np.full(len(cases), np.nan)}
    return dataclasses.replace(ordered, records=cases, measures=measures)
