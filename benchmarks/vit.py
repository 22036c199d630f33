"""The case `vit_predict`: DINOv2-small from uint8 pixels to the features that `fast` reads.

All forms use the published weights, the same blocks, one view and the same synthetic images.
"""

import csv
import io
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from contenders import case_model, case_settings

IMAGES, SIZE, LEAST_COSINE = 16, 196, 0.99
BATCHES = (1, 2, 4, 8, 16)
OURS = ("attnjax", "attnjax float32", "attnjax bfloat16")
PEERS = (
    *(f"transformers {d} {m}" for d in ("float32", "bfloat16") for m in ("eager", "compile")),
    "onnxruntime float32",
    "onnxruntime int8",
)
Features = Callable[[np.ndarray], np.ndarray]


def images() -> np.ndarray:
    from PIL import Image

    from attnjax.data import synthetic

    with (manifest := synthetic.manifest()).open() as stream:
        names = list(dict.fromkeys(row["image"] for row in csv.DictReader(stream)))
    files = [manifest.parent / name for name in names[:: len(names) // IMAGES][:IMAGES]]
    return np.stack([Image.open(file).convert("RGB").resize((SIZE, SIZE)) for file in files])


def cosine(features: np.ndarray, reference: np.ndarray) -> float:
    """Of the worst image, as the mean over its patches."""
    a, b = (x.reshape(IMAGES, -1, x.shape[-1]).astype(np.float32) for x in (features, reference))
    each = (a * b).sum(axis=-1) / np.linalg.norm(a, axis=-1) / np.linalg.norm(b, axis=-1)
    return float(each.mean(axis=1).min())


def ours(dtype: str = "auto") -> Features:
    """As a run computes them, at the batch that it chooses."""
    from attnjax.model.features import NO_CACHING, FeatureStore

    published = case_settings("fast").architecture.weights
    model = case_model("fast", SIZE, dtype=dtype, weights=published)
    store = FeatureStore(model.network, model.variables, NO_CACHING)
    return lambda pixels: np.stack([found for _, found in store.patches(enumerate(pixels))])


def in_transformers(dtype: str, mode: str) -> Features:
    import torch

    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = _their_model().to(device, getattr(torch, dtype))
    model = torch.compile(model) if mode == "compile" else model
    run = torch.inference_mode()(lambda x: model(torch.from_numpy(x).to(device)).float().cpu())
    return lambda pixels: run(pixels).numpy()


def in_onnxruntime(dtype: str) -> Features:
    """From PyTorch's export. Its int8 is dynamic, with a scale for each output channel."""
    import onnx
    import onnxruntime
    import torch
    from onnxruntime.quantization import quantize_dynamic

    names = {"input_names": ["x"], "dynamic_axes": {"x": {0: "batch"}}}
    example = torch.from_numpy(images()[:2])
    torch.onnx.export(_their_model(), (example,), stream := io.BytesIO(), dynamo=False, **names)
    content = stream.getvalue()
    if dtype == "int8":
        with tempfile.TemporaryDirectory() as folder:
            graph, file = onnx.load_from_string(content), Path(folder, "int8.onnx")
            quantize_dynamic(graph, file, op_types_to_quantize=["MatMul"], per_channel=True)
            content = file.read_bytes()
    session = onnxruntime.InferenceSession(content)
    return lambda pixels: session.run(None, {"x": pixels})[0]


def _their_model() -> Any:
    """Without the blocks that we skip, and with its positions resized once, as ours are."""
    import torch
    import transformers
    import twins

    architecture = case_settings("fast").architecture
    layers = architecture.attention_layers + architecture.context_layers

    class Backbone(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            whole = transformers.AutoModel.from_pretrained(architecture.weights)
            self.embeddings, self.blocks = whole.embeddings, whole.encoder.layer[: max(layers)]
            tokens = torch.zeros(1, 1 + (SIZE // whole.config.patch_size) ** 2, 384)
            positions = self.embeddings.interpolate_pos_encoding(tokens, SIZE, SIZE)
            self.register_buffer("positions", positions.detach())

        def forward(self, pixels: torch.Tensor) -> torch.Tensor:
            x = twins.normalize(pixels.permute(0, 3, 1, 2)).to(self.positions.dtype)
            first = self.embeddings.cls_token.expand(x.shape[0], -1, -1)
            x, chosen = torch.cat([first, self.embeddings.patch_embeddings(x)], 1), {}
            x = x + self.positions
            for number, block in enumerate(self.blocks, start=1):
                x = block(x)
                if number in layers:
                    chosen[number] = torch.layer_norm(x[:, 1:], (384,), eps=1e-6)
            return torch.cat([chosen[number] for number in layers], -1)

    return Backbone().eval()


def contender(who: str) -> Callable[[], np.ndarray]:
    """A call that computes all the images' features. A peer gets the batch that suits it best."""
    library, *form = who.split()
    pixels = images()
    build: Any = {"attnjax": ours, "transformers": in_transformers, "onnxruntime": in_onnxruntime}
    features = build[library](*form)

    def at(batch: int) -> Callable[[], np.ndarray]:
        return lambda: np.concatenate(list(map(features, np.split(pixels, IMAGES // batch))))

    if library == "attnjax":
        return at(IMAGES)

    def seconds_an_image(batch: int) -> float:
        times = timeit.repeat(lambda: features(pixels[:batch]), number=1, repeat=2 + 8 // batch)
        return min(times) / batch

    return at(min(BATCHES, key=seconds_an_image))
