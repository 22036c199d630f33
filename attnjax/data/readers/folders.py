"""Folders of images: classes from folder names or from box files, and masks by their names."""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from attnjax.config.settings import Source
from attnjax.data import files
from attnjax.data.files import Folder, fold
from attnjax.data.readers import boxes
from attnjax.data.records import Annotation, Finding, Reading
from attnjax.errors import InputError

# In order of trust. YOLO is last because exports to it lose boxes most often.
_BOX_READERS: dict[str, Callable[[Folder], Iterator[Annotation]]] = {
    "COCO": boxes.read_coco,
    "Pascal VOC": boxes.read_voc,
    "LabelMe": boxes.read_labelme,
    "YOLO": boxes.read_yolo,
}
_CONTAINERS = {"image", "images", "img", "imgs", "jpegimages", "frames", "photos", "data"}


def read_folder(folder: Folder, config: Source) -> Reading:
    source, annotations, findings = _best_boxes(folder)
    listed = dict.fromkeys(annotation.image for annotation in annotations)
    unlisted = [f for f in folder.pictures if f not in listed and not folder.is_mask(f)]
    if not listed and not unlisted:
        raise InputError(
            f"{folder.root} holds no images (JPEG, PNG, TIFF, BMP, WebP, HEIC, DICOM)."
        )
    classes = _class_folders(folder, [*listed, *unlisted])
    by_folder = _folders_are_classes(classes, annotations, config)
    if source == "COCO" and not by_folder and unlisted:  # COCO lists its images, boxed or not.
        message = f"{len(unlisted)} images are not in the COCO file, and are left out."
        findings.append(Finding("unlisted", "warning", message, tuple(map(folder.name, unlisted))))
        unlisted = []
    annotations += [Annotation(image=image, source=str(image)) for image in unlisted]
    if by_folder:
        annotations = [_labelled_by_folder(row, classes[row.image]) for row in annotations]
        findings += _subfolders(classes)
    masks, unpaired = _pair_masks(folder, [*listed, *unlisted])
    annotations = [replace(row, masks=masks.get(row.image, ())) for row in annotations]
    if unpaired:
        message = f"{len(unpaired)} files are named like masks but match no image, and are unused."
        findings.append(
            Finding("unpaired_masks", "warning", message, tuple(map(folder.name, unpaired)))
        )
    parts = (
        ["class folders"] * by_folder + [f"{source} boxes"] * bool(source) + ["masks"] * bool(masks)
    )
    return Reading(folder.root, " with ".join(parts), tuple(annotations), tuple(findings))


def _best_boxes(folder: Folder) -> tuple[str, list[Annotation], list[Finding]]:
    found = {name: rows for name, read in _BOX_READERS.items() if (rows := list(read(folder)))}
    if not found:
        return "", [], []
    counts = {name: sum(row.box is not None for row in rows) for name, rows in found.items()}
    used = next((name for name in found if counts[name]), next(iter(found)))
    others = ", ".join(f"{name} ({counts[name]} boxes)" for name in found if name != used)
    message = f"Boxes come from the {used} files ({counts[used]} boxes). Not used: {others}."
    return used, found[used], [Finding("box_source", "info", message)] * bool(others)


def _meaningful(folder: Folder, file: Path) -> list[str]:
    """A file's folders, less those that only say what kind of file it is, or its split."""
    return [
        name
        for name in folder.parents(file)
        if fold(name) not in _CONTAINERS
        and not files.split_named(name)
        and not files.is_mask_folder(name)
    ]


def _class_folders(folder: Folder, images: list[Path]) -> dict[Path, list[str]]:
    """Each image's folders from its class down. Those that wrap every image are dropped."""
    chains = {image: _meaningful(folder, image) for image in images}
    filled = [chain for chain in chains.values() if chain]
    levels = zip(*filled, strict=False)
    shared = len(list(itertools.takewhile(lambda names: len(set(names)) == 1, levels)))
    if filled and shared == max(map(len, filled)):
        shared -= 1  # A single class.
    return {image: chain[shared:] for image, chain in chains.items()}


def _folders_are_classes(
    classes: dict[Path, list[str]], annotations: list[Annotation], config: Source
) -> bool:
    """Beside labelled boxes, folders may as well be patients."""
    if not annotations:
        return True
    names = {fold(chain[0]) for chain in classes.values() if chain}
    labels = {fold(annotation.label) for annotation in annotations if annotation.label}
    if len(names) < 2 or not all(classes.values()):
        return False
    uninformative = len(labels) < 2 or all(label.isdigit() for label in labels)
    return bool(names & labels) or (
        uninformative and not (config.unboxed_class or config.label_map)
    )


def _labelled_by_folder(annotation: Annotation, folders: list[str]) -> Annotation:
    if not folders:
        raise InputError(
            f"{annotation.image} has no label: it is in no class folder, and there is no "
            "table with image and label columns. Move it into its class's folder, add a "
            "manifest.csv, or name your table's columns with --config.data.columns."
        )
    return replace(annotation, label=folders[0])


def _subfolders(classes: dict[Path, list[str]]) -> list[Finding]:
    if all(len(chain) == 1 for chain in classes.values()):
        return []
    message = (
        "The class folders have subfolders. If these are patients or videos, keep each in one "
        "split with --config.data.group_pattern='([^/]+)/[^/]+$'."
    )
    return [Finding("subfolders", "warning", message)]


def _pair_masks(
    folder: Folder, images: list[Path]
) -> tuple[dict[Path, tuple[Path, ...]], list[Path]]:
    def keys(file: Path, stem: str) -> list[tuple[object, ...]]:
        """From the closest kind of match to the loosest."""
        names = [re.sub(r"[ _-]masks?$", "", fold(name)) for name in folder.parents(file)]
        place = (folder.split_of(file), *_meaningful(folder, folder.root.joinpath(*names, "_")))
        number = re.sub(r"^\D+", "", stem) or stem  # img- (7) and ann- (7)
        return [(0, file.parent, stem), (1, place, stem), (2, place, number), (3, stem)]

    masks = sorted(set(filter(folder.is_mask, folder.pictures)) - set(images))
    index = defaultdict(list)
    for image in images if masks else ():
        for key in keys(image, fold(image.stem)):
            index[key].append(image)
    paired: dict[Path, tuple[Path, ...]] = {}
    unpaired = []
    for mask in masks:
        matches = (index[key] for key in keys(mask, files.masked_stem(mask)))
        if owner := next((found[0] for found in matches if len(found) == 1), None):
            paired[owner] = (*paired.get(owner, ()), mask)
        else:
            unpaired.append(mask)
    return paired, unpaired
