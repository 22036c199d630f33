"""The upright box around a shape. Angles are in radians, clockwise on the screen."""

import math
from collections.abc import Iterable
from typing import Any

from attnjax.data.records import Box, bounding_box


def around_points(points: Iterable[Iterable[Any]]) -> Box:
    xs, ys = zip(*((float(x), float(y)) for x, y in points), strict=True)
    return bounding_box(list(xs), list(ys))


def around_centre(x: float, y: float, half_width: float, half_height: float) -> Box:
    return x - half_width, y - half_height, x + half_width, y + half_height


def around_turned(box: Box, angle: float, pivot: tuple[float, float] | None = None) -> Box:
    """Of a rectangle that is turned about a point, by default its centre."""
    if not angle:
        return box
    left, top, right, bottom = box
    centre = complex(*(pivot or ((left + right) / 2, (top + bottom) / 2)))
    turn = complex(math.cos(angle), math.sin(angle))
    corners = (centre + (complex(x, y) - centre) * turn for x in box[::2] for y in box[1::2])
    return around_points((corner.real, corner.imag) for corner in corners)


def around_ellipse(x: float, y: float, x_radius: float, y_radius: float, angle: float) -> Box:
    cos, sin = math.cos(angle), math.sin(angle)
    half_width = math.hypot(x_radius * cos, y_radius * sin)
    return around_centre(x, y, half_width, math.hypot(x_radius * sin, y_radius * cos))
