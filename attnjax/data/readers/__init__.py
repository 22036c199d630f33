"""Recognises a data set's layout, and reads it into annotations."""

import os
import re
from dataclasses import replace
from pathlib import Path

from attnjax.config.settings import Source
from attnjax.data import files
from attnjax.data.files import Folder
from attnjax.data.readers import boxes, folders, manifest, split_lists, tables, tfds
from attnjax.data.records import Finding, Reading
from attnjax.errors import InputError, some

_NUMBERED_PART = re.compile(r"(?:split|fold)[ _-]?(\d+)", re.IGNORECASE)


def read(source: str, config: Source) -> Reading:
    path = Path(os.path.abspath(Path(source).expanduser()))
    if source.startswith("tfds:"):
        reading = tfds.read_tfds(source.removeprefix("tfds:"), config)
    elif not path.exists():
        raise InputError(f"{source}: no such file or folder.")
    elif path.is_dir() and (prepared := tfds.prepared_folder(path)):
        reading = tfds.read_tfds(prepared, config)
    else:
        reading = _read_files(path, config)
    return _grouped(reading, config.group_pattern) if config.group_pattern else reading


def _read_files(path: Path, config: Source) -> Reading:
    if (path / "manifest.csv").is_file():
        path /= "manifest.csv"
    elif path.is_file() and path.suffix.lower() in (".yaml", ".yml"):  # YOLO's data.yaml
        path = path.parent
    # COCO keeps annotations/ beside the images.
    is_nested = path.is_file() and files.fold(path.parent.name) == "annotations"
    folder = Folder(path if path.is_dir() else path.parents[is_nested])
    if path.is_dir():
        reading = _read_tables(folder, config) or folders.read_folder(folder, config)
    elif path.suffix.lower() == ".json":
        reading = Reading(folder.root, "COCO boxes", tuple(boxes.read_coco(folder, path)))
        if not reading.annotations:
            raise InputError(f"{path} lists no COCO images. For LabelMe, name the whole folder.")
    elif path.suffix.lower() in (*tables.SUFFIXES, ".txt"):
        reading = manifest.read_manifest(path, folder, config.columns)
    else:
        raise InputError(f"{path} is no table, COCO file or folder. Unpack archives first.")

    lists = split_lists.configured_lists(folder, config)
    if not lists and not any(annotation.split for annotation in reading.annotations):
        placed = (replace(row, split=folder.split_of(row.image)) for row in reading.annotations)
        reading = replace(reading, annotations=tuple(placed))
        if path.is_dir() and not any(annotation.split for annotation in reading.annotations):
            lists = split_lists.found_lists(folder)
    return split_lists.with_lists(reading, folder, lists, config) if lists else reading


def _read_tables(folder: Folder, config: Source) -> Reading | None:
    """One table for everything, or one for each split."""
    found = [
        file
        for file in folder.with_suffix(*tables.SUFFIXES)
        if file.suffix.lower() != ".xls"
        and manifest.read_rows(file, config.columns, "image", "label")
    ]
    splits = {file: files.split_within(file.stem) or folder.split_of(file) for file in found}
    numbered = [file for file in found if _NUMBERED_PART.fullmatch(file.stem)]
    whole = [file for file in found if not splits[file] and file not in numbered]
    whole = [file for file in whole if files.fold(file.stem) == "manifest"] or whole
    if len(whole) > 1:
        raise InputError(
            f"{folder.root} holds several tables of labels: {some(map(folder.name, whole))}. "
            "Give the path of the one to use."
        )
    if not found:
        return None
    if not whole and len(numbered) == 2:
        splits.update(zip(numbered, ("train", "test"), strict=True))
    used = whole or found
    parts = [manifest.read_manifest(file, folder, config.columns) for file in used]
    annotations = tuple(
        replace(row, split=row.split or splits[file])
        for file, part in zip(used, parts, strict=True)
        for row in part.annotations
    )
    findings = [finding for part in parts for finding in part.findings]
    if whole and numbered and not config.split_files:
        message = (
            "Numbered split files are not used unless you name them, for example "
            f"--config.data.split_files=train={numbered[0].name},test={numbered[-1].name}."
        )
        findings.append(Finding("split_files", "info", message))
    layout = f"{parts[0].layout} in {some(map(folder.name, used))}"
    return Reading(folder.root, layout, annotations, tuple(findings))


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
