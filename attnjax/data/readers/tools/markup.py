"""What a labelling tool says about one image, before it is settled which part is the label."""

import contextlib
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from defusedxml import DefusedXmlException

from attnjax.data.files.tree import casefold
from attnjax.data.readers.reading import Context
from attnjax.data.readers.tools.geometry import Figure
from attnjax.data.records import Annotation, Box, Outline
from attnjax.errors import InputError

SHAPES = "shapes"  # The field for a shape's own label, as data.columns.label names it.
POINT = "point"  # A key point marks no area, so it has no box to lose.
# What tools note about a shape for their own use.
_BOOKKEEPING = ("occluded", "rotation", "track_id", "keyframe", "outside")
_MALFORMED = (ValueError, TypeError, AttributeError, IndexError, SyntaxError, RecursionError)

Labels = Mapping[str, tuple[str, ...]]  # By field.


class Shape(NamedTuple):
    labels: Labels
    box: Box | None = None
    outlines: tuple[Outline, ...] = ()  # In fractions of the box.
    kind: str = ""  # If it has no box: `POINT`, or words for a drawing that could not be read.

    @classmethod
    def of(cls, figure: Figure | None, labels: Labels, kind: str = "") -> "Shape":
        return cls(labels, figure.box, figure.relative()) if figure else cls(labels, kind=kind)

    def on(self, base: Annotation) -> Annotation:
        return replace(base, box=self.box, outlines=self.outlines)


@dataclass(frozen=True, slots=True)
class Markup:
    file: Path
    base: Annotation  # All but labels and boxes.
    shapes: Sequence[Shape] = ()
    tags: Labels = field(default_factory=dict)  # Of the whole image.
    is_implied: bool = False  # A frame of an annotated video, which the file does not list.

    def __post_init__(self) -> None:
        for box in filter(None, (shape.box for shape in self.shapes)):
            if not (all(map(math.isfinite, box)) and box[0] <= box[2] and box[1] <= box[3]):
                raise InputError(
                    f"{self.base.source}: the box {box} is not xmin ≤ xmax and ymin ≤ ymax."
                )

    def fields(self) -> list[str]:
        """Those that have a value, the shapes' first."""
        parts = (*(shape.labels for shape in self.shapes), self.tags)
        return list(dict.fromkeys(name for part in parts for name in part if part[name]))

    def labels(self, name: str) -> frozenset[str]:
        parts = (*(shape.labels for shape in self.shapes), self.tags)
        return frozenset(label for part in parts for label in part.get(name, ()))

    def all_labels(self) -> set[str]:
        """Of every field, case-folded."""
        return {casefold(label) for name in self.fields() for label in self.labels(name)}


def size(width: Any, height: Any) -> tuple[float, float] | None:
    declared = float(width or 0), float(height or 0)
    return declared if all(declared) else None


def attributes(*pairs: tuple[str, Any]) -> Labels:
    """Named values as fields. CVAT writes __undefined__ where nothing was chosen."""
    texts = ((name, str(value).strip()) for name, value in pairs if value is not None)
    return {
        name: (text,)
        for name, text in texts
        if name not in _BOOKKEEPING and text not in ("", "__undefined__")
    }


def numbers(holder: Mapping[str, Any], *names: str) -> list[float]:
    return [float(holder[name]) for name in names]


def note_unread_shapes(context: Context, markups: Iterable[Markup]) -> None:
    message = "Some shapes could not be read as boxes."
    for markup in markups:
        kinds = (shape.kind for shape in markup.shapes if shape.kind not in ("", POINT))
        if details := [f"{markup.base.source}: {kind}" for kind in kinds]:
            context.warn("unread_shapes", message, *details, about=markup.file)


@contextlib.contextmanager
def parsing(source: object, layout: str) -> Iterator[None]:
    """Turns whatever a malformed file causes into an error that names it."""
    try:
        yield
    except InputError:
        raise
    except DefusedXmlException:
        raise InputError(f"{source} declares XML entities, which attnjax does not read.") from None
    except KeyError as error:
        raise InputError(f"{source} is not valid {layout}: {error} is missing.") from None
    except (*_MALFORMED, ArithmeticError, yaml.YAMLError) as error:
        raise InputError(f"{source} is not valid {layout}: {error}.") from None
