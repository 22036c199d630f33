"""CVAT's own XML, for images and for the frames of a video."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import iselement

from attnjax.data.files import tree
from attnjax.data.files.tree import casefold
from attnjax.data.readers.reading import Context
from attnjax.data.readers.tools import cvat_tasks, geometry, markup, run_lengths
from attnjax.data.readers.tools.cvat_tasks import Task
from attnjax.data.readers.tools.geometry import Figure
from attnjax.data.readers.tools.markup import POINT, SHAPES, Markup, Shape, numbers
from attnjax.data.records import Annotation


def recognises(root: Any) -> bool:
    """A video in which nothing was found has no track."""
    parts = ("image", "track", "meta//mode[.='interpolation']")
    is_cvat = iselement(root) and root.tag == "annotations"
    return is_cvat and any(root.find(part) is not None for part in parts)


def read(context: Context, file: Path, root: Any) -> Iterator[Markup]:
    tasks = cvat_tasks.declared(root)
    only = next(iter(tasks)) if len(tasks) == 1 else ""
    images = [(entry.get("task_id", only), entry) for entry in root.findall("image")]
    tracks = [(entry.get("task_id", only), entry) for entry in root.findall("track")]
    for identifier, entry in (*images, *tracks):
        task = tasks.get(identifier, Task(identifier, is_video=entry.tag == "track"))
        tasks[identifier] = task._replace(subset=entry.get("subset", task.subset))
    labels = {casefold(entry.attrib["label"]) for entry in root.findall(".//*[@label]")}
    counts = Counter(identifier for identifier, _ in images)
    groups = cvat_tasks.groups(context, file, tasks.values(), counts, labels)
    yield from _images(context, file, [(tasks[key], entry) for key, entry in images], groups)
    if tracks or not images:
        by_subset = defaultdict(list)
        for task in tasks.values():
            by_subset[casefold(task.subset or "default")].append(task)
        for subset, members in by_subset.items():
            on_disk = cvat_tasks.frames_on_disk(context, file, subset, by_subset.keys() - {subset})
            own = [(tasks[key], track) for key, track in tracks if tasks[key] in members]
            yield from _frames(file, members, own, on_disk, groups)


def _images(
    context: Context, file: Path, images: list[tuple[Task, Any]], groups: dict[str, str]
) -> Iterator[Markup]:
    finders = {split: context.finder(file, split) for split in (None, "train", "val", "test")}
    for task, image in images:
        name = image.attrib["name"]
        subset = image.get("subset", "")
        source = f"{file}, image {image.get('id', name)}"
        split = tree.split_named(subset)
        # A project's subsets have a folder each, and may repeat each other's names.
        has_folder = subset and (file.parent / "images" / subset).is_dir()
        base = Annotation(
            image=finders[split].find(f"images/{subset}/{name}" if has_folder else name, source),
            source=source,
            declared_size=markup.size(image.get("width"), image.get("height")),
            group=groups.get(task.id),
            split=split,
        )
        shapes = [_shape(entry.get("label"), entry) for entry in image if entry.tag != "tag"]
        tags = {"tags": tuple(tag.attrib["label"] for tag in image.findall("tag"))}
        tags |= markup.attributes(*_pairs(image.findall("tag/attribute")))
        yield Markup(file, base, shapes, tags)


def _frames(
    file: Path,
    tasks: list[Task],
    tracks: list[tuple[Task, Any]],
    on_disk: dict[int, Path],
    groups: dict[str, str],
) -> Iterator[Markup]:
    """Of one subset: those that a track passes, and the rest of its videos."""
    shapes = defaultdict(list)
    tracked = {}
    for task, track in tracks:
        for entry in track.findall("*[@frame]"):
            if entry.get("outside") != "1":
                number = int(entry.attrib["frame"])
                tracked[number] = task
                shapes[number].append(_shape(track.attrib["label"], entry))
    for number, task in sorted(cvat_tasks.owners(tasks, tracked, on_disk).items()):
        base = Annotation(
            image=on_disk.get(number) or file.parent / task.subset / f"frame_{number:06}",
            source=f"{file}, frame {number}",
            declared_size=task.size,
            group=groups.get(task.id),
            split=tree.split_named(task.subset),
        )
        yield Markup(file, base, shapes[number], is_implied=not shapes[number])


def _shape(label: str | None, entry: Any) -> Shape:
    labels = markup.attributes((SHAPES, label), *_pairs(entry.findall("attribute")))
    kind = POINT if entry.tag in ("points", "skeleton") else entry.tag
    return Shape.of(_figure(entry), labels, kind)


def _pairs(attributes: list[Any]) -> list[tuple[str, str | None]]:
    return [(entry.attrib["name"], entry.text) for entry in attributes]


def _figure(entry: Any) -> Figure | None:
    angle = math.radians(float(entry.get("rotation", 0)))
    match entry.tag:
        case "box":
            left, top, right, bottom = numbers(entry.attrib, "xtl", "ytl", "xbr", "ybr")
            return geometry.turned((left, top, right, bottom), angle)
        case "ellipse":
            x, y, x_radius, y_radius = numbers(entry.attrib, "cx", "cy", "rx", "ry")
            return geometry.ellipse(x, y, x_radius, y_radius, angle)
        case "mask":
            left, top, width, height = numbers(entry.attrib, "left", "top", "width", "height")
            counts = [int(count) for count in entry.get("rle", "").split(",") if count.strip()]
            mask = run_lengths.of_rows(counts, (int(width), int(height)))
            found = geometry.painted(mask, left, top)
            return Figure((left, top, left + width, top + height), found.outlines if found else ())
        case "polygon" | "polyline":
            points = entry.attrib["points"].split(";")
            return geometry.polygon(point.split(",") for point in points)
    return None
