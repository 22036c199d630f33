"""The model/ folder: enough to predict offline, and nothing about any single record."""

import dataclasses
import hashlib
import math
import os
from pathlib import Path
from typing import Any

import flax.linen as nn
import numpy as np
import safetensors.numpy
from flax.traverse_util import flatten_dict, unflatten_dict

from attnjax.config import ModelConfig
from attnjax.config.flags import typed
from attnjax.config.resolution import resolve_architecture
from attnjax.data.columns.clinical import Column
from attnjax.data.columns.targets import Target
from attnjax.decisions.familiarity import Familiarity
from attnjax.errors import InputError
from attnjax.metrics.classification import Task
from attnjax.model import upgrading
from attnjax.model.joint import Joint
from attnjax.model.predictor import Goals, Predictor
from attnjax.model.release_2.ensemble import Ensemble
from attnjax.nn import building, sources, weights
from attnjax.runtime import storage

# Version 1 has the network's tensors alone, and lacks each entry that is read with a default.
# Version 2 lacks the inputs' signs, units and limits, and its `fast` and `best` are an `Ensemble`.
FORMAT_VERSION = 3
_OF_SEVERE_CLASSES = Task._fields[Task._fields.index("severe_classes") :]
_BESIDE_THE_NETWORK = ("familiarity", "correction", "joint")


def write(predictor: Predictor, folder: Path) -> None:
    arrays = predictor.variables | {"correction": dict(predictor.correction)}
    if predictor.familiarity:
        arrays["familiarity"] = predictor.familiarity._asdict()
    if predictor.joint:
        arrays["joint"] = dict(predictor.joint.arrays)
    tensors = {
        name: np.ascontiguousarray(value) for name, value in flatten_dict(arrays, sep="/").items()
    }
    storage.write_bytes(folder / "model.safetensors", content := safetensors.numpy.save(tensors))
    backbone, architecture = predictor.backbone, dataclasses.asdict(predictor.architecture)
    # The origin of the weights decides their licence. A local path is nobody's business.
    if architecture["weights"] != "random" and sources.is_local(architecture["weights"]):
        architecture["weights"] = "a local file"
    preprocessing = {key: architecture.pop(key) for key in ("image_size", "field_of_view")}
    network = predictor.network
    ensemble = (
        {"folds": network.folds, "boxed": network.boxed} if isinstance(network, Ensemble) else {}
    )
    description = {
        "architecture": architecture,
        "backbone": building.backbone_to_json(architecture["backbone"], backbone),
        "ensemble": ensemble,
        "classes": predictor.task.classes,
        "negative_classes": predictor.task.negative_classes,
        "preprocessing": preprocessing
        | {"mean": backbone.mean, "std": backbone.std, "decoding": predictor.decoding},
        "temperature": predictor.temperature,
        "threshold": predictor.task.threshold,
        "review_below": predictor.task.review_below,
        "severe": {name: getattr(predictor.task, name) for name in _OF_SEVERE_CLASSES},
        "goals": predictor.goals._asdict(),
        "unfitted": predictor.unfitted,
        "adaptations": predictor.adaptations,
        "inputs": list(map(dataclasses.asdict, predictor.inputs)),
        "targets": [target._asdict() for target in predictor.targets],
        "outlines": not predictor.is_rough,
        "pixel_column": predictor.pixel_column,
        "sha256": hashlib.sha256(content).hexdigest(),
    }
    storage.write_versioned(folder / "model.json", description, FORMAT_VERSION)


def read(path: str | os.PathLike[str]) -> Predictor:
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
        return _predictor(storage.read_versioned(file, FORMAT_VERSION), file)
    except (KeyError, TypeError) as error:
        raise InputError(f"{file} is damaged: {error} is missing or wrong.") from None


def _predictor(described: dict[str, Any], file: Path) -> Predictor:
    model = typed(ModelConfig, described["architecture"], f"{file}: architecture")
    preprocessing, classes = described["preprocessing"], tuple(described["classes"])
    size, field_of_view = int(preprocessing["image_size"]), preprocessing["field_of_view"]
    ensemble = dict(described.get("ensemble", {}))
    targets = tuple(
        Target(**each | {"classes": tuple(each["classes"])})
        for each in described.get("targets", ())
    )
    inputs = tuple(Column(**_with_tuples(each)) for each in described.get("inputs", ()))
    architecture = resolve_architecture(model, size, field_of_view)
    backbone = building.backbone_from_json(model.backbone, _renamed(described.get("backbone", {})))
    sizes = tuple(len(target.classes) for target in targets)
    outlines = bool(described.get("outlines"))
    network: nn.Module = building.network(architecture, backbone, len(classes), sizes, outlines)
    if ensemble:
        folds, boxed = int(ensemble["folds"]), tuple(ensemble["boxed"])
        network = Ensemble(architecture, network.backbone, len(classes), folds, boxed, sizes)
    temperature, threshold = float(described["temperature"]), float(described["threshold"])
    if not (0 < temperature < math.inf and math.isfinite(threshold)):
        raise InputError(f"{file} is damaged: its temperature or threshold is out of range.")
    tensors = file.with_name("model.safetensors")
    variables = _read_weights(tensors, weights.shapes(network, size), described.get("sha256"))
    summaries, correction, joint = (variables.pop(name, {}) for name in _BESIDE_THE_NETWORK)
    negative, band = tuple(described["negative_classes"]), float(described.get("review_below", 0))
    found = Predictor(
        architecture,
        network,
        variables,
        Task(classes, negative, threshold, band, **_with_tuples(described.get("severe", {}))),
        temperature,
        described["unfitted"],
        int(preprocessing.get("decoding", 1)),
        Goals(**described.get("goals", {})),
        Familiarity(**summaries).vetted() if summaries else None,
        correction,
        tuple(described.get("adaptations", ())),
        Joint(inputs, joint).with_limits() if inputs else None,
        targets,
        str(described.get("pixel_column", "")),
    )
    if "severe" in described:
        return found
    return upgrading.with_rule_out(found, file.absolute().parents[1])


def _renamed(transformer: dict[str, Any]) -> dict[str, Any]:
    """Version 2 described a transformer by Transformers' model_type and each block's width."""
    if "model_type" not in transformer:
        return transformer
    kept = ("mean", "std", "patch", "heads", "hidden", "epsilon", "qkv_bias", "registers")
    return {name: transformer[name] for name in kept} | {
        "blocks": len(transformer["widths"]),
        "width": transformer["widths"][0],
        "layer_scale": transformer["model_type"] != "vit",
        "antialias": transformer["model_type"] == "dinov2_with_registers",
    }


def _read_weights(
    file: Path, expected: weights.Variables, checksum: str | None
) -> weights.Variables:
    try:
        tensors = safetensors.numpy.load(content := file.read_bytes())
    except (safetensors.SafetensorError, OSError) as error:
        raise InputError(f"{file} is missing or damaged: {error}.") from None
    if checksum and checksum != hashlib.sha256(content).hexdigest():
        raise InputError(
            f"{file} is damaged: its checksum is wrong. Copy it again from its source."
        )
    if not all(np.isfinite(value).all() for value in tensors.values()):
        raise InputError(f"{file} is damaged: some weights are not finite. Copy it again.")
    shapes = {name: value.shape for name, value in flatten_dict(expected, sep="/").items()}
    in_network = (name for name in tensors if not name.startswith(_BESIDE_THE_NETWORK))
    if shapes != {name: tensors[name].shape for name in in_network}:
        raise InputError(f"{file} does not fit the architecture in the model.json beside it.")
    return {"batch_stats": {}, **unflatten_dict(tensors, sep="/")}


def _with_tuples(described: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(v) if isinstance(v, list) else v for name, v in described.items()}
