"""The files of labelling tools: which tool wrote each, and which to believe where several did."""

import json
import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from defusedxml import ElementTree

from attnjax.data.files import kinds
from attnjax.data.files.accounting import Reason
from attnjax.data.images import formats
from attnjax.data.readers.reading import Context
from attnjax.data.readers.tools import coco, cvat, label_studio, labelling, labelme, via, voc, yolo
from attnjax.data.readers.tools.markup import Markup, note_unread_shapes, parsing
from attnjax.data.readers.tools.yolo_config import YoloConfig
from attnjax.data.records import Annotation
from attnjax.errors import InputError

SUFFIXES = (".json", ".xml")
_XML_ENCODING = re.compile(rb"""\s*<\?xml[^>]*encoding=["']((?!utf)[\w.:-]+)""", re.IGNORECASE)


# In order of trust. YOLO comes after all of them, because exports to it lose boxes most often.
_FORMATS = {
    "COCO": coco,
    "Pascal VOC": voc,
    "LabelMe": labelme,
    "CVAT": cvat,
    "Label Studio": label_studio,
    "VIA": via,
}
# These list even images with no shapes, so that any other image was not looked at.
_LISTING = {"COCO", "CVAT", "Label Studio", "VIA"}


@dataclass(frozen=True)
class Drawings:
    """What labelling tools say about a folder's images."""

    by_format: dict[str, list[Markup]]
    overruled: dict[Path, Path] = field(default_factory=dict)  # An image, to unused shapes' file.

    @property
    def markups(self) -> list[Markup]:
        return [markup for markups in self.by_format.values() for markup in markups]

    @property
    def layout(self) -> str:
        return f"{' and '.join(self.by_format)} boxes" if self.by_format else ""

    @property
    def lists_images(self) -> bool:
        return _LISTING.issuperset(self.by_format)

    def labels(self) -> set[str]:
        return _labels(self.markups)

    def annotations(self, context: Context) -> list[Annotation]:
        parts = (labelling.annotations(context, markups) for markups in self.by_format.values())
        return [annotation for part in parts for annotation in part]

    def unlabelled(self) -> list[Annotation]:
        """The shapes alone."""
        return [
            row
            for markup in self.markups
            for row in [shape.on(markup.base) for shape in markup.shapes] or [markup.base]
        ]


def read_folder(context: Context) -> Drawings:
    found: dict[str, list[Markup]] = {name: [] for name in _FORMATS}
    for file in context.folder.with_suffix(*SUFFIXES):
        try:
            document = _parse(context, file)
        except InputError as error:
            if kinds.is_from_a_tool(file):
                raise
            context.failures[file] = str(error)
            continue
        if name := _format_of(document):
            found[name] += _read(context, name, file, document)
    return _most_trusted(context, found | {"YOLO": list(yolo.read(context, None))})


def read_file(context: Context, file: Path) -> Drawings:
    document = _parse(context, file)
    name = _format_of(document)
    if name not in _LISTING:
        raise InputError(
            f"{file} lists no images in the format of COCO, CVAT, Label Studio or VIA. "
            "For Pascal VOC and LabelMe, name the whole folder."
        )
    markups = _read(context, name, file, document)
    if not markups:
        raise InputError(f"{file} lists no annotated images.")
    return _most_trusted(context, {name: markups})


def read_yolo(context: Context, described: YoloConfig) -> Drawings:
    return _most_trusted(context, {"YOLO": list(yolo.read(context, described))})


def _parse(context: Context, file: Path) -> Any:
    is_xml = file.suffix.lower() == ".xml"
    declared = _XML_ENCODING.match(formats.head(file, 200)) if is_xml else None
    text = context.text.read(file, declared[1].decode() if declared else "").strip()
    if not text:
        raise InputError(f"{file} is empty.")
    with parsing(file, "XML" if is_xml else "JSON"):
        return _without_namespaces(ElementTree.fromstring(text)) if is_xml else json.loads(text)


def _without_namespaces(root: Any) -> Any:
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
        element.attrib = {name.rpartition("}")[2]: text for name, text in element.items()}
    return root


def _format_of(document: Any) -> str:
    return next((name for name, tool in _FORMATS.items() if tool.recognises(document)), "")


def _read(context: Context, name: str, file: Path, document: Any) -> list[Markup]:
    with parsing(file, name):
        markups = list(_FORMATS[name].read(context, file, document))
    note_unread_shapes(context, markups)
    return markups


def _most_trusted(context: Context, found: dict[str, list[Markup]]) -> Drawings:
    """Each image keeps the first format that lists it. Formats with boxes come first."""
    boxes = {name: _boxes(markups) for name, markups in found.items() if markups}
    used: dict[str, list[Markup]] = defaultdict(list)
    unused: dict[str, list[Markup]] = defaultdict(list)
    for name in sorted(boxes, key=lambda name: not boxes[name]):
        taken = {markup.base.image for markups in used.values() for markup in markups}
        # Class numbers with no names cannot be told from the other formats' classes.
        labels = _labels(found[name])
        is_nameless = taken and labels and all(label.isdigit() for label in labels)
        for markup in found[name]:
            (unused if is_nameless or markup.base.image in taken else used)[name].append(markup)
    spare = [markup for markups in unused.values() for markup in markups]
    context.pass_over((markup.file for markup in spare), Reason.SECOND_FORMAT)
    context.sources.update(markup.file for markups in used.values() for markup in markups)
    if unused:
        message = f"Boxes come from the {_counted(used)}. Not used: {_counted(unused)}."
        context.inform("box_source", message)
    return Drawings(dict(used), {m.base.image: m.file for m in spare if m.shapes})


def _labels(markups: list[Markup]) -> set[str]:
    return {label for markup in markups for label in markup.all_labels()}


def _boxes(markups: list[Markup]) -> int:
    return sum(shape.box is not None for markup in markups for shape in markup.shapes)


def _counted(by_format: dict[str, list[Markup]]) -> str:
    return ", ".join(f"{name} files ({_boxes(part)} boxes)" for name, part in by_format.items())
