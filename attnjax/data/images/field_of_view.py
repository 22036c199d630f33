"""The circular field of view, which hides a capsule frame's border from the model."""

import numpy as np

DIAMETER = 0.95  # Of the side: small enough to cut off the borders of the capsules we have seen.


def circle(size: int) -> np.ndarray:
    """[size, size], true inside the circle."""
    offset = (np.arange(size) + 0.5) / size - 0.5
    return np.hypot(offset[:, None], offset[None]) <= DIAMETER / 2
