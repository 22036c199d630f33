"""Opens each image and its masks for the first time, and says which cannot be used."""

import os
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from attnjax.data.files.accounting import Account, Reason
from attnjax.data.files.tree import Folder
from attnjax.data.images import decode, limits, polarity
from attnjax.data.images.masks import Marks, is_copy, marked_pixels
from attnjax.data.images.store import ImageStore, Inspection, file_digest
from attnjax.data.readers.reading import Reading
from attnjax.data.readers.regions import rescaling
from attnjax.data.records import Annotation, Notice
from attnjax.errors import InputError
from attnjax.runtime import console


class Mask(NamedTuple):
    digest: str
    marks: Marks


class Opened(NamedTuple):
    image: Inspection
    masks: dict[Path, Mask]  # Those that are used.
    fault: str = ""  # Why its masks are not, in which case it has boxes.


class Inspected(NamedTuple):
    opened: dict[Path, Opened]
    unreadable: dict[str, str]  # An image's name, to the cause.
    account: Account
    notices: list[Notice]


def inspect(
    reading: Reading, by_image: Mapping[Path, list[Annotation]], store: ImageStore
) -> Inspected:
    folder = Folder(reading.root)
    opened = {}
    unreadable = {}
    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        results = _in_chunks(pool, store, list(by_image.values()))
        tracked = console.track(results, len(by_image), "Reading")
        for image, result in zip(by_image, tracked, strict=True):
            if isinstance(result, str):
                unreadable[folder.name(image)] = result
            else:
                opened[image] = result
    boxed = {image for image, rows in by_image.items() if any(row.box for row in rows)}
    faults = [f"{folder.name(image)}: {each.fault}" for image, each in opened.items() if each.fault]
    notices = []
    for has_boxes in (False, True):
        images = [image for image in opened if (image in boxed) == has_boxes]
        marks = {file: mask.marks for image in images for file, mask in opened[image].masks.items()}
        lesions, found = polarity.settle(marks, folder.name)
        for image in images:
            used = {lesions[f]: mask for f, mask in opened[image].masks.items() if f in lesions}
            opened[image] = opened[image]._replace(masks=used)
        unread = [notice for notice in found if has_boxes and notice.kind == "unread_masks"]
        doubtful = (name for notice in unread for name in notice.images)
        faults += [f"{name}: white or black could be the lesion" for name in doubtful]
        notices += [notice for notice in found if notice not in unread]
    if faults:
        message = f"Masks that cannot be used, so that boxes stand in for them: {len(faults)}."
        notices.append(Notice("unused_masks", "warning", message, details=tuple(faults)))
    return Inspected(opened, unreadable, _account(reading, opened, boxed), notices)


def _in_chunks(
    pool: ThreadPoolExecutor, store: ImageStore, images: list[list[Annotation]]
) -> Iterator[Opened | str]:
    # A chunk at a time, so that an error or Ctrl-C does not wait for the whole set.
    for start in range(0, len(images), 64):
        yield from pool.map(lambda rows: _inspect(store, rows), images[start : start + 64])


def _inspect(store: ImageStore, rows: list[Annotation]) -> Opened | str:
    """What an image is, with the digests of the masks that it uses; or why it cannot be read."""
    if rows[0].fault:
        return rows[0].fault
    try:
        inspection = store.inspect(rows[0].image)
    except limits.UnreadableError as error:
        return str(error) if rows[0].image.exists() else f"{error} ({rows[0].source})"
    used = {}
    for mask in dict.fromkeys(mask for row in rows for mask in row.masks):
        try:
            digest = file_digest(mask)
            pixels = marked_pixels(mask)
            if pixels.any():
                _check_size(mask, (pixels.shape[1], pixels.shape[0]), rows[0].image, inspection)
                used[mask] = Mask(digest, Marks.of(pixels))
        except InputError as error:
            if any(row.box for row in rows):
                return Opened(inspection, {}, str(error))
            if not isinstance(error, limits.UnreadableError):
                raise
            return f"{error} (its mask, {mask})"
    return Opened(inspection, used)


def _check_size(mask: Path, size: decode.Size, image: Path, shown: Inspection) -> None:
    """A mask may have the proportions of the image as it is shown, or as it is stored."""
    try:
        rescaling(size, (shown.width, shown.height), str(mask))
    except InputError:
        rescaling(size, decode.stored_size(image), str(mask))


def _account(reading: Reading, readable: Mapping[Path, Opened], boxed: set[Path]) -> Account:
    """Completes the reader's account with what the pixels showed."""
    used = set(reading.sources)
    passed_over = dict(reading.passed_over)
    for row in reading.annotations:
        if row.image not in readable:
            present = filter(os.path.lexists, (row.image, *row.masks))
            passed_over |= dict.fromkeys(present, Reason.UNREADABLE)
        elif row.image in boxed and not readable[row.image].masks:
            passed_over |= dict.fromkeys(filter(os.path.lexists, row.masks), Reason.BOXED_MASK)
        else:
            used.update(m for m in row.masks if not is_copy(m) or m.is_relative_to(reading.root))
    return Account.of(used | readable.keys(), passed_over, Folder(reading.root).name)
