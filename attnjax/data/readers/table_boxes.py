"""Boxes from the columns of a table."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping

from attnjax.data.columns import headers
from attnjax.data.readers.tables import Table
from attnjax.data.records import Box, bounding_box
from attnjax.errors import InputError

_POINTS = ("xmin", "ymin", "xmax", "ymax", "x3", "y3", "x4", "y4")
_CORNERS = _POINTS[:4]
_SIZED = ("xmin", "ymin", "width", "height")
_CENTRED = ("x_center", "y_center", "width", "height")
_GROUPED = re.compile(r"(?:1\d|[1-9])([.,])\d{3}")  # Pixels with a thousands separator, or not.
_DECIMAL = re.compile(r"-?\d*([.,])\d+")
_SHAPE_HEADER = re.compile(r".*(box|polygon|coord|contour|outline).*|(points|region|roi|rect)s?")
_ANGLE_HEADER = re.compile(r"(b?box)?(rotation|angle|theta)")
_REGION_HEADER = re.compile(r"bbox.*|bounding.*|(box|polygon|contour)(e?s)?|encodedpixels|rle")
_NUMBER = re.compile(r"\d+(\.\d+)?")


def names_regions(header: list[str]) -> bool:
    """Whether a header is that of a table of boxes or outlines."""
    roles = set(headers.roles(header, {}))
    is_boxed = any(set(form) <= roles for form in (_CORNERS, _SIZED, _CENTRED))
    return is_boxed or any(_REGION_HEADER.fullmatch(headers.key(name)) for name in header)


class BoxColumns:
    def __init__(self, table: Table, named: Mapping[str, str]) -> None:
        self._table = table
        self._at = headers.roles(table.header, named)
        from_zero = "x0" in map(headers.key, table.header)
        if from_zero and "xmin" not in named and "xmax" not in self._at:
            corners = dict(zip(_CORNERS, ("x0", "y0", "x1", "y1"), strict=True))
            self._at |= headers.roles(table.header, corners)
        self._box = self._box_roles()
        # Beside corners, width and height can only be the image's.
        sizes = [("image_width", "image_height")]
        sizes += [("width", "height")] if "xmax" in self._box else []
        self._size = next((pair for pair in sizes if set(pair) <= set(self._at)), ())
        self.has_boxes = bool(self._box)
        self.positions = {self._at[role] for role in (*self._box, *self._size)}
        numbers = {cell for position in self.positions for cell in table.column(position)}
        decimals = (_DECIMAL.fullmatch(text) for text in numbers if not _GROUPED.fullmatch(text))
        self._decimal_marks = {match[1] for match in decimals if match}

    def size(self, cells: list[str], source: str) -> tuple[float, float] | None:
        size = self._numbers(self._size, cells, source)
        return (size[0], size[1]) if size else None

    def box(self, cells: list[str], source: str) -> Box | None:
        values = self._numbers(self._box, cells, source)
        if not values:
            return None
        if self._box == _POINTS:
            return bounding_box(values[::2], values[1::2])
        x, y, third, fourth = values
        shown = ", ".join(f"{value:g}" for value in values)
        if self._box == _CORNERS:
            if third < x or fourth < y:
                raise InputError(
                    f"{source}: box ({shown}) has {'xmax < xmin' if third < x else 'ymax < ymin'}. "
                    "If the columns are x, y, width, height, name them so."
                )
            return x, y, third, fourth
        if min(third, fourth) < 0:
            raise InputError(f"{source}: box ({shown}) has a negative width or height.")
        if self._box == _CENTRED:
            x = x - third / 2
            y = y - fourth / 2
        return x, y, x + third, y + fourth

    def unread(self, positions: Iterable[int]) -> Iterator[tuple[str, str]]:
        """For each of these columns that places a lesion: why it is not read, and its name."""
        cells = {self._table.header[at]: set(self._table.column(at)) for at in positions}
        if self.has_boxes:
            message = "A column of angles is not applied. Give a rotated box as x1, y1 to y4."
            for name, values in cells.items():
                is_angle = _ANGLE_HEADER.fullmatch(headers.key(name))
                if is_angle and re.search("[1-9]", "".join(values)):
                    yield message, name
            return
        # By the most numbers in a cell: a region may as well be the left arm, or box 3.
        counts = {
            name: max((len(_NUMBER.findall(value)) for value in values), default=0)
            for name, values in cells.items()
            if _SHAPE_HEADER.fullmatch(headers.key(name))
        }
        if sum(counts.values()) >= len(_CORNERS):
            message = "A column is not read as boxes. Use xmin, ymin, xmax and ymax."
            yield from ((message, name) for name, count in counts.items() if count)

    def _name(self, role: str) -> str:
        return self._table.header[self._at[role]]

    def _box_roles(self) -> tuple[str, ...]:
        for form in (_POINTS, _CORNERS, _SIZED, _CENTRED):
            if set(form) <= set(self._at):
                return form
        present = [self._name(role) for role in _CORNERS if role in self._at]
        if len(present) > 2 or any(len(name) > 1 for name in present):
            raise InputError(
                f"{self._table.name} has only the box columns {', '.join(present)}. A box needs "
                "xmin, ymin, xmax, ymax, or x, y, width, height; name others in "
                "config.data.columns."
            )
        return ()

    def _numbers(self, wanted: tuple[str, ...], cells: list[str], source: str) -> list[float]:
        texts = {self._name(role): cells[self._at[role]] for role in wanted}
        empty = [n for n, text in texts.items() if headers.is_blank(text) or text.lower() == "none"]
        if len(empty) == len(texts):
            return []
        if empty:
            raise InputError(
                f"{source}: {empty[0]} is empty. Fill in all of {', '.join(texts)}, or none."
            )
        return [self._number(text, f"{source}: {name}") for name, text in texts.items()]

    def _number(self, text: str, subject: str) -> float:
        grouped = _GROUPED.fullmatch(text)
        if grouped and self._decimal_marks != {grouped[1]}:
            raise InputError(
                f"{subject} is {text}, which may or may not be thousands. Write numbers without "
                "a thousands separator, and fractions with other than three decimals."
            )
        try:
            value = float(text.replace(",", ".").replace("\u2212", "-"))
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise InputError(f"{subject} is {text!r}, which is not a number.")
        return value
