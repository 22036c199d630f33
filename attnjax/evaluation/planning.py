"""Which result to quote, and how many more cases a study needs."""

from collections.abc import Mapping, Sequence

import numpy as np

from attnjax.data.records import Record
from attnjax.decisions import rule_out
from attnjax.decisions.labels import Labels
from attnjax.evaluation import events
from attnjax.evaluation.scores import Scores
from attnjax.metrics import sample_size
from attnjax.metrics.intervals import Estimate, exact

USUAL_WIDTH = 0.1
# With fewer groups on its rarer side, a sensitivity of 0.9 has an interval over 0.18 wide.
_FEWEST_ON_EACH_SIDE = 50
# A figure of 1 in a small sample would ask for next to no cases, and would not come again.
_MOST_HOPED = 0.95


def is_too_small(test: Scores, cv: Scores) -> bool:
    """Whether the test split is small, and cross-validation has more to go by."""
    return _rarer_side(test) < min(_FEWEST_ON_EACH_SIDE, _rarer_side(cv))


def _rarer_side(scores: Scores) -> float:
    """In groups. Grades and findings are scored on all cases, and not by one event."""
    event = events.foremost(scores.labels)
    if not event or scores.labels.kind != "classes":
        return len(set(scores.groups)) / 2
    positive = event.holds[scores.truth]
    return min(len(set(scores.groups[side])) for side in (positive, ~positive))


def severe_cases(
    records: Sequence[Record], labels: Labels, tolerated: float
) -> dict[str, Estimate]:
    """How many the threshold for ruling out had, needs and lacks. These `records` set it."""
    if not (labels.severe_classes and tolerated):
        return {}
    answers = labels.answers(record.label for record in records)
    groups = np.array([record.cluster for record in records], int)
    if labels.findings:
        places = {name: labels.findings.index(name) for name in labels.severe_classes}
        sides = {f"/{name}": answers[:, place] == 1 for name, place in places.items()}
    else:
        sides = {"": labels.is_severe[answers]}
    needed = rule_out.cases_needed(tolerated)
    found = {"planning/severe_cases_needed": needed}
    for suffix, is_severe in sides.items():
        count = len(set(groups[is_severe]))
        found[f"planning/severe_cases{suffix}"] = count
        found[f"planning/severe_cases_lacking{suffix}"] = max(needed - count, 0)
    return {key: exact(count) for key, count in found.items()}


def cases_for_a_test(
    scores: Scores, found: Mapping[str, Estimate], width: float
) -> dict[str, Estimate]:
    """How many independent cases a test needs, if it has the figures and the mix of these."""
    planned = {"planning/width": exact(width)}
    for key, (value, shares) in _expected(scores, found).items():
        if value is None or not len(shares) or not shares.all():
            continue
        if key == "auc":
            hoped = min(value, _MOST_HOPED)
            count = sample_size.for_an_auc(hoped, shares, width)
        else:
            hoped = float(np.clip(value, 1 - _MOST_HOPED, _MOST_HOPED))
            count = sample_size.for_a_proportion(hoped, shares[0], width)
        planned[f"planning/assumed/{key}"] = exact(hoped)
        planned[f"planning/test_cases/{key}"] = exact(count)
    return planned


def _expected(
    scores: Scores, found: Mapping[str, Estimate]
) -> dict[str, tuple[float | None, np.ndarray]]:
    """Each figure's value, with the shares of the cases that it rests on."""
    labels = scores.labels
    if not (event := events.ruled_out(labels)):
        answers = scores.answers if labels.findings else np.eye(len(labels.classes))[scores.truth]
        shares = (answers == 1).mean(axis=0)
        return {"auc": (found["auc"]["value"], shares[(shares > 0) & (shares < 1)])}
    prevalence = event.holds[scores.truth].mean(keepdims=True)
    keys = "finding_auc", "sensitivity", "specificity"
    if labels.severe_classes:
        keys = "severe/auc", "severe/missed", "severe/specificity"
    auc, sensitivity, specificity = (found[key]["value"] for key in keys)
    if labels.severe_classes and sensitivity is not None:
        sensitivity = 1 - sensitivity
    return {
        "auc": (auc, prevalence),
        "sensitivity": (sensitivity, prevalence),
        "specificity": (specificity, 1 - prevalence),
    }
