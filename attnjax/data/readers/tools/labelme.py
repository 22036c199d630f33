"""LabelMe: a file for each image, with labelled shapes and flags."""

import base64
import io
import math
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from PIL import Image

from attnjax.data.files.tree import casefold
from attnjax.data.images import limits
from attnjax.data.readers.reading import Context
from attnjax.data.readers.tools import geometry, markup
from attnjax.data.readers.tools.geometry import Figure
from attnjax.data.readers.tools.markup import POINT, SHAPES, Labels, Markup, Shape
from attnjax.data.records import Annotation, Outline


def recognises(document: Any) -> bool:
    return isinstance(document, dict) and {"shapes", "imagePath"} <= document.keys()


def read(context: Context, file: Path, document: Any) -> Iterator[Markup]:
    base = Annotation(
        image=_image(context, file, document["imagePath"] or file.stem),
        source=str(file),
        declared_size=markup.size(document.get("imageWidth"), document.get("imageHeight")),
    )
    shapes = list(map(_shape, document["shapes"]))
    yield Markup(file, base, shapes, _flags(document))


def _shape(shape: dict[str, Any]) -> Shape:
    is_point = shape.get("shape_type") in ("point", "points") or len(shape["points"]) == 1
    labels = {**markup.attributes((SHAPES, shape["label"])), **_flags(shape)}
    return Shape.of(None if is_point else _figure(shape), labels, POINT)


def _flags(holder: dict[str, Any]) -> Labels:
    return {"flags": tuple(name for name, is_set in (holder.get("flags") or {}).items() if is_set)}


def _image(context: Context, file: Path, written: str) -> Path:
    """imagePath goes stale when a file is copied or renamed, so the file's own name comes first."""
    stated = PureWindowsPath(written)
    if casefold(stated.stem) == casefold(file.stem):
        beside = file.with_name(stated.name)
        image = beside if beside.is_file() else context.finder(file).find_own(written)
        if image.is_file():
            return image
    if namesake := context.index.named_like(file):
        if casefold(stated.stem) != casefold(namesake.stem):
            _note_stale_path(context, file, written)
        return namesake
    return context.finder(file).find_own(written)


def _note_stale_path(context: Context, file: Path, written: str) -> None:
    """The path may be the right one if it leads to an image that has no file of its own."""
    detail = f"{context.folder.name(file)} names {written}"
    name = PureWindowsPath(written)
    is_there = (file.parent / name.as_posix()).is_file()
    if is_there and not file.with_stem(name.stem).is_file():
        message = (
            "Some LabelMe files are named after one image, and their imagePath names another. "
            "Rename each after its image, or mend its imagePath."
        )
        context.refuse("stale_paths", message, detail, about=file)
    else:
        message = "Some LabelMe files name another image. Each is used for its namesake."
        context.inform("stale_paths", message, detail, about=file)


def _figure(shape: dict[str, Any]) -> Figure:
    if shape.get("shape_type") == "circle":
        centre, edge = ([float(value) for value in point] for point in shape["points"])
        radius = math.dist(centre, edge)
        return geometry.ellipse(centre[0], centre[1], radius, radius)
    figure = geometry.polygon(shape["points"])
    if shape.get("shape_type") == "mask" and shape.get("mask"):  # A PNG of the box's inside.
        return figure._replace(outlines=_painted(shape["mask"], *figure.box[:2]))
    return Figure(figure.box) if shape.get("shape_type") == "oriented_rectangle" else figure


def _painted(text: str, left: float, top: float) -> tuple[Outline, ...]:
    try:
        with Image.open(io.BytesIO(base64.b64decode(text)), formats=["PNG"]) as image:
            limits.check_pixels(*image.size)
            found = geometry.painted(np.asarray(image.convert("L")) > 0, left, top)
    except (OSError, Image.DecompressionBombError, limits.UnreadableError) as error:
        raise ValueError(f"a shape's mask cannot be read ({error})") from None
    return found.outlines if found else ()
