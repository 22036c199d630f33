"""A shape's upright box, and its outline. Angles are in radians, clockwise on the screen."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from attnjax.data.images import polygons
from attnjax.data.records import Box, Outline, bounding_box

_CORNERS_OF_AN_ELLIPSE = 64


class Figure(NamedTuple):
    box: Box
    outlines: tuple[Outline, ...] = ()  # In the box's units. There is none if it is only a box.

    def relative(self) -> tuple[Outline, ...]:
        """In fractions of the box, so that whatever rescales the box takes them along."""
        origin = np.array(self.box[:2])
        extent = np.subtract(self.box[2:], self.box[:2])
        if not (extent > 0).all():
            return ()
        outlines = [[(np.reshape(r, (-1, 2)) - origin) / extent for r in o] for o in self.outlines]
        rings = [ring for outline in outlines for ring in outline]
        if not all(np.isfinite(ring).all() for ring in rings):
            raise ValueError("an outline has a point that is no number")
        # Many exports write a plain box as a polygon too.
        if all(len(r) in (4, 5) and np.allclose(r, r.round(), atol=0.01) for r in rings):
            return ()
        return tuple(tuple(tuple(ring.ravel().tolist()) for ring in each) for each in outlines)


def polygon(*parts: Iterable[Iterable[Any]]) -> Figure:
    """From the points of each of its parts."""
    rings = [tuple(value for x, y in part for value in (float(x), float(y))) for part in parts]
    flat = [value for ring in rings for value in ring]
    return Figure(bounding_box(flat[::2], flat[1::2]), tuple((r,) for r in rings if len(r) >= 6))


def ellipse(x: float, y: float, x_radius: float, y_radius: float, angle: float = 0) -> Figure:
    cos = math.cos(angle)
    sin = math.sin(angle)
    half_width = math.hypot(x_radius * cos, y_radius * sin)
    box = around_centre(x, y, half_width, math.hypot(x_radius * sin, y_radius * cos))
    turns = np.linspace(0, 2 * np.pi, _CORNERS_OF_AN_ELLIPSE, endpoint=False)
    upright = x_radius * np.cos(turns) + 1j * y_radius * np.sin(turns)
    edge = complex(x, y) + upright * complex(cos, sin)
    return Figure(box, ((tuple(edge.view(float).tolist()),),))


def painted(mask: np.ndarray | None, left: float = 0, top: float = 0) -> Figure | None:
    """Of an [h, w] mask whose corner lies there. None if there is none, or it is empty."""
    if mask is None or not mask.any():
        return None
    rings = [np.reshape(ring, (-1, 2)) + np.array([left, top]) for ring in polygons.traced(mask)]
    return Figure(polygon(*rings).box, (tuple(tuple(ring.ravel().tolist()) for ring in rings),))


def around_centre(x: float, y: float, half_width: float, half_height: float) -> Box:
    return x - half_width, y - half_height, x + half_width, y + half_height


def turned(box: Box, angle: float, pivot: tuple[float, float] | None = None) -> Figure:
    """A rectangle that is turned about a point, by default its centre. It is still only a box."""
    if not angle:
        return Figure(box)
    left, top, right, bottom = box
    centre = complex(*(pivot or ((left + right) / 2, (top + bottom) / 2)))
    turn = complex(math.cos(angle), math.sin(angle))
    corners = (centre + (complex(x, y) - centre) * turn for x in box[::2] for y in box[1::2])
    return Figure(polygon((corner.real, corner.imag) for corner in corners).box)
