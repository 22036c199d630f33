"""nnU-Net's layout, whose dataset.json says what each value in a mask means."""

import functools
import json
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from attnjax.data import volumes
from attnjax.data.files import given, mask_names
from attnjax.data.files.accounting import Reason
from attnjax.data.files.tree import casefold
from attnjax.data.images import decode, limits, masks
from attnjax.data.readers.reading import Context, Found
from attnjax.data.readers.tools.markup import parsing
from attnjax.data.records import Annotation
from attnjax.data.volumes import masks as volume_masks
from attnjax.errors import InputError, flag, listed

_MASK_FOLDERS = {"imagesTr": "labelsTr", "imagesTs": "labelsTs"}
_BACKGROUND = "background"
_IGNORE = "ignore"

Labels = dict[str, list[int]]  # A name, to its values in the masks. A region has several.


class Drawn(NamedTuple):
    """What one mask shows."""

    labels: Labels
    values: np.ndarray  # [h, w], or a volume's
    names: list[str]  # Less the background and what is ignored.
    has_ignored: bool


def read(context: Context) -> Found | None:
    """Where no table gives the classes, an image's class is the label in its mask."""
    folder = context.folder
    cases = defaultdict(list)
    for image in folder.pictures:
        if image.parent.name in _MASK_FOLDERS and _description(image).is_file():
            place = image.parents[1] / _MASK_FOLDERS[image.parent.name]
            stem = volumes.stem(image)
            cases[place / image.name.replace(stem, mask_names.CHANNEL.sub("", stem), 1)].append(
                image
            )
    if not any(mask in folder.files for mask in cases):
        return None
    rows = [row for mask, images in cases.items() for row in _rows(context, mask, images)]
    if any(len(images) > 1 for images in cases.values()):
        message = "The channels of a case are one group, and one exam if they are volumes."
        context.inform("channels", message)
    return Found("nnU-Net's folders", rows)


def with_lesions(context: Context, found: Found) -> Found:
    """Takes from nnU-Net's masks what dataset.json or the label map says is no lesion."""
    classes = sorted({row.label for row in found.annotations if row.label})
    lesion = functools.cache(functools.partial(_lesion, context, classes))
    rows = [replace(row, masks=tuple(map(lesion, row.masks))) for row in found.annotations]
    return found._replace(annotations=rows)


def _rows(context: Context, mask: Path, images: list[Path]) -> list[Annotation]:
    if mask not in context.folder.files:
        context.pass_over(images, Reason.UNLABELLED)
        return []
    try:
        labels, values, names, has_ignored = _drawn(context, mask)
    except limits.UnreadableError as error:
        fault = f"{error} (its mask, {mask})"
        return [Annotation(image=image, source=str(mask), fault=fault) for image in images]
    if unnamed := _present(values).difference(*labels.values()):
        raise InputError(f"{mask} has the value {min(unnamed)}. Add it to dataset.json's labels.")
    if has_ignored and not names:  # What nobody looked at may hold a lesion.
        context.pass_over([*images, mask], Reason.UNLABELLED)
        return []
    is_grouped = len(images) > 1 and context.columns.get("group") != ""
    exams = {} if context.columns.get("exam") == "" else given.cases(images, context.folder.root)
    return [
        Annotation(
            image=image,
            source=str(mask),
            label=name,
            masks=() if context.columns.get("mask") == "" else (mask,),
            exam=exams.get(image),
            group=volumes.stem(mask) if is_grouped else None,
        )
        for image in images
        for name in names or [_BACKGROUND]
    ]


def _lesion(context: Context, classes: list[str], mask: Path) -> Path:
    """The mask itself if all that it marks is lesion, and else a copy that marks only that."""
    if mask.parent.name not in _MASK_FOLDERS.values() or not _description(mask).is_file():
        return mask
    try:
        labels, values, names, _ = _drawn(context, mask)
    except limits.UnreadableError:  # Inspecting it reports that.
        return mask
    is_settled = not set(map(casefold, context.config.label_map)).isdisjoint(map(casefold, labels))
    if len(names) > 1 and not is_settled:
        raise _which_is_the_lesion(context, mask, names, classes)
    # Regions overlap: a tumour's value belongs to its organ too.
    kept = {value for name in names for value in labels[name]}
    is_other = np.isin(values, list(set().union(*labels.values()) - kept - {0}))
    if not is_other.any():
        return mask
    context.sources.add(mask)
    lesion = (values != 0) & ~is_other
    return volume_masks.write_copy(lesion, mask) if values.ndim > 2 else masks.write_copy(lesion)


def _which_is_the_lesion(
    context: Context, mask: Path, names: list[str], classes: list[str]
) -> InputError:
    # The map names every class, or a label that is no class would be taken for a misspelling.
    same = {name: name for name in (*classes, *names)} | dict(context.config.label_map)
    readings = {f"If {name} is no lesion": same | {name: _BACKGROUND} for name in names}
    lines = [
        f"\n  {reading}: {flag('data.label_map', map('='.join, pairs.items()))}"
        for reading, pairs in (readings | {"If all are lesions": same}).items()
    ]
    return InputError(f"{mask} marks {listed(names)}. Say which are lesions.{''.join(lines)}")


def _description(file: Path) -> Path:
    return file.parent.parent / "dataset.json"


def _labels(context: Context, mask: Path) -> Labels:
    file = _description(mask)
    context.sources.add(file)
    text = context.text.read(file)
    with parsing(file, "nnU-Net"):
        labels = json.loads(text)["labels"]
        if all(map(str.isdigit, labels)):  # Its first version has the values first.
            labels = {name: value for value, name in labels.items()}
        return {name: np.ravel(values).astype(int).tolist() for name, values in labels.items()}


def _present(values: np.ndarray) -> set[int]:
    return set(np.unique(values[values != 0]).tolist())


def _drawn(context: Context, mask: Path) -> Drawn:
    labels = _labels(context, mask)
    if volumes.is_volume_file(mask):
        values = volume_masks.read_labels(mask)
    else:
        picture, _ = decode.open_upright(mask, None, decode.VERSION)
        values = np.atleast_3d(np.asarray(picture))[..., 0]
    present = _present(values)
    shown = [name for name in labels if present.intersection(labels[name])]
    mapped = {casefold(name): casefold(to) for name, to in context.config.label_map.items()}
    meanings = {name: mapped.get(casefold(name), casefold(name)) for name in shown}
    names = [name for name in shown if meanings[name] not in (_BACKGROUND, _IGNORE)]
    return Drawn(labels, values, names, _IGNORE in meanings.values())
