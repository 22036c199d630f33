"""Saves an ONNX graph, with its weights in a second file where one cannot hold them."""

from pathlib import Path
from typing import Any

from attnjax.errors import require

# A protocol buffer holds 2 GiB, and the graph itself needs a little of that.
MOST_WEIGHT_BYTES = 2**31 - 2**26
_SMALL = 1024  # Runtimes want shapes and axes in the graph's own file.


def save(model: Any, file: Path, most_weight_bytes: int = MOST_WEIGHT_BYTES) -> None:
    """Into a new folder. Larger weights go to `<file>.data`, and are taken out of `model`."""
    onnx = require("onnx", "Export")
    tensors = [tensor for tensor in model.graph.initializer if len(tensor.raw_data) > _SMALL]
    if sum(len(tensor.raw_data) for tensor in tensors) > most_weight_bytes:
        for tensor in tensors:
            onnx.external_data_helper.set_external_data(tensor, f"{file.name}.data")
    file.parent.mkdir()
    onnx.save_model(model, file, format="protobuf")
