"""Resolves a config together with the backbone that it names."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from attnjax.config import Config
from attnjax.config.resolution import resolve, validated
from attnjax.config.settings import Settings
from attnjax.nn import backbones
from attnjax.nn.backbones.spec import Backbone


def settle(config: Config) -> tuple[Settings, Backbone]:
    spec = spec_of(config)
    return resolve(config, spec), spec


def spec_of(config: Config) -> Backbone:
    """It may download the files in which the weights describe themselves."""
    model = validated(config).model
    return backbones.named(model.backbone).fitted_to(model.weights)


def spec_to_json(name: str, spec: Backbone) -> dict[str, Any]:
    """What `spec_from_json` needs to rebuild a spec without its weights: often nothing."""
    return {} if spec == backbones.named(name) else dataclasses.asdict(spec)


def spec_from_json(name: str, fields: Mapping[str, Any]) -> Backbone:
    values: Any = {key: tuple(v) if isinstance(v, list) else v for key, v in fields.items()}
    return dataclasses.replace(backbones.named(name), **values)
