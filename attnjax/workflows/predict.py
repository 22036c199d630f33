"""`attnjax predict`: files, folders and videos in; a row for each image or frame out."""

import dataclasses
import functools
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from attnjax.config import DataConfig
from attnjax.config.resolution import resolve_data
from attnjax.data.columns import clinical
from attnjax.data.files import inputs
from attnjax.data.images import decode, pixel_size
from attnjax.data.readers import listings
from attnjax.data.splitting.groups import of_inputs
from attnjax.errors import InputError
from attnjax.evaluation.doubts import batch_findings
from attnjax.metrics.classification import NO_NEGATIVE_CLASS
from attnjax.model import rows, video
from attnjax.model.predictor import Predictor
from attnjax.report import pictures, terminal
from attnjax.report.titles import ROUGH
from attnjax.runtime import console, outputs, storage
from attnjax.workflows.group_files import GroupScores
from attnjax.workflows.mask_files import COCO_FILE, MaskFiles


def predict_files(
    model: Predictor,
    given: Sequence[str],
    out: Path,
    *,
    overlays: bool = False,
    masks: bool = False,
) -> dict[Path, str]:
    """Writes the results to `out`, and returns why each unreadable file is so."""
    source = resolve_data(DataConfig()).source
    sources = listings.gather(
        given, source, wants_cells=bool(model.joint), pixel_column=model.pixel_column
    )
    if (out / "metrics.json").exists():
        raise InputError(f"{out} holds an evaluation. Choose another --out.")
    cells = [(file, sources.cells.get(file, {})) for file in sources.files]
    terminal.print_findings(sources.account.findings() + clinical.surprises(model.inputs, cells))
    reviewed = sources.clips if model.task.negative_classes else []
    reviews = {file: video.Review(str(file), model.task.threshold) for file in reviewed}
    names = ["predictions.csv", *(["findings.csv", "review.html"] if reviews else [])]
    if model.is_rough and (masks or overlays):
        console.say(f"The outlines are rough: {ROUGH}")
    with outputs.renewed(out, names + [COCO_FILE] * masks) as output:
        root = inputs.common_folder([*given, *sources.files])
        files = MaskFiles(output, root, model.task.classes, rough=model.is_rough) if masks else None
        failures = _write_rows(model, sources, reviews, output, overlays, files)
        if files:
            files.finish(model.task.negative_classes)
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
    masks: MaskFiles | None,
) -> dict[Path, str]:
    task, failures = model.task, {}
    header = rows.header(model, clips=bool(sources.clips), overlays=overlays, masks=bool(masks))
    counts, groups, pooled = Counter[str](), of_inputs(sources), GroupScores(task)
    total, copies = None if sources.clips else len(sources.files), Counter[str]()
    noted: dict[str, pixel_size.Grid] = {}
    with storage.csv_writer(output.claim("predictions.csv"), header) as write:
        stream = rows.scored_rows(model, sources)
        for item, scored, row in console.track(stream, total, "Predicting"):
            row["group"] = groups.get(item.file)
            if item.picture is None or (found := item.outlined) is None:
                failures[item.file] = item.error
                write(row)
                continue
            counts.update(
                images=1, unfamiliar=row["unfamiliar"] or 0, other_site=bool(scored.other_site)
            )
            if found.size_note:
                noted[str(item.file)] = found.grid
            if groups:
                pooled.add(row["group"] or str(item.file), scored)
            is_saved = item.frame is None or row.get("finding")
            if overlays and is_saved:
                row["overlay"] = _free_name("overlays", item, output, copies)
                drawn = _overlay(_full_picture(item, model), scored.attention, found.mask)
                pictures.save(drawn, output.claim(row["overlay"]))
            if masks and is_saved:
                row["mask"] = _free_name("masks", item, output, copies)
                masks.add(row["mask"], item.file if item.frame is None else None, found, row)
            write(row)
            if item.file in reviews:
                likeliest = model.likeliest_finding(scored)
                draw = functools.partial(
                    _review_pictures, item.picture, scored.attention, found.mask
                )
                verdict = row["finding_score"], task.classes[likeliest], row["decision"]
                reviews[item.file].add(item.time or 0, *verdict, draw, int(task.ranks[likeliest]))
    if by_group := list(pooled.rows()):
        storage.write_csv(output.claim("groups.csv"), by_group)
    totals = (counts[key] for key in ("images", "unfamiliar", "other_site"))
    terminal.print_findings(batch_findings(model, *totals) + pixel_size.findings(noted))
    return failures


def _overlay(picture: Image.Image, attention: np.ndarray, mask: np.ndarray) -> Image.Image:
    return pictures.with_outline(pictures.overlay(picture, attention), mask, pictures.PREDICTED)


def _review_pictures(
    frame: Image.Image, attention: np.ndarray, mask: np.ndarray
) -> list[Image.Image]:
    tile = pictures.tile(frame, frame.size)
    return [tile, _overlay(tile, attention, mask)]


def _full_picture(item: rows.Item, model: Predictor) -> Image.Image:
    if item.picture is not None and item.picture.size == item.size:
        return item.picture
    return decode.decode(item.file, max(item.size), model.decoding)[0]


def _free_name(folder: str, item: rows.Item, output: outputs.Output, copies: Counter[str]) -> str:
    """Counted by stem, since every patient's folder may use the same names."""
    stem = f"{folder}/{item.file.stem[:60]}" + ("" if item.frame is None else f"-{item.frame:06}")
    while True:
        copies[stem.casefold()] += 1
        copy = copies[stem.casefold()]
        if output.is_free(name := f"{stem}{f'-{copy}' if copy > 1 else ''}.png"):
            return name


def _write_review(
    reviews: dict[Path, video.Review],
    failures: dict[Path, str],
    model: Predictor,
    output: outputs.Output,
) -> None:
    from attnjax.report import page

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
