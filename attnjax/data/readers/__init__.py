"""Recognises a data set's layout, and reads it into annotations."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from attnjax.config.settings import Source
from attnjax.data.files.tree import Folder, casefold
from attnjax.data.readers import (
    arrays,
    folders,
    frames,
    manifest,
    mask_files,
    nnunet,
    series,
    side_files,
    split_lists,
    square_pixels,
    table_search,
    tables,
    tfds,
    tools,
    unlabelled,
)
from attnjax.data.readers.reading import Context, Found, Reading
from attnjax.data.readers.tools import yolo_config
from attnjax.errors import InputError


def read(source: str, config: Source, classes: Sequence[str] = ()) -> Reading:
    """`classes` are those of a trained model, which help to tell what the labels are."""
    path = Path(os.path.abspath(Path(source).expanduser()))
    if source.startswith("tfds:"):
        reading = tfds.read_tfds(source.removeprefix("tfds:"), config)
    elif not (path.exists() or frames.is_stand_in(path)):
        raise InputError(f"{source}: no such file or folder.")
    elif prepared := tfds.prepared_folder(path):
        reading = tfds.read_tfds(prepared, config)
    else:
        path = manifest.within(path)
        context = Context(_root(path, config), config, classes)
        found = _read_folder(context) if path.is_dir() else _read_file(context, path)
        searched = path.is_dir() or path.suffix.lower() in yolo_config.SUFFIXES
        found = split_lists.with_splits(context, found, search=searched)
        found = side_files.with_tables(context, found)
        found = unlabelled.left_out(context, found)
        found = series.joined(context, found)
        found = mask_files.with_masks(context, found)
        found = nnunet.with_lesions(context, found)
        side_files.note_unread_shapes(context, found)
        reading = square_pixels.with_shown_boxes(context.finish(found))
    return _grouped(reading, config.group_pattern) if config.group_pattern else reading


def _root(path: Path, config: Source) -> Path:
    if path.is_dir():
        return path
    if path.suffix.lower() in yolo_config.SUFFIXES:
        return yolo_config.read(Context(path.parent, config), path).root
    # COCO keeps annotations/ beside the images.
    return path.parents[1] if casefold(path.parent.name) == "annotations" else path.parent


def _read_folder(context: Context) -> Found:
    if found := table_search.read_tables(context):
        return side_files.with_tools(context, found)
    drawings = tools.read_folder(context)
    found = None if drawings.markups else table_search.read_indirect_tables(context)
    if not found and len(drawings.labels()) < 2:  # Shapes of several kinds are the labels.
        found = table_search.read_unusual_tables(context)
    if found:
        # The tools' files count as read only if they give the table its regions.
        context.sources -= {markup.file for markup in drawings.markups}
        return side_files.with_tools(context, found)
    if not drawings.markups:
        table_search.refuse_near_misses(context)
        if found := nnunet.read(context):
            table_search.refuse_dropped_labels(context)
            return found
    described = yolo_config.implied(context) if "YOLO" in drawings.by_format else None
    return folders.read_folder(context, drawings, described)


def _read_file(context: Context, file: Path) -> Found:
    suffix = file.suffix.lower()
    if suffix in yolo_config.SUFFIXES:
        named = yolo_config.read(context, file)
        drawings = tools.read_yolo(context, named)
        if not drawings.markups:
            return _read_folder(context)
        return folders.read_folder(context, drawings, named)
    if suffix in tools.SUFFIXES:
        drawings = tools.read_file(context, file)
        return Found(drawings.layout, drawings.annotations(context))
    if suffix in (*tables.SUFFIXES, ".txt"):
        context.sources.add(file)
        return side_files.with_tools(context, manifest.read_manifest(context, file))
    if suffix == ".npz":
        raise InputError(arrays.how_to_unpack(file))
    raise InputError(f"{file} is no table, annotation file or folder. Unpack archives first.")


def _grouped(reading: Reading, pattern: str) -> Reading:
    """The pattern is tried on the file's name, then on its path below the data's folder."""
    folder = Folder(reading.root)

    def group(image: Path) -> str:
        match = re.search(pattern, image.name) or re.search(pattern, folder.name(image))
        if not match:
            raise InputError(
                f"config.data.group_pattern, {pattern}, does not match {folder.name(image)}."
            )
        return match[1] if match.re.groups else match[0]

    grouped = (replace(row, group=group(row.image)) for row in reading.annotations)
    return replace(reading, annotations=tuple(grouped))
