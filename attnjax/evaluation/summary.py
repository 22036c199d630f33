"""From the table of scores to the figures in metrics.json. Nothing here applies a threshold."""

import numpy as np

from attnjax.decisions.labels import Labels
from attnjax.decisions.policy import Policy
from attnjax.decisions.rule import Decisions
from attnjax.evaluation import outlines
from attnjax.evaluation.scores import Scores
from attnjax.metrics import classification, clinical, intervals, severe
from attnjax.metrics.classification import NO_NEGATIVE_CLASS, Metric, share, undefined
from attnjax.metrics.intervals import Estimate

_UNMARKED = "no image has a box or a mask"
_SHARES = ("pointing", "pointing_centre", "key_image")
_DOUBTS = {"unfamiliar": "unfamiliar", "unlike_training_site": "other_site"}
_OF_IMAGES = ("dice", "box_dice", "diameter_error", "images_with_boxes", "temperature")


def measure(
    labels: Labels, truth: np.ndarray, made: Decisions, weights: np.ndarray
) -> dict[str, Metric]:
    """The metrics of any question, under [resamples, cases] weights."""
    scores = labels.finding_score(made.probabilities)
    of_findings = classification.detection(labels.is_finding[truth], scores, made.finding, weights)
    if not labels.negative_classes:
        of_findings = undefined(of_findings, weights, NO_NEGATIVE_CLASS)
    of_classes = classification.classification(truth, made.probabilities, weights, labels.classes)
    return of_classes | of_findings


def measure_decisions(
    labels: Labels, truth: np.ndarray, made: Decisions, weights: np.ndarray
) -> dict[str, Metric]:
    """`measure`, with what was missed, cleared and sent to review."""
    scores = labels.severe_score(made.probabilities)
    metrics = severe.severe(labels.is_severe[truth], scores, made.cleared(labels), weights)
    if not labels.severe_classes:
        metrics = undefined(metrics, weights, severe.NO_SEVERE_CLASS)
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
    return {key: intervals.exact(value, policy.reasons.get(key)) for key, value in values.items()}


def of_patients(scores: Scores, policy: Policy) -> dict[str, Estimate]:
    """`summary`, with one answer for each patient or video."""
    pooled = scores.by_patient()
    found = summary(pooled[0], policy) if pooled else {}
    return {f"per_group/{key}": value for key, value in found.items() if key not in _OF_IMAGES}


def estimates(scores: Scores, *, brief: bool = True) -> dict[str, Estimate]:
    """The metrics with their intervals. `brief` leaves out the slowest."""
    labels = scores.labels
    truth = scores.truth
    made = scores.decisions
    sizes = outlines.as_decided(scores.sizes, made.has_lesion)
    risk = labels.risk(truth, scores.probabilities)

    def measured(weights: np.ndarray) -> dict[str, Metric]:
        metrics = measure_decisions(labels, truth, made, weights)
        for key, values in scores.measures.items():
            kind = share if key in _SHARES else classification.mean
            metrics[key] = kind(values, weights, _UNMARKED)
        for key, doubt in _DOUBTS.items():
            metrics[key] = share(scores.doubt(doubt), weights, "the model cannot tell")
        if brief:
            return metrics
        wrong = np.where(made.decision < 0, np.nan, made.decision != truth)
        metrics["decision_error"] = share(wrong, weights, "all images go to review")
        metrics |= outlines.metrics(sizes, weights)
        if risk:
            metrics |= clinical.calibration_line(*risk, weights)
        else:
            metrics |= undefined(clinical.KEYS, weights, NO_NEGATIVE_CLASS)
        for name, alone in scores.ablations.items():
            metrics |= _of_ablation(name, measure(labels, truth, alone, weights), metrics)
        return metrics

    return intervals.estimate(measured, truth, scores.groups)


def compared(scores: Scores, other: Scores) -> dict[str, Estimate]:
    """The other's figures on the same records, and the paired differences from them."""
    # Both answer this model's question, whichever classes the other takes for severe.
    labels = scores.labels

    def of(each: Scores, weights: np.ndarray) -> dict[str, Metric]:
        pointing = share(each.measures["pointing"], weights, _UNMARKED)
        return measure_decisions(labels, each.truth, each.decisions, weights) | {
            "pointing": pointing
        }

    def measured(weights: np.ndarray) -> dict[str, Metric]:
        ours = of(scores, weights)
        theirs = of(other, weights)
        gaps = {f"difference/{key}": _gain(ours[key], metric) for key, metric in theirs.items()}
        return {f"against/{key}": metric for key, metric in theirs.items()} | gaps

    return intervals.estimate(measured, scores.truth, scores.groups)


def _of_ablation(
    name: str, alone: dict[str, Metric], whole: dict[str, Metric]
) -> dict[str, Metric]:
    keys = ("accuracy", "auc") if name.startswith("without/") else alone
    metrics = {f"{name}/{key}": alone[key] for key in keys}
    if name.startswith("branch/"):
        return metrics
    return metrics | {f"gain_over/{name}/{key}": _gain(whole[key], alone[key]) for key in keys}


def _gain(metric: Metric, baseline: Metric) -> Metric:
    return Metric(metric.values - baseline.values, baseline.if_undefined)
