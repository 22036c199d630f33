"""The images that `Model.predict` is given, as exams of items to score."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image

from attnjax.data import volumes
from attnjax.data.files import given
from attnjax.data.images import decode, limits, pixel_size
from attnjax.data.readers import in_memory, whole_exams
from attnjax.model import rows
from attnjax.model.core import Model


class GivenExam(NamedTuple):
    name: str
    images: dict[int, Any]  # By their places among all that were given.


def listed(images: Any) -> list[Any]:
    """A bare array of [n, h, w] is n images."""
    shape: tuple[int, ...] = getattr(images, "shape", ())
    is_one_array = len(shape) in (2, 3) and not whole_exams.is_stack(images)
    is_one = is_one_array or isinstance(images, str | os.PathLike | Image.Image)
    return [images] if is_one else list(images)


def grouped(images: list[Any], ids: Any) -> list[GivenExam]:
    """In the order of their first images. One with no id is named by its path or its place."""
    exams = []
    for name, places in in_memory.exam_places(ids, len(images)):
        first = images[places[0]]
        own = os.fspath(first) if isinstance(first, str | os.PathLike) else f"images[{places[0]}]"
        exams.append(GivenExam(name or own, {place: images[place] for place in places}))
    return exams


def items(exam: GivenExam, model: Model) -> Iterator[rows.Item]:
    if series := whole_exams.series_of(list(exam.images.values())):
        with limits.naming(exam.name):
            yield from _in_given_order(list(rows.slices(series, model)), exam)
        return
    for place, image in exam.images.items():
        if isinstance(image, str | os.PathLike):
            with limits.naming(Path(image).expanduser()):
                yield from _of_path(Path(image).expanduser(), model)
        else:
            with limits.naming(f"image {place}"):
                yield from _of_pixels(image, Path(f"images[{place}]"), model)


def _in_given_order(slices: list[rows.Item], exam: GivenExam) -> Sequence[rows.Item]:
    """A series that is cut anew has no slice for each file, and keeps its own order."""
    by_file = {Path(item.name): item for item in slices}
    files = list(map(whole_exams.absolute, exam.images.values()))
    return [by_file[file] for file in files] if by_file.keys() == set(files) else slices


def _of_path(path: Path, model: Model) -> Iterator[rows.Item]:
    file = whole_exams.file_of(path)
    if not file:
        picture, size = decode.decode(path, decode.working_side(model.image_size), model.decoding)
        yield rows.Item(path, picture, size, grid=pixel_size.grid(path, size, {}))
    elif given.is_clip(file) and not volumes.is_spatial(file):
        yield from rows.frames(file, model)
    else:
        yield from rows.slices(file, model)


def _of_pixels(image: Any, name: Path, model: Model) -> Iterator[rows.Item]:
    def item(pixels: Any, frame: int | None = None) -> rows.Item:
        whole = decode.from_array(pixels, model.decoding)
        picture = decode.shrink(whole, decode.working_side(model.image_size))
        return rows.Item(name, picture, whole.size, frame, grid=pixel_size.Grid(whole.size))

    if not whole_exams.is_stack(image):
        yield item(image)
        return
    for frame, pixels in enumerate(whole_exams.slices(image, model.window, model.decoding)):
        yield item(pixels, frame)
