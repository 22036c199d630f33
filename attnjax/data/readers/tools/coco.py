"""COCO: `bbox` is x, y, width, height in pixels from the top left corner."""

import math
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from attnjax.data.files import tree
from attnjax.data.readers.reading import Context
from attnjax.data.readers.tools import geometry, markup, run_lengths
from attnjax.data.readers.tools.markup import Markup, Shape
from attnjax.data.records import Annotation, Box


def recognises(document: Any) -> bool:
    if not isinstance(document, dict) or not {"images", "annotations"} <= document.keys():
        return False
    # Captions and panoptic segments come in files of the same outline.
    entries = document["annotations"]
    first = entries[0] if isinstance(entries, list) and entries else {}
    is_other = isinstance(first, dict) and first.keys() & {"caption", "segments_info"}
    return not is_other or "category_id" in first


def read(context: Context, file: Path, document: Any) -> Iterator[Markup]:
    images = _by_id(document["images"], "image", "file_name")
    categories = _by_id(document.get("categories", []), "category", "name")
    shapes = defaultdict(list)
    for entry in document["annotations"]:
        for key, known in (("image_id", images), ("category_id", categories)):
            if str(entry[key]) not in known:
                raise ValueError(f"an annotation has the unknown {key} {entry[key]}")
        box = _box(entry)
        if box is None and entry.get("segmentation") not in (None, [], [[]]):
            source = f"{file}, annotation {entry.get('id')}"
            markup.unread_shape(context, file, source, "an empty or damaged mask, and no bbox")
        name = categories[str(entry["category_id"])]["name"]
        more = markup.attributes(_attributes(entry).items())
        is_point = box is None and bool(entry.get("keypoints"))
        shapes[str(entry["image_id"])].append(Shape.named(name, box, more, is_point))
    split = tree.split_within(file.stem)
    finder = context.finder(file, split)
    for identifier, image in images.items():
        source = f"{file}, image {identifier}"
        base = Annotation(
            image=finder.find(image["file_name"], source),
            source=source,
            declared_size=markup.size(image.get("width"), image.get("height")),
            split=split,
        )
        yield Markup(file, base, shapes[identifier])


def _by_id(entries: list[dict[str, Any]], what: str, name: str) -> dict[str, dict[str, Any]]:
    found: dict[str, dict[str, Any]] = {}
    for entry in entries:
        if (first := found.setdefault(str(entry["id"]), entry))[name] != entry[name]:
            raise ValueError(
                f"the {what} id {entry['id']} is repeated, for {first[name]} and {entry[name]}"
            )
    return found


def _attributes(entry: dict[str, Any]) -> dict[str, Any]:
    return entry["attributes"] if isinstance(entry.get("attributes"), dict) else {}


def _box(entry: dict[str, Any]) -> Box | None:
    outlines = entry.get("segmentation")
    has_bbox = any(entry.get("bbox") or ())  # Some tools write four zeros for none.
    # CVAT writes a rotated box as it was before the turn.
    degrees = float(_attributes(entry).get("rotation") or entry.get("rotation") or 0)
    if isinstance(outlines, list) and any(outlines) and (degrees or not has_bbox):
        flat = [value for outline in outlines for value in outline]
        return geometry.around_points(zip(flat[::2], flat[1::2], strict=True))
    if not has_bbox:
        return run_lengths.around_coco(outlines) if isinstance(outlines, dict) else None
    if len(entry["bbox"]) != 4:
        raise ValueError(f"the bbox {entry['bbox']} is not x, y, width, height")
    x, y, width, height = map(float, entry["bbox"])
    return geometry.around_turned((x, y, x + width, y + height), math.radians(degrees))
