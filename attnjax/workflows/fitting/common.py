"""What both ways to fit start from, and end in."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

import attnjax
from attnjax.config.settings import Settings
from attnjax.data.images import pixel_size
from attnjax.data.records import Catalogue, Record
from attnjax.data.splitting.folds import Folds
from attnjax.decisions import calibration, patients
from attnjax.decisions.held_out import HeldOut
from attnjax.decisions.labels import UNKNOWN
from attnjax.decisions.policy import Goals, fit_policy
from attnjax.evaluation.scores import Scores, patient_rows
from attnjax.metrics import History
from attnjax.metrics.intervals import Estimate
from attnjax.model.core import MAIN, Model, Provenance
from attnjax.model.fusion import INPUTS_ONLY
from attnjax.model.scorer import Scorer
from attnjax.nn import precision
from attnjax.nn.backbones.base import Backbone

Probabilities = Mapping[str, np.ndarray]  # By the keys of `Model.probabilities` and `.ablations`.
Decides = Callable[[Scorer], None]  # Gets a model as soon as its decisions are final.


class Fitted(NamedTuple):
    scorer: Scorer
    held_out: dict[str, Scores]  # By split.
    history: History
    folds: Folds | None = None
    learning_curve: Callable[[], dict[str, Estimate]] = dict  # Only a report needs it.


def provenance(settings: Settings, backbone: Backbone, data: Catalogue) -> Provenance:
    is_sized = any(pixel_size.COLUMN in record.metadata for record in data.records)
    column = settings.data.source.columns.get(pixel_size.COLUMN, pixel_size.COLUMN)
    return Provenance(
        goals=Goals(*(getattr(settings.training, name) for name in Goals._fields)),
        version=attnjax.__version__,
        dtype=precision.resolved(settings.architecture.dtype, backbone),
        pixel_column=column if is_sized else "",
    )


def probabilities_in(scores: Scores) -> Probabilities:
    questions = {MAIN: scores.decisions, **scores.targets, **scores.ablations}
    return {name: decisions.probabilities for name, decisions in questions.items()}


def held_out(
    model: Model, records: Sequence[Record], probabilities: Probabilities
) -> dict[str, HeldOut]:
    """By the keys of the probabilities, each for the records whose answer to it is known."""
    truths = model.truths(records)
    groups = np.array([record.cluster for record in records], int)
    found = {}
    for name, each in probabilities.items():
        truth = truths.get(name, truths[MAIN])
        scores = HeldOut(model.further.get(name, model.labels), truth, each, groups)
        found[name] = scores.rows(truth != UNKNOWN)
    return found


def goals_of(model: Model, question: str) -> Goals:
    """The user's goals are for the labels, and not for further columns."""
    return Goals() if question in model.target_labels else model.provenance.goals


def with_policies(
    model: Model,
    records: Sequence[Record],
    probabilities: Probabilities,
    *,
    temperature: float | None = None,
) -> Model:
    """With all its policies, from the records' held-out probabilities at a temperature of 1."""
    goals = model.provenance.goals
    nothing = {MAIN: np.zeros((0, len(model.labels.classes)))}
    nothing |= {name: np.zeros((0, len(each.classes))) for name, each in model.further.items()}
    scores = held_out(model, records, nothing | dict(probabilities))
    policies = {
        name: fit_policy(scores[name], goals_of(model, name), temperature=temperature)
        for name in model.questions
    }
    policy = policies.get(MAIN, model.policy)
    for name in with_inputs_missing(model, probabilities):
        policies[name] = fit_policy(scores[name], goals, temperature=policy.temperature)
    softened = calibration.soften(scores[MAIN].probabilities, policy.temperature)
    calibrated = dataclasses.replace(scores[MAIN], probabilities=softened)
    pooling = patients.fit_pooling(calibrated, patient_rows(records), goals, policy)
    return dataclasses.replace(model, pooling=pooling, other_policies={}).with_policies(policies)


def with_inputs_missing(model: Model, probabilities: Probabilities) -> Probabilities:
    """Those that an image gets if it lacks one clinical input, or all of them."""
    others = (MAIN, INPUTS_ONLY, *model.further)
    return {
        name: each for name, each in probabilities.items() if model.fusion and name not in others
    }
