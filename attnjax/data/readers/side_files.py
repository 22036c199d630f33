"""Boxes, masks, patients and pixel sizes that lie in other files than the labels."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from attnjax.data.columns import headers
from attnjax.data.files import kinds, mask_names
from attnjax.data.files.accounting import Reason
from attnjax.data.files.kinds import Kind
from attnjax.data.files.tree import casefold
from attnjax.data.images import pixel_size
from attnjax.data.readers import manifest, table_boxes, tables, tools
from attnjax.data.readers.reading import Context, Found
from attnjax.data.records import Annotation
from attnjax.errors import InputError


def with_tools(context: Context, found: Found) -> Found:
    """For a table with no regions: the boxes from the files of a labelling tool."""
    if _localized(found.annotations) or not any(map(kinds.holds_shapes, context.unread(Kind.TEXT))):
        return found
    used = set(context.sources)
    try:
        drawings = tools.read_folder(context)
    except InputError as error:  # `note_unread_shapes` stops training for it.
        context.sources.intersection_update(used)
        context.warn("unread_files", "Some files could not be understood.", str(error))
        return found
    rows = _with_regions(found.annotations, drawings.unlabelled())
    return Found(f"{found.layout} with {drawings.layout}", rows) if _localized(rows) else found


def with_tables(context: Context, found: Found) -> Found:
    """The regions, groups and pixel sizes that other tables give to images which have none."""
    rows = found.annotations
    for file in context.unread(Kind.TABLE):
        listed = {row.image for row in rows}
        localized = _localized(rows)
        side = [row for row in _side_rows(context, file) if row.image in listed]
        joined = []
        drawn = _localized(side)
        if drawn and not drawn & localized:
            rows = _with_regions(rows, side)
            joined.append("boxes or masks")
        elif drawn - localized:  # It rivals the regions that were read, and has more.
            context.pass_over([file], Reason.SHAPES)
            continue
        groups = {row.image: row.group for row in side if row.group}
        if groups and not any(row.group for row in rows if row.image in groups):
            rows = [replace(row, group=groups.get(row.image, row.group)) for row in rows]
            joined.append("groups")
        sizes = {row.image: _pixel_size(row) for row in side if _pixel_size(row)}
        if any(row.image in sizes and not _pixel_size(row) for row in rows):
            rows = [_with_pixel_size(row, sizes.get(row.image, "")) for row in rows]
            joined.append("sizes of the pixels")
        if joined:
            context.sources.add(file)
            message = f"Another table gives the {' and the '.join(joined)}."
            context.inform("side_table", message, context.folder.name(file))
    return found._replace(annotations=rows)


def note_unread_shapes(context: Context, found: Found) -> None:
    """Marks the files whose shapes are lost: no image that they are about has a region."""
    listed = {row.image for row in found.annotations}
    localized = _localized(found.annotations)
    texts = filter(kinds.holds_shapes, context.unread(Kind.TEXT))
    sheets = (file for file in context.unread(Kind.TABLE) if _has_shape_columns(context, file))
    for file in (*texts, *sheets) if listed - localized else ():
        if images := _subjects(context, file):
            is_lost = bool(images & listed) and not images & localized
        else:  # Numbers alone may be anything.
            is_table = context.folder.files[file] is Kind.TABLE
            is_lost = not localized and (is_table or kinds.names_shapes(file))
        if is_lost:
            context.pass_over([file], Reason.SHAPES)


def _localized(rows: Iterable[Annotation]) -> set[Path]:
    return {row.image for row in rows if row.box or row.masks}


def _pixel_size(row: Annotation) -> str:
    return row.metadata.get(pixel_size.COLUMN, "")


def _with_pixel_size(row: Annotation, size: str) -> Annotation:
    return replace(row, metadata={**row.metadata, pixel_size.COLUMN: _pixel_size(row) or size})


def _with_regions(rows: list[Annotation], drawn: Iterable[Annotation]) -> list[Annotation]:
    """Each row once for each region of its image. Who drew a region has no say in the label."""
    regions = defaultdict(list)
    for region in drawn:
        regions[region.image].append(region)
    voted = {row.image for row in rows if row.annotator}
    return [
        replace(
            region,
            label=row.label,
            lists_findings=row.lists_findings,
            exam=row.exam,
            view=row.view,
            series=row.series,
            group=row.group,
            split=row.split,
            annotator=row.annotator if row.image in voted else region.annotator,
            metadata=row.metadata,
            fault=row.fault,
        )
        for row in rows
        for region in (regions[row.image] if _localized(regions[row.image]) else [row])
    ]


def _side_rows(context: Context, file: Path) -> list[Annotation]:
    sheets = []
    if file.suffix.lower() in tables.SUFFIXES and file not in context.failures:
        with contextlib.suppress(InputError):  # It may be mere notes, and is counted as not read.
            sheets = tables.with_images(context, file)
    if not sheets:
        return []
    # The user's names for columns may be meant for the other table.
    keys = {"", *map(headers.key, sheets[0].header)}
    absent = {
        role: None
        for role, name in context.columns.items()
        if headers.key(name.rsplit(":", 1)[0].split("+")[0]) not in keys
    }
    side = context.with_columns({**absent, "label": "", "split": ""})
    with context.trying(file):
        return manifest.read_sheets(side, sheets).annotations
    return []


def _has_shape_columns(context: Context, file: Path) -> bool:
    with contextlib.suppress(InputError):
        is_readable = file.suffix.lower() in tables.SUFFIXES
        return is_readable and table_boxes.names_regions(tables.first_row(context, file))
    return False


def _subjects(context: Context, file: Path) -> set[Path]:
    """The images that a file is named after, or names."""
    own = next(filter(context.index.named, mask_names.cores(casefold(file.stem))), "")
    return context.index.meant_by(file, [own, *kinds.images_named_in(file)])
