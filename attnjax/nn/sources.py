"""Published weights and their descriptions: in a file, in a folder or on the Hugging Face hub."""

import json
import re
from pathlib import Path
from typing import Any, NamedTuple

import ml_dtypes  # noqa: F401  It teaches NumPy bfloat16.
import numpy as np
from safetensors import SafetensorError, safe_open

from attnjax.errors import InputError, some

_OPEN_CLIP = ("open_clip_model.safetensors", "open_clip_pytorch_model.safetensors")
_WHOLE = "model.safetensors"
_INDEX = "model.safetensors.index.json"
_FILE_SUFFIXES = (".safetensors", ".pth", ".pt", ".bin")
_FLOATS = ("F64", "F32", "F16", "BF16")
_TORCH_LEAVES = {
    "kernel": "weight",
    "scale": "weight",
    "mean": "running_mean",
    "var": "running_var",
}
_WAYS_OUT = (
    "Ways out: download model.safetensors elsewhere and pass --config.model.weights=FILE "
    "(for vit, the model's whole folder); "
    "use another recipe, such as --config=guided_resnet or --config=tala; "
    "or train from scratch with --config.model.weights=random"
)
_ACCESS = (
    "The model is gated or private, or its name is misspelt. To get access, accept its terms on "
    "its page on the Hugging Face hub, then run `hf auth login` or set HF_TOKEN."
)
_NO_PICKLES = "PyTorch's .pth and .bin files are pickles, which attnjax never opens."
_ABSENT = f"If its safetensors file has another name, download the model's folder. {_NO_PICKLES}"
_OFFLINE = (
    "the Hugging Face hub cannot be reached over the network. Check the connection and any proxy, "
    "and that HF_HUB_OFFLINE is not set."
)


class Source(NamedTuple):
    name: str  # On the hub, or of a folder or a file.
    revision: str | None = None

    def __str__(self) -> str:
        return self.name


class Tensors:
    """The tensors that a source holds, in one file or in shards. Each is read when asked for."""

    def __init__(self, source: Source, expected: str) -> None:
        self.source = source
        self.verdict = f"it is no {expected}."
        opened = [_open(file) for file in weight_files(source)]
        self._homes = {name: file for file in opened for name in file.keys()}  # noqa: SIM118
        self.names = frozenset(self._homes)

    def __getitem__(self, name: str) -> np.ndarray:
        """In float32, and with a kernel's [out, in, ...] as stored."""
        dtype = self._header(name).get_dtype()
        if dtype not in _FLOATS:
            raise InputError(f"{self.source} holds {name} as {dtype}; attnjax reads only floats.")
        return np.asarray(self._homes[name].get_tensor(name), np.float32)

    def shape(self, name: str) -> list[int]:
        return list(self._header(name).get_shape())

    def _header(self, name: str) -> Any:
        if name not in self.names:
            raise InputError(f"{self.source} lacks {name}: {self.verdict}")
        return self._homes[name].get_slice(name)

    def refuse(self, unexpected: set[str]) -> None:
        """A relative may hold every tensor of a backbone and more, and must not load in part."""
        if extra := unexpected & self.names:
            raise InputError(f"{self.source} also holds {min(extra)}: {self.verdict}")


def torch_leaf(name: str) -> str:
    """PyTorch's word for the last part of a variable's path."""
    return _TORCH_LEAVES.get(name, name)


def outputs_last(value: np.ndarray) -> np.ndarray:
    """PyTorch's [out, in, ...] kernel as Flax's [..., in, out]."""
    return np.moveaxis(value, (1, 0), (-2, -1)) if value.ndim > 1 else value


def is_local(source: str) -> bool:
    path = Path(source).expanduser()
    is_hub_name = re.fullmatch(r"\w[\w.-]*/[\w.-]+", source) and path.suffix not in _FILE_SUFFIXES
    return path.exists() or not is_hub_name


def commit(source: Source) -> str | None:
    """The hub's commit that the weights come from, which names their folder in its cache."""
    return None if is_local(source.name) else weight_files(source)[0].parent.name


def weight_files(source: Source) -> list[Path]:
    file = Path(source.name).expanduser()
    if file.is_file():
        return [file]
    file = _locate(source, _WHOLE, _INDEX, *_OPEN_CLIP)
    if file.name != _INDEX:
        return [file]
    shards = read_json(source, _INDEX).get("weight_map", {}).values()
    return [_locate(source, Path(name).name) for name in sorted(set(shards))]


def read_json(source: Source, *names: str) -> dict[str, Any]:
    """The first of these files, such as config.json, from beside the weights."""
    file = _locate(source, *names)
    try:
        return dict(json.loads(file.read_bytes()))
    except (ValueError, TypeError):
        raise InputError(f"{file} is damaged: it is no JSON object.") from None


def _open(file: Path) -> Any:
    try:
        return safe_open(file, framework="numpy")
    except (SafetensorError, OSError) as error:
        raise InputError(
            f"{file} is not a safetensors file ({error}). {_NO_PICKLES} {_WAYS_OUT}"
        ) from None


def _locate(source: Source, *names: str) -> Path:
    """The first of these files that the source has."""
    if not is_local(source.name):
        return _download(source, names)
    path = Path(source.name).expanduser()
    if not path.exists():
        raise InputError(f"{path}: no such weights file or folder. {_WAYS_OUT}")
    folder = path if path.is_dir() else path.parent
    for name in names:
        if (folder / name).is_file():
            return folder / name
    if _WHOLE not in names:
        raise InputError(f"{folder} holds no {' or '.join(names)}.")
    # None has a usual name, so it must be the only one.
    found = sorted(file.name for file in folder.glob("[!.]*.safetensors"))
    if not found:
        raise InputError(f"{folder} holds no {_WHOLE}. {_NO_PICKLES} {_WAYS_OUT}")
    if len(found) > 1:
        raise InputError(
            f"{folder} holds several weights files: {some(found)}. Name one with "
            "--config.model.weights=FILE."
        )
    return folder / found[0]


def _download(source: Source, names: tuple[str, ...]) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import LocalEntryNotFoundError

    for name in names:
        cached = try_to_load_from_cache(source.name, name, revision=source.revision)
        if isinstance(cached, str):
            return Path(cached)
    errors = []
    for name in names:
        try:
            return Path(hf_hub_download(source.name, name, revision=source.revision))
        except Exception as error:  # The hub's errors share no base class across its releases.
            errors.append(error)
    unanswered = LocalEntryNotFoundError | ConnectionError | TimeoutError
    if _has_status(errors[0], 401, 403):
        cause = f"access was refused. {_ACCESS}"
    elif _has_status(errors[0], 404):
        cause = f"the hub has no such file. {_ABSENT * (_WHOLE in names)}"
    elif any(isinstance(error, unanswered) for error in errors):
        cause = _OFFLINE
    else:
        cause = f"{type(errors[0]).__name__}: {errors[0]}."
    at = f" at the revision {source.revision}" if source.revision else ""
    raise InputError(f"Could not download {names[0]} of {source}{at}: {cause} {_WAYS_OUT}")


def _has_status(error: BaseException, *statuses: int) -> bool:
    responses = (getattr(each, "response", None) for each in (error, error.__cause__))
    return any(getattr(response, "status_code", None) in statuses for response in responses)
