"""Splits that come as lists of file names."""

from dataclasses import replace
from pathlib import Path

from attnjax.config.settings import Source
from attnjax.data import files
from attnjax.data.files import Folder
from attnjax.data.readers import manifest
from attnjax.data.records import Finding, Reading
from attnjax.errors import InputError


def configured_lists(folder: Folder, config: Source) -> dict[Path, str]:
    lists = {}
    for word, name in config.split_files.items():
        if (split := files.split_named(word)) is None:
            raise InputError(f"config.data.split_files names {word}; use train, val or test.")
        lists[folder.root / name if (folder.root / name).is_file() else Path(name)] = split
    return lists


def found_lists(folder: Folder) -> dict[Path, str]:
    """Files such as train.txt and ImageSets/Main/val.txt."""
    named = {
        file: split
        for file in folder.with_suffix(".txt", ".csv", ".tsv")
        if (split := files.split_named(file.stem))
    }
    # VOC keeps a set of lists for each of its tasks.
    return {file: split for file, split in named.items() if file.parent.name == "Main"} or named


def with_lists(reading: Reading, folder: Folder, lists: dict[Path, str], config: Source) -> Reading:
    annotations = list(reading.annotations)
    splits: dict[Path, tuple[str, Path]] = {}
    known = {annotation.image for annotation in reading.annotations}
    for file, split in lists.items():
        if manifest.read_rows(file, config.columns, "image", "label"):  # It may bring more images.
            rows = manifest.read_manifest(file, folder, config.columns).annotations
            annotations += [row for row in rows if row.image not in known]
        for source, name in _entries(file, config):
            image = folder.find(name, file.parent, source, split=split)
            if not image.is_file() and name.startswith("data/"):  # Darknet's own prefix.
                image = folder.find(name.removeprefix("data/"), file.parent, source)
            if splits.setdefault(image, (split, file))[0] != split:
                raise InputError(f"{source}: {name} is also listed in {splits[image][1]}.")
    images = dict.fromkeys(annotation.image for annotation in annotations)
    if not any(image in splits for image in images):
        raise InputError(
            f"{', '.join(map(str, lists))}: no name there matches an image of the data."
        )
    # With a list for training, an image on no list was left out on purpose.
    rest = None if "train" in lists.values() else "train"
    placed = tuple(
        replace(row, split=splits[row.image][0] if row.image in splits else rest)
        for row in annotations
        if row.image in splits or rest
    )
    strays = {
        "are on no split list": [image for image in images if image not in splits and not rest],
        "are on a split list but not in the data": [i for i in splits if i not in images],
    }
    findings = list(reading.findings)
    for what, paths in strays.items():
        if paths:
            message = f"{len(paths)} images {what}, and are left out."
            findings.append(Finding("unlisted", "warning", message, tuple(map(folder.name, paths))))
    layout = f"{reading.layout}, split by {', '.join(file.name for file in lists)}"
    return Reading(reading.root, layout, placed, tuple(findings))


def _entries(file: Path, config: Source) -> list[tuple[str, str]]:
    for columns in (config.columns, {}):
        if table := manifest.read_rows(file, columns, "image"):
            at = manifest.roles(table.header, columns)["image"]
            return [(f"{file}, row {number}", cells[at]) for number, cells in table.rows]
    lines = enumerate(files.read_text(file).splitlines(), start=1)
    return [
        (f"{file}, line {number}", line.strip(' \t",;')) for number, line in lines if line.strip()
    ]
