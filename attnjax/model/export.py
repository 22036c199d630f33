"""A model as one ONNX file: RGB bytes in; probabilities, attention and the decision out."""

import dataclasses
import json
import logging
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from attnjax.data.images.decode import Pixels
from attnjax.errors import InputError, require
from attnjax.model import lesions, onnx_file
from attnjax.model.core import Model
from attnjax.model.replay import replay
from attnjax.model.scorer import Scorer
from attnjax.ops.arrays import resize_map

_OPSET = 21
_MORE_THAN_ROUNDING = 0.01


def to_onnx(model: Model, file: Path, most_weight_bytes: int) -> float:
    """Writes a draft. Returns how far onnxruntime's results are from JAX's on test inputs."""
    jax2onnx, runtime = (require(name, "Export") for name in ("jax2onnx", "onnxruntime"))
    model = model.in_dtype("float32")

    image = (model.image_size, model.image_size, 3)
    (count,) = jax.export.symbolic_shape("batch")
    batches, given = (
        [jax.ShapeDtypeStruct((count, *image), np.uint8)],
        {"images": _test_images(image[0])},
    )
    described = dataclasses.asdict(model.labels) | model.policy.cuts._asdict()
    described["image_size"] = model.image_size
    if model.fusion:
        batches.append(jax.ShapeDtypeStruct((count, len(model.fusion.slots)), np.float32))
        given["inputs"] = np.full((3, len(model.fusion.slots)), np.nan, np.float32)
        described["inputs"] = model.fusion.slots
    if model.architecture.is_solved and model.network.zooms:
        batches.append(jax.ShapeDtypeStruct((1,), np.float32))
        given["aspect"] = np.ones(1, np.float32)
    if model.targets:
        described["targets"] = {target.column: target.classes for target in model.targets}
    names: list[str] = []

    def predict(*inputs: Array) -> list[Array]:
        names.extend(outputs := _outputs(model, dict(zip(given, inputs, strict=True))))
        return list(outputs.values())

    # Both come first, because jax2onnx swaps JAX's and Flax's functions for its own.
    with jax.default_matmul_precision(
        "highest"
    ):  # An accelerator's default is coarser than ONNX's.
        answers = list(Scorer(model).score(enumerate(map(Pixels, given["images"]))))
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
    for key, value in described.items():
        graph.metadata_props.add(key=key, value=json.dumps(value))
    onnx_file.save(graph, file, most_weight_bytes)
    runtime.set_default_logger_severity(3)  # It warns of every optional input.

    found = runtime.InferenceSession(file).run(["probabilities", "attention"], given)
    expected = ((each.decisions.probabilities, each.reading.attention) for _, each in answers)
    pairs = zip(found, zip(*expected, strict=True), strict=True)
    difference = float(np.max([np.abs(theirs - ours).max() for theirs, ours in pairs]))
    if not difference < _MORE_THAN_ROUNDING:
        raise InputError(
            f"{file.name} was not written: onnxruntime and JAX differ by {difference:.1e}. "
            "Try other releases of jax2onnx and onnxruntime."
        )
    return difference


def _outputs(model: Model, given: dict[str, Array]) -> dict[str, Array]:
    aspect = given["aspect"][0] if "aspect" in given else 1.0
    reading, made, targets = model.apply(
        model.variables, given["images"], given.get("inputs"), aspect
    )
    outputs = {
        "probabilities": made.probabilities,
        "attention": reading.attention,
        "decision": made.decision,
    }
    if model.familiarity:
        outputs["unfamiliar"] = made.doubts.unfamiliar
    for name, target in targets.items():
        outputs[f"{name}/probabilities"] = target.probabilities
        outputs[f"{name}/attention"] = reading.maps[name]
    logits = resize_map(reading.outline, reading.attention.shape)
    cut = jnp.minimum(logits.max(axis=(1, 2), keepdims=True) - lesions.MARGIN, 0)
    return outputs | {"masks": (logits > cut) & made.has_lesion[:, None, None]}


def _test_images(size: int) -> np.ndarray:
    """Blotches, not noise: on noise a map is nearly flat, and rescaling magnifies its rounding."""
    coarse = np.random.default_rng(0).uniform(0, 255, (3, 6, 6, 3)).astype(np.float32)
    return np.asarray(jax.image.resize(coarse, (3, size, size, 3), "bilinear"), np.uint8)
