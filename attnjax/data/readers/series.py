"""Which DICOM files are read together as a series, and what a folder in a table's cell holds."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from attnjax.data import volumes
from attnjax.data.files.accounting import Reason
from attnjax.data.files.tree import Folder, casefold
from attnjax.data.images import decode, formats, masks
from attnjax.data.images.limits import UnreadableError
from attnjax.data.readers.exams import NO_EXAMS
from attnjax.data.readers.reading import Context, Found
from attnjax.data.records import Annotation
from attnjax.errors import InputError


def in_folder(context: Context, row: Annotation) -> list[Annotation]:
    """The row itself or, if it names a folder, one for each image in there."""
    folder = Folder(row.image)
    if not row.image.is_dir() or not folder.images:
        return [row]
    if row.box or not all(map(masks.is_foreign, row.masks)):
        raise InputError(
            f"{row.source}: {row.image.name} is a folder, and a box or a 2-D mask is on one "
            "image. Give it in a row that names that image."
        )
    found = folder.series
    name = context.folder.name(row.image)
    if not found.series:
        return [replace(row, image=file, exam=row.exam or name) for file in folder.images]
    context.pass_over(found.localizers, Reason.LOCALIZER)
    context.pass_over(found.copies, Reason.SLICE_COPY)
    firsts = {file: series.files[0] for series in found.series for file in series.files}
    group = row.group or (name if len(found.series) > 1 else None)
    rows = [replace(row, image=file, series=first, group=group) for file, first in firsts.items()]
    # Other pictures, such as previews, are no part of the exam. A damaged slice is.
    damaged = filter(_is_damaged, (file for file in folder.images if file not in firsts))
    return rows + [replace(row, image=file, exam=row.exam or name, group=group) for file in damaged]


def joined(context: Context, found: Found) -> Found:
    """Where the labels are those of whole series, each file is read with its series."""
    rows = found.annotations
    listed = {row.image for row in rows}
    stacks = volumes.find_series([*listed, *context.folder.images])
    is_meant = any(row.series or row.frame is not None for row in rows)
    series = [each for each in stacks.series if not listed.isdisjoint(each.files)]
    if not is_meant:  # Beside whole series, a file stands for its series.
        if not series or context.columns.get("exam") == "":
            return found
        if _are_labelled_apart(series, rows) or not all(map(listed.issuperset, _files(series))):
            message = (
                "The slices of DICOM series have labels of their own, or only some are listed. So "
                "each is read as a single image."
            )
            context.inform("single_slices", message)
            return found
    names = volumes.series_names(series, context.folder.root)
    firsts = {file: files[0] for files in _files(series) for file in files}
    names |= {row.series or firsts.get(row.image, row.image): row.exam for row in rows if row.exam}
    spare = {*stacks.localizers, *stacks.copies} - {row.image for row in rows if row.box}
    context.pass_over(stacks.localizers, Reason.LOCALIZER)
    context.pass_over(stacks.copies, Reason.SLICE_COPY)
    if series and not is_meant:
        message = f"DICOM series, each of which is one exam: {len(series)}. To read each slice as "
        context.inform("series", f"{message}a single image, add {NO_EXAMS}")

    def with_series(row: Annotation) -> Annotation:
        first = firsts.get(row.image)
        return replace(row, series=first, exam=row.exam or names[first]) if first else row

    return found._replace(annotations=[with_series(row) for row in rows if row.image not in spare])


def own_folders(folder: Folder) -> set[Path]:
    """Those that hold just one series, and so stand for it."""
    counts = Counter(series.files[0].parent for series in folder.series.series)
    return {place for place, count in counts.items() if count == 1}


def _is_damaged(file: Path) -> bool:
    try:
        decode.stored_size(file)
    except UnreadableError:
        return decode.is_dicom(file) or file.suffix.lower() in formats.DICOM_SUFFIXES
    return False


def _files(series: Iterable[volumes.Series]) -> list[tuple[Path, ...]]:
    return [each.files for each in series]


def _are_labelled_apart(series: Sequence[volumes.Series], rows: Sequence[Annotation]) -> bool:
    """Whether one series has several labels, in its rows or by lying in several class folders."""
    labels = defaultdict(set)
    for row in rows:
        labels[row.image].add(casefold(row.label or ""))
    parts: dict[tuple[str, str], list[volumes.Series]] = defaultdict(list)
    for each in series:
        if len({frozenset(labels[file]) for file in each.files}) > 1:
            return True
        parts[each.uid, each.patient_id].append(each)
    return any(
        labels[first.files[0]] != labels[other.files[0]] and volumes.are_parts(first, other)
        for first, *others in parts.values()
        for other in others
    )
