"""`attnjax predict`: files, folders and videos in; a row for each image or frame out."""

import dataclasses
import functools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from PIL import Image

from attnjax.config import DataConfig
from attnjax.config.resolution import resolve_data
from attnjax.data import clinical, inputs, listings
from attnjax.data.images import decode
from attnjax.data.records import Box
from attnjax.errors import InputError
from attnjax.evaluation.doubts import batch_findings
from attnjax.inference import video
from attnjax.inference.predictor import Predictor
from attnjax.metrics.classification import NO_NEGATIVE_CLASS
from attnjax.report import page, pictures, terminal
from attnjax.runtime import console, outputs, storage

_PEAK_COLUMNS = ("peak_xmin", "peak_ymin", "peak_xmax", "peak_ymax")
_LAST = ("decision", "unfamiliar")  # After release 1's columns, which keep their places.


class _Item(NamedTuple):
    """An image, a frame, or a failure to read one."""

    file: Path
    picture: Image.Image | None = None
    size: decode.Size = (0, 0)
    frame: int | None = None
    time: float | None = None
    error: str = ""


def predict_files(
    model: Predictor, given: Sequence[str], out: Path, *, overlays: bool = False
) -> dict[Path, str]:
    """Writes the results to `out`, and returns why each unreadable file is so."""
    sources = listings.gather(
        given, resolve_data(DataConfig()).source, wants_cells=bool(model.joint)
    )
    if (out / "metrics.json").exists():
        raise InputError(f"{out} holds an evaluation. Choose another --out.")
    rows = [(file, sources.cells.get(file, {})) for file in sources.files]
    terminal.print_findings(sources.account.findings() + clinical.surprises(model.inputs, rows))
    reviewed = sources.clips if model.task.negative_classes else []
    reviews = {file: video.Review(str(file), model.task.threshold) for file in reviewed}
    names = ["predictions.csv", *(["findings.csv", "review.html"] if reviews else [])]
    with outputs.renewed(out, names) as output:
        failures = _write_rows(model, sources, reviews, output, overlays)
        if reviews:
            _write_review(reviews, failures, model, output)
        elif sources.clips:
            console.say(f"There are no findings to review: {NO_NEGATIVE_CLASS}.")
    return failures


def _write_rows(
    model: Predictor,
    sources: inputs.Inputs,
    reviews: dict[Path, video.Review],
    output: outputs.Output,
    overlays: bool,
) -> dict[Path, str]:
    task, failures = model.task, {}
    header = [
        "image",
        *(["frame", "time"] if sources.clips else []),
        *(name for name in model.columns(np.ones(len(task.classes)), None) if name not in _LAST),
    ]
    header += [*_PEAK_COLUMNS, *(["overlay"] if overlays else []), "error", *_LAST]
    header += model.target_columns({t.column: np.ones(len(t.classes)) for t in model.targets})
    counts = Counter[str]()
    total, copies = None if sources.clips else len(sources.files), Counter[str]()
    with storage.csv_writer(output.claim("predictions.csv"), header) as write:
        stream = model.score(
            _squares(sources, model), lambda item: sources.cells.get(item.file, {})
        )
        for item, scored in console.track(stream, total, "Predicting"):
            row: dict[str, Any] = {"image": str(item.file), "frame": item.frame, "time": item.time}
            if item.picture is None:
                failures[item.file] = item.error
                write(row | {"error": item.error})
                continue
            peak = peak_box(scored.attention, item.size)
            row |= model.columns(scored.probabilities, scored.unfamiliar)
            row |= model.target_columns(scored.targets)
            row |= dict(zip(_PEAK_COLUMNS, peak, strict=True))
            counts.update(
                images=1, unfamiliar=row["unfamiliar"] or 0, elsewhere=bool(scored.elsewhere)
            )
            if overlays and (item.frame is None or row.get("finding")):
                row["overlay"] = _overlay_name(item, output, copies)
                drawn = _overlay(_full_picture(item, model), scored.attention, peak, item.size)
                drawn.save(output.claim(row["overlay"]), compress_level=1)
            write(row)
            if item.file in reviews:
                likeliest = task.classes[
                    np.where(task.is_finding, scored.probabilities, -1).argmax()
                ]
                draw = functools.partial(_review_pictures, item.picture, scored.attention, peak)
                verdict = row["finding_score"], likeliest, row["decision"]
                reviews[item.file].add(item.time or 0, *verdict, draw)
    totals = (counts[key] for key in ("images", "unfamiliar", "elsewhere"))
    terminal.print_findings(batch_findings(model, *totals))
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


def _squares(sources: inputs.Inputs, model: Predictor) -> Iterator[tuple[_Item, np.ndarray]]:
    size, clips = model.image_size, set(sources.clips)
    side = decode.working_side(size)
    for file in sources.files:
        try:
            if file not in clips:
                picture, full_size = decode.decode(file, side, model.decoding)
                yield _Item(file, picture, full_size), decode.square(picture, size)
                continue
            for frame, (time, picture) in enumerate(inputs.frames(file, model.decoding)):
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


def _full_picture(item: _Item, model: Predictor) -> Image.Image:
    if item.picture is not None and item.picture.size == item.size:
        return item.picture
    return decode.decode(item.file, max(item.size), model.decoding)[0]


def _overlay_name(item: _Item, output: outputs.Output, copies: Counter[str]) -> str:
    """Counted by stem, since every patient's folder may use the same names."""
    stem = item.file.stem[:60] + ("" if item.frame is None else f"-{item.frame:06}")
    while True:
        copies[stem.casefold()] += 1
        copy = copies[stem.casefold()]
        if output.is_free(name := f"overlays/{stem}{f'-{copy}' if copy > 1 else ''}.png"):
            return name


def _write_review(
    reviews: dict[Path, video.Review],
    failures: dict[Path, str],
    model: Predictor,
    output: outputs.Output,
) -> None:
    header = ["video", "rank", *(field.name for field in dataclasses.fields(video.Finding))]
    with storage.csv_writer(output.claim("findings.csv"), header) as write:
        for file, review in reviews.items():
            review.error = failures.get(file, "")
            for rank, finding in enumerate(review.findings, start=1):
                write({"video": review.name, "rank": rank, **dataclasses.asdict(finding)})
    page.write_page(
        "review.html",
        file := output.claim("review.html"),
        videos=reviews.values(),
        threshold=model.task.threshold,
        negative_classes=model.task.negative_classes,
    )
    console.say(f"Findings: {sum(len(r.findings) for r in reviews.values())}. Review: {file}")
