"""What `adapt` does with labels: it refits what they support, and says what that changed."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from attnjax.decisions import patients, thresholds
from attnjax.decisions.familiarity import FEWEST_AT_A_SITE
from attnjax.decisions.held_out import folds
from attnjax.decisions.policy import Policy, fit_policy
from attnjax.errors import listed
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
    sites = _sites(model, before)
    obstacles = {name: _obstacle(model, name, site) for name, site in sites.items()}
    levels = {k: adaptation.adapt(site).level for k, site in sites.items() if not obstacles[k]}
    helped = [name for name, level in levels.items() if level]
    fit = functools.partial(_adapted, functools.partial(_with_new_weights, helped))
    new = fit(model, before, left_out)
    after = _out_of_fold(fit, model, before)
    said = _refits(levels, obstacles, len(before.records))
    outcome = " ".join([*said, *_changes(model, before, new, after)])
    curve = adaptation.learning_curve(sites[MAIN], after.probabilities) if MAIN in levels else {}
    return Refitted(adapted.noted(new, outcome), after, outcome, curve)


def _refits(levels: Mapping[str, Level], obstacles: Mapping[str, str], count: int) -> list[str]:
    said = []
    if obstacles.get(MAIN):
        said.append(f"The model scores as before: {obstacles[MAIN]}.")
    elif levels.get(MAIN):
        said.append(
            f"The model's {_REFITTED[levels[MAIN]]} were refitted on {count} labelled images from "
            "a new site, as chosen by cross-validation."
        )
    elif MAIN in levels:
        said.append(f"No refit on the site's {count} images helped, so the model scores as before.")
    further = {name.partition("/")[2]: levels.get(name) for name in obstacles if name != MAIN}
    if refitted := [name for name, level in further.items() if level]:
        said.append(f"Cross-validation on {count} images chose a refit for {listed(refitted)}.")
    if kept := [name for name, level in further.items() if not level]:
        said.append(f"The site's labels do not show that a refit helps for {listed(kept, 'or')}.")
    return said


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
    then = common.held_out(model, before.records, common.probabilities_in(before))
    now = common.held_out(model, after.records, common.probabilities_in(after))

    def moved(name: str, policy: Policy) -> Policy:
        scores = (each[name].labels.severe_score(each[name].probabilities) for each in (then, now))
        prior = _clearing_no_more(policy, *scores)
        return fit_policy(now[name], common.goals_of(model, name), prior=prior)

    policies = {name: moved(name, new.policy_of(name)) for name in model.questions}
    for name in common.with_inputs_missing(model, common.probabilities_in(after)):
        policies[name] = moved(name, new.other_policies.get(name, new.policy))
    new = new.with_policies(policies)
    pooling = patients.fit_pooling(now[MAIN], patient_rows(after.records), goals, new.policy)
    return dataclasses.replace(new, pooling=pooling)


def _with_new_weights(questions: Sequence[str], model: Model, before: Scores) -> Model:
    sites = _sites(model, before) if questions else {}
    for name in questions:
        _, slope, bias, matrix = adaptation.adapt(sites[name])
        model = adapted.refitted(model, name, before.reading.vectors, slope, bias, matrix)
    return model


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


def _sites(model: Model, scores: Scores) -> dict[str, Site]:
    """For each question, the images whose answer to it is known."""
    inputs = adapted.classifier_inputs(scores.reading.vectors)
    probabilities = common.probabilities_in(scores)
    truths = model.truths(scores.records)
    sites = {}
    for name in model.questions:
        logits = np.log(np.maximum(probabilities[name], 1e-38))
        sites[name] = Site(logits, inputs, truths[name], scores.groups).rows(truths[name] >= 0)
    return sites


def _obstacle(model: Model, question: str, site: Site) -> str:
    """Why no refit may be tried, if none may."""
    labels = model.questions[question]
    if not site.is_grouped:
        return "to test a refit, two classes must each have images of two patients or groups"
    target = common.goals_of(model, question).target_sensitivity
    can_check = thresholds.supports_threshold(labels.is_finding[site.labels], site.groups)
    if target and labels.negative_classes and not can_check:
        return (
            f"a refit could lose the target sensitivity of {target:g}, and to check that needs "
            f"{thresholds.needs('images')}"
        )
    return ""


def _changes(old: Model, before: Scores, new: Model, after: Scores) -> list[str]:
    if old.labels.findings:
        return [_operating_points(before, after)]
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
        said.append(f"An image is cleared below a severe probability of {now.rule_out:.2g}.")
    # New biases move the scores, and so change what is flagged even at the same threshold.
    is_refitted = new.corrections.get(MAIN) is not old.corrections.get(MAIN)
    if old.labels.negative_classes and (is_refitted or now.threshold != then.threshold):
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
