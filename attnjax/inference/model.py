"""A trained model: its folder on disk, and prediction."""

import dataclasses
import functools
import itertools
import operator
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np
import safetensors.numpy
from flax.traverse_util import flatten_dict, unflatten_dict
from PIL import Image

from attnjax import sharding, storage
from attnjax.config import ModelConfig
from attnjax.data import decode
from attnjax.errors import InputError
from attnjax.fields import typed
from attnjax.inference.forward import forward
from attnjax.metrics.calibration import soften
from attnjax.metrics.classification import Task
from attnjax.models import networks, weights

FORMAT_VERSION = 1
Tag = TypeVar("Tag")


@dataclass(frozen=True)
class Prediction:
    """What `Model.predict` returns for n images."""

    classes: tuple[str, ...]  # The columns of `probabilities`.
    probabilities: np.ndarray  # [n, class]
    attention: np.ndarray  # [n, S, S] in [0, 1], covering the whole upright image.
    maps: dict[str, np.ndarray]  # [n, h, w] at each map's own size, with a peak of 1.

    @property
    def predicted(self) -> list[str]:
        """The most probable class of each image."""
        return [self.classes[index] for index in self.probabilities.argmax(axis=1)]


class Scored(NamedTuple):
    """One image's results."""

    probabilities: np.ndarray
    branches: dict[str, np.ndarray]
    attention: np.ndarray
    maps: dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Model:
    """Open one with `attnjax.load`. The fields with an underscore are private."""

    _network: networks.Network = dataclasses.field(repr=False)
    _variables: weights.Variables = dataclasses.field(repr=False)
    classes: tuple[str, ...]
    negative_classes: tuple[str, ...]
    image_size: int
    temperature: float = 1.0
    threshold: float = 0.5
    _unfitted: dict[str, str] = dataclasses.field(default_factory=dict, repr=False)

    def predict(self, images: Any) -> Prediction:
        """Scores one image or many: paths, PIL images, or arrays of shape [h, w] or [h, w, 3]."""
        results = [scored for _, scored in score(self, enumerate(self._squares(images)))]
        if not results:
            raise InputError("predict needs at least one image.")
        return Prediction(
            self.classes,
            np.stack([result.probabilities for result in results]),
            np.stack([result.attention for result in results]),
            {name: np.stack([result.maps[name] for result in results]) for name in results[0].maps},
        )

    def _squares(self, images: Any) -> Iterator[np.ndarray]:
        shape: tuple[int, ...] = getattr(images, "shape", ())
        side = decode.working_side(self.image_size)
        is_one_array = len(shape) == 2 or (len(shape) == 3 and shape[2] in (1, 3, 4))
        if is_one_array or isinstance(images, str | os.PathLike | Image.Image):
            images = [images]
        for index, image in enumerate(images):
            is_path = isinstance(image, str | os.PathLike)
            with decode.naming(image if is_path else f"image {index}"):
                if is_path:
                    picture = decode.decode(Path(image).expanduser(), side)[0]
                else:
                    picture = decode.shrink(decode.from_array(image), side)
            yield decode.square(picture, self.image_size)

    @functools.cached_property
    def _placed(self) -> tuple[jax.sharding.Mesh, weights.Variables]:
        mesh = sharding.data_mesh(jax.local_devices())
        return mesh, jax.device_put(self._variables, sharding.replicated(mesh))


def task_of(model: Model) -> Task:
    return Task(model.classes, model.negative_classes, model.threshold)


def columns(model: Model, probabilities: np.ndarray) -> dict[str, Any]:
    """One image's cells in predictions.csv."""
    row: dict[str, Any] = {"predicted": model.classes[probabilities.argmax()]}
    row |= {f"p_{name}": float(p) for name, p in zip(model.classes, probabilities, strict=True)}
    if model.negative_classes:
        finding_score = float(task_of(model).finding_score(probabilities))
        row |= {"finding_score": finding_score, "finding": int(finding_score >= model.threshold)}
    return row


def score(
    model: Model, items: Iterable[tuple[Tag, np.ndarray]], per_device: int | None = None
) -> Iterator[tuple[Tag, Scored]]:
    """Streams tagged [S, S, 3] images through the model, in order."""
    mesh, variables = model._placed
    size = (per_device or (8 if jax.default_backend() == "cpu" else 64)) * mesh.size

    def launch(chunk: list[tuple[Tag, np.ndarray]]) -> Any:
        # Always a full batch: it compiles once, and no result depends on its neighbours.
        images = np.zeros((size, model.image_size, model.image_size, 3), np.uint8)
        for row, (_, image) in enumerate(chunk):
            images[row] = image
        return chunk, forward(
            model._network, variables, jax.device_put(images, sharding.by_example(mesh))
        )

    def collect(chunk: list[tuple[Tag, np.ndarray]], scores: Any) -> Iterator[tuple[Tag, Scored]]:
        branches, maps, attention = jax.device_get(scores)
        probabilities = soften(np.mean(list(branches.values()), axis=0), model.temperature)
        batch = Scored(probabilities, branches, attention, maps)
        for row, (tag, _) in enumerate(chunk):
            yield tag, jax.tree.map(operator.itemgetter(row), batch)

    # The device works on one batch while the host reads the next.
    items, running = iter(items), None
    while chunk := list(itertools.islice(items, size)):
        finished, running = running, launch(chunk)
        if finished:
            yield from collect(*finished)
    if running:
        yield from collect(*running)


def save(model: Model, folder: Path) -> None:
    tensors = {
        name: np.ascontiguousarray(value)
        for name, value in flatten_dict(model._variables, sep="/").items()
    }
    storage.write_bytes(folder / "model.safetensors", safetensors.numpy.save(tensors))
    architecture = dataclasses.asdict(model._network.config)
    # The origin of the weights decides their licence. A local path is nobody's business.
    if Path(architecture["weights"]).expanduser().exists() or architecture["weights"].endswith(
        ".safetensors"
    ):
        architecture["weights"] = "a local file"
    description = {
        "architecture": architecture,
        "classes": model.classes,
        "negative_classes": model.negative_classes,
        "preprocessing": {
            "image_size": model.image_size,
            "field_of_view": model._network.field_of_view,
            "mean": networks.MEAN,
            "std": networks.STD,
        },
        "temperature": model.temperature,
        "threshold": model.threshold,
        "unfitted": model._unfitted,
    }
    storage.write_versioned(folder / "model.json", description, FORMAT_VERSION)


def load(path: str | os.PathLike[str]) -> Model:
    """Opens a run folder, or its model/ folder alone."""
    folder = Path(path).expanduser()
    if not (folder / "model.json").is_file():
        folder /= "model"
    if not (folder / "model.json").is_file():
        unfinished = (folder.parent / "config.json").is_file()
        mend = (
            "Run its training command again to finish it." if unfinished else "Name a run folder."
        )
        raise InputError(f"{path} holds no trained model. {mend}")
    file = folder / "model.json"
    described = storage.read_versioned(file, FORMAT_VERSION)
    try:
        classes, preprocessing = tuple(described["classes"]), described["preprocessing"]
        architecture = typed(ModelConfig, described["architecture"], f"{file}: architecture")
        network = networks.build(architecture, len(classes), preprocessing["field_of_view"])
        size = int(preprocessing["image_size"])
        calibration = (
            float(described["temperature"]),
            float(described["threshold"]),
            described["unfitted"],
        )
        negative = tuple(described["negative_classes"])
    except (KeyError, TypeError) as error:
        raise InputError(f"{file} is damaged: {error} is missing or wrong.") from None
    variables = _read_weights(folder / "model.safetensors", weights.shapes(network, size))
    return Model(network, variables, classes, negative, size, *calibration)


def _read_weights(file: Path, expected: weights.Variables) -> weights.Variables:
    try:
        tensors = safetensors.numpy.load_file(file)
    except (safetensors.SafetensorError, OSError) as error:
        raise InputError(f"{file} is missing or damaged: {error}.") from None
    shapes = {name: value.shape for name, value in flatten_dict(expected, sep="/").items()}
    if shapes != {name: value.shape for name, value in tensors.items()}:
        raise InputError(f"{file} does not fit the architecture in the model.json beside it.")
    return {"batch_stats": {}, **unflatten_dict(tensors, sep="/")}
