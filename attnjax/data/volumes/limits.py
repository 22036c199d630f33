"""What no reader of volumes accepts."""

import contextlib
import math
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

from attnjax.data.images.limits import UnreadableError
from attnjax.errors import InputError

MAX_VOXELS = 300_000_000
MAX_FRAMES = 100_000


def check_voxels(size: Sequence[int]) -> None:
    if math.prod(size) > MAX_VOXELS:
        sides = "×".join(map(str, size))
        raise UnreadableError(f"{sides} is over the limit of {MAX_VOXELS:,} voxels")


@contextlib.contextmanager
def decoding(file: Path) -> Iterator[None]:
    """Turns whatever a library raises into an `UnreadableError`."""
    if not file.is_file():
        raise UnreadableError("it is not a file" if file.exists() else "no such file")
    warnings.filterwarnings("ignore", module="pydicom|highdicom")  # Of tags that we do not use.
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause = " ".join(str(error).split()) or type(error).__name__
        raise UnreadableError(
            f"it is damaged, cut short or stored in an unusual way ({cause})"
        ) from error
