"""COCO, Pascal VOC, LabelMe and YOLO. A polygon or a circle becomes the box around it.

Each reader returns what it finds below a folder, which may be nothing. An image with no objects
gets one annotation without a label or a box.
"""

import contextlib
import json
import math
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml
from defusedxml import DefusedXmlException, ElementTree

from attnjax.data import files
from attnjax.data.files import Folder
from attnjax.data.records import Annotation, Box, bounding_box
from attnjax.errors import InputError

_NAME_LISTS = ("classes.txt", "obj.names", "classes.names", "_darknet.labels", "labels.txt")


def read_coco(folder: Folder, only: Path | None = None) -> Iterator[Annotation]:
    """`bbox` is x, y, width, height in pixels from the top left corner."""
    for file, content in _json_files(folder, only, "images", "annotations"):
        with _parsing(file, "COCO"):
            names = {entry["id"]: str(entry["name"]) for entry in content.get("categories", [])}
            objects = defaultdict(list)
            for entry in content["annotations"]:
                objects[entry["image_id"]].append((names[entry["category_id"]], _coco_box(entry)))
            if unknown := set(objects) - {image["id"] for image in content["images"]}:
                raise ValueError(f"an annotation has the unknown image_id {unknown.pop()}")
            split = files.split_within(file.stem)
            for image in content["images"]:
                source = f"{file}, image {image['id']}"
                path = folder.find(image["file_name"], file.parent, source, split=split)
                size = _size(image.get("width"), image.get("height"))
                yield from _annotations(path, source, objects[image["id"]], size, split=split)


def read_voc(folder: Folder) -> Iterator[Annotation]:
    """Coordinates are taken as written: tools disagree on whether VOC's start at 0 or at 1."""
    for file in folder.with_suffix(".xml"):
        with _parsing(file, "Pascal VOC"):
            root = ElementTree.fromstring(files.read_text(file).strip())
            if root.tag != "annotation":
                continue
            # <filename> goes stale when images are renamed; the file's own name does not.
            image = folder.named_like(file) or folder.find(
                root.findtext("filename") or file.stem, file.parent, str(file)
            )
            objects = [
                ((entry.findtext("name") or "").strip() or None, _voc_box(entry))
                for entry in root.findall("object")
            ]
            size = _size(root.findtext("size/width"), root.findtext("size/height"))
            yield from _annotations(image, str(file), objects, size)


def read_labelme(folder: Folder) -> Iterator[Annotation]:
    """Shapes label their boxes, and flags that are set label the whole image."""
    for file, content in _json_files(folder, None, "shapes", "imagePath"):
        with _parsing(file, "LabelMe"):
            image = folder.find(content["imagePath"], file.parent, str(file))
            image = image if image.is_file() else folder.named_like(file) or image
            flags = [name for name, is_set in (content.get("flags") or {}).items() if is_set]
            objects: list[tuple[str | None, Box | None]] = [(flag, None) for flag in flags]
            for shape in content["shapes"]:
                objects.append((None if flags else str(shape["label"]), _labelme_box(shape)))
            size = _size(content.get("imageWidth"), content.get("imageHeight"))
            yield from _annotations(image, str(file), objects, size)


def read_yolo(folder: Folder) -> Iterator[Annotation]:
    """A line is a class and, in fractions of the image, a centre and size or a polygon."""
    labels = defaultdict(list)
    for file in folder.with_suffix(".txt"):
        if file.name.lower() not in _NAME_LISTS and (image := folder.named_like(file)):
            labels[file.parent].append((file, image, files.read_text(file).splitlines()))
    names = _yolo_names(folder) if labels else {}
    for entries in labels.values():
        lines = [line.split() for _, _, text in entries for line in text if line.strip()]
        if lines and not any(map(_looks_like_yolo, lines)):
            continue  # Notes, or boxes in some other form.
        for file, image, text in entries:
            objects = []
            for number, line in enumerate(text, start=1):
                with _parsing(f"{file}, line {number}", "YOLO"):
                    objects += [_yolo_object(line, names)] if line.strip() else []
            yield from _annotations(image, str(file), objects, None, in_fractions=True)


def _annotations(
    image: Path, source: str, objects: list[Any], size: tuple[float, float] | None, **more: Any
) -> Iterator[Annotation]:
    for label, box in objects or [(None, None)]:
        if box and not (all(map(math.isfinite, box)) and box[0] <= box[2] and box[1] <= box[3]):
            raise InputError(f"{source}: the box {box} is not xmin ≤ xmax and ymin ≤ ymax.")
        yield Annotation(
            image=image, source=source, label=label, box=box, declared_size=size, **more
        )


@contextlib.contextmanager
def _parsing(source: object, layout: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except DefusedXmlException:
        raise InputError(f"{source} declares XML entities, which attnjax does not read.") from None
    except KeyError as error:
        raise InputError(f"{source} is not valid {layout}: {error} is missing.") from None
    except (
        ValueError,
        TypeError,
        AttributeError,
        IndexError,
        SyntaxError,
        RecursionError,
        yaml.YAMLError,
    ) as error:
        raise InputError(f"{source} is not valid {layout}: {error}.") from None


def _json_files(folder: Folder, only: Path | None, *keys: str) -> Iterator[tuple[Path, Any]]:
    for file in [only] if only else folder.with_suffix(".json"):
        text = files.read_text(file)
        if f'"{keys[0]}"' in text:
            with _parsing(file, "JSON"):
                content = json.loads(text)
            if isinstance(content, dict) and all(key in content for key in keys):
                yield file, content


def _size(width: Any, height: Any) -> tuple[float, float] | None:
    size = float(width or 0), float(height or 0)
    return size if all(size) else None


def _coco_box(entry: dict[str, Any]) -> Box | None:
    if entry.get("bbox"):
        x, y, width, height = map(float, entry["bbox"])
        return x, y, x + width, y + height
    polygons = entry.get("segmentation") or []
    if isinstance(polygons, dict):
        raise ValueError(f"annotation {entry.get('id')} has a run-length mask but no bbox")
    points = [float(value) for polygon in polygons for value in polygon]
    return bounding_box(points[::2], points[1::2]) if points else None


def _voc_box(entry: Any) -> Box | None:
    if (box := entry.find("bndbox")) is not None:
        values = {child.tag: child.text.replace(",", ".") for child in box}
        left, top, right, bottom = (float(values[k]) for k in ("xmin", "ymin", "xmax", "ymax"))
        return left, top, right, bottom
    points = [point for polygon in entry.findall("polygon") for point in polygon.iter()]
    xs, ys = ([float(p.text) for p in points if p.tag.startswith(axis)] for axis in "xy")
    return bounding_box(xs, ys) if xs else None


def _labelme_box(shape: dict[str, Any]) -> Box:
    points = [(float(x), float(y)) for x, y in shape["points"]]
    if shape.get("shape_type") == "circle":  # Its centre, and a point on its edge.
        (x, y), radius = points[0], math.dist(*points)
        return x - radius, y - radius, x + radius, y + radius
    return bounding_box([x for x, _ in points], [y for _, y in points])


def _looks_like_yolo(words: list[str]) -> bool:
    # Whole numbers in fours are corners in pixels, several boxes to a line.
    are_corners = len(words) % 4 == 0 and all(word.isdigit() for word in words)
    return len(words) >= 5 and words[0].isdigit() and not are_corners


def _yolo_object(line: str, names: dict[int, str]) -> tuple[str, Box]:
    first, *rest = line.replace(",", ".").split()
    index, values = int(first), [float(value) for value in rest]
    if names and index not in names:
        raise ValueError(f"class {index} is not among the {len(names)} names")
    if len(values) < 4 or (len(values) > 5 and len(values) % 2):
        raise ValueError("a line needs a class, then x, y, width and height, or a polygon")
    if max(values) > 2:
        raise ValueError("coordinates must be fractions of the image, not pixels")
    if len(values) > 5:
        return names.get(index, first), bounding_box(values[::2], values[1::2])
    x, y, width, height = values[:4]  # A fifth is a detector's confidence.
    return names.get(index, first), (x - width / 2, y - height / 2, x + width / 2, y + height / 2)


def _yolo_names(folder: Folder) -> dict[int, str]:
    for file in folder.with_suffix(".yaml", ".yml"):
        with _parsing(file, "YAML"):
            # BaseLoader keeps text as text: a class named "no" must not become False.
            content = yaml.load(files.read_text(file), yaml.BaseLoader)
            if isinstance(content, dict) and "names" in content:
                names = content["names"]
                pairs = names.items() if isinstance(names, dict) else enumerate(names)
                return {int(index): name.strip() for index, name in pairs}
    for file in folder.files:
        if file.name.lower() in _NAME_LISTS:
            return dict(enumerate(map(str.strip, files.read_text(file).strip().splitlines())))
    return {}
