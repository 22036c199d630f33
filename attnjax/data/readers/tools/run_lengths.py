"""Run-length encoded masks as [h, w] arrays, or None where they cannot be decoded."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from attnjax.data.images.limits import MAX_PIXELS

_CHANNELS = 4  # A brush paints in RGBA.


def of_coco(segmentation: dict[str, Any]) -> np.ndarray | None:
    """Runs of background and of mask take turns, down each column."""
    height, width = map(int, segmentation.get("size", (0, 0)))
    counts = segmentation.get("counts", ())
    counts = _unpacked(counts) if isinstance(counts, str) else counts
    columns = of_rows(counts, (height, width))
    return None if columns is None else columns.T


def of_rows(counts: Sequence[int], size: tuple[int, int]) -> np.ndarray | None:
    """The same along each row, as CVAT writes them."""
    if not 0 < sum(counts) == size[0] * size[1] <= MAX_PIXELS or min(counts) < 0:
        return None
    return np.repeat(np.arange(len(counts)) % 2 == 1, counts).reshape(size[::-1])


def of_brush(packed: Sequence[int], size: tuple[float, float]) -> np.ndarray | None:
    """Label Studio's bits: a header, then runs of one repeated word or of listed words."""
    width, height = map(int, size)
    bits = "".join(f"{byte:08b}" for byte in packed)
    at = 0

    def take(count: int) -> int:
        nonlocal at
        at += count
        return int(bits[at - count : at], 2)

    try:
        total = take(32)
        word_bits = take(5) + 1
        length_bits = [take(4) + 1 for _ in range(4)]
        if total != width * height * _CHANNELS or width * height > MAX_PIXELS:
            return None
        words = np.zeros(total, bool)
        start = 0
        while start < total:
            repeats = take(1)
            length = take(length_bits[take(2)]) + 1
            words[start : start + length] = [take(word_bits) for _ in range(repeats or length)]
            start += length
    except ValueError:  # The bits end too early, or a run ends too late.
        return None
    return words.reshape(height, width, _CHANNELS)[..., -1]


def _unpacked(text: str) -> list[int]:
    """COCO writes five bits a character, and from the fourth count on a difference."""
    counts: list[int] = []
    value = 0
    shift = 0
    for code in (ord(character) - ord("0") for character in text):
        value |= (code & 0b11111) << shift
        shift += 5
        if not code & 0b100000:  # The count's last character, which holds its sign.
            value -= (1 << shift) * bool(code & 0b10000)
            counts.append(value + (counts[-2] if len(counts) > 2 else 0))
            value = 0
            shift = 0
    return counts
