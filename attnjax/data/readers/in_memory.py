"""Images, labels, masks, groups and exams that a program holds, as annotations.

Pixels are saved to a folder without loss, so that all later stages read them as they read files.
"""

import dataclasses
import os
from collections.abc import Iterable, Iterator, Mapping, Set
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from attnjax.config.settings import Source
from attnjax.data import findings
from attnjax.data.columns import headers
from attnjax.data.files.tree import casefold
from attnjax.data.images import decode, limits
from attnjax.data.readers import finding_columns, unlabelled, whole_exams, workbooks
from attnjax.data.readers.reading import Context, Found, Reading
from attnjax.data.readers.whole_exams import absolute
from attnjax.data.records import Annotation
from attnjax.errors import InputError


def read(
    images: Any,
    labels: Any,
    masks: Any,
    groups: Any,
    config: Source,
    folder: Path,
    exams: Any = None,
) -> Reading:
    """Items belong together by position. Each file in `folder` is named as `images[3]` is."""
    images = _items("images", images)
    if not images:
        raise InputError("images is empty.")
    count = len(images)
    labels = list(labels) if isinstance(labels, Iterator) else labels  # They are read twice.
    listed = _findings(labels, count)
    labels = listed or _texts("labels", labels, count)
    # As in a table, columns of which each row has exactly one are classes.
    lists_findings = findings.NO_FINDING in listed or any(
        findings.present(t) != [t] for t in listed
    )
    groups = [""] * count if groups is None else _texts("groups", groups, count)
    masks = [None] * count if masks is None else _items("masks", masks, count)
    if "" in labels:
        raise InputError(
            f"labels[{labels.index('')}] is missing. Label that image, or leave it out."
        )
    annotations: list[Annotation] = []
    for name, places in exam_places(exams, count):
        series = whole_exams.series_of([images[index] for index in places])
        for index in places:
            row = Annotation(
                image=folder / f"images[{index}]",
                source=f"images[{index}]",
                label=labels[index],
                lists_findings=lists_findings,
                exam=name or None,
                series=series,
                group=groups[index] or None,
            )
            spare = folder / f"masks[{index}]"
            for each in _with_files(row, images[index], masks[index], spare, config):
                view = len(annotations) if each.exam else 0
                annotations.append(dataclasses.replace(each, view=view))
    context = Context(folder, config)
    found = unlabelled.left_out(context, Found("data in memory", annotations))
    return dataclasses.replace(context.finish(found), passed_over={})


def exam_places(ids: Any, count: int) -> list[tuple[str, list[int]]]:
    """Each exam's id, and the places of its images. An image whose id is blank stands alone."""
    names = [""] * count if ids is None else _texts("exams", ids, count)
    found: dict[str | int, list[int]] = {}
    for place, name in enumerate(names):
        found.setdefault(casefold(name) or place, []).append(place)
    return [(names[places[0]], places) for places in found.values()]


def _with_files(
    row: Annotation, image: Any, mask: Any, spare_mask: Path, config: Source
) -> Iterator[Annotation]:
    """The row's image and `spare_mask` are free names, for pixels that have no file yet."""
    if whole_exams.is_stack(image):
        with limits.naming(row.source):
            slices = whole_exams.slices(image, config.window)
        marks = _slice_masks(mask, spare_mask.name, slices.shape[:3])
        for number, (pixels, marked) in enumerate(zip(slices, marks, strict=True)):
            file, sizes = _image(pixels, Path(f"{row.image}[{number}]"), False)
            own = _masks(marked, Path(f"{spare_mask}[{number}]"), sizes)
            yield dataclasses.replace(row, image=file, masks=own, exam=row.exam or row.source)
        return
    if isinstance(image, str | os.PathLike):
        with limits.naming(f"{row.source}, {image}"):
            whole = whole_exams.file_of(absolute(image))
        if whole:
            series = None if whole_exams.holds_several(whole) else whole
            own = _volume_masks(mask, spare_mask.name)
            yield dataclasses.replace(row, image=whole, masks=own, series=series)
            return
    file, sizes = _image(image, row.image, config.skip_unreadable)
    yield dataclasses.replace(row, image=file, masks=_masks(mask, spare_mask, sizes))


def _slice_masks(mask: Any, name: str, shape: tuple[int, ...]) -> list[Any]:
    if _is_missing(mask):
        return [None] * shape[0]
    if np.shape(mask)[:3] != shape:
        raise InputError(f"{name} must be an array of the shape {shape}, as its volume is.")
    return [plane if plane.any() else None for plane in np.asarray(mask)]


def _volume_masks(mask: Any, name: str) -> tuple[Path, ...]:
    if _is_missing(mask):
        return ()
    if not isinstance(mask, str | os.PathLike):
        raise InputError(
            f"{name} must be a path, as its exam is: an array does not say how it lies in the "
            "patient. Or give both as arrays."
        )
    return (absolute(mask),)


def _is_missing(mask: Any) -> bool:
    return not isinstance(mask, Image.Image) and np.ndim(mask) == 0 and not _text(mask)


def _items(name: str, values: Any, count: int | None = None) -> list[Any]:
    if not isinstance(values, Iterable) or isinstance(values, str | Mapping | Set):
        raise InputError(
            f"{name} must be a list, an array or a Series with one item for each image, "
            f"and its type is {type(values).__name__}."
        )
    # A DataFrame would yield the names of its columns.
    items = list(values.to_numpy() if hasattr(values, "columns") else values)  # type: ignore[attr-defined]
    if count is not None and len(items) != count:
        raise InputError(f"There are {count} images and {len(items)} {name}. Give one for each.")
    return items


def _findings(labels: Any, count: int) -> list[str]:
    """From a set or a list of names for each image, or a column of 0 and 1 for each finding.

    It is empty if each image has just one name or number.
    """
    rows = [list(row) if isinstance(row, Set) else row for row in _items("labels", labels, count)]
    if all(np.size(row) == 1 for row in rows):
        return []
    are_names = all(isinstance(value, str) for row in rows for value in np.ravel(row).tolist())
    if are_names and not hasattr(labels, "columns"):
        return [findings.label(np.ravel(row).tolist()) for row in rows]
    names = list(map(str, getattr(labels, "columns", range(np.size(rows[0])))))
    texts = []
    for index, row in enumerate(rows):
        answers = [finding_columns.answer_in(_text(value)) for value in np.ravel(row).tolist()]
        if len(answers) != len(names) or None in answers:
            raise InputError(
                f"labels[{index}] holds {np.size(row)} values. It must be one name or number, a "
                f"list of names, or a 1 or a 0 for each of {len(names)} findings."
            )
        said = dict(zip(names, answers, strict=True))
        present = [name for name in names if said[name] == "yes"]
        texts.append(findings.label(present, [name for name in names if not said[name]]))
    return texts


def _texts(name: str, values: Any, count: int) -> list[str]:
    texts = []
    for index, item in enumerate(_items(name, values, count)):
        if np.size(item) != 1:
            raise InputError(
                f"{name}[{index}] holds {np.size(item)} values. It must be one name or number."
            )
        texts.append(_text(np.asarray(item).item()))
    return texts


def _text(value: Any) -> str:
    """As in a table's cell: 3.0 is 3, and None and NaN are blank."""
    text = workbooks.cell_text(value.decode() if isinstance(value, bytes) else value)
    is_sign = text == "-"  # Beside +, it is a label.
    return "" if headers.is_blank(text) and not is_sign else text


def _image(image: Any, spare: Path, may_be_unreadable: bool) -> tuple[Path, set[decode.Size]]:
    """Its file, and the sizes that its mask may have."""
    if not isinstance(image, str | os.PathLike):
        with limits.naming(spare.name):
            picture = decode.from_array(image)
        picture.save(spare, "PNG", compress_level=1, icc_profile=None)
        return spare, {picture.size}
    file = absolute(image)
    try:
        width, height = decode.stored_size(file)
    except limits.UnreadableError as error:
        if may_be_unreadable:
            return file, set()
        raise InputError(f"{spare.name}, {image}: {error}.") from None
    across, down = decode.pixel_stretch(file)
    return file, {(width, height), (round(width * across), round(height * down))}


def _masks(mask: Any, spare: Path, sizes: set[decode.Size]) -> tuple[Path, ...]:
    if _is_missing(mask):
        return ()
    if isinstance(mask, str | os.PathLike):
        with limits.naming(f"{spare.name}, {mask}"):
            decode.stored_size(absolute(mask))
        return (absolute(mask),)
    with limits.naming(spare.name):
        picture = _picture(mask)
    if sizes and picture.size not in sizes:
        width, height = min(sizes)
        raise InputError(
            f"{spare.name} has the shape {picture.height, picture.width}, and its image "
            f"{height, width}. They must be the same."
        )
    picture.save(spare, "TIFF", compression="tiff_lzw")
    return (spare,)


def _picture(mask: Any) -> Image.Image:
    """With its own values, so that it is understood as a mask's file is."""
    if isinstance(mask, Image.Image):
        return ImageOps.exif_transpose(mask)
    values = np.asarray(mask)
    if values.ndim == 3 and values.shape[2] == 1:
        values = values[..., 0]
    if values.ndim != 2 or not values.size or values.dtype.kind not in "buif":
        return decode.from_array(values)  # Colours, or else an error.
    if not np.isfinite(values).all():
        raise limits.UnreadableError("it holds NaN; for an image with no mask, give None")
    as_bytes = values.clip(0, None).astype(np.uint8)
    return Image.fromarray(as_bytes if (as_bytes == values).all() else values.astype(np.float32))
