"""Pascal VOC. Coordinates are taken as written: tools disagree on whether they start at 0 or 1."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import iselement

from attnjax.data.readers.reading import Context
from attnjax.data.readers.tools import geometry, markup
from attnjax.data.readers.tools.geometry import Figure
from attnjax.data.readers.tools.markup import POINT, SHAPES, Markup, Shape
from attnjax.data.records import Annotation
from attnjax.errors import some

_NO_GEOMETRY = {"name", "pose", "truncated", "difficult", "occluded", "attributes", "actions"}
_KEY_POINTS = {"point", "keypoints"}


def recognises(root: Any) -> bool:
    return iselement(root) and root.tag == "annotation"


def read(context: Context, file: Path, root: Any) -> Iterator[Markup]:
    # <filename> goes stale when images are renamed; the file's own name does not.
    written = root.findtext("filename") or file.stem
    image = context.index.named_like(file) or context.finder(file).find_own(written)
    objects = root.findall("object") + root.findall("objects/object")
    shapes = list(map(_shape, objects))
    size = markup.size(root.findtext("size/width"), root.findtext("size/height"))
    yield Markup(file, Annotation(image=image, source=str(file), declared_size=size), shapes)


def _shape(entry: Any) -> Shape:
    parts = {child.tag for child in entry} - _NO_GEOMETRY
    kind = POINT if parts <= _KEY_POINTS else f"an object with {some(sorted(parts))}"
    attributes = entry.findall("attributes/attribute")  # From CVAT.
    pairs = ((each.findtext("name"), each.findtext("value")) for each in attributes)
    labels = markup.attributes((SHAPES, entry.findtext("name")), *pairs)
    return Shape.of(_figure(entry), labels, kind if parts else "")


def _figure(entry: Any) -> Figure | None:
    turned = entry.find("robndbox")  # From roLabelImg.
    if turned is not None:
        x, y, width, height, angle = _numbers(turned, "cx", "cy", "w", "h", "angle")
        return geometry.turned(geometry.around_centre(x, y, width / 2, height / 2), angle)
    box = entry.find("bndbox")
    if box is not None:
        left, top, right, bottom = _numbers(box, "xmin", "ymin", "xmax", "ymax")
        degrees = entry.findtext("attributes/attribute[name='rotation']/value")  # From CVAT.
        return geometry.turned((left, top, right, bottom), math.radians(float(degrees or 0)))
    points = [point for polygon in entry.findall("polygon") for point in polygon.iter()]
    xs, ys = ([float(p.text) for p in points if p.tag.startswith(axis)] for axis in "xy")
    return geometry.polygon(zip(xs, ys, strict=True)) if xs else None


def _numbers(element: Any, *tags: str) -> list[float]:
    texts = {child.tag: child.text or "" for child in element}
    return [float(texts[tag].replace(",", ".")) for tag in tags]
