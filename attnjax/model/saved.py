"""The model/ folder: enough to predict offline, and nothing about any single record."""

import dataclasses
import hashlib
import math
import os
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from flax.traverse_util import flatten_dict, unflatten_dict

from attnjax.config import ModelConfig
from attnjax.config.flags import typed
from attnjax.config.resolution import resolve_architecture
from attnjax.config.settings import Architecture
from attnjax.data.columns.clinical import Column
from attnjax.data.columns.targets import Target
from attnjax.decisions.exam_pooling import ExamPooling
from attnjax.decisions.familiarity import Familiarity
from attnjax.decisions.labels import Labels
from attnjax.decisions.patients import Pooling
from attnjax.decisions.policy import Goals, Policy
from attnjax.errors import InputError
from attnjax.model import migration
from attnjax.model.core import MAIN, Model, Provenance
from attnjax.model.fusion import TabularFusion
from attnjax.model.release_2.ensemble import Ensemble
from attnjax.nn import factory, sources, weights
from attnjax.nn.classifier import Network
from attnjax.nn.descriptors import Descriptors
from attnjax.nn.zoom import Zoom
from attnjax.runtime import storage

FORMAT_VERSION = 4  # `migration` reads the earlier ones.
_BESIDE_THE_NETWORK = ("familiarity", "correction", "further_corrections", "fusion")


def write(model: Model, folder: Path) -> None:
    arrays = model.variables | {
        "correction": dict(model.corrections.get(MAIN, {})),
        # By number, since a question's name may hold any character.
        "further_corrections": {
            str(number): dict(model.corrections.get(name, {}))
            for number, name in enumerate(model.further)
        },
        "familiarity": model.familiarity._asdict() if model.familiarity else {},
        "fusion": dict(model.fusion.arrays) if model.fusion else {},
    }
    flat = flatten_dict(arrays, sep="/")
    content = safetensors.numpy.save({name: np.ascontiguousarray(flat[name]) for name in flat})
    storage.write_bytes(folder / "model.safetensors", content)
    description = _described(model) | {"sha256": hashlib.sha256(content).hexdigest()}
    storage.write_versioned(folder / "model.json", description, FORMAT_VERSION)


def _described(model: Model) -> dict[str, Any]:
    backbone = model.backbone
    architecture = dataclasses.asdict(model.architecture)
    del architecture["is_solved"]
    # The origin of the weights decides their licence. A local path is nobody's business.
    if architecture["weights"] != "random" and sources.is_local(architecture["weights"]):
        architecture["weights"] = "a local file"
    preprocessing = {name: architecture.pop(name) for name in ("image_size", "field_of_view")}
    preprocessing |= {"mean": backbone.mean, "std": backbone.std, "decoding": model.decoding}
    preprocessing["window"] = model.window
    provenance = dataclasses.asdict(model.provenance)
    return {
        **dataclasses.asdict(model.labels),
        **dataclasses.asdict(model.policy),
        "pooling": dataclasses.asdict(model.pooling),
        "exam_pooling": model.exam_pooling and dataclasses.asdict(model.exam_pooling),
        "other_policies": {k: dataclasses.asdict(v) for k, v in model.other_policies.items()},
        "architecture": architecture,
        "backbone": factory.backbone_to_json(architecture["backbone"], backbone),
        **model.network.constants(),
        "preprocessing": preprocessing,
        "inputs": list(map(dataclasses.asdict, model.inputs)),
        "farthest_input": model.fusion.farthest if model.fusion else None,
        "targets": [target._asdict() for target in model.targets],
        "provenance": provenance | {"goals": model.provenance.goals._asdict()},
    }


def read(path: str | os.PathLike[str]) -> Model:
    """From a run folder, or its model/ folder alone."""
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
    try:
        described = storage.read_versioned(file, FORMAT_VERSION)
        arrays = _read_arrays(file.with_name("model.safetensors"), described.get("sha256"))
        if "provenance" in described:
            return _model(described, arrays, file)
        model = _model(*migration.in_todays_format(described, arrays), file)
        return migration.with_todays_promises(model, described, folder.absolute().parent)
    except (KeyError, TypeError) as error:
        raise InputError(f"{file} is damaged: {error} is missing or wrong.") from None


def _model(described: dict[str, Any], arrays: dict[str, Any], file: Path) -> Model:
    described = _with_tuples(described)
    preprocessing = described["preprocessing"]
    architecture = resolve_architecture(
        typed(ModelConfig, described["architecture"], f"{file}: architecture"),
        int(preprocessing["image_size"]),
        preprocessing["field_of_view"],
    )
    if described.get("ensemble"):
        architecture = dataclasses.replace(architecture, is_solved=False)
    policy = _from_fields(Policy, described)
    if not (0 < policy.temperature < math.inf and math.isfinite(policy.threshold)):
        raise InputError(f"{file} is damaged: its temperature or threshold is out of range.")
    labels = _from_fields(Labels, {"kind": "classes"} | described)
    network = _network(architecture, described)
    summaries, correction, further, fusion = (arrays.pop(name, {}) for name in _BESIDE_THE_NETWORK)
    if _shapes(arrays) != _shapes(weights.shapes(network, architecture.image_size)):
        tensors = file.with_name("model.safetensors")
        raise InputError(f"{tensors} does not fit the architecture in the model.json beside it.")
    columns = tuple(Column(**each) for each in described["inputs"])
    pooling = described["pooling"]
    exam_pooling = described.get("exam_pooling")
    provenance = described["provenance"]
    model = Model(
        architecture,
        network,
        {"batch_stats": {}, **arrays},
        labels,
        policy,
        pooling=Pooling(**pooling | {"policy": Policy(**pooling["policy"])}),
        other_policies={name: Policy(**each) for name, each in described["other_policies"].items()},
        exam_pooling=exam_pooling and ExamPooling(**exam_pooling),
        targets=tuple(Target(**each) for each in described["targets"]),
        fusion=TabularFusion(columns, fusion, described["farthest_input"]) if columns else None,
        familiarity=Familiarity(**summaries).vetted() if summaries else None,
        decoding=int(preprocessing["decoding"]),
        window=preprocessing.get("window", ()),
        provenance=Provenance(**provenance | {"goals": Goals(**provenance["goals"])}),
    )
    corrections = {name: further.get(str(number)) for number, name in enumerate(model.further)}
    corrections[MAIN] = correction
    return dataclasses.replace(model, corrections={k: v for k, v in corrections.items() if v})


def _network(architecture: Architecture, described: dict[str, Any]) -> Network:
    backbone = factory.backbone_from_json(architecture.backbone, described["backbone"])
    classes = len(described["classes"])
    targets = tuple(len(target["classes"]) for target in described["targets"])
    if ensemble := described.get("ensemble"):
        backbone = factory.configured(backbone, architecture)
        return Ensemble(architecture, backbone, classes, targets=targets, **ensemble)
    network = factory.network(architecture, backbone, classes, targets)
    if solved := described.get("solved"):
        parts = {
            "descriptors": Descriptors(**solved["descriptors"]),
            "zoom": Zoom(**solved["zoom"]),
        }
        return network.clone(**solved | parts)
    return network


def _read_arrays(file: Path, checksum: str | None) -> dict[str, Any]:
    try:
        content = file.read_bytes()
        tensors = safetensors.numpy.load(content)
    except (safetensors.SafetensorError, OSError) as error:
        raise InputError(f"{file} is missing or damaged: {error}.") from None
    if checksum and checksum != hashlib.sha256(content).hexdigest():
        raise InputError(
            f"{file} is damaged: its checksum is wrong. Copy it again from its source."
        )
    if not all(np.isfinite(value).all() for value in tensors.values()):
        raise InputError(f"{file} is damaged: some weights are not finite. Copy it again.")
    return unflatten_dict(tensors, sep="/")


def _shapes(variables: dict[str, Any]) -> dict[Any, tuple[int, ...]]:
    return {path: array.shape for path, array in flatten_dict(variables).items()}


def _from_fields(kind: Any, described: dict[str, Any]) -> Any:
    return kind(**{field.name: described[field.name] for field in dataclasses.fields(kind)})


def _with_tuples(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _with_tuples(each) for name, each in value.items()}
    return tuple(map(_with_tuples, value)) if isinstance(value, list | tuple) else value
