"""Pairs masks with their images, by name and place."""

import re
from collections import defaultdict
from pathlib import Path

from attnjax.data import files
from attnjax.data.accounting import Reason
from attnjax.data.files import Folder, fold
from attnjax.data.readers import class_folders
from attnjax.data.readers.reading import Context
from attnjax.data.records import Finding


def pair(context: Context, images: list[Path]) -> dict[Path, tuple[Path, ...]]:
    """The masks of each image that has any."""
    folder = context.folder
    masks = sorted(set(filter(folder.is_mask, folder.pictures)) - set(images))
    index = defaultdict(list)
    for image in images if masks else ():
        for key in _keys(folder, image, fold(image.stem)):
            index[key].append(image)
    paired: dict[Path, tuple[Path, ...]] = {}
    for mask in masks:
        matches = (index[key] for key in _keys(folder, mask, files.masked_stem(mask)))
        if owner := next((found[0] for found in matches if len(found) == 1), None):
            paired[owner] = (*paired.get(owner, ()), mask)
        else:
            context.pass_over([mask], Reason.UNPAIRED_MASK)
    places = {folder.parents(mask) for mask in masks}
    names = {
        name for at in places for n, name in enumerate(at) if folder.is_mask_folder(at[: n + 1])
    }
    if names:
        message = "Folders with these names are taken for masks. If one is a class, rename it."
        context.note(
            Finding("mask_folders", "info", message, (), (*(f"{n}/" for n in sorted(names)),))
        )
    return paired


def _keys(folder: Folder, file: Path, stem: str) -> list[tuple[object, ...]]:
    """From the closest kind of match to the loosest."""
    # benign_masks/ stands for benign/.
    names = tuple(re.sub(r"[ _-]masks?$", "", name, flags=re.I) for name in folder.parents(file))
    place = (folder.split_of(file), *map(fold, class_folders.meaningful(folder, names)))
    number = re.sub(r"^\D+", "", stem) or stem  # img- (7) and ann- (7)
    return [(0, file.parent, stem), (1, place, stem), (2, place, number), (3, stem)]
