"""Lesion classifiers that look where a clinician looks. Research software, not a medical device."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from attnjax import ops
    from attnjax.checking import check
    from attnjax.config import StudyConfig
    from attnjax.errors import InputError
    from attnjax.evaluation import evaluate
    from attnjax.inference.model import load
    from attnjax.recipes import get_config
    from attnjax.training.run import train

__all__ = ["InputError", "StudyConfig", "check", "evaluate", "get_config", "load", "ops", "train"]
__version__ = "0.1.0"

# Imported on first use, so that the ops need only JAX, and prediction none of training's libraries.
_HOMES = {
    "InputError": "errors",
    "StudyConfig": "config",
    "check": "checking",
    "evaluate": "evaluation",
    "get_config": "recipes",
    "load": "inference.model",
    "train": "training.run",
}


def __getattr__(name: str) -> Any:
    if name == "ops":
        return importlib.import_module("attnjax.ops")
    if name in _HOMES:
        return getattr(importlib.import_module(f"attnjax.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'attnjax' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
