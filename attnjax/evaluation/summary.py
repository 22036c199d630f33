"""From the table of scores to the figures in metrics.json. Nothing here applies a threshold."""

import numpy as np

from attnjax.decisions.labels import UNKNOWN, Labels
from attnjax.decisions.policy import Policy
from attnjax.decisions.rule import Decisions
from attnjax.evaluation import events, outlines
from attnjax.evaluation.scores import Scores
from attnjax.metrics import classification, clinical, findings, grades, intervals, severe
from attnjax.metrics.classification import Metric, share, undefined
from attnjax.metrics.intervals import Estimate

_NO_EVENT = "no class is severe or negative; name some in data.severe_classes"
_UNMARKED = "no image has a box or a mask"
_SHARES = ("pointing", "pointing_centre", "key_image")
_DOUBTS = {"unfamiliar": "unfamiliar", "unlike_training_site": "other_site"}
_OF_IMAGES = ("dice", "box_dice", "diameter_error", "images_with_boxes", "temperature")


def measure(
    labels: Labels, truth: np.ndarray, made: Decisions, weights: np.ndarray
) -> dict[str, Metric]:
    """The metrics of any question, under [resamples, cases] weights. See `Labels.answers`."""
    probabilities = made.probabilities
    if labels.findings:
        each = probabilities[:, labels.is_finding]
        metrics = findings.multilabel(truth, made.by_finding == 1, each, weights, labels.findings)
    else:
        predicted = labels.predicted(probabilities)
        given = weights, labels.classes
        metrics = classification.classification(truth, probabilities, *given, predicted)
        if labels.kind == "grades":
            metrics |= grades.agreement(truth, predicted, probabilities, *given)
    classes = labels.leading(truth)
    if labels.negative_classes:
        detected = labels.is_finding[classes], labels.finding_score(probabilities), made.finding
    else:  # A patient who is not cleared gets the biopsy, whether by the class or by a review.
        scores = labels.severe_score(probabilities)
        detected = labels.is_severe[classes], scores, ~made.cleared(labels)
    of_any = classification.detection(*detected, weights)
    return metrics | (of_any if labels.can_clear else undefined(of_any, weights, _NO_EVENT))


def measure_decisions(
    labels: Labels, truth: np.ndarray, made: Decisions, weights: np.ndarray
) -> dict[str, Metric]:
    """`measure`, with what was missed, cleared and sent to review."""
    scores = labels.severe_score(made.probabilities)
    classes = labels.leading(truth)
    sides = labels.is_severe[classes], labels.is_finding[classes]
    metrics = severe.severe(*sides, scores, made.cleared(labels), weights)
    if not labels.severe_classes:
        metrics = undefined(metrics, weights, severe.NO_SEVERE_CLASS)
    for name in labels.severe_classes if labels.findings else ():
        place = labels.findings.index(name)
        missed = np.where(truth[:, place] == 1, made.by_finding[:, place] == 0, np.nan)
        metrics[f"severe/missed/{name}"] = share(missed, weights, f"none has {name}")
    metrics |= measure(labels, truth, made, weights)
    return metrics | {"review": share((made.decision < 0).astype(float), weights)}


def summary(scores: Scores, policy: Policy) -> dict[str, Estimate]:
    """One split's part of metrics.json. It states the policy that the model ships with."""
    labels = scores.labels
    counts = {
        "images": len((scores.images or scores).records),
        **({"exams": len(scores.records)} if scores.images else {}),
        "groups": len(set(scores.groups)),
        "images_with_boxes": sum(record.is_localized for record in scores.records),
    }
    if labels.severe_classes:
        is_severe = labels.is_severe[scores.truth]
        counts |= severe.counts(is_severe, scores.cleared, scores.decisions.decision < 0)
    for name, answers in zip(labels.findings, scores.answers.T, strict=False):
        counts[f"present/{name}"] = int((answers == 1).sum())
        counts[f"unknown/{name}"] = int((answers == UNKNOWN).sum())
    found = estimates(scores, brief=False)
    found |= {key: intervals.exact(count) for key, count in counts.items()}
    return found | stated(policy, labels)


def stated(policy: Policy, labels: Labels) -> dict[str, Estimate]:
    values = {
        "rule_out": policy.rule_out if policy.rules_out else None,
        "temperature": policy.temperature,
        "threshold": policy.threshold if labels.negative_classes else None,
        "review_below": policy.review_below,
    }
    if labels.findings:  # Each finding has its own.
        values = dict.fromkeys(values)
    return {key: intervals.exact(value, policy.reasons.get(key)) for key, value in values.items()}


def of_patients(scores: Scores, policy: Policy) -> dict[str, Estimate]:
    """`summary`, with one answer for each patient or video."""
    pooled = scores.by_patient()
    found = summary(pooled[0], policy) if pooled else {}
    return {f"per_group/{key}": value for key, value in found.items() if key not in _OF_IMAGES}


def estimates(scores: Scores, *, brief: bool = True) -> dict[str, Estimate]:
    """The metrics with their intervals. `brief` leaves out the slowest."""
    labels = scores.labels
    truth = scores.answers
    made = scores.decisions
    sizes = outlines.as_decided(scores.sizes, made.has_lesion)
    is_right = scores.is_right if labels.findings else made.decision == truth

    def measured(weights: np.ndarray) -> dict[str, Metric]:
        metrics = measure_decisions(labels, truth, made, weights)
        for key, values in scores.measures.items():
            kind = share if key.partition("/")[0] in _SHARES else classification.mean
            metrics[key] = kind(values, weights, _UNMARKED)
        for key, doubt in _DOUBTS.items():
            metrics[key] = share(scores.doubt(doubt), weights, "the model cannot tell")
        if brief:
            return metrics
        wrong = np.where(made.decision < 0, np.nan, 1 - is_right)
        metrics["decision_error"] = share(wrong, weights, "all images go to review")
        metrics |= outlines.metrics(sizes, weights)
        metrics |= _calibration(scores, weights)
        for name, alone in scores.ablations.items():
            metrics |= _of_ablation(name, measure(labels, truth, alone, weights), metrics)
        return metrics

    return intervals.estimate(measured, strata(scores), scores.groups)


def compared(scores: Scores, other: Scores) -> dict[str, Estimate]:
    """The other's figures on the same records, and the paired differences from them."""
    # Both answer this model's question, whichever classes the other takes for severe.
    labels = scores.labels

    def of(each: Scores, weights: np.ndarray) -> dict[str, Metric]:
        pointing = share(each.measures["pointing"], weights, _UNMARKED)
        return measure_decisions(labels, each.answers, each.decisions, weights) | {
            "pointing": pointing
        }

    def measured(weights: np.ndarray) -> dict[str, Metric]:
        ours = of(scores, weights)
        theirs = of(other, weights)
        gaps = {f"difference/{key}": gain(ours[key], metric) for key, metric in theirs.items()}
        return {f"against/{key}": metric for key, metric in theirs.items()} | gaps

    return intervals.estimate(measured, strata(scores), scores.groups)


def _calibration(scores: Scores, weights: np.ndarray) -> dict[str, Metric]:
    def line(event: events.Event | None, if_none: str) -> dict[str, Metric]:
        if not event:
            return undefined(clinical.KEYS, weights, if_none)
        risks = event.risk(scores.probabilities)
        return clinical.calibration_line(event.holds[scores.truth], risks, weights)

    labels = scores.labels
    detected = line(events.detected(labels), _NO_EVENT)
    are_alike = not labels.negative_classes or (labels.is_severe == labels.is_finding).all()
    if labels.severe_classes and are_alike:
        of_severe = detected  # The regressions are the slowest of all metrics.
    else:
        of_severe = line(events.severe(labels), severe.NO_SEVERE_CLASS)
    return detected | {f"severe/{key}": metric for key, metric in of_severe.items()}


def strata(scores: Scores) -> np.ndarray:
    """What no resample may lose. Hardly any would keep all of many rare findings."""
    labels = scores.labels
    return 1 * labels.is_finding[scores.truth] if labels.findings else scores.truth


def _of_ablation(
    name: str, alone: dict[str, Metric], whole: dict[str, Metric]
) -> dict[str, Metric]:
    keys = ("accuracy", "auc") if name.startswith("without/") else alone
    metrics = {f"{name}/{key}": alone[key] for key in keys}
    if name.startswith("branch/"):
        return metrics
    return metrics | {f"gain_over/{name}/{key}": gain(whole[key], alone[key]) for key in keys}


def gain(metric: Metric, baseline: Metric) -> Metric:
    return Metric(metric.values - baseline.values, baseline.if_undefined)
