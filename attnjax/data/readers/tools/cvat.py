"""CVAT's own XML, for images and for the frames of a video."""

import math
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from attnjax.data import files
from attnjax.data.readers.reading import Context
from attnjax.data.readers.tools import geometry, markup
from attnjax.data.readers.tools.markup import Markup, Shape
from attnjax.data.records import Annotation, Box


def recognises(root: Any) -> bool:
    return root.tag == "annotations" and any(child.tag in ("image", "track") for child in root)


def read(context: Context, file: Path, root: Any) -> Iterator[Markup]:
    finders = {split: context.finder(file, split) for split in (None, "train", "val", "test")}
    for image in root.findall("image"):
        source = f"{file}, image {image.get('id', image.attrib['name'])}"
        split = files.split_named(image.get("subset", ""))
        base = Annotation(
            image=finders[split].find(image.attrib["name"], source),
            source=source,
            declared_size=markup.size(image.get("width"), image.get("height")),
            split=split,
        )
        drawn = [(entry.get("label"), entry) for entry in image if entry.tag != "tag"]
        tags = tuple(tag.attrib["label"] for tag in image.findall("tag"))
        yield Markup(file, base, _shapes(context, file, source, drawn), {"tags": tags})
    size = markup.size(*(root.findtext(f"meta//original_size/{s}") for s in ("width", "height")))
    for frame, drawn in _tracked(root).items():
        source = f"{file}, frame {frame}"
        path = finders[None].find(f"frame_{frame:06}", source)
        base = Annotation(image=path, source=source, declared_size=size)
        yield Markup(file, base, _shapes(context, file, source, drawn))


def _tracked(root: Any) -> dict[int, list[tuple[str, Any]]]:
    """The labelled shapes on each frame that a track passes."""
    frames: dict[int, list[tuple[str, Any]]] = defaultdict(list)
    for track in root.findall("track"):
        for entry in track:
            is_shown = entry.get("outside") != "1"
            frames[int(entry.attrib["frame"])] += [(track.attrib["label"], entry)] * is_shown
    return frames


def _shapes(context: Context, file: Path, source: str, drawn: list[tuple[str, Any]]) -> list[Shape]:
    shapes = []
    for label, entry in drawn:
        if (box := _box(entry)) is None:
            markup.unread_shape(context, file, source, entry.tag)
        shapes.append(Shape.named(label, box))
    return shapes


def _box(entry: Any) -> Box | None:
    def numbers(*names: str) -> list[float]:
        return [float(entry.attrib[name]) for name in names]

    angle = math.radians(float(entry.get("rotation", 0)))
    match entry.tag:
        case "box":
            left, top, right, bottom = numbers("xtl", "ytl", "xbr", "ybr")
            return geometry.around_turned((left, top, right, bottom), angle)
        case "ellipse":
            x, y, x_radius, y_radius = numbers("cx", "cy", "rx", "ry")
            return geometry.around_ellipse(x, y, x_radius, y_radius, angle)
        case "mask":
            left, top, width, height = numbers("left", "top", "width", "height")
            return left, top, left + width, top + height
        case "polygon" | "polyline":
            points = entry.attrib["points"].split(";")
            return geometry.around_points(point.split(",") for point in points)
    return None
