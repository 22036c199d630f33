"""From what a tool says about each image to annotations, each with one label and one box."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from attnjax.data.columns import class_names
from attnjax.data.columns.class_names import key
from attnjax.data.readers.reading import Context
from attnjax.data.readers.tools import fields
from attnjax.data.readers.tools.markup import POINT, SHAPES, Markup, Shape
from attnjax.data.records import Annotation
from attnjax.errors import InputError, flag, some

_POOLS = ("tags", "flags")  # Fields that hold all manner of remarks side by side.


def annotations(context: Context, markups: Sequence[Markup]) -> list[Annotation]:
    """One for each shape and each label. An image with neither gets one that is empty."""
    markups = _without_landmarks(context, _listed(context, markups))
    if not markups:
        return []
    group = fields.of_group(context, markups)
    chosen = fields.of_label(context, markups, group)
    labelled = [markup for markup in markups if markup.labels(chosen)]
    classes = set(map(key, context.known_labels))
    classes |= {key(label) for markup in labelled for label in markup.labels(chosen)}
    # A tag such as `normal` labels images with no shapes. One such as `blurry` is on others too.
    remarks: dict[str, set[str]] = {group: set()} if group else {}
    for name, tags in (pair for markup in labelled for pair in markup.tags.items()):
        remarks.setdefault(name, set()).update(tags)
    rows: list[Annotation] = []
    for markup in markups:
        base = replace(markup.base, group=_group(markup, group) or markup.base.group)
        tags = markup.tags.get(chosen, ())
        if not tags and not markup.shapes:
            tags = tuple(_other_tags(context, markup, classes, remarks))
        rows += [replace(base, label=tag) for tag in tags]
        rows += _of_shapes(markup, base, chosen, classes) if markup.shapes else [base] * (not tags)
    return rows


def _listed(context: Context, markups: Sequence[Markup]) -> Sequence[Markup]:
    """Frames that no track passes have a class only if the user names it."""
    if context.config.unboxed_class or not any(markup.is_implied for markup in markups):
        return markups
    message = (
        "Frames that no track passes have no label, and are left out. If they show no finding, "
        f"add {flag('data.unboxed_class', 'normal')}"
    )
    context.warn("untracked_frames", message)
    return [markup for markup in markups if not markup.is_implied]


def _without_landmarks(context: Context, markups: Sequence[Markup]) -> Sequence[Markup]:
    """Key points whose labels only ever accompany other shapes, as `apex` does, name no class."""
    if not any(shape.kind == POINT for markup in markups for shape in markup.shapes):
        return markups
    message = "Key points give no box. Their labels count unless they only accompany other shapes."
    context.inform("key_points", message, about=markups[0].file)
    classes = set[str]()
    for markup in markups:
        for shape in [shape for shape in markup.shapes if shape.kind != POINT] or markup.shapes:
            classes.update(*shape.labels.values())

    def counts(shape: Shape) -> bool:
        return shape.kind != POINT or all(map(classes.issuperset, shape.labels.values()))

    return [replace(each, shapes=[*filter(counts, each.shapes)] or each.shapes) for each in markups]


def _group(markup: Markup, field: str | None) -> str | None:
    named = markup.labels(field) if field else frozenset()
    if len(named) > 1:
        raise InputError(f"{markup.base.source}: {field} is {some(sorted(named))}. Keep one.")
    return next(iter(named), None)


def _other_tags(
    context: Context, markup: Markup, classes: set[str], remarks: dict[str, set[str]]
) -> Iterator[str]:
    """Those of an image with no shapes that name its class."""
    config = context.config
    for field, tag in ((field, tag) for field, tags in markup.tags.items() for tag in tags):
        may_label = field in _POOLS or field not in remarks or fields.is_like_a_label(field)
        if key(tag) in classes:
            yield tag
        elif tag in remarks.get(field, ()):
            continue
        elif class_names.negative([tag]) or (may_label and not config.unboxed_class):
            yield tag
        elif may_label:
            mapped = [f"{grade}={name}" for grade, name in config.label_map.items()]
            own = flag("data.label_map", [*mapped, f"{tag}={tag}"])
            remark = flag("data.label_map", [*mapped, f"{tag}={config.unboxed_class}"])
            raise InputError(
                f"{markup.base.source}: the image has no shape, and {tag} may be its class or a "
                f"remark.\n  Its class: {own}\n  A remark: {remark}"
            )


def _of_shapes(
    markup: Markup, base: Annotation, chosen: str, classes: set[str]
) -> Iterator[Annotation]:
    for shape in markup.shapes:
        labels = () if markup.tags.get(chosen) else shape.labels.get(chosen, ())
        if not markup.labels(chosen):
            # Its own label stands in only if it is one of the classes: `lesion` is no third one.
            own = shape.labels.get(SHAPES, ())
            labels = tuple(label for label in own if key(label) in classes)
            if own and not labels:
                raise InputError(
                    f"{base.source}: the shape {own[0]} has no value for {chosen}, which is the "
                    "label. Give it one."
                )
            if not (labels or shape.box):
                raise InputError(f"{base.source}: a shape has no label and no box.")
        for label in list[str | None](labels) or [None]:
            yield replace(shape.on(base), label=label)
