"""Settles which of a tool's fields holds the class: the shapes' labels, an attribute or a tag."""

import re
from collections import defaultdict
from collections.abc import Sequence

from attnjax.data.columns import headers
from attnjax.data.columns.class_names import key
from attnjax.data.readers.reading import Context
from attnjax.data.readers.tools.markup import SHAPES, Markup
from attnjax.errors import InputError, flag, some, suggestion

Values = dict[str, set[str]]  # By field.

_OWN_LABEL = ("label", "name", "category")  # What the tools themselves call a shape's label.
_CLINICAL = re.compile(r"histolog|patholog|diagnos")
_MOST_CLASSES = 20  # A field with more values holds measurements or notes, unless it is named.


def of_group(context: Context, markups: Sequence[Markup]) -> str | None:
    """The field that names each image's patient."""
    names = list(_values(markups))
    named = context.columns.get("group")
    if named is None:
        return next((name for name in names if headers.is_usual(name, "group")), None)
    if not named or any(markup.base.group for markup in markups):
        return None
    return _named(named, names, markups)


def of_label(context: Context, markups: Sequence[Markup], group: str | None) -> str:
    values = {name: found for name, found in _values(markups).items() if name != group}
    named = context.columns.get("label")
    if values and named:
        is_own = key(named) in _OWN_LABEL and key(named) not in map(key, values)
        return _named(SHAPES if is_own and SHAPES in values else named, list(values), markups)
    chosen = _likeliest(context, markups, values)
    if len(values) > 1:
        lines = [
            f"{'used' if name == chosen else 'or'} ({len(values[name])} values): {_flag(name)}"
            for name in sorted(values, key=lambda name: name != chosen)
        ]
        message = f"The annotations have several fields. The label is read from {chosen}."
        context.inform("label_source", message, *lines, about=markups[0].file)
    return chosen


def _values(markups: Sequence[Markup]) -> Values:
    values: Values = defaultdict(set)
    for markup in markups:
        for name in markup.fields():
            values[name].update(markup.labels(name))
    return dict(values)


def _named(named: str, names: list[str], markups: Sequence[Markup]) -> str:
    if field := next((name for name in names if key(name) == key(named)), None):
        return field
    hint = suggestion(named, names) if names else ""
    raise InputError(f"{markups[0].file}: the annotations have no field {named}. {hint}")


def _likeliest(context: Context, markups: Sequence[Markup], values: Values) -> str:
    """The one in which images differ. Raises unless no other would give other classes."""
    drawn = [m for m in markups if m.shapes] or [m for m in markups if m.fields()]
    readings = {name: tuple(markup.labels(name) for markup in drawn) for name in values}
    filled = {name: sum(map(bool, readings[name])) for name in values}
    fullest = max(values, key=filled.__getitem__, default=SHAPES)
    known = set(map(key, context.known_labels))
    rivals = [n for n in values if all(readings[n]) and set(map(key, values[n])) <= known]
    if not rivals:
        rivals = [
            name
            for name in values
            if 2 * filled[name] >= len(drawn) and len(set(map(key, values[name]))) > 1
            if len(values[name]) <= _MOST_CLASSES or name == SHAPES or is_like_a_label(name)
        ]
        # Shapes of one label, beside images without any, are two classes too.
        has_bare = len(drawn) < len(context.folder.pictures) and context.config.unboxed_class
        if len(rivals) == 1 and rivals[0] != fullest:
            is_sure = all(readings[rivals[0]]) and (is_like_a_label(rivals[0]) or not has_bare)
            rivals = rivals if is_sure else [fullest, *rivals]
    if len({readings[name] for name in rivals}) > 1:
        choices = "".join(f"\n  {some(sorted(values[name]), 3)}: {_flag(name)}" for name in rivals)
        raise InputError(f"{drawn[0].file}: several fields could be the label. Name one:{choices}")
    return rivals[0] if rivals else fullest


def is_like_a_label(field: str) -> bool:
    return headers.is_usual(field, "label") or bool(_CLINICAL.search(key(field)))


def _flag(field: str) -> str:
    return flag("data.columns.label", field)
