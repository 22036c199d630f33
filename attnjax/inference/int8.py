"""An exported transformer with 8-bit weights, and whether its results on real images stay put."""

import logging
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from attnjax.errors import require
from attnjax.metrics.classification import roc_auc

SAME_DECISIONS, AUC_SHIFT = 0.99, 0.003


class Results(NamedTuple):
    probabilities: np.ndarray
    decisions: np.ndarray


class Agreement(NamedTuple):
    """Of a lower precision with float32."""

    images: int
    same_decisions: float
    auc_shift: float

    @property
    def holds(self) -> bool:
        return self.same_decisions >= SAME_DECISIONS and abs(self.auc_shift) <= AUC_SHIFT

    def __str__(self) -> str:
        return (
            f"on {self.images} images, {self.same_decisions:.1%} of the decisions stay, "
            f"and the AUC moves by {self.auc_shift:+.4f}"
        )


def agreement(exact: Results, rounded: Results, labels: np.ndarray) -> Agreement:
    def auc(scores: np.ndarray) -> float:
        present, weights = np.unique(labels), np.ones((1, len(labels)))
        return float(np.mean([roc_auc(labels == c, scores[:, c], weights) for c in present]))

    same = float(np.mean(exact.decisions == rounded.decisions))
    return Agreement(len(labels), same, auc(rounded.probabilities) - auc(exact.probabilities))


def results(content: bytes, examples: Sequence[dict[str, np.ndarray]]) -> Results:
    """One image at a time: dynamic quantisation takes its scales from the whole batch."""
    session = require("onnxruntime", "Export").InferenceSession(content)
    rows = [session.run(["probabilities", "decision"], example) for example in examples]
    return Results(*map(np.concatenate, zip(*rows, strict=True)))


def forms(content: bytes) -> Iterator[tuple[str, bytes]]:
    """The faster form, then the more exact one, each with its name."""
    onnx, quantization = (require(m, "Export") for m in ("onnx", "onnxruntime.quantization"))
    blockwise = require("onnxruntime.quantization.matmul_nbits_quantizer", "Export")
    graph = onnx.load_from_string(content)
    matrices = {each.name for each in graph.graph.initializer if len(each.dims) == 2}
    products: list[Any] = [node for node in graph.graph.node if node.op_type == "MatMul"]
    # The first embeds the pixels. It is small, and all else builds on it.
    chosen = [node.name for node in products if node.input[1] in matrices][1:]
    logging.disable(logging.WARNING)  # The quantisers name every node, and advise on CNNs.
    try:
        with tempfile.TemporaryDirectory() as folder:
            quantization.quantize_dynamic(
                onnx.load_from_string(content),
                file := Path(folder, "int8.onnx"),
                op_types_to_quantize=["MatMul"],
                nodes_to_quantize=chosen,
                per_channel=True,
                extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
            )
            yield "dynamic", file.read_bytes()
        quantiser = blockwise.MatMulNBitsQuantizer(
            graph,
            bits=8,
            block_size=64,
            is_symmetric=True,
            nodes_to_exclude=[node.name for node in products if node.name not in chosen],
        )
        quantiser.process()
        yield "weights only", quantiser.model.model.SerializeToString()
    finally:
        logging.disable(logging.NOTSET)
