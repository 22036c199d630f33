"""Measures what clinical inputs add, and how well further targets are predicted."""

import numpy as np

from attnjax.data.columns import clinical, targets
from attnjax.data.records import Finding
from attnjax.evaluation.scores import Assessment
from attnjax.metrics import intervals
from attnjax.metrics.classification import Metric, Task, classification
from attnjax.model.predictor import Predictor


def column_scores(result: Assessment, model: Predictor) -> dict[str, intervals.Estimate]:
    """Their part of one split in metrics.json; empty for a model with neither."""
    found = _of_inputs(result, model.task) if model.joint else {}
    for target in model.targets:
        own = _of_target(result, target)
        found |= {f"target/{target.column}/{key}": value for key, value in own.items()}
    return found


def column_findings(result: Assessment, model: Predictor) -> list[Finding]:
    rows = [(record.name, record.metadata) for record in result.records]
    return clinical.surprises(model.inputs, rows) + targets.surprises(model.targets, result.records)


def effects(model: Predictor) -> dict[str, list[float]]:
    """For each slot, the factor on each class's odds against the first negative class's.

    It is for one deviation of a number, and for yes against no.
    """
    if not model.joint:
        return {}
    logits = model.joint.arrays["matrix"].mean(axis=0) / model.temperature
    steps = np.array([1 if c.kind == clinical.NUMBER else 2 for c in model.inputs for _ in c.slots])
    ratios = np.exp(steps[:, None] * (logits - logits[:, model.task.is_finding.argmin(), None]))
    return dict(zip(model.joint.slots, ratios.tolist(), strict=True))


def _of_inputs(result: Assessment, task: Task) -> dict[str, intervals.Estimate]:
    def measure(weights: np.ndarray) -> dict[str, Metric]:
        joint, metrics = classification(result.labels, result.probabilities, weights, task), {}
        for name, probabilities in result.parts.items():
            own = classification(result.labels, probabilities, weights, task)
            is_one_input = name.startswith("without/")
            for key in ("accuracy", "auc") if is_one_input else own:
                gain = joint[key].values - own[key].values
                metrics[f"{name}/{key}"] = own[key]
                metrics[f"gain_over/{name}/{key}"] = Metric(gain, own[key].if_undefined)
        return metrics

    return intervals.estimate(measure, result.labels, result.groups)


def _of_target(result: Assessment, target: targets.Target) -> dict[str, intervals.Estimate]:
    known = (labels := target.labels(result.records)) != targets.BLANK
    labels, probabilities = labels[known], result.targets[target.column][known]
    task = Task(target.classes, target.negative_classes, target.threshold)
    exact = {
        "images": intervals.exact(len(labels)),
        "temperature": intervals.exact(target.temperature),
        "threshold": intervals.exact(target.threshold if target.negative_classes else None),
    }
    if not len(labels):
        return exact
    return exact | intervals.estimate(
        lambda weights: classification(labels, probabilities, weights, task),
        labels,
        result.groups[known],
    )
