"""A model as one ONNX file: RGB bytes in; probabilities, attention and the decision out."""

import dataclasses
import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend import core

from attnjax.errors import InputError, require
from attnjax.inference.familiarity import sharpness
from attnjax.inference.forward import forward
from attnjax.inference.model import Model
from attnjax.inference.predictor import Predictor
from attnjax.runtime import storage

_OPSET = 21
_MORE_THAN_ROUNDING = 0.01


def export_onnx(model: Predictor, file: Path) -> float:
    """Writes the file, and returns how far onnxruntime's results are from JAX's on test inputs."""
    jax2onnx, runtime = (require(name, "Export") for name in ("jax2onnx", "onnxruntime"))
    architecture = dataclasses.replace(model.network.architecture, dtype="float32")
    model = dataclasses.replace(model, network=model.network.clone(architecture=architecture))

    image = (model.image_size, model.image_size, 3)
    batch = jax.ShapeDtypeStruct((*jax.export.symbolic_shape("batch"), *image), np.uint8)
    # Traced here, because jax2onnx swaps JAX's and Flax's functions for its own while it traces.
    program = jax.make_jaxpr(lambda images: [*_outputs(model, images).values()])(batch)
    names = ["probabilities", "attention", "decision", *["unfamiliar"] * bool(model.familiarity)]
    logging.getLogger("onnx_ir").setLevel(logging.ERROR)  # It warns of each untyped constant.
    graph = jax2onnx.to_onnx(
        lambda images: _replay(program, [images]),
        [batch],
        model_name="attnjax",
        opset=_OPSET,
        input_names=["images"],
        output_names=names,
    )
    graph.graph.ClearField("value_info")  # Optional, and wrong after some broadcasts.
    for key, value in (model.task._asdict() | {"image_size": model.image_size}).items():
        graph.metadata_props.add(key=key, value=json.dumps(value))
    content = graph.SerializeToString()

    images = _test_images(model.image_size)
    found, expected = (
        runtime.InferenceSession(content).run(names[:2], {"images": images}),
        Model(model).predict(images),
    )
    pairs = zip(found, (expected.probabilities, expected.attention), strict=True)
    difference = float(np.max([np.abs(theirs - ours).max() for theirs, ours in pairs]))
    if not difference < _MORE_THAN_ROUNDING:
        raise InputError(
            f"{file} was not written: onnxruntime and JAX differ by {difference:.1e}. "
            "Try other releases of jax2onnx and onnxruntime."
        )
    storage.write_bytes(file, content)
    return difference


def _outputs(model: Predictor, images: Array) -> dict[str, Array]:
    scores = forward(model.network, model.variables, images)
    vectors = scores.vectors | {"sharpness": sharpness(images)}
    mean = sum(scores.branches.values()) / len(scores.branches)
    logits = jnp.log(jnp.maximum(mean, 1e-37)) + model.offsets(vectors)
    probabilities = jax.nn.softmax(logits / model.temperature)
    unfamiliar = model.familiarity.is_unfamiliar(vectors) if model.familiarity else False
    outputs = {
        "probabilities": probabilities,
        "attention": scores.attention,
        "decision": model.task.decide(probabilities, unfamiliar),
    }
    return outputs | {"unfamiliar": jnp.asarray(unfamiliar)} if model.familiarity else outputs


def _replay(program: core.ClosedJaxpr, inputs: Sequence[Any]) -> list[Any]:
    """Runs a traced program with its calls inlined, and with none of its CPU-only forms."""
    jaxpr = program.jaxpr
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*program.consts, *inputs], strict=True))

    def read(atoms: Sequence[Any]) -> list[Any]:
        return [atom.val if isinstance(atom, core.Literal) else values[atom] for atom in atoms]

    for equation in jaxpr.eqns:
        operands, params = read(equation.invars), equation.params
        if equation.primitive.name == "platform_index":
            results = [None]
        elif params.get("branches_platforms"):
            results = _replay(params["branches"][-1], operands[1:])
        elif inner := params.get("jaxpr") or params.get("call_jaxpr"):
            results = _replay(inner, operands)
        else:
            result = equation.primitive.bind(*operands, **params)
            results = result if equation.primitive.multiple_results else [result]
        values.update(zip(equation.outvars, results, strict=True))
    return read(jaxpr.outvars)


def _test_images(size: int) -> np.ndarray:
    """Blotches, not noise: on noise a map is nearly flat, and rescaling magnifies its rounding."""
    coarse = np.random.default_rng(0).uniform(0, 255, (3, 6, 6, 3)).astype(np.float32)
    return np.asarray(jax.image.resize(coarse, (3, size, size, 3), "bilinear"), np.uint8)
