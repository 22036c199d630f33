"""The heads by name. Each is one file."""

from attnjax.config.settings import Architecture
from attnjax.models.backbones.spec import Backbone
from attnjax.models.heads.attention import SoftAttention
from attnjax.models.heads.ensemble import Ensemble
from attnjax.models.heads.network import Network
from attnjax.models.heads.plain import Plain
from attnjax.models.heads.tala import Tala

REGISTRY: dict[str, type[Network]] = {"plain": Plain, "attention": SoftAttention, "tala": Tala}


def build(
    architecture: Architecture,
    spec: Backbone,
    classes: int,
    folds: int = 1,
    boxed: tuple[int, ...] = (),
    targets: tuple[int, ...] = (),
) -> Network:
    """The last three are what the data settles of an `Ensemble`."""
    if architecture.members:
        return Ensemble(architecture, spec, classes, folds, boxed, targets)
    return REGISTRY[architecture.head](architecture, spec, classes)
