"""Lesion classifiers that look where a clinician looks. Research software, not a medical device."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from attnjax import ops
    from attnjax.commands.adapt import adapt
    from attnjax.commands.check import check
    from attnjax.commands.evaluate import evaluate
    from attnjax.commands.train import train
    from attnjax.config import StudyConfig
    from attnjax.config.recipes import get_config
    from attnjax.errors import InputError
    from attnjax.inference.model import load

__all__ = [
    "InputError",
    "StudyConfig",
    "adapt",
    "check",
    "evaluate",
    "get_config",
    "load",
    "ops",
    "train",
]
__version__ = "0.1.0"

# Imported on first use, so that the ops need only JAX, and prediction none of training's libraries.
_HOMES = {
    "InputError": "errors",
    "StudyConfig": "config",
    "adapt": "commands.adapt",
    "check": "commands.check",
    "evaluate": "commands.evaluate",
    "get_config": "config.recipes",
    "load": "inference.model",
    "train": "commands.train",
}


def __getattr__(name: str) -> Any:
    if name == "ops":
        return importlib.import_module("attnjax.ops")
    if name in _HOMES:
        return getattr(importlib.import_module(f"attnjax.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'attnjax' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
