"""Label Studio's JSON, JSON-MIN and CSV. Coordinates are percentages of the image."""

import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from attnjax.data.columns import headers
from attnjax.data.files import tree
from attnjax.data.files.tree import casefold
from attnjax.data.readers.reading import Context
from attnjax.data.readers.tables import Table
from attnjax.data.readers.tools import geometry, markup, run_lengths
from attnjax.data.readers.tools.geometry import Figure
from attnjax.data.readers.tools.markup import POINT, SHAPES, Labels, Markup, Shape
from attnjax.data.records import Annotation

_BOOKKEEPING = {"id", "annotation_id", "annotator", "created_at", "updated_at", "lead_time"}
_NO_REGIONS = ("relation", "textarea", "rating", "number", "datetime")
_GEOMETRY = {"x", "points", "rle", "vertices", "imageDataURL"}

Region = dict[str, Any]  # A result's value, with the size of the image that it was drawn on.


def recognises(document: Any) -> bool:
    return isinstance(document, list) and any(
        "annotation_id" in task or ("annotations" in task and isinstance(task.get("data"), dict))
        for task in document
        if isinstance(task, dict)
    )


def read(context: Context, file: Path, document: Any) -> Iterator[Markup]:
    """A task that nobody annotated, or that was skipped, says nothing about its image."""
    finder = context.finder(file)
    named = context.columns
    for number, task in enumerate(document, start=1):
        source = f"{file}, task {task.get('id', number)}"
        data = task.get("data", task)
        keys = [key for key, value in data.items() if isinstance(value, str | int) and value != ""]
        key_of = {role: keys[at] for role, at in headers.roles(keys, named).items()}
        key_of.setdefault("image", keys[0] if len(keys) == 1 else named.get("image", "image"))
        row = {role: str(data[key]) for role, key in key_of.items()}
        base = Annotation(
            image=finder.find(row["image"], source),
            source=source,
            group=row.get("group"),
            split=tree.split_named(row.get("split", "")) or tree.split_within(file.stem),
        )
        # A label that was imported with the task counts only if it is asked for.
        given = {key_of["label"]: (row["label"],)} if "label" in named and "label" in row else {}
        if "data" not in task and task.get("annotation_id") and not task.get("was_cancelled"):
            taken = {*_BOOKKEEPING, *(key_of.get(role) for role in ("image", "group", "split"))}
            fields = {key: value for key, value in task.items() if key not in taken}
            own = replace(base, annotator=row.get("annotator"))
            yield _from_fields(context, file, own, fields | given)
        for annotation in task.get("annotations", ()):
            if not annotation.get("was_cancelled"):
                own = replace(base, annotator=str(annotation.get("completed_by", "")))
                yield _from_results(context, file, own, annotation["result"], given)


def region_columns(table: Table) -> list[int]:
    """The columns whose cells are lists of regions, in JSON."""

    def is_regions(cell: str) -> bool:
        return cell.startswith("[") and '"original_width"' in cell

    return [at for at in range(len(table.header)) if any(map(is_regions, table.column(at)))]


def choices_in(cell: str, source: str) -> tuple[str, ...]:
    """A label cell's text, or the several choices that a CSV export writes there in JSON."""
    if not (cell.startswith(("{", "[")) and '"choices"' in cell):
        return (cell,)
    with markup.parsing(source, "Label Studio"):
        return _answers(json.loads(cell))


def from_cells(file: Path, row: Annotation, cells: Mapping[str, str], tags: Labels) -> Markup:
    """One row of a CSV export, given the cells of its region columns."""
    with markup.parsing(row.source, "Label Studio"):
        drawn = [json.loads(cell) for cell in cells.values() if not headers.is_blank(cell)]
        regions = [region for part in drawn for region in part]
        field = next(iter(cells))
        return _markup(file, replace(row, label=None), regions, tags, field)


def _from_results(
    context: Context, file: Path, base: Annotation, results: list[Any], given: Labels
) -> Markup:
    regions: dict[object, Region] = {}
    tags: dict[str, tuple[str, ...]] = {}
    for number, result in enumerate(results):
        if result["type"] in _NO_REGIONS:
            continue
        value = result["value"]
        field = result.get("from_name", "choice")
        choices = _choices(value)
        if result["type"] in ("choices", "taxonomy") and len(value) == 1:
            tags[field] = (*tags.get(field, ()), *choices)
            continue
        # A region's outline, labels and choices may be results of their own, under one id.
        region = regions.setdefault(result.get("id", number), {"answers": {}})
        region |= {key: result[key] for key in result if key.startswith("original_")} | value
        region["answers"][field] = choices or (_names(value) if _is_named(context, field) else ())
    return _markup(file, base, list(regions.values()), {**given, **tags})


def _from_fields(context: Context, file: Path, base: Annotation, fields: dict[str, Any]) -> Markup:
    regions: list[Region] = []
    tags = {}
    for name, value in fields.items():
        if answers := _answers(value):
            tags[name] = answers
        elif isinstance(value, list):
            drawn = [item for item in value if isinstance(item, dict) and item.keys() & _GEOMETRY]
            if _is_named(context, name):
                drawn = [region | {"answers": {name: _names(region)}} for region in drawn]
            regions += drawn
    return _markup(file, base, regions, tags)


def _is_named(context: Context, field: str) -> bool:
    return casefold(field) == casefold(context.columns.get("label", ""))


def _answers(value: Any) -> tuple[str, ...]:
    """JSON-MIN writes one choice as text, several as an object, and each region's in a list."""
    if isinstance(value, list | tuple):
        return tuple(dict.fromkeys(answer for item in value for answer in _answers(item)))
    if isinstance(value, dict):
        return _choices(value)
    return (value,) if isinstance(value, str) and value.strip() else ()


def _names(region: Region) -> tuple[str, ...]:
    return tuple(name for key in region if key.endswith("labels") for name in region[key])


def _choices(value: dict[str, Any]) -> tuple[str, ...]:
    return (*value.get("choices", ()), *(path[-1] for path in value.get("taxonomy", ())))


def _markup(
    file: Path, base: Annotation, regions: list[Region], tags: Labels, field: str = SHAPES
) -> Markup:
    shapes = []
    size = None
    for region in regions:
        size = markup.size(region.get("original_width"), region.get("original_height")) or size
        labels = {field: _names(region), **region.get("answers", {})}
        kind = POINT if "x" in region else "a brush stroke or an unknown shape"
        shapes.append(Shape.of(_figure(region, size), labels, kind))
    return Markup(file, replace(base, declared_size=size, in_fractions=not size), shapes, tags)


def _figure(region: Region, size: tuple[float, float] | None) -> Figure | None:
    """In pixels; without the image's size, in fractions."""
    x_unit, y_unit = (side / 100 for side in size or (1, 1))
    if "rle" in region:
        return geometry.painted(run_lengths.of_brush(region["rle"], size)) if size else None
    if "points" in region:
        return geometry.polygon((x * x_unit, y * y_unit) for x, y in region["points"])
    if "radiusX" not in region and "height" not in region:
        return None
    x = region["x"] * x_unit
    y = region["y"] * y_unit
    angle = math.radians(region.get("rotation") or 0)
    if angle and not size:
        raise ValueError("a rotated region needs original_width and original_height")
    if "radiusX" in region:
        radii = region["radiusX"] * x_unit, region["radiusY"] * y_unit
        return geometry.ellipse(x, y, *radii, angle)
    box = x, y, x + region["width"] * x_unit, y + region["height"] * y_unit
    return geometry.turned(box, angle, pivot=(x, y))
