"""What `adapt` does with labels: it refits what they support, and says what that changed."""

from typing import NamedTuple

import numpy as np

from attnjax.decisions import calibration
from attnjax.evaluation import scores
from attnjax.evaluation.scores import Assessment
from attnjax.model import adapted
from attnjax.model.predictor import Predictor
from attnjax.solving import adaptation, site_threshold
from attnjax.solving.adaptation import Level, Site

_REFITTED = {
    Level.BIASES: "class biases",
    Level.CALIBRATION: "class biases and calibration",
    Level.CLASSIFIER: "class biases, calibration and classifier",
}


class Refitted(NamedTuple):
    model: Predictor
    out_of_fold: Assessment
    outcome: str  # In sentences.
    curve: dict[int, float]  # Out-of-fold accuracy, by the number of labels that were used.


def refit(model: Predictor, before: Assessment) -> Refitted:
    """`before` is the model's assessment of the site's images, with their vectors."""
    logits = np.log(np.maximum(before.probabilities, 1e-38))
    vectors = adapted.classifier_inputs(before.vectors)
    site, count = Site(logits, vectors, before.labels, before.groups), len(logits)
    new, probabilities, curve, cuts = model, before.probabilities, {}, {}
    if obstacle := _obstacle(model, site):
        said = [f"The model scores as before: {obstacle}."]
    elif (found := adaptation.adapt(site)).level == Level.NOTHING:
        said = [f"No refit on the site's {count} images helped, so the model scores as before."]
        curve = adaptation.learning_curve(site, probabilities)
    else:
        said = [
            f"The model's {_REFITTED[found.level]} were refitted on {count} labelled images from a "
            "new site, as chosen by cross-validation."
        ]
        new = adapted.refitted(model, before.vectors, *found[1:])
        probabilities = adaptation.out_of_fold(site)
        curve = adaptation.learning_curve(site, probabilities)
    if model.task.negative_classes:
        choice = site_threshold.choose(
            site, probabilities, model.task, model.goals.target_sensitivity
        )
        verb = "stays at"
        if choice.out_of_fold is not None:
            cuts["threshold"] = choice.out_of_fold
            verb = f"moves from {model.task.threshold:.3f} to"
            new = new.with_fits(threshold=calibration.Fit(choice.threshold))
        said.append(f"The threshold {verb} {choice.threshold:.3f}: {choice.reason}.")
    band = calibration.fit_review_band(
        site.labels, probabilities, new.task, model.goals.tolerated_error
    )
    if band.value > model.task.review_below:  # A few images may add to the doubt, never lessen it.
        new = new.with_fits(review_below=calibration.Fit(band.value))
        said.append(
            "To meet the tolerated error, decisions go to review below a probability of "
            f"{min(band.value, 1):.3f}, where it was {model.task.review_below:.3f}."
        )
    is_changed, task = new is not model, model.task
    if task.rule_out <= 1:
        scored = before.probabilities, probabilities
        limit, cuts["rule_out"] = site_threshold.rule_out(
            site, *scored, task, model.goals.tolerated_miss
        )
        # The threshold for groups falls with it. It never rises, since a site has too few groups.
        of_groups = task.group_rule_out * min(limit.value / max(task.rule_out, 1e-12), 1)
        new = new.with_fits(rule_out=limit, group_rule_out=limit._replace(value=of_groups))
        said.append(f"An image is cleared below a severe probability of {limit.value:.3f}.")
    after = scores.rejudged(before, new, probabilities, cuts)
    if task.negative_classes and is_changed:
        said.append(_operating_points(model, before, new, after))
    return Refitted(adapted.noted(new, outcome := " ".join(said)), after, outcome, curve)


def _obstacle(model: Predictor, site: Site) -> str | None:
    """Why no refit may be tried."""
    if not site.is_grouped:
        return "to test a refit, two classes must each have images of two patients or groups"
    target, positive = model.goals.target_sensitivity, model.task.is_finding[site.labels]
    has_target = target and model.task.negative_classes
    if has_target and not calibration.supports_threshold(positive, site.groups):
        return (
            f"a refit could lose the target sensitivity of {target:g}, and to check that needs "
            f"{calibration.FOR_A_THRESHOLD}"
        )
    return None


def _operating_points(old: Predictor, before: Assessment, new: Predictor, after: Assessment) -> str:
    """New biases move the scores, and so change what is flagged even at the same threshold."""
    positive = old.task.is_finding[before.labels]
    then, now = (
        (task.finding_score(result.probabilities) >= task.threshold) == positive
        for task, result in ((old.task, before), (after.task(new.task), after))
    )
    changes = [
        f"{name} goes from {then[side].mean():.2f} to {now[side].mean():.2f}"
        for name, side in (("sensitivity", positive), ("specificity", ~positive))
        if side.any()
    ]
    return f"On the site's images, out of fold and for any finding, {' and '.join(changes)}."
