"""How a new model differs from the one in use, on the same images and against the same labels."""

from collections.abc import Iterator, Mapping
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from attnjax.data.records import units
from attnjax.decisions.labels import Labels
from attnjax.decisions.policy import Policy
from attnjax.errors import listed, some
from attnjax.evaluation import summary
from attnjax.evaluation.scores import Scores
from attnjax.metrics.intervals import Estimate
from attnjax.model.core import FINDING, MAIN, Model
from attnjax.report.titles import ALL_TITLES, GRADE_TITLES

_MISSED = "severe/missed"
_SHOWN = (
    _MISSED,
    "severe/specificity",
    "review",
    *GRADE_TITLES,
    "sensitivity",
    "specificity",
    "pointing",
    "accuracy",
    "balanced_accuracy",
    "auc",
)
_LOSSES = (_MISSED, "review", "grade_error")
_TELLING_SHARE = 0.05  # Of milder findings. Fewer must not draw the eye from a missed cancer.


class Place(NamedTuple):
    """A set of images, as both models decide them. The two tables have the same rows."""

    where: str  # As in "the test images".
    method: str  # How fair the comparison is.
    before: Scores
    after: Scores

    def described(self) -> dict[str, Any]:
        return {"where": self.where, "counts": self._counts(), "method": self.method}

    def rows(self) -> list[dict[str, Any]]:
        metrics = summary.estimates(self.after) | summary.compared(self.after, self.before)
        return [
            {
                "where": self.where,
                "title": ALL_TITLES[key][0],
                "meaning": ALL_TITLES[key][1],
                "before": metrics[f"against/{key}"],
                "after": metrics[key],
                "change": metrics[f"difference/{key}"],
                "verdict": _verdict(key, metrics),
            }
            for key in _SHOWN
            if key in metrics and metrics[key]["value"] is not None
        ]

    def more_missed(self) -> Iterator[str]:
        """However few: an interval that holds 0 does not show that the new model is as safe."""
        names = [record.exam_name for record in self.after.records]
        unit = units(self.after.records)
        then = _misses(self.before)
        for what, (cases, now) in _misses(self.after).items():
            _, before = then[what]
            rise = now.sum() - before.sum()
            is_mild = not what and self.after.labels.severe_classes
            if rise > 0 and not (is_mild and rise < _TELLING_SHARE * cases.sum()):
                kind = f"{what} {unit}" if what else f"{unit} with a finding"
                yield (
                    f"It misses more {kind} among {self.where}: {now.sum()} of {cases.sum()}, "
                    f"against {before.sum()} before. Newly missed: "
                    f"{some(compress(names, now & ~before))}."
                )

    def _counts(self) -> str:
        labels = self.after.labels
        is_severe = labels.is_severe[self.after.truth]

        def change(title: str, among: np.ndarray, then: np.ndarray, now: np.ndarray) -> str:
            counts = f"{now[among].sum()} of {among.sum()}, against {then[among].sum()} before"
            return f"{title}: {counts}."

        said = []
        if is_severe.any():
            missed = f"Missed {_severe(labels)} {units(self.after.records)}"
            cleared = self.before.cleared, self.after.cleared
            said += [change(missed, is_severe, *cleared)]
            said += [change("Others cleared", ~is_severe, *cleared)]
        reviewed = (each.decisions.decision < 0 for each in (self.before, self.after))
        return " ".join([*said, change("Sent to review", np.ones_like(is_severe), *reviewed)])


def looser(before: Model, after: Model, site: Place | None) -> Iterator[str]:
    """Each threshold for ruling out that has risen."""
    for question, labels in after.questions.items():
        policies = [model.policy_of(question) for model in (before, after)]
        if not (labels.severe_classes and _is_about_the_label(question)):
            continue
        severe = _severe(labels) if question == MAIN else question.removeprefix(FINDING)
        limits = {"": [policy.rule_out for policy in policies]}
        if site:  # A model that has come to know a site is no longer stricter there.
            tables = site.before, site.after
            limits[f" among {site.where}"] = list(map(_limit_at, policies, tables))
        for where, (then, now) in limits.items():
            if now > then and _shown(now) != _shown(then):
                yield (
                    f"It rules out {severe} more readily{where}: at a chance of "
                    f"under {_shown(now)}, against {_shown(then)} before."
                )
                break


def thresholds(before: Model, after: Model) -> str:
    moves = []
    if after.policy.rules_out:
        moves.append(_move("for ruling out", before.policy.rule_out, after.policy.rule_out))
    if after.labels.negative_classes and not after.labels.findings:
        moves.append(_move("for a finding", before.policy.threshold, after.policy.threshold))
    return " ".join(moves)


def _severe(labels: Labels) -> str:
    """A bare number would read as a count."""
    names = listed(labels.severe_classes, "or")
    return f"grade {names}" if labels.kind == "grades" and names[:1].isdigit() else names


def _is_about_the_label(question: str) -> bool:
    return question == MAIN or question.startswith(FINDING)


def _limit_at(policy: Policy, scores: Scores) -> float:
    """The threshold for ruling out that most of these images meet."""
    is_elsewhere = scores.doubt("other_site").mean() > 0.5
    return policy.rule_out * (policy.stricter_elsewhere if is_elsewhere else 1)


def _misses(scores: Scores) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """For what is severe, and with no name for any finding: its cases, and those it misses."""
    labels = scores.labels
    made = scores.decisions
    found = {}
    if labels.findings:
        for name in labels.severe_classes:
            column = labels.findings.index(name)
            found[name] = scores.answers[:, column] == 1, made.by_finding[:, column] == 0
    elif labels.severe_classes:
        found[_severe(labels)] = labels.is_severe[scores.truth], scores.cleared
    if labels.negative_classes:
        found[""] = labels.is_finding[scores.truth], ~made.finding
    return {what: (cases, cases & passed) for what, (cases, passed) in found.items()}


def _shown(chance: float) -> str:
    digits = np.format_float_positional(100 * min(chance, 1), 2, fractional=False, trim="-")
    return f"{digits}%"


def _move(purpose: str, before: float, after: float) -> str:
    if _shown(before) == _shown(after):
        return f"The threshold {purpose} stays at {_shown(after)}."
    return f"The threshold {purpose} moved from {_shown(before)} to {_shown(after)}."


def _verdict(key: str, metrics: Mapping[str, Estimate]) -> str:
    before, after, change = (metrics[f"{part}{key}"] for part in ("against/", "", "difference/"))
    low, high = change["low"], change["high"]
    # Where every image changed alike, resampling gives no interval. The figures' own still tell.
    if low is None:
        ends = np.array([[each["low"], each["high"]] for each in (before, after)], float)
        low, high = ends[1] - ends[0, ::-1]
    if (low or 0) > 0:
        return "worse" if key in _LOSSES else "better"
    if (high or 0) < 0:
        return "better" if key in _LOSSES else "worse"
    if key == _MISSED and (change["value"] or 0) > 0:
        return "more missed"
    return "no clear change" if change["value"] else "the same"
