"""What clinical inputs do, how well further targets are found, and each finding's policy."""

import functools

import numpy as np

from attnjax.data.columns import clinical, targets
from attnjax.data.records import Notice
from attnjax.evaluation import summary
from attnjax.evaluation.scores import Scores
from attnjax.metrics import intervals
from attnjax.model import batching
from attnjax.model.core import FINDING, Model


def of_targets(scores: Scores, model: Model) -> dict[str, intervals.Estimate]:
    """Their part of one split in metrics.json."""
    found: dict[str, intervals.Estimate] = {}
    for target, (prefix, labels) in zip(model.targets, model.target_labels.items(), strict=True):
        truth = target.indices(scores.records)
        known = np.flatnonzero(truth != targets.BLANK)
        policy = summary.stated(model.other_policies[prefix], labels)
        own = {key: policy[key] for key in ("temperature", "threshold")}
        own["images"] = intervals.exact(len(known))
        if len(known):
            made = batching.rows(scores.targets[prefix], known)
            measure = functools.partial(summary.measure, labels, truth[known], made)
            own |= intervals.estimate(measure, truth[known], scores.groups[known])
        found |= {f"{prefix}/{key}": value for key, value in own.items()}
    return found


def of_findings(model: Model) -> dict[str, intervals.Estimate]:
    """The policy of each of several findings, for metrics.json."""
    found: dict[str, intervals.Estimate] = {}
    for name in model.labels.findings:
        own = summary.stated(model.policy_of(FINDING + name), model.labels.of_finding(name))
        found |= {f"{key}/{name}": value for key, value in own.items()}
    return found


def notices(scores: Scores, model: Model) -> list[Notice]:
    rows = [(record.name, record.metadata) for record in scores.records]
    return clinical.surprises(model.inputs, rows) + targets.surprises(model.targets, scores.records)


def effects(model: Model) -> dict[str, list[float]]:
    """For each slot, the factor on each class's odds against the first negative class's.

    It is for one deviation of a number, and for yes against no.
    """
    if not model.fusion:
        return {}
    logits = model.fusion.arrays["matrix"].mean(axis=0) / model.policy.temperature
    steps = np.array([1 if c.kind == clinical.NUMBER else 2 for c in model.inputs for _ in c.slots])
    ratios = np.exp(steps[:, None] * (logits - logits[:, model.labels.is_finding.argmin(), None]))
    return dict(zip(model.fusion.slots, ratios.tolist(), strict=True))
