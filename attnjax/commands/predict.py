"""`attnjax predict`: files, folders and videos in; a row for each image or frame out."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from PIL import Image

from attnjax.data import files
from attnjax.data.images import decode
from attnjax.data.records import Box
from attnjax.errors import InputError
from attnjax.inference import video
from attnjax.inference.predictor import Predictor
from attnjax.metrics.classification import NO_NEGATIVE_CLASS
from attnjax.report import page, pictures
from attnjax.runtime import console, storage

_PEAK_COLUMNS = ("peak_xmin", "peak_ymin", "peak_xmax", "peak_ymax")


class _Item(NamedTuple):
    """An image, a frame, or a failure to read one."""

    file: Path
    picture: Image.Image | None = None
    size: decode.Size = (0, 0)
    frame: int | None = None
    time: float | None = None
    error: str = ""


def predict_files(
    model: Predictor, inputs: Sequence[str], out: Path, *, overlays: bool = False
) -> dict[Path, str]:
    """Writes the results to `out`, and returns why each unreadable file is so."""
    sources = _expand(inputs)
    if (out / "metrics.json").exists():
        raise InputError(
            f"{out} holds an evaluation, whose predictions.csv would be lost. Choose another --out."
        )
    storage.mark_output(out)
    task, videos = model.task, [file for file in sources if _is_video(file)]
    reviews = {
        file: video.Review(str(file), model.task.threshold)
        for file in videos
        if task.negative_classes
    }
    header = [
        "image",
        *(["frame", "time"] if videos else []),
        *model.columns(np.ones(len(task.classes))),
    ]
    header += [*_PEAK_COLUMNS, *(["overlay"] if overlays else []), "error"]
    failures, names = {}, set[str]()
    with storage.csv_writer(out / "predictions.csv", header) as write:
        stream = model.score(_squares(sources, model.image_size))
        for item, scored in console.track(stream, None if videos else len(sources), "Predicting"):
            row: dict[str, Any] = {"image": str(item.file), "frame": item.frame, "time": item.time}
            if item.picture is None:
                failures[item.file] = item.error
                write(row | {"error": item.error})
                continue
            peak = peak_box(scored.attention, item.size)
            row |= model.columns(scored.probabilities) | dict(zip(_PEAK_COLUMNS, peak, strict=True))
            if overlays and (item.frame is None or row.get("finding")):
                row["overlay"] = _save_overlay(item, scored.attention, peak, out, names)
            write(row)
            if item.file in reviews:
                likeliest = task.classes[
                    np.where(task.is_finding, scored.probabilities, -1).argmax()
                ]
                draw = functools.partial(_review_pictures, item.picture, scored.attention, peak)
                reviews[item.file].add(item.time or 0, row["finding_score"], likeliest, draw)
    if reviews:
        _write_review(reviews, failures, model, out)
    elif videos:
        console.say(f"There are no findings to review: {NO_NEGATIVE_CLASS}.")
    return failures


def peak_box(attention: np.ndarray, size: decode.Size) -> Box:
    """In the image's pixels, the box of the region around the peak that is at least half as hot."""
    _, regions, extents, _ = cv2.connectedComponentsWithStats(
        (attention >= attention.max() / 2).astype(np.uint8)
    )
    left, top, width, height = extents[regions.flat[attention.argmax()], :4].tolist()
    x, y = size[0] / attention.shape[1], size[1] / attention.shape[0]
    return (
        math.floor(left * x),
        math.floor(top * y),
        min(math.ceil((left + width) * x), size[0]),
        min(math.ceil((top + height) * y), size[1]),
    )


def _is_video(file: Path) -> bool:
    return file.suffix.lower() in video.SUFFIXES


def _expand(inputs: Sequence[str]) -> list[Path]:
    sources = []
    for path in (Path(text).expanduser() for text in inputs):
        if not path.is_dir():
            sources.append(path)
            continue
        folder = files.Folder(path)
        found = [
            f
            for f in folder.files
            if _is_video(f) or (decode.is_image(f) and not folder.is_mask(f))
        ]
        if not found:
            raise InputError(f"{path} holds no images or videos.")
        if masks := sum(map(folder.is_mask, folder.pictures)):
            console.say(f"{path}: passing over {masks} files that are named like masks.")
        sources += found
    if not any(file.exists() for file in sources):
        raise InputError(f"{sources[0]}: no such file or folder.")
    return list(dict.fromkeys(sources))


def _squares(sources: Sequence[Path], size: int) -> Iterator[tuple[_Item, np.ndarray]]:
    side = decode.working_side(size)
    for file in sources:
        try:
            if not _is_video(file):
                picture, full_size = decode.decode(file, side)
                yield _Item(file, picture, full_size), decode.square(picture, size)
                continue
            for frame, (time, picture) in enumerate(video.frames(file)):
                square = decode.square(decode.shrink(picture, side), size)
                yield _Item(file, picture, picture.size, frame, time), square
        except InputError as error:  # A blank keeps the failure's place in the order.
            yield _Item(file, error=str(error)), np.zeros((size, size, 3), np.uint8)


def _overlay(
    picture: Image.Image, attention: np.ndarray, peak: Box, size: decode.Size
) -> Image.Image:
    return pictures.with_boxes(pictures.overlay(picture, attention), [peak], size, "white")


def _review_pictures(frame: Image.Image, attention: np.ndarray, peak: Box) -> list[Image.Image]:
    tile = pictures.tile(frame, frame.size)
    return [tile, _overlay(tile, attention, peak, frame.size)]


def _save_overlay(item: _Item, attention: np.ndarray, peak: Box, out: Path, taken: set[str]) -> str:
    picture = item.picture
    if picture is None or picture.size != item.size:
        picture = decode.decode(item.file, max(item.size))[0]
    stem = item.file.stem[:60] + ("" if item.frame is None else f"-{item.frame:06}")
    names = (f"overlays/{stem}{f'-{copy}' if copy > 1 else ''}.png" for copy in itertools.count(1))
    name = next(name for name in names if name.casefold() not in taken)
    taken.add(name.casefold())
    (out / "overlays").mkdir(exist_ok=True)
    _overlay(picture, attention, peak, item.size).save(out / name, compress_level=1)
    return name


def _write_review(
    reviews: dict[Path, video.Review], failures: dict[Path, str], model: Predictor, out: Path
) -> None:
    header = ["video", "rank", *(field.name for field in dataclasses.fields(video.Finding))]
    with storage.csv_writer(out / "findings.csv", header) as write:
        for file, review in reviews.items():
            review.error = failures.get(file, "")
            for rank, finding in enumerate(review.findings, start=1):
                write({"video": review.name, "rank": rank, **dataclasses.asdict(finding)})
    page.write_page(
        "review.html",
        out / "review.html",
        videos=reviews.values(),
        threshold=model.task.threshold,
        negative_classes=model.task.negative_classes,
    )
    console.say(
        f"Findings: {sum(len(r.findings) for r in reviews.values())}. Review: {out / 'review.html'}"
    )
