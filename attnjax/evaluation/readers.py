"""The model against a person's grades of the same images."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from attnjax.data.columns import grades
from attnjax.decisions import rule
from attnjax.decisions.labels import Labels
from attnjax.errors import InputError
from attnjax.evaluation.results import Reader
from attnjax.evaluation.scores import Scores
from attnjax.metrics import intervals
from attnjax.metrics.classification import Metric, operating_points, ranking, share
from attnjax.metrics.severe import NO_SEVERE_CLASS


def class_ranks(labels: Labels) -> dict[str, int]:
    """For a reader whose grades are diagnoses."""
    if not (labels.severe_classes or labels.negative_classes):
        raise InputError(f"A reader cannot be compared with this model: {NO_SEVERE_CLASS}.")
    return dict(zip(labels.classes, labels.ranks.tolist(), strict=True))


def compared(asked: str, table: Scores) -> tuple[Reader, dict[str, intervals.Estimate]]:
    """On the images that have a grade. The question is the severe classes, or else any finding."""
    labels = table.labels
    graded = grades.read(asked, table.records, class_ranks(labels))
    rows = np.flatnonzero(graded.ranks >= 0)
    positive = labels.is_suspect[table.truth[rows]]
    ranks = graded.ranks[rows]
    scores = labels.suspicion(table.probabilities[rows])
    cut = _best_cut(positive, ranks) if graded.usual_cut is None else graded.usual_cut
    acts = (~table.cleared if labels.severe_classes else table.decisions.finding)[rows]
    reader = Reader(
        column=graded.column,
        order=graded.order,
        cut=cut,
        is_usual_cut=graded.usual_cut is not None,
        rows=rows,
        positive=positive,
        ranks=ranks,
        scores=scores,
        reader_is_right=(ranks >= cut) == positive,
        model_is_right=acts == positive,
    )

    def measure(weights: np.ndarray) -> dict[str, Metric]:
        why = "the graded images are all of one kind"
        theirs, ours = (
            ranking(positive, each, weights, why) for each in (ranks.astype(float), scores)
        )
        metrics = {"auc": theirs, "model_auc": ours}
        metrics["difference"] = Metric(ours.values - theirs.values, why)
        for key, side in (("sensitivity", positive), ("specificity", ~positive)):
            theirs, ours = (
                share(np.where(side, is_right, np.nan), weights, why)
                for is_right in (reader.reader_is_right, reader.model_is_right)
            )
            metrics |= {key: theirs, f"model_{key}": ours}
            paired = [*ours.shares, *theirs.shares]
            metrics[f"{key}_difference"] = Metric(ours.values - theirs.values, why, paired=paired)
        return metrics

    found = intervals.estimate(measure, positive.astype(int), table.groups[rows])
    found["images"] = intervals.exact(len(rows))
    found["incomplete"] = intervals.exact(graded.incomplete)
    for side, chosen in (("suspicious", ranks >= cut), ("unsuspicious", ranks < cut)):
        counts = reader.tally(chosen)._asdict()
        found |= {f"{side}/{key}": intervals.exact(count) for key, count in counts.items()}
    return reader, {f"reader/{graded.column}/{key}": value for key, value in found.items()}


def by_grade(reader: Reader) -> Iterator[dict[str, Any]]:
    """What would change for patients: a row for each grade, with whom the model clears."""
    for grade, tally in reader.by_grade().items():
        row = {"reader": reader.column, "grade": grade, "cases": tally.severe + tally.others}
        yield row | tally._asdict()


def disagreements(reader: Reader, table: Scores) -> Iterator[dict[str, Any]]:
    """A row for each image that only one of the two got right."""
    for place in np.flatnonzero(reader.reader_is_right != reader.model_is_right):
        row = reader.rows[place]
        record = table.records[row]
        cells = rule.cells(table.labels, table.decision(row))
        yield {
            "image": record.name,
            "label": record.label,
            "reader": reader.column,
            "grade": reader.order[reader.ranks[place]],
            "decision": cells["decision"],
            "score": float(reader.scores[place]),
            "right": "reader" if reader.reader_is_right[place] else "model",
        }


def _best_cut(positive: np.ndarray, ranks: np.ndarray) -> int:
    """Youden's. It is chosen on these very images, which favours the reader."""
    cuts, (true,), (false,) = operating_points(positive, ranks, np.ones((1, len(ranks))))
    return int(cuts[1:][(true / max(true[-1], 1) - false / max(false[-1], 1))[1:].argmax()])
