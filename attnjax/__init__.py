"""Lesion classifiers that look where a clinician looks. Research software, not a medical device."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from attnjax import nn, ops
    from attnjax.config import StudyConfig
    from attnjax.config.recipes import get_config
    from attnjax.errors import InputError
    from attnjax.model.public import load
    from attnjax.web.serve import serve
    from attnjax.workflows.adapting.adapt import adapt
    from attnjax.workflows.check import check
    from attnjax.workflows.evaluate import evaluate
    from attnjax.workflows.export import export
    from attnjax.workflows.fit import fit
    from attnjax.workflows.predict import predict
    from attnjax.workflows.study.running import study
    from attnjax.workflows.train import train

__all__ = [
    "InputError",
    "StudyConfig",
    "adapt",
    "check",
    "evaluate",
    "export",
    "fit",
    "get_config",
    "load",
    "nn",
    "ops",
    "predict",
    "serve",
    "study",
    "train",
]
__version__ = "0.4.0.dev0"

# Imported on first use, so that the ops need only JAX, and prediction none of training's libraries.
_HOMES = {
    "InputError": "errors",
    "StudyConfig": "config",
    "adapt": "workflows.adapting.adapt",
    "check": "workflows.check",
    "evaluate": "workflows.evaluate",
    "export": "workflows.export",
    "fit": "workflows.fit",
    "get_config": "config.recipes",
    "load": "model.public",
    "predict": "workflows.predict",
    "serve": "web.serve",
    "study": "workflows.study.running",
    "train": "workflows.train",
}


def __getattr__(name: str) -> Any:
    if name in ("nn", "ops"):
        return importlib.import_module(f"attnjax.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"attnjax.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'attnjax' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
