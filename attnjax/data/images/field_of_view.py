"""The circular field of view, which hides a capsule frame's border from the model."""

import numpy as np

DIAMETER = 0.95  # Of the side: small enough to cut off the borders of the capsules we have seen.
DARK = 32  # The grey level below which a pixel may be border.


def circle(size: int) -> np.ndarray:
    """[size, size], true inside the circle."""
    offset = (np.arange(size) + 0.5) / size - 0.5
    return np.hypot(offset[:, None], offset[None]) <= DIAMETER / 2


def are_round(thumbnails: np.ndarray) -> bool:
    """Whether these [images, size, size, 3] fill the circle, and many are dark in each corner."""
    is_lit = thumbnails.max(axis=-1) > DARK
    has_dark_corners = ~is_lit[:, [0, 0, -1, -1], [0, -1, 0, -1]].any(axis=1)
    fills_circle = is_lit[:, circle(thumbnails.shape[1])].mean(axis=1) > 0.8
    # A source with square frames is just what such a border gives away.
    return bool(np.mean(has_dark_corners & fills_circle) > 1 / 3 and np.mean(fills_circle) > 0.75)
