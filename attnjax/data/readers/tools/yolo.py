"""YOLO: a line is a class and, in fractions of the image, a centre and size or a polygon."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from attnjax.data.files.text import UndecodableError
from attnjax.data.readers.reading import Context
from attnjax.data.readers.tools import geometry, yolo_config
from attnjax.data.readers.tools.geometry import Figure
from attnjax.data.readers.tools.markup import SHAPES, Markup, Shape, attributes, parsing
from attnjax.data.readers.tools.yolo_config import YoloConfig
from attnjax.data.records import Annotation

_MOST_FRACTION = 2  # A box may poke out of its image. Anything larger is in pixels.


class _LabelFile(NamedTuple):
    file: Path
    image: Path
    lines: dict[int, list[str]]  # The words of each line, by its number.


def read(context: Context, described: YoloConfig | None) -> Iterator[Markup]:
    """`described` names the classes. Without it, the files nearest to each folder do."""
    directory = functools.cache(lambda: yolo_config.Directory(context))
    for folder, label_files in _label_files(context).items():
        lines = [words for entry in label_files for words in entry.lines.values()]
        if lines and not any(map(_looks_like_yolo, lines)):
            continue  # Notes, or boxes in some other form.
        config = described if described and described.names else directory().nearest(folder)
        for file, image, numbered in label_files:
            shapes = []
            for number, words in numbered.items():
                with parsing(f"{file}, line {number}", "YOLO"):
                    shapes.append(_shape(words, config))
            base = Annotation(image=image, source=str(file), in_fractions=True)
            yield Markup(file, base, shapes)


def _label_files(context: Context) -> dict[Path, list[_LabelFile]]:
    by_folder = defaultdict(list)
    for file in context.folder.with_suffix(".txt"):
        if file.name.lower() in yolo_config.NAME_LISTS:
            continue
        if image := context.index.named_like(file):
            with context.trying(file, UndecodableError):
                lines = enumerate(map(str.strip, context.text.read(file).splitlines()), start=1)
                numbered = {n: _words(line) for n, line in lines if line and line[0] != "#"}
                by_folder[file.parent].append(_LabelFile(file, image, numbered))
    return by_folder


def _words(line: str) -> list[str]:
    """Commas part the numbers, unless spaces do and the commas are decimal."""
    spaced = re.split(r"[;\s]+", line.rstrip(";"))
    if len(spaced) >= 5 and not any(word.endswith(",") for word in spaced):
        return [word.replace(",", ".") for word in spaced]
    return re.split(r"[,;\s]+", line.rstrip(",;"))


def _looks_like_yolo(words: list[str]) -> bool:
    # Whole numbers in fours are corners in pixels, several boxes to a line.
    if len(words) < 5 or (len(words) % 4 == 0 and all(word.isdigit() for word in words)):
        return False
    if words[0].isdigit():
        return True
    try:
        number, *box = map(float, words[:5])
    except ValueError:
        return False
    return number.is_integer() and max(box) <= _MOST_FRACTION


def _shape(words: list[str], config: YoloConfig | None) -> Shape:
    names = config.names if config else {}
    pose_values = config.pose_values if config else 0
    number, *values = map(float, words)
    if not number.is_integer() or number < 0:
        raise ValueError(f"the class {words[0]} is no whole number")
    if names and number not in names:
        raise ValueError(f"class {number:g} is not among the {len(names)} names")
    label = names.get(int(number), int(number))
    return Shape.of(_figure(values, pose_values), attributes((SHAPES, label)))


def _figure(values: list[float], pose_values: int) -> Figure:
    visibilities = set(values[6::3]) if len(values) % 3 == 1 else set()
    if pose_values and len(values) not in (4, 4 + pose_values):
        raise ValueError(f"by kpt_shape, a line needs a class, a box and {pose_values} numbers")
    if pose_values or {2} <= visibilities <= {0, 1, 2}:
        values = values[:4]
    if len(values) < 4 or (len(values) > 5 and len(values) % 2):
        raise ValueError(
            "a line needs a class, then x, y, width and height, or a polygon; "
            "for poses, data.yaml needs kpt_shape"
        )
    if len(values) == 5 and not 0 <= values[4] <= 1:
        raise ValueError("its last number is no confidence; write a rotated box as four corners")
    if max(values) > _MOST_FRACTION:
        raise ValueError("coordinates must be fractions of the image, not pixels")
    if len(values) > 5:
        return geometry.polygon(zip(values[::2], values[1::2], strict=True))
    x, y, width, height = values[:4]
    return Figure(geometry.around_centre(x, y, width / 2, height / 2))
