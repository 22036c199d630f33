"""Keeps a model's thresholds at a new site, unless the site's labels show better ones."""

from typing import NamedTuple

import numpy as np

from attnjax.decisions import calibration
from attnjax.decisions.rule_out import fit_rule_out
from attnjax.metrics.classification import Task
from attnjax.solving import adaptation

_EVIDENCE = 2.0  # The gain in accuracy that another threshold must show, in standard errors.


class Choice(NamedTuple):
    threshold: float
    reason: str
    # If it moved: for each image, the threshold that was fitted without the image's group.
    out_of_fold: np.ndarray | None = None


def choose(
    site: adaptation.Site, probabilities: np.ndarray, task: Task, sensitivity: float
) -> Choice:
    """From out-of-fold probabilities. `sensitivity` is the model's target, or zero for none."""
    positive, scores = task.is_finding[site.labels], task.finding_score(probabilities)
    if not calibration.supports_threshold(positive, site.groups):
        return Choice(task.threshold, f"another needs {calibration.FOR_A_THRESHOLD}")

    def fit(rows: np.ndarray) -> float:
        # On a few images, the most accurate threshold is mostly noise, and can halve sensitivity.
        slack = rows.sum() ** 0.5 / 2
        return calibration.best_cut(
            positive[rows], scores[rows], sensitivity, slack=slack, near=task.threshold
        )

    out_of_fold = np.zeros(len(scores))
    for held in adaptation.folds(site):
        out_of_fold[held] = fit(~held)
    fitted, flagged = fit(np.ones(len(scores), bool)), scores >= task.threshold
    if sensitivity:
        target = f"the target sensitivity of {sensitivity:g} on the site's labels"
        if flagged[positive].mean() >= sensitivity:
            return Choice(task.threshold, f"it meets {target}")
        return Choice(fitted, f"the old one misses {target}", out_of_fold)
    gains = ((scores >= out_of_fold) == positive).astype(float) - (flagged == positive)
    if adaptation.is_clear_gain(gains, site.groups, _EVIDENCE):
        return Choice(fitted, "that is clearly more accurate on the site's labels", out_of_fold)
    return Choice(task.threshold, f"the site's labels do not show that {fitted:.3f} is better")


def rule_out(
    site: adaptation.Site, before: np.ndarray, after: np.ndarray, task: Task, tolerated_miss: float
) -> tuple[calibration.Fit, np.ndarray]:
    """The threshold for the severe classes, and for each image the one fitted without its group.

    Only enough severe cases can loosen it. With fewer, a refit must clear no more than before.
    """
    old, new = task.severe_score(before), np.sort(task.severe_score(after))
    cleared = int((old < task.rule_out).sum())
    carried = min(task.rule_out, float(new[min(cleared, len(new) - 1)]))
    if np.array_equal(before, after):
        carried = task.rule_out

    def fit(rows: np.ndarray) -> calibration.Fit:
        found = fit_rule_out(
            site.labels[rows], after[rows], site.groups[rows], task, tolerated_miss
        )
        if not found.reason:
            return found
        severe = task.severe_score(after[rows & task.is_severe[site.labels]])
        is_missing = len(severe) and (severe < carried).mean() > tolerated_miss
        return found._replace(value=min(found.value, carried) if is_missing else carried)

    out_of_fold = np.full(len(after), carried)
    for held in adaptation.folds(site) if site.is_grouped else ():
        out_of_fold[held] = fit(~held).value
    return fit(np.ones(len(after), bool)), out_of_fold
