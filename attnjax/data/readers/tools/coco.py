"""COCO: `bbox` is x, y, width, height in pixels from the top left corner."""

import math
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from attnjax.data.files import tree
from attnjax.data.readers.reading import Context
from attnjax.data.readers.tools import geometry, markup, run_lengths
from attnjax.data.readers.tools.geometry import Figure
from attnjax.data.readers.tools.markup import POINT, SHAPES, Markup, Shape
from attnjax.data.records import Annotation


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
        name = categories[str(entry["category_id"])]["name"]
        labels = markup.attributes((SHAPES, name), *_attributes(entry).items())
        kind = POINT if entry.get("keypoints") else ""
        if entry.get("segmentation") not in (None, [], [[]]):
            kind = f"annotation {entry.get('id')} has an empty or damaged mask, and no bbox"
        shapes[str(entry["image_id"])].append(Shape.of(_figure(entry), labels, kind))
    # attnjax's own lesions.json names the class with no shape, and the folder of the images.
    info = document["info"] if isinstance(document.get("info"), dict) else {}
    unboxed = info.get("unboxed_class")
    folder = file.parent / str(info.get("image_folder", ""))
    split = tree.split_within(file.stem)
    finder = context.finder(file, split)
    for identifier, image in images.items():
        source = f"{file}, image {identifier}"
        stated = folder / image["file_name"]
        is_in_place = "image_folder" in info and stated.is_file()
        base = Annotation(
            image=finder.find(str(stated) if is_in_place else image["file_name"], source),
            source=source,
            declared_size=markup.size(image.get("width"), image.get("height")),
            split=split,
        )
        tags = {"tags": (unboxed,)} if unboxed and not shapes[identifier] else {}
        yield Markup(file, base, shapes[identifier], tags)


def _by_id(entries: list[dict[str, Any]], what: str, name: str) -> dict[str, dict[str, Any]]:
    found: dict[str, dict[str, Any]] = {}
    for entry in entries:
        first = found.setdefault(str(entry["id"]), entry)
        if first[name] != entry[name]:
            raise ValueError(
                f"the {what} id {entry['id']} is repeated, for {first[name]} and {entry[name]}"
            )
    return found


def _attributes(entry: dict[str, Any]) -> dict[str, Any]:
    return entry["attributes"] if isinstance(entry.get("attributes"), dict) else {}


def _figure(entry: dict[str, Any]) -> Figure | None:
    drawn = _drawn(entry.get("segmentation"))
    has_bbox = any(entry.get("bbox") or ())  # Some tools write four zeros for none.
    # CVAT writes a rotated box as it was before the turn.
    degrees = float(_attributes(entry).get("rotation") or entry.get("rotation") or 0)
    if not has_bbox or (drawn and degrees):
        return drawn
    if len(entry["bbox"]) != 4:
        raise ValueError(f"the bbox {entry['bbox']} is not x, y, width, height")
    x, y, width, height = map(float, entry["bbox"])
    box = geometry.turned((x, y, x + width, y + height), math.radians(degrees)).box
    return Figure(box, drawn.outlines if drawn else ())


def _drawn(segmentation: Any) -> Figure | None:
    if isinstance(segmentation, dict):
        return geometry.painted(run_lengths.of_coco(segmentation))
    if not isinstance(segmentation, list) or not any(segmentation):
        return None
    parts = segmentation if isinstance(segmentation[0], list) else [segmentation]
    return geometry.polygon(*(zip(part[::2], part[1::2], strict=True) for part in parts))
