"""One exam's answer as a pure function of its stack of images, for JAX and for ONNX.

It is what `exams.Exam` gives for a stream. No step branches on the stack's length, which an
exported file learns only when it runs.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from attnjax.decisions.labels import Labels
from attnjax.decisions.rule import Decisions
from attnjax.model.core import Answer, Model
from attnjax.model.exams import pooled, strongest_findings
from attnjax.model.forward import Reading
from attnjax.nn.solved import STRENGTH
from attnjax.nn.weights import Variables


class StackAnswer(NamedTuple):
    exam: Answer  # A batch of one, with no maps.
    key: Array  # [1]: the place of the key image.
    images: Reading
    showing: Array  # [images]: which get an outline.


def apply(
    model: Model, variables: Variables, images: Array, inputs: Any = None, aspect: Any = 1.0
) -> StackAnswer:
    """`inputs` is [1, slot]."""
    repeated = None
    if model.fusion:
        slots = len(model.fusion.slots)
        inputs = jnp.full((1, slots), np.nan) if inputs is None else inputs
        repeated = jnp.broadcast_to(inputs, (images.shape[0], slots))
    reading, made, _ = model.apply(variables, images, repeated, aspect)
    with jax.default_matmul_precision("highest"):
        key = _most_urgent(model.labels, made)
        alone = _row(reading, key)
        alone = alone._replace(targets=alone.targets | strongest_findings(reading, jnp))
        if not (pooling := model.exam_pooling):
            return StackAnswer(model.answer(alone, inputs, jnp), key, reading, made.has_lesion)

        strength = reading.vectors[STRENGTH][:, 0]
        count = jnp.ones_like(strength).sum()
        is_pooled = (count > 1) & (count <= pooling.most_images)
        strongest = strength.argmax(keepdims=True)
        branches, targets = pooled(model, reading, jnp)
        sharpness = _lower_median(reading.vectors["sharpness"][:, 0], count)
        vectors = _row(reading, strongest).vectors | {"sharpness": sharpness[None, None]}
        together = Reading(branches, targets, vectors, {})
        chosen = jax.tree.map(lambda *both: jnp.where(is_pooled, *both), together, alone)
        exam = model.answer(chosen, inputs, jnp)
    is_strong = strength >= jnp.minimum(pooling.level, strength.max())
    showing = (is_pooled & exam.decisions.has_lesion & is_strong) | (~is_pooled & made.has_lesion)
    return StackAnswer(exam, jnp.where(is_pooled, strongest, key), reading, showing)


def _most_urgent(labels: Labels, made: Decisions) -> Array:
    """[1]: of the images that are not cleared the most severe, and of those the most suspicious."""
    is_candidate = made.candidate[:, None] == np.arange(len(labels.classes), dtype=np.int32)[None]
    is_suspect = labels.is_suspect[None].astype(np.float32)
    ranks = labels.ranks.astype(np.float32)
    severity = (is_candidate * ranks[None]).sum(axis=1)
    if labels.severe_classes:
        severity = jnp.where(made.not_ruled_out, ranks[labels.is_severe].min() - 0.5, severity)
    is_open = (made.decision < 0) | ((is_candidate * is_suspect).sum(axis=1) > 0)
    urgency = severity + is_open * (ranks.max() + 1)
    found = made.probabilities
    counted = is_suspect if labels.can_clear else found == found.max(axis=1, keepdims=True)
    # As odds, since in float32 the probabilities of sure images all round to 1.
    odds = (found * counted).sum(axis=1) / ((found * (1.0 - counted)).sum(axis=1) + 1e-30)
    if labels.findings:
        odds = -(jnp.log(1 - found + 1e-7) * is_suspect).sum(axis=1)
    return jnp.where(urgency == urgency.max(), odds, -1).argmax(keepdims=True)


def _row(reading: Reading, place: Array) -> Reading:
    """One image's numbers, as a batch of one."""
    numbers = Reading(reading.branches, reading.targets, reading.vectors, {})
    return jax.tree.map(lambda each: each[place], numbers)


def _lower_median(values: Array, count: Array) -> Array:
    middle = jnp.floor((count[None] - 1) / 2).astype(np.int32)
    return values[jnp.argsort(values)[middle]][0]
