"""LabelMe: a file for each image, with labelled shapes and flags."""

import math
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import Any

from attnjax.data.files import fold
from attnjax.data.readers.reading import Context
from attnjax.data.readers.tools import geometry, markup
from attnjax.data.readers.tools.markup import Markup, Shape
from attnjax.data.records import Annotation, Box


def recognises(document: Any) -> bool:
    return isinstance(document, dict) and {"shapes", "imagePath"} <= document.keys()


def read(context: Context, file: Path, document: Any) -> Iterator[Markup]:
    base = Annotation(
        image=_image(context, file, document["imagePath"] or file.stem),
        source=str(file),
        declared_size=markup.size(document.get("imageWidth"), document.get("imageHeight")),
    )
    shapes = [Shape.named(shape["label"], _box(shape)) for shape in document["shapes"]]
    flags = tuple(name for name, is_set in (document.get("flags") or {}).items() if is_set)
    yield Markup(file, base, shapes, {"flags": flags})


def _image(context: Context, file: Path, written: str) -> Path:
    """imagePath goes stale when a file is copied or renamed, so the file's own name comes first."""
    written_stem = PureWindowsPath(written).stem
    if fold(written_stem) == fold(file.stem):
        if (beside := file.with_name(PureWindowsPath(written).name)).is_file():
            return beside
        if (image := context.finder(file).find_own(written)).is_file():
            return image
    if namesake := context.index.named_like(file):
        if fold(written_stem) != fold(namesake.stem):
            message = "Some LabelMe files name another image. Each is used for its namesake."
            detail = f"{context.folder.name(file)} names {written}"
            context.warn("stale_paths", message, detail, about=file)
        return namesake
    return context.finder(file).find_own(written)


def _box(shape: dict[str, Any]) -> Box:
    if shape.get("shape_type") == "circle":
        centre, edge = ([float(value) for value in point] for point in shape["points"])
        radius = math.dist(centre, edge)
        return geometry.around_centre(centre[0], centre[1], radius, radius)
    return geometry.around_points(shape["points"])
