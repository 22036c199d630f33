"""The VGG Image Annotator, versions 1 and 2: its exports and its projects."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from attnjax.data.files import tree
from attnjax.data.readers.reading import Context
from attnjax.data.readers.tools import geometry
from attnjax.data.readers.tools.geometry import Figure
from attnjax.data.readers.tools.markup import Labels, Markup, Shape, numbers
from attnjax.data.records import Annotation


def recognises(document: Any) -> bool:
    entries = _entries(document) if isinstance(document, dict) else None
    first = next(iter(entries.values()), None) if isinstance(entries, dict) else None
    return isinstance(first, dict) and {"filename", "regions"} <= first.keys()


def read(context: Context, file: Path, document: Any) -> Iterator[Markup]:
    split = tree.split_within(file.stem)
    finder = context.finder(file, split)
    for key, entry in _entries(document).items():
        source = f"{file}, image {key}"
        regions = entry["regions"]
        shapes = list(map(_shape, regions.values() if isinstance(regions, dict) else regions))
        # The key is a name and the file's size. It may have folders that `filename` lacks.
        keyed = key.removesuffix(str(entry.get("size")))
        name = keyed if keyed.endswith(f"/{entry['filename']}") else entry["filename"]
        base = Annotation(image=finder.find(name, source), source=source, split=split)
        yield Markup(file, base, shapes, _labels(entry.get("file_attributes")))


def _entries(document: dict[str, Any]) -> Any:
    return document.get("_via_img_metadata", document)


def _shape(region: dict[str, Any]) -> Shape:
    outline = region["shape_attributes"]  # VIA's name for a key point is `POINT` too.
    return Shape.of(_figure(outline), _labels(region.get("region_attributes")), outline["name"])


def _labels(attributes: dict[str, Any] | None) -> Labels:
    def chosen(value: Any) -> tuple[str, ...]:
        if isinstance(value, dict):  # Check boxes.
            return tuple(option for option, is_set in value.items() if is_set)
        return () if value is None or not str(value).strip() else (str(value).strip(),)

    return {name: chosen(value) for name, value in (attributes or {}).items()}


def _figure(outline: dict[str, Any]) -> Figure | None:

    match outline["name"]:
        case "rect":
            x, y, width, height = numbers(outline, "x", "y", "width", "height")
            return Figure((x, y, x + width, y + height))
        case "circle":
            return geometry.ellipse(*numbers(outline, "cx", "cy", "r", "r"))
        case "ellipse":
            x, y, x_radius, y_radius = numbers(outline, "cx", "cy", "rx", "ry")
            return geometry.ellipse(x, y, x_radius, y_radius, float(outline.get("theta", 0)))
        case "polygon" | "polyline":
            points = zip(outline["all_points_x"], outline["all_points_y"], strict=True)
            return geometry.polygon(points)
    return None
