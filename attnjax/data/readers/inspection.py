"""Opens each image and its masks for the first time, and says which cannot be used."""

import os
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from attnjax.data.files import kinds
from attnjax.data.files.accounting import Account, Reason
from attnjax.data.files.tree import Folder
from attnjax.data.images import decode, limits, polarity
from attnjax.data.images.masks import Marks, is_copy, marked_pixels
from attnjax.data.readers import slices
from attnjax.data.readers.exams import Exam
from attnjax.data.readers.reading import Reading
from attnjax.data.readers.regions import rescaling
from attnjax.data.records import Annotation, Notice
from attnjax.data.store import ImageStore, Inspection, file_digest
from attnjax.errors import InputError
from attnjax.runtime import console, cores


class Mask(NamedTuple):
    digest: str
    marks: Marks


class Opened(NamedTuple):
    image: Inspection
    masks: dict[Path, Mask]  # Those that are used.
    name: str
    marks: list[Annotation]  # The rows that may hold its boxes.
    fault: str = ""  # Why its masks are not, in which case it has boxes.
    frame: int | None = None
    pixel_mm: float | None = None
    files: tuple[Path, ...] = ()  # All that its volume or its clip is read from.
    notes: tuple[str, ...] = ()  # About its volume.


class Inspected(NamedTuple):
    opened: dict[Path, list[Opened]]  # The images in each file of the readable exams.
    unreadable: dict[str, str]  # A file's name, to the cause.
    account: Account
    notices: list[Notice]


def inspect(reading: Reading, exams: Sequence[Exam], store: ImageStore) -> Inspected:
    folder = Folder(reading.root)
    by_file = {file: rows for exam in exams for file, rows in exam.files.items()}
    opened = {}
    unreadable = {}
    with ThreadPoolExecutor(cores.count()) as pool:
        results = _in_chunks(pool, store, folder, list(by_file.values()))
        tracked = console.track(results, len(by_file), "Reading")
        for file, result in zip(by_file, tracked, strict=True):
            if isinstance(result, str):
                unreadable[file] = result
            else:
                opened[file] = result
    for exam in exams:
        if not unreadable.keys().isdisjoint(exam.files):
            for file in exam.files:
                opened.pop(file, None)
    images = {file: each[0] for file, each in opened.items() if each[0].frame is None}
    notices = _settle_masks(images, folder)
    opened |= {file: [image] for file, image in images.items()}
    notes = tuple(
        f"{exam.name or folder.name(file)}: {note}"
        for exam in exams
        for file in exam.files
        if file in opened
        for note in opened[file][0].notes
    )
    if notes:
        message = f"Volumes whose slices have a gap or are unevenly spaced: {len(notes)}."
        notices.append(Notice("uneven_slices", "warning", message, details=notes))
    causes = {folder.name(file): cause for file, cause in unreadable.items()}
    for exam in (exam for exam in exams if exam.name):
        for file in exam.files.keys() & unreadable.keys():
            causes[folder.name(file)] += f", so the exam {exam.name} cannot be used"
    return Inspected(opened, causes, _account(reading, opened), notices)


def _settle_masks(opened: dict[Path, Opened], folder: Folder) -> list[Notice]:
    """Leaves each image the masks that mark a lesion."""
    faults = [f"{each.name}: {each.fault}" for each in opened.values() if each.fault]
    notices = []
    for has_boxes in (False, True):
        images = [image for image, each in opened.items() if _has_boxes(each.marks) == has_boxes]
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
    return notices


def _has_boxes(rows: list[Annotation]) -> bool:
    return any(row.box for row in rows)


def _in_chunks(
    pool: ThreadPoolExecutor, store: ImageStore, folder: Folder, images: list[list[Annotation]]
) -> Iterator[list[Opened] | str]:
    def inspected(rows: list[Annotation]) -> list[Opened] | str:
        return _inspect(store, folder, rows)

    # A chunk at a time, so that an error or Ctrl-C does not wait for the whole set.
    for start in range(0, len(images), 64):
        chunk = images[start : start + 64]
        # Volumes take turns, so that memory is that of one.
        is_heavy = any(rows[0].series or kinds.is_stack(rows[0].image) for rows in chunk)
        yield from (map if is_heavy else pool.map)(inspected, chunk)


def _inspect(store: ImageStore, folder: Folder, rows: list[Annotation]) -> list[Opened] | str:
    """What an image is, with the digests of the masks that it uses; or why it cannot be read."""
    if fault := rows[0].fault:
        return fault
    file = rows[0].series or rows[0].image
    try:
        if rows[0].series or kinds.is_stack(file):
            return _slices(store, folder, file, rows)
        try:
            inspection = store.inspect(file)
        except limits.UnreadableError:
            if not decode.is_clip(file):
                raise
            return _slices(store, folder, file, rows)
    except limits.UnreadableError as error:
        return str(error) if file.exists() else f"{error} ({rows[0].source})"
    name = folder.name(rows[0].image)
    used = {}
    for mask in dict.fromkeys(mask for row in rows for mask in row.masks):
        try:
            digest = file_digest(mask)
            pixels = marked_pixels(mask)
            if pixels.any():
                _check_size(mask, (pixels.shape[1], pixels.shape[0]), rows[0].image, inspection)
                used[mask] = Mask(digest, Marks.of(pixels))
        except InputError as error:
            if _has_boxes(rows):
                return [Opened(inspection, {}, name, rows, str(error))]
            if not isinstance(error, limits.UnreadableError):
                raise
            return f"{error} (its mask, {mask})"
    return [Opened(inspection, used, name, rows)]


def _slices(store: ImageStore, folder: Folder, file: Path, rows: list[Annotation]) -> list[Opened]:
    found = slices.read(store, file, rows)
    return [
        Opened(
            each.image,
            {mask: Mask(mask.stem, Marks.of(marked_pixels(mask))) for mask in each.masks},
            folder.name(each.name),
            each.boxes,
            frame=frame,
            pixel_mm=found.pixel_mm,
            files=found.files,
            notes=found.notes,
        )
        for frame, each in enumerate(found.images)
    ]


def _check_size(mask: Path, size: decode.Size, image: Path, shown: Inspection) -> None:
    """A mask may have the proportions of the image as it is shown, or as it is stored."""
    try:
        rescaling(size, (shown.width, shown.height), str(mask))
    except InputError:
        rescaling(size, decode.stored_size(image), str(mask))


def _account(reading: Reading, readable: Mapping[Path, list[Opened]]) -> Account:
    """Completes the reader's account with what the pixels showed."""
    used = {*reading.sources, *(file for each in readable.values() for file in each[0].files)}
    passed_over = dict(reading.passed_over)
    for row in reading.annotations:
        images = readable.get(row.series or row.image)
        if not images:
            present = filter(os.path.lexists, (row.image, *row.masks))
            passed_over |= dict.fromkeys(present, Reason.UNREADABLE)
            continue
        used.add(row.image)
        if images[0].frame is None and _has_boxes(images[0].marks) and not images[0].masks:
            passed_over |= dict.fromkeys(filter(os.path.lexists, row.masks), Reason.BOXED_MASK)
        else:
            used.update(m for m in row.masks if not is_copy(m) or m.is_relative_to(reading.root))
    return Account.of(used, passed_over, Folder(reading.root).name)
