"""Finds a config: a recipe by its name, a Python file, or a run's config.json."""

import dataclasses
import os
import runpy
from pathlib import Path
from typing import TypeVar

from attnjax.config.flags import typed
from attnjax.config.schema import Config, StudyConfig
from attnjax.errors import InputError, suggestion
from attnjax.runtime import storage

FORMAT_VERSION = 4  # Each version only added fields, so an earlier file reads as it is.
Kind = TypeVar("Kind", Config, StudyConfig)


def get_config(recipe: str | os.PathLike[str]) -> Config:
    """A fresh config to edit.

    Args:
        recipe: A recipe's name, such as "tala"; a Python file that defines `get_config()`, which
            is run; or the config.json of a run.
    """
    file = _locate(recipe, "")
    return _read(file) if file.suffix == ".json" else _run(file, Config)


def get_study(study: str) -> StudyConfig:
    """A shipped study by its name, or a Python file that defines `get_config()`."""
    return _run(_locate(study, "studies"), StudyConfig)


def write_config(config: Config, file: Path) -> None:
    storage.write_versioned(file, dataclasses.asdict(config), FORMAT_VERSION)


def _read(file: Path) -> Config:
    return typed(Config, storage.read_versioned(file, FORMAT_VERSION), f"{file}: config")


def _locate(name: str | os.PathLike[str], subfolder: str) -> Path:
    package = Path(__file__).parents[1]
    # The wheel carries configs/ inside the package; a checkout has it beside the package.
    folder = package / "configs" if (package / "configs").is_dir() else package.parent / "configs"
    shipped = {file.stem: file for file in sorted((folder / subfolder).glob("*.py"))}
    file = shipped.get(str(name), Path(name).expanduser())
    if not file.is_file():
        raise InputError(
            f"{name} is no shipped config and no file. {suggestion(file.stem, shipped)}"
        )
    return file


def _run(file: Path, kind: type[Kind]) -> Kind:
    try:
        config = runpy.run_path(str(file))["get_config"]()
    except Exception as error:  # It is the user's code, and may raise anything.
        raise InputError(
            f"{file}: calling its get_config() failed with {type(error).__name__}: {error}"
        ) from error
    if not isinstance(config, kind):
        wanted = (
            "an edited attnjax.get_config(NAME)" if kind is Config else "an attnjax.StudyConfig"
        )
        raise InputError(f"{file}: for this command, get_config() must return {wanted}.")
    config.name = file.stem
    return config
