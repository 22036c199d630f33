"""An exported transformer with 8-bit weights, and whether its results on real images stay put.

Only the stored weights are rounded, and all arithmetic stays in float32. Integer products would
saturate on a CPU without VNNI, and scales taken from activations would tie an image to its batch.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from attnjax.errors import require
from attnjax.metrics.classification import roc_auc

SAME_DECISIONS = 0.99
AUC_SHIFT = 0.003
_BLOCK = 64  # Weights that share a scale.


class Results(NamedTuple):
    probabilities: np.ndarray
    decisions: np.ndarray


class Agreement(NamedTuple):
    """Of a lower precision with float32."""

    cases: int  # Images or exams.
    same_decisions: float
    auc_shift: float

    @property
    def holds(self) -> bool:
        return self.same_decisions >= SAME_DECISIONS and abs(self.auc_shift) <= AUC_SHIFT

    def __str__(self) -> str:
        return (
            f"{self.same_decisions:.1%} of {self.cases} decisions stay, "
            f"and the AUC moves by {self.auc_shift:+.4f}"
        )


def agreement(exact: Results, rounded: Results, labels: np.ndarray) -> Agreement:
    def auc(scores: np.ndarray) -> float:
        present = np.unique(labels)
        weights = np.ones((1, len(labels)))
        return float(np.mean([roc_auc(labels == c, scores[:, c], weights) for c in present]))

    same = float(np.mean(exact.decisions == rounded.decisions))
    return Agreement(len(labels), same, auc(rounded.probabilities) - auc(exact.probabilities))


def results(file: Path, examples: Iterable[dict[str, np.ndarray]]) -> Results:
    session = require("onnxruntime", "Export").InferenceSession(file)
    rows = [session.run(["probabilities", "decision"], example) for example in examples]
    return Results(*map(np.concatenate, zip(*rows, strict=True)))


def quantised(file: Path) -> Any:
    """The file's graph, which now widens its matrices from int8 when a runtime loads it."""
    model = require("onnx", "Export").load_model(file, format="protobuf")
    graph = model.graph
    stored = {tensor.name: tensor for tensor in graph.initializer if len(tensor.dims) == 2}
    operands = (node.input[1] for node in graph.node if node.op_type == "MatMul")
    # The first embeds the pixels. It is small, and all else builds on it.
    _, *matrices = (stored[name] for name in dict.fromkeys(operands) if name in stored)
    for matrix in matrices:
        if matrix.dims[0] % _BLOCK == 0:
            _store_as_int8(graph, matrix)
    return model


def _store_as_int8(graph: Any, matrix: Any) -> None:
    onnx = require("onnx", "Export")
    name = matrix.name
    blocks = onnx.numpy_helper.to_array(matrix).reshape(-1, _BLOCK, matrix.dims[1])
    scales = np.maximum(np.abs(blocks).max(axis=1, keepdims=True) / 127, np.finfo(np.float32).tiny)
    parts = {
        f"{name}/int8": np.round(blocks / scales).astype(np.int8),
        f"{name}/scales": scales,
        f"{name}/shape": np.array(matrix.dims, np.int64),
    }
    graph.initializer.remove(matrix)
    graph.initializer.extend(onnx.numpy_helper.from_array(v, k) for k, v in parts.items())
    # Not DequantizeLinear, which a runtime may fuse with the product into an integer one.
    node = onnx.helper.make_node
    widening = [
        node("Cast", [f"{name}/int8"], [f"{name}/float"], to=onnx.TensorProto.FLOAT),
        node("Mul", [f"{name}/float", f"{name}/scales"], [f"{name}/blocks"]),
        node("Reshape", [f"{name}/blocks", f"{name}/shape"], [name]),
    ]
    for position, each in enumerate(widening):
        graph.node.insert(position, each)
