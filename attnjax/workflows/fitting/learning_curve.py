"""The out-of-fold AUC with a quarter, a half and all of each fold's training groups.

Only the heads are solved again, on the descriptors that each fold's model was solved on.
"""

from collections.abc import Callable, Sequence

import numpy as np

from attnjax.data.records import Record
from attnjax.decisions import rule
from attnjax.decisions.labels import Labels
from attnjax.evaluation import learning_curve
from attnjax.evaluation.scores import Scores
from attnjax.metrics.intervals import Estimate
from attnjax.model.fusion import IMAGE_ONLY
from attnjax.runtime import cores
from attnjax.solving import fewer_cases
from attnjax.solving.examples import Examples
from attnjax.solving.solver import Solution

_SHARES = (0.25, 0.5)


def deferred(
    scores: Scores | None,
    records: Sequence[Record],
    examples: Examples,
    of_folds: Sequence[Solution],
    seed: int,
) -> Callable[[], dict[str, Estimate]]:
    """Its part of metrics.json, on demand. These folds' models gave the `records` their scores."""
    return lambda: _measured(scores, records, examples, of_folds, seed) if scores else {}


def _measured(
    scores: Scores,
    records: Sequence[Record],
    examples: Examples,
    of_folds: Sequence[Solution],
    seed: int,
) -> dict[str, Estimate]:
    labels = scores.labels
    places = {record.exam_name: row for row, record in enumerate(scores.records)}
    firsts = examples.firsts

    def point(share: float) -> learning_curve.Point:
        probabilities = np.zeros(scores.probabilities.shape)

        def fill(fold: int) -> np.ndarray:
            solution = of_folds[fold]
            learned = fewer_cases.drawn(examples, solution.rows, share, seed + fold)
            held_out = firsts[examples.folds[firsts] == fold]
            questions = solution.questions[: 1 + len(labels.findings)]
            each = fewer_cases.predicted(solution.described, examples, questions, learned, held_out)
            rows = [places[records[row].exam_name] for row in held_out]
            probabilities[rows] = _of_classes(labels, each)
            return learned

        return sized(share, list(cores.mapped(fill, range(len(of_folds)))), probabilities)

    def sized(
        share: float, learned: Sequence[np.ndarray], probabilities: np.ndarray
    ) -> learning_curve.Point:
        groups = np.mean([len(set(examples.groups[rows])) for rows in learned])
        cases = np.mean([len(rows) for rows in learned])
        return learning_curve.Point(share, round(groups), round(cases), probabilities)

    from_the_image = scores.ablations.get(IMAGE_ONLY, scores.decisions).probabilities
    whole = sized(1, [solution.rows for solution in of_folds], from_the_image)
    return learning_curve.figures(scores, [*map(point, _SHARES), whole])


def _of_classes(labels: Labels, by_question: Sequence[np.ndarray]) -> np.ndarray:
    main, *of_findings = by_question
    if labels.findings:
        return rule.joined_probabilities(labels, of_findings)
    return labels.with_one_peak(main)
