"""Settles which of a tool's fields holds the class: the shapes' labels, or a tag of the image."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from attnjax.data.files import fold
from attnjax.data.readers.reading import Context
from attnjax.data.readers.tools.markup import SHAPES, Markup
from attnjax.data.records import Annotation
from attnjax.errors import InputError, flag, some, suggestion


def annotations(context: Context, markups: Sequence[Markup]) -> list[Annotation]:
    """One for each shape and each label. An image with neither gets one that is empty."""
    values: dict[str, set[str]] = {}
    for markup in markups:
        for name in markup.fields():
            values.setdefault(name, set()).update(map(fold, markup.labels(name)))
    chosen = _named_field(context, values) or _likeliest_field(context, markups, values)
    if len(values) > 1 and "label" not in context.config.columns:
        lines = [
            f"{'used' if name == chosen else 'or'} ({some(sorted(values[name]), 3)}): {_flag(name)}"
            for name in sorted(values, key=lambda name: name != chosen)
        ]
        message = "Several fields of the annotations could be the label."
        context.warn("label_source", message, *lines, about=markups[0].file)
    # A tag such as `normal` labels images with no shapes. One such as `blurry` is on others too.
    remarks = {tag for m in markups if m.labels(chosen) for tags in m.tags.values() for tag in tags}
    remarks -= {label for markup in markups for label in markup.labels(chosen)}
    return [row for markup in markups for row in _rows(markup, chosen, remarks)]


def _named_field(context: Context, values: dict[str, set[str]]) -> str | None:
    named = context.config.columns.get("label")
    if not named or len(values) < 2:
        return None
    if field := next((name for name in values if fold(name) == fold(named)), None):
        return field
    raise InputError(f"The annotations have no field {named}. {suggestion(named, values)}")


def _likeliest_field(
    context: Context, markups: Sequence[Markup], values: dict[str, set[str]]
) -> str:
    """The one that every image with shapes has, and in which images differ."""
    drawn = [m for m in markups if m.shapes] or [m for m in markups if m.fields()]
    readings = {name: tuple(markup.labels(name) for markup in drawn) for name in values}
    complete = [name for name in values if all(readings[name])]
    known = set(map(fold, (*context.classes, *context.config.label_map)))
    telling = [name for name in complete if values[name] <= known]
    telling = telling or [name for name in complete if len(values[name]) > 1]
    if len({readings[name] for name in telling}) > 1:
        choices = "".join(f"\n  {some(sorted(values[name]), 3)}: {_flag(name)}" for name in telling)
        raise InputError(f"{drawn[0].file}: several fields could be the label. Name one:{choices}")
    return max(telling or values, key=lambda name: sum(map(bool, readings[name])), default=SHAPES)


def _rows(markup: Markup, chosen: str, remarks: set[str]) -> Iterator[Annotation]:
    tags = markup.tags.get(chosen, ())
    if not tags and not markup.shapes:
        tags = tuple(tag for tags in markup.tags.values() for tag in tags if tag not in remarks)
    if not tags and not markup.shapes:
        yield markup.base
    yield from (replace(markup.base, label=tag) for tag in tags)
    for shape in markup.shapes:
        labels = () if tags else shape.labels.get(chosen) or shape.labels.get(SHAPES, ())
        if not (labels or shape.box or markup.labels(chosen)):
            raise InputError(f"{markup.base.source}: a shape has no label and no box.")
        for label in list[str | None](labels) or [None]:
            yield replace(markup.base, label=label, box=shape.box)


def _flag(field: str) -> str:
    return flag("data.columns.label", field)
