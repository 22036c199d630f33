"""Finds a config: a recipe by its name, a Python file, or a run's config.json."""

import dataclasses
import os
import runpy
from pathlib import Path

from attnjax import storage
from attnjax.config import Config
from attnjax.errors import InputError, suggestion
from attnjax.fields import typed

FORMAT_VERSION = 1


def get_config(recipe: str | os.PathLike[str]) -> Config:
    """A fresh config to edit.

    Args:
        recipe: A recipe's name, such as "tala"; a Python file that defines `get_config()`, which
            is run; or the config.json of a run.
    """
    recipes = _shipped()
    file = recipes.get(str(recipe), Path(recipe).expanduser())
    if not file.is_file():
        raise InputError(f"{recipe} is no recipe and no file. {suggestion(file.stem, recipes)}")
    if file.suffix == ".json":
        return _read(file)
    try:
        config = runpy.run_path(str(file))["get_config"]()
    except Exception as error:  # It is the user's code, and may raise anything.
        raise InputError(
            f"{file}: calling its get_config() failed with {type(error).__name__}: {error}"
        ) from error
    if not isinstance(config, Config):
        raise InputError(f"{file}: get_config() must return an edited attnjax.get_config(NAME).")
    config.name = file.stem
    return config


def write_config(config: Config, file: Path) -> None:
    storage.write_versioned(file, dataclasses.asdict(config), FORMAT_VERSION)


def _read(file: Path) -> Config:
    return typed(Config, storage.read_versioned(file, FORMAT_VERSION), f"{file}: config")


def _shipped() -> dict[str, Path]:
    package = Path(__file__).parent
    # The wheel carries configs/ inside the package; a checkout has it beside the package.
    folder = package / "configs" if (package / "configs").is_dir() else package.parent / "configs"
    return {file.stem: file for file in sorted(folder.glob("*.py"))}
