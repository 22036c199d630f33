"""What `adapt` does with labels: it refits what they support, and says what that changed."""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from attnjax.decisions import patients, thresholds
from attnjax.decisions.familiarity import FEWEST_AT_A_SITE
from attnjax.decisions.held_out import folds
from attnjax.decisions.policy import Policy, fit_policy
from attnjax.evaluation.scores import Scores, patient_rows, redecided
from attnjax.model import adapted
from attnjax.model.core import MAIN, Model
from attnjax.solving import adaptation
from attnjax.solving.adaptation import Level, Site
from attnjax.workflows.fitting import common

_REFITTED = {
    Level.BIASES: "class biases",
    Level.CALIBRATION: "class biases and calibration",
    Level.CLASSIFIER: "class biases, calibration and classifier",
}

Fit = Callable[[Model, Scores], Model]


class Refitted(NamedTuple):
    model: Model
    out_of_fold: Scores
    outcome: str  # In sentences.
    curve: dict[int, float]  # Out-of-fold accuracy, by the number of labels that were used.


def refit(model: Model, before: Scores, left_out: Scores | None) -> Refitted:
    """From the model's scores of the site's images, with their vectors.

    `left_out` holds severe images that it must not learn from, which still set its thresholds.
    """
    site = _site(before)
    obstacle = _obstacle(model, site)
    level = Level.NOTHING if obstacle else adaptation.adapt(site).level
    count = len(before.records)
    if obstacle:
        said = f"The model scores as before: {obstacle}."
    elif level:
        said = (
            f"The model's {_REFITTED[level]} were refitted on {count} labelled images from a new "
            "site, as chosen by cross-validation."
        )
    else:
        said = f"No refit on the site's {count} images helped, so the model scores as before."
    fit = functools.partial(_adapted, _with_new_weights if level else lambda model, _: model)
    new = fit(model, before, left_out)
    after = _out_of_fold(fit, model, before)
    outcome = " ".join([said, *_changes(model, before, new, after)])
    curve = {} if obstacle else adaptation.learning_curve(site, after.probabilities)
    return Refitted(adapted.noted(new, outcome), after, outcome, curve)


def _adapted(fit: Fit, model: Model, before: Scores, left_out: Scores | None = None) -> Model:
    """The whole procedure, which each fold repeats on its own images."""
    new = fit(model, before)
    if len(before.records) >= FEWEST_AT_A_SITE:
        new = adapted.with_site(new, before.reading.vectors)
    after = _out_of_fold(fit, model, before)
    if left_out:
        before = Scores.joined([before, left_out])
        after = Scores.joined([after, redecided(left_out, new)])
    goals = model.provenance.goals
    then = common.probabilities_in(before)
    now = common.probabilities_in(after)

    def moved(name: str, policy: Policy) -> Policy:
        scores = common.held_out(model, after.records, now[name])
        prior = _clearing_no_more(policy, *map(model.labels.severe_score, (then[name], now[name])))
        return fit_policy(scores, goals, prior=prior)

    policy = moved(MAIN, new.policy)
    others = {
        name: moved(name, new.other_policies.get(name, new.policy))
        for name in common.with_inputs_missing(model, now)
    }
    scores = common.held_out(model, after.records, now[MAIN])
    return dataclasses.replace(
        new,
        policy=policy,
        pooling=patients.fit_pooling(scores, patient_rows(after.records), goals, policy),
        other_policies={**new.other_policies, **others},
    )


def _with_new_weights(model: Model, before: Scores) -> Model:
    _, slope, bias, matrix = adaptation.adapt(_site(before))
    return adapted.refitted(model, before.reading.vectors, slope, bias, matrix)


def _out_of_fold(fit: Fit, model: Model, before: Scores) -> Scores:
    """Each image as decided by a model that was fitted without its group."""
    tables = []
    for held in folds(before.truth, before.groups):
        own = model if held.all() else fit(model, before.rows(np.flatnonzero(~held)))
        tables.append(redecided(before.rows(np.flatnonzero(held)), own))
    return Scores.joined(tables).restricted(before.records)


def _clearing_no_more(policy: Policy, before: np.ndarray, after: np.ndarray) -> Policy:
    """For new severe scores of the same images: no more of them lie below its threshold."""
    cleared = int((before < policy.rule_out).sum())
    if cleared == len(after) or np.allclose(before, after):
        return policy
    return policy.no_looser_than(float(np.sort(after)[cleared]))


def _site(scores: Scores) -> Site:
    logits = np.log(np.maximum(scores.probabilities, 1e-38))
    return Site(
        logits, adapted.classifier_inputs(scores.reading.vectors), scores.truth, scores.groups
    )


def _obstacle(model: Model, site: Site) -> str | None:
    """Why no refit may be tried."""
    if not site.is_grouped:
        return "to test a refit, two classes must each have images of two patients or groups"
    target = model.provenance.goals.target_sensitivity
    can_check = thresholds.supports_threshold(model.labels.is_finding[site.labels], site.groups)
    if target and model.labels.negative_classes and not can_check:
        return (
            f"a refit could lose the target sensitivity of {target:g}, and to check that needs "
            f"{thresholds.needs('images')}"
        )
    return None


def _changes(old: Model, before: Scores, new: Model, after: Scores) -> list[str]:
    then = old.policy
    now = new.policy
    said = []
    if old.labels.negative_classes:
        verb = (
            "stays at" if now.threshold == then.threshold else f"moves from {then.threshold:.3f} to"
        )
        said.append(f"The threshold {verb} {now.threshold:.3f}: {now.reasons['threshold']}.")
    if now.review_below > then.review_below:
        said.append(
            "To meet the tolerated error, decisions go to review below a probability of "
            f"{min(now.review_below, 1):.3f}, where it was {then.review_below:.3f}."
        )
    if now.rules_out:
        said.append(f"An image is cleared below a severe probability of {now.rule_out:.3f}.")
    # New biases move the scores, and so change what is flagged even at the same threshold.
    is_changed = now.threshold != then.threshold or new.correction is not old.correction
    if old.labels.negative_classes and is_changed:
        said.append(_operating_points(before, after))
    return said


def _operating_points(before: Scores, after: Scores) -> str:
    positive = before.labels.is_finding[before.truth]
    then, now = (each.decisions.finding == positive for each in (before, after))
    changes = [
        f"{name} goes from {then[side].mean():.2f} to {now[side].mean():.2f}"
        for name, side in (("sensitivity", positive), ("specificity", ~positive))
        if side.any()
    ]
    return f"On the site's images, out of fold and for any finding, {' and '.join(changes)}."
