"""What no decoder accepts, and the error that each of them raises."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from attnjax.errors import InputError

MAX_PIXELS = 80_000_000
MAX_BYTES = 512 * 2**20


class UnreadableError(InputError):
    """One file cannot be read. The message is the cause alone; whoever catches it has the name."""


class ClipError(UnreadableError):
    """One picture was wanted, and the file is a cine loop or an animation."""

    def __init__(self, frames: int) -> None:
        super().__init__(f"it holds {frames} frames; export the ones to use as images")


@contextlib.contextmanager
def naming(source: object) -> Iterator[None]:
    """Turns an `UnreadableError` into an error that names its source."""
    try:
        yield
    except UnreadableError as error:
        raise InputError(f"{source}: {error}.") from None


def check_file_size(file: Path) -> None:
    try:
        size = file.stat().st_size
    except OSError as error:
        missing = isinstance(error, FileNotFoundError)
        raise UnreadableError("no such file" if missing else str(error.strerror)) from None
    if not file.is_file():
        raise UnreadableError("it is not a file")
    if size > MAX_BYTES:
        raise UnreadableError(f"it is larger than the limit of {MAX_BYTES >> 20} MB")


def check_pixels(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise UnreadableError(f"{width}×{height} is over the limit of {MAX_PIXELS:,} pixels")
