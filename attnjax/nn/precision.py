"""What `model.dtype=auto` means on the machine that a model runs on."""

import functools
from pathlib import Path
from typing import Any

import jax

from attnjax.nn.backbones.base import Backbone
from attnjax.nn.backbones.vit import VisionTransformer

# Intel's AMX, AVX-512 BF16 and Arm's BF16, as Linux names them.
_CPU_FEATURES = {"amx_bf16", "avx512_bf16", "bf16"}
_AMPERE = 8  # The first compute capability with bfloat16 in its tensor cores.


def resolved(dtype: str, backbone: Backbone) -> str:
    """`auto` is bfloat16 only for a transformer, whose scores are known to stay put in it."""
    if dtype != "auto":
        return dtype
    is_checked = isinstance(backbone, VisionTransformer)
    return "bfloat16" if is_checked and multiplies_bfloat16(jax.local_devices()[0]) else "float32"


@functools.cache
def multiplies_bfloat16(device: Any, cpuinfo: Path = Path("/proc/cpuinfo")) -> bool:
    """Where the hardware does not, XLA's bfloat16 products are slower than its float32 ones."""
    if device.platform == "cpu":
        return cpuinfo.is_file() and not _CPU_FEATURES.isdisjoint(cpuinfo.read_text().split())
    major = str(getattr(device, "compute_capability", "")).partition(".")[0]
    return device.platform == "tpu" or (major.isdecimal() and int(major) >= _AMPERE)
