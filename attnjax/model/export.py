"""A model as one ONNX file: RGB bytes in; probabilities, attention and the decision out.

A model that learned from exams takes one exam's stack of images, and any other a batch.
"""

import dataclasses
import json
import logging
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from attnjax.data.images.decode import Pixels
from attnjax.decisions.rule import Cuts
from attnjax.errors import InputError, require
from attnjax.model import batching, lesions, onnx_file, stacks
from attnjax.model.core import FINDING, Answer, Model
from attnjax.model.exams import Exam
from attnjax.model.replay import replay
from attnjax.model.scorer import Scorer
from attnjax.ops.arrays import resize_map

_OPSET = 21
_MORE_THAN_ROUNDING = 0.01


def to_onnx(model: Model, file: Path, most_weight_bytes: int) -> float:
    """Writes a draft. Returns how far onnxruntime's results are from JAX's on test inputs."""
    runtime = require("onnxruntime", "Export")
    model = model.in_dtype("float32")
    given = _test_inputs(model)
    # This comes first, because jax2onnx swaps JAX's and Flax's functions for its own. An
    # accelerator's default precision is coarser than ONNX's.
    with jax.default_matmul_precision("highest"):
        expected = _expected(model, given)
    onnx_file.save(_graph(model, given), file, most_weight_bytes)

    runtime.set_default_logger_severity(3)  # It warns of every optional input.
    session = runtime.InferenceSession(file)
    probabilities, attention = session.run(["probabilities", "attention"], given)
    gaps = probabilities - expected.decisions.probabilities, attention - expected.reading.attention
    difference = float(np.max([np.abs(gap).max() for gap in gaps]))
    if not difference < _MORE_THAN_ROUNDING:
        raise InputError(
            f"{file.name} was not written: onnxruntime and JAX differ by {difference:.1e}. "
            "Try other releases of jax2onnx and onnxruntime."
        )
    return difference


def _expected(model: Model, given: dict[str, np.ndarray]) -> Answer:
    """By the way that `predict` takes."""
    scored = Scorer(model).score(enumerate(map(Pixels, given["images"])))
    answers = [answer for _, answer in scored]
    images: Answer = batching.stacked(answers)
    if not model.exam_pooling:
        return images
    exam = Exam(model)
    for answer in answers:
        exam.add(answer)
    _, reading = exam.concluded()
    whole = model.answer(batching.stacked([reading]), given.get("inputs"))
    return whole._replace(reading=images.reading)


def _graph(model: Model, given: dict[str, np.ndarray]) -> Any:
    jax2onnx = require("jax2onnx", "Export")
    (count,) = jax.export.symbolic_shape("batch")
    batches = [
        jax.ShapeDtypeStruct((1 if len(each) == 1 else count, *each.shape[1:]), each.dtype)
        for each in given.values()
    ]
    names: list[str] = []

    def predict(*inputs: Array) -> list[Array]:
        outputs = _outputs(model, dict(zip(given, inputs, strict=True)))
        names.extend(outputs)
        return list(outputs.values())

    program = jax.make_jaxpr(predict)(*batches)
    logging.getLogger("onnx_ir").setLevel(logging.ERROR)  # It warns of each untyped constant.
    graph = jax2onnx.to_onnx(
        lambda *inputs: replay(program, inputs),
        batches,
        model_name="attnjax",
        opset=_OPSET,
        input_names=list(given),
        output_names=names,
        normalization_mode="prefer_native",
    )
    graph.graph.ClearField("value_info")  # Optional, and wrong after some broadcasts.
    if "aspect" in given:  # With a default, the input is optional.
        default = require("onnx", "Export").numpy_helper.from_array(given["aspect"], "aspect")
        graph.graph.initializer.append(default)
    for key, value in _metadata(model).items():
        graph.metadata_props.add(key=key, value=json.dumps(value))
    return graph


def _metadata(model: Model) -> dict[str, Any]:
    described = dataclasses.asdict(model.labels) | model.policy.cuts._asdict()
    described["image_size"] = model.image_size
    if findings := model.labels.findings:
        described["findings"] = findings
        for key in Cuts._fields:
            described[key] = [getattr(model.policy_of(FINDING + name), key) for name in findings]
    if model.window:
        described["window"] = model.window
    if model.fusion:
        described["inputs"] = model.fusion.slots
    if model.targets:
        described["targets"] = dict(model.targets)
    return described


def _outputs(model: Model, given: dict[str, Array]) -> dict[str, Array]:
    aspect = given["aspect"][0] if "aspect" in given else 1.0
    arguments = model.variables, given["images"], given.get("inputs"), aspect
    of_exam = {}
    if model.exam_pooling:
        (_, made, targets), key, reading, showing = stacks.apply(model, *arguments)
        of_exam["key_image"] = key
    else:
        reading, made, targets = model.apply(*arguments)
        showing = made.has_lesion
    outputs = {
        "probabilities": made.probabilities,
        "attention": reading.attention,
        "decision": made.decision,
    }
    if model.labels.findings:
        outputs["findings"] = made.by_finding
    if model.familiarity:
        outputs["unfamiliar"] = made.doubts.unfamiliar
    for name, target in targets.items():
        outputs[f"{name}/probabilities"] = target.probabilities
        outputs[f"{name}/attention"] = reading.maps[name]
    logits = resize_map(reading.outline, reading.attention.shape)
    cut = jnp.minimum(logits.max(axis=(1, 2), keepdims=True) - lesions.MARGIN, 0)
    return outputs | {"masks": (logits > cut) & showing[:, None, None]} | of_exam


def _test_inputs(model: Model) -> dict[str, np.ndarray]:
    """Blotches, not noise: on noise a map is nearly flat, and rescaling magnifies its rounding."""
    coarse = np.random.default_rng(0).uniform(0, 255, (3, 6, 6, 3)).astype(np.float32)
    images = jax.image.resize(coarse, (3, model.image_size, model.image_size, 3), "bilinear")
    given = {"images": np.asarray(images, np.uint8)}
    if model.fusion:
        rows = 1 if model.exam_pooling else len(images)
        given["inputs"] = np.full((rows, len(model.fusion.slots)), np.nan, np.float32)
    if model.architecture.is_solved and model.network.zooms:
        given["aspect"] = np.ones(1, np.float32)
    return given
