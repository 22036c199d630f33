"""What `model.dtype=auto` means on this machine."""

from pathlib import Path

import jax

from attnjax.config.settings import Architecture
from attnjax.nn.backbones.base import Backbone
from attnjax.nn.backbones.vit import VisionTransformer


def automatic(architecture: Architecture, backbone: Backbone) -> str:
    """bfloat16 only for a transformer's stored features: their scores are known to stay put."""
    is_checked = architecture.members and isinstance(backbone, VisionTransformer)
    return "bfloat16" if is_checked and _has_matrix_units() else "float32"


def _has_matrix_units() -> bool:
    """Without AMX, XLA's bfloat16 products are slower than its float32 ones."""
    described = Path("/proc/cpuinfo")
    is_cpu = jax.default_backend() == "cpu"
    return is_cpu and described.is_file() and "amx_bf16" in described.read_text().split()
