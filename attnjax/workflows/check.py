"""`attnjax.check`: what training would see in a data set, and what is wrong with it."""

import dataclasses
import itertools
import os
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from attnjax.config import Config
from attnjax.config.resolution import resolve_data, validated
from attnjax.data import findings
from attnjax.data.audit.exam_copies import telling_images
from attnjax.data.columns import severity
from attnjax.data.dataset import Dataset, training_dataset
from attnjax.data.files.tree import Folder
from attnjax.data.readers import frames
from attnjax.data.records import Record, exams, first_images
from attnjax.data.store import ImageStore
from attnjax.report import pictures, terminal
from attnjax.runtime import console, storage

_SHEET_IMAGES = 24


def check(
    data: str | os.PathLike[str] | frames.DataFrame,
    config: Config | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
) -> dict[str, Any]:
    """Reads, splits and audits data as `train` would, then prints and returns a summary.

    Args:
        data: A folder, a table, a pandas DataFrame, an annotation file, a data.yaml or tfds:NAME.
        config: Its `data` fields say how to read and split.
        out: A folder for a contact sheet; by default none is drawn.
    """
    config = config or Config()
    reading, frame = frames.separated(config.data, data)
    config = validated(dataclasses.replace(config, data=reading))
    settings = frames.attached(resolve_data(config.data), frame)
    usual_size = config.data.image_size or config.real.image_size
    caching = dataclasses.replace(settings.caching, memory_cache_mb=0)
    store = ImageStore(usual_size, caching, window=settings.source.window)
    dataset = training_dataset(settings, store)
    dataset = dataset.with_notices(dataset.shortcuts(store.disk))
    negative = dataset.negative_classes
    severe = severity.severe_classes(dataset.classes, negative, settings.source)
    summary = _summary(dataset)
    summary["severe_classes"] = list(severe)
    summary["severity"] = list(severity.ranked(dataset.classes, settings.source))

    terminal.print_data(dataset, negative, most_details=12)
    if sizes := summary["box_area"]:
        console.say(
            f"Boxes cover {100 * sizes['smallest']:.2g}% to {sizes['largest']:.1%} of their image; "
            f"the median is {sizes['median']:.1%}."
        )
    if out is not None:
        folder = Path(out).expanduser()
        storage.mark_output(folder)
        _draw_sheet(dataset, store, folder / "contact-sheet.png")
        console.say(f"Contact sheet: {folder / 'contact-sheet.png'}")
    return summary


def _summary(data: Dataset) -> dict[str, Any]:
    areas = [
        (x1 - x0) * (y1 - y0) / (r.width * r.height)
        for r in data.records
        for x0, y0, x1, y1 in r.boxes
    ]
    cases = first_images(data.records)
    classes = Counter(name for r in cases for name in findings.classes_of(r.label, data.classes))
    folder = Folder(data.root)
    alike = defaultdict(list)
    for record, number in zip(data.records, data.likeness.near, strict=True):
        if record.place == 0:
            alike[number].append(record.exam_name)
    return {
        "layout": data.layout,
        "kind": data.kind,
        "exams": len(cases),
        "images": len(data.records),
        "boxes": len(areas),
        "masks": sum(bool(record.masks) for record in data.records),
        "outlines": sum(record.is_outlined for record in data.records),
        "classes": {name: classes[name] for name in data.classes},
        "unknown": dict(Counter(name for r in cases for name in findings.unknown(r.label)))
        if data.kind == "findings"
        else {},
        "negative_classes": list(data.negative_classes),
        "files": {"used": data.account.used, "passed_over": data.account.counts()},
        "splits": data.counts(),
        "box_area": {
            "smallest": min(areas),
            "median": float(np.median(areas)),
            "largest": max(areas),
        }
        if areas
        else None,
        "findings": [
            dataclasses.asdict(f) | {"images": list(f.images), "details": list(f.details)}
            for f in data.notices
        ],
        "near_duplicates": [names for names in alike.values() if len(names) > 1],
        "records": [
            {
                "image": r.name,
                "exam": r.exam_name,
                "label": r.label,
                "group": r.group,
                "split": data.split[r.name],
                "width": r.width,
                "height": r.height,
            }
            | {"boxes": list(map(list, r.boxes)), "masks": list(map(folder.name, r.masks))}
            for r in data.records
        ],
    }


def _key_image(exam: list[Record], store: ImageStore) -> Record:
    shown = [record for record in exam if record.is_localized] or telling_images(exam, store)
    return shown[len(shown) // 2]


def _draw_sheet(data: Dataset, store: ImageStore, file: Path) -> None:
    """Each class in turn, one image of each exam, and those with marks first."""
    keys = (_key_image(exam, store) for exam in exams(data.records))
    records = sorted(keys, key=lambda record: (not record.is_localized, record.digest))
    by_class = (
        [r for r in records if name in findings.classes_of(r.label, data.classes)]
        for name in data.classes
    )
    in_turn = filter(None, itertools.chain.from_iterable(itertools.zip_longest(*by_class)))
    chosen = itertools.islice({record.name: record for record in in_turn}.values(), _SHEET_IMAGES)
    tiles = []
    for record in sorted(chosen, key=lambda record: record.label):
        tile = pictures.tile(store.picture(record), (record.width, record.height))
        mask = store.outline(record)
        tiles.append(
            (
                pictures.marked(tile, record, mask),
                f"{record.name}\n{record.label}, {data.split[record.name]}",
            )
        )
    pictures.save(pictures.sheet(tiles, 6), file)
