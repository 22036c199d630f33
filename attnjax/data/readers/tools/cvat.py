"""CVAT's own XML, for images and for the frames of a video."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from attnjax.data.files import tree
from attnjax.data.files.tree import casefold
from attnjax.data.readers.reading import Context
from attnjax.data.readers.tools import cvat_tasks, geometry, markup, run_lengths
from attnjax.data.readers.tools.cvat_tasks import Task
from attnjax.data.readers.tools.geometry import Figure
from attnjax.data.readers.tools.markup import Labels, Markup, Shape
from attnjax.data.records import Annotation

Drawn = list[tuple[str | None, Any]]  # Shapes' elements, each with its label.


def recognises(root: Any) -> bool:
    """A video in which nothing was found has no track."""
    parts = ("image", "track", "meta//mode[.='interpolation']")
    return root.tag == "annotations" and any(root.find(part) is not None for part in parts)


def read(context: Context, file: Path, root: Any) -> Iterator[Markup]:
    tasks = cvat_tasks.declared(root)
    only = next(iter(tasks)) if len(tasks) == 1 else ""
    images, tracks = (
        [(entry.get("task_id", only), entry) for entry in root.findall(tag)]
        for tag in ("image", "track")
    )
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
            yield from _frames(context, file, members, own, on_disk, groups)


def _images(
    context: Context, file: Path, images: list[tuple[Task, Any]], groups: dict[str, str]
) -> Iterator[Markup]:
    finders = {split: context.finder(file, split) for split in (None, "train", "val", "test")}
    for task, image in images:
        name, subset = image.attrib["name"], image.get("subset", "")
        source, split = f"{file}, image {image.get('id', name)}", tree.split_named(subset)
        # A project's subsets have a folder each, and may repeat each other's names.
        has_folder = subset and (file.parent / "images" / subset).is_dir()
        base = Annotation(
            image=finders[split].find(f"images/{subset}/{name}" if has_folder else name, source),
            source=source,
            declared_size=markup.size(image.get("width"), image.get("height")),
            group=groups.get(task.id),
            split=split,
        )
        drawn: Drawn = [(entry.get("label"), entry) for entry in image if entry.tag != "tag"]
        tags = {"tags": tuple(tag.attrib["label"] for tag in image.findall("tag"))}
        tags |= _attributes(image.findall("tag/attribute"))
        yield Markup(file, base, _shapes(context, file, source, drawn), tags)


def _frames(
    context: Context,
    file: Path,
    tasks: list[Task],
    tracks: list[tuple[Task, Any]],
    on_disk: dict[int, Path],
    groups: dict[str, str],
) -> Iterator[Markup]:
    """Of one subset: those that a track passes, and the rest of its videos."""
    drawn: dict[int, Drawn] = defaultdict(list)
    tracked = {}
    for task, track in tracks:
        for entry in track.findall("*[@frame]"):
            if entry.get("outside") != "1":
                tracked[number := int(entry.attrib["frame"])] = task
                drawn[number].append((track.attrib["label"], entry))
    for number, task in sorted(cvat_tasks.owners(tasks, tracked, on_disk).items()):
        source = f"{file}, frame {number}"
        base = Annotation(
            image=on_disk.get(number) or file.parent / task.subset / f"frame_{number:06}",
            source=source,
            declared_size=task.size,
            group=groups.get(task.id),
            split=tree.split_named(task.subset),
        )
        shapes = _shapes(context, file, source, drawn[number])
        yield Markup(file, base, shapes, is_implied=not shapes)


def _shapes(context: Context, file: Path, source: str, drawn: Drawn) -> list[Shape]:
    shapes = []
    for label, entry in drawn:
        figure, is_point = _figure(entry), entry.tag in ("points", "skeleton")
        if figure is None and not is_point:
            markup.unread_shape(context, file, source, entry.tag)
        shapes.append(Shape.named(label, figure, _attributes(entry.findall("attribute")), is_point))
    return shapes


def _attributes(entries: list[Any]) -> Labels:
    return markup.attributes((entry.attrib["name"], entry.text) for entry in entries)


def _figure(entry: Any) -> Figure | None:
    def numbers(*names: str) -> list[float]:
        return [float(entry.attrib[name]) for name in names]

    angle = math.radians(float(entry.get("rotation", 0)))
    match entry.tag:
        case "box":
            left, top, right, bottom = numbers("xtl", "ytl", "xbr", "ybr")
            return geometry.turned((left, top, right, bottom), angle)
        case "ellipse":
            x, y, x_radius, y_radius = numbers("cx", "cy", "rx", "ry")
            return geometry.ellipse(x, y, x_radius, y_radius, angle)
        case "mask":
            left, top, width, height = numbers("left", "top", "width", "height")
            counts = [int(count) for count in entry.get("rle", "").split(",") if count.strip()]
            found = geometry.painted(
                run_lengths.of_rows(counts, (int(width), int(height))), left, top
            )
            return Figure((left, top, left + width, top + height), found.outlines if found else ())
        case "polygon" | "polyline":
            points = entry.attrib["points"].split(";")
            return geometry.polygon(point.split(",") for point in points)
    return None
