"""The heads by name. Each is one file."""

from attnjax.config.settings import Architecture
from attnjax.nn.backbones.spec import Backbone
from attnjax.nn.heads.attention import SoftAttention
from attnjax.nn.heads.network import Network
from attnjax.nn.heads.plain import Plain
from attnjax.nn.heads.tala import Tala

REGISTRY: dict[str, type[Network]] = {"plain": Plain, "attention": SoftAttention, "tala": Tala}


def build(architecture: Architecture, spec: Backbone, classes: int) -> Network:
    return REGISTRY[architecture.head](architecture, spec, classes)
