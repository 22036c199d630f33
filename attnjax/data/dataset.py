"""The door: whatever the format, a list of records comes out, inspected, split and audited."""

import dataclasses
import hashlib
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from attnjax.config.settings import DataSettings, Source
from attnjax.data import clinical, labels, readers, splits, synthetic, targets
from attnjax.data.accounting import Account, Reason
from attnjax.data.audit import duplicates, giveaways, leaks, shortcuts
from attnjax.data.files import Folder, fold
from attnjax.data.images import limits
from attnjax.data.images.masks import decode_mask
from attnjax.data.images.store import ImageStore, Inspection, file_digest
from attnjax.data.readers.reading import Reading
from attnjax.data.records import Annotation, Catalogue, Finding, Record
from attnjax.data.regions import BoxCleaner, rescaling
from attnjax.errors import InputError, some
from attnjax.runtime import console

_MOST_CLASSES = 200
_FULL_MASK = 0.9  # Of its image.
_MENDS = {
    "unreadable": "Mend them, or leave them out with --config.data.skip_unreadable=true",
    "shared_groups": "Mend the split, or accept it with --config.data.allow_shared_groups=true",
}


class _Mask(NamedTuple):
    digest: str
    coverage: float


_Inspected = tuple[Inspection, dict[Path, _Mask]] | str


@dataclass(frozen=True)
class Dataset(Catalogue):
    thumbnails: np.ndarray
    likeness: duplicates.Likeness
    account: Account

    def refuse(self, *kinds: str) -> None:
        """Raises if the audit found an error of one of these kinds."""
        for finding in self.findings:
            if finding.kind in kinds and finding.severity == "error":
                raise _refusal(self.root, finding)

    def shortcuts(self, field_of_view: str) -> list[Finding]:
        """The slow part of the audit."""
        return shortcuts.shortcuts(self.records, self.thumbnails, self.likeness.near, field_of_view)


def read_dataset(config: Source, store: ImageStore, classes: Sequence[str] = ()) -> Dataset:
    """The records as the data has them. `classes` gives a run's spelling of its labels."""
    reading = readers.read(config.path or str(synthetic.manifest()), config, classes)
    folder, by_image = Folder(reading.root), defaultdict(list)
    for annotation in reading.annotations:
        by_image[annotation.image].append(annotation)
    # What needs no pixels comes first, so that a wrong row is refused at once.
    labeller = labels.Labeller(reading.annotations, config, classes)
    names = {image: labeller.label(rows) for image, rows in by_image.items() if not rows[0].fault}
    if len(set(names.values())) > _MOST_CLASSES:
        raise InputError(
            f"{reading.root} has {len(set(names.values()))} classes, over the limit of "
            f"{_MOST_CLASSES}: {some(sorted(set(names.values())))}. Are these really the labels?"
        )
    _check_splits_and_groups(by_image)

    cleaner, records, thumbnails, unreadable, covered = BoxCleaner(), [], [], {}, []
    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        inspected = console.track(
            _in_chunks(pool, store, list(by_image.values())), len(by_image), "Reading"
        )
        for (image, rows), result in zip(by_image.items(), inspected, strict=True):
            name = folder.name(image)
            if isinstance(result, str):
                unreadable[name] = result
                continue
            records.append(_record(rows, name, names[image], *result, cleaner))
            thumbnails.append(result[0].thumbnail)
            covered += [
                folder.name(f) for f, mask in result[1].items() if mask.coverage > _FULL_MASK
            ]
    account = _account(reading, records)
    findings = [*account.findings(), *reading.findings, *cleaner.findings(), *_full_masks(covered)]
    findings += _unreadable(unreadable, config)
    if not records:
        raise _refusal(reading.root, findings[-1], "No image is left.")
    if labeller.unused_grades:
        message = f"config.data.label_map names {some(labeller.unused_grades)}, which no image has."
        findings.append(Finding("unused_grades", "warning", message))

    stacked = np.stack(thumbnails)
    likeness = duplicates.find_duplicates(stacked, [record.digest for record in records])
    classes = tuple(classes or sorted({record.label for record in records}))
    is_synthetic = all(synthetic.is_drawn(record.path) for record in records)
    layout = synthetic.LAYOUT if is_synthetic else reading.layout
    split = {r.name: named for r in records if (named := _named_split(by_image[r.path]))}
    clustered = _with_clusters(records, likeness.near)
    return Dataset(
        reading.root, layout, classes, clustered, split, (*findings,), stacked, likeness, account
    )


def training_dataset(settings: DataSettings, store: ImageStore) -> Dataset:
    """The records and the split that training uses, with the findings of the cheap checks."""
    data, splitting = read_dataset(settings.source, store), settings.splitting
    split, findings = splits.complete(data.records, data.split, splitting)
    records = splits.thin_boxes(data.records, split, splitting.box_fraction)
    findings += labels.guess_findings(data.classes, settings.source)
    findings += leaks.coverage(records, split, data.classes)
    findings += leaks.leaks(records, split, data.likeness, splitting.allow_shared_groups)
    data = dataclasses.replace(data, records=records, split=split)
    return data.with_findings([*findings, *_of_columns(data, settings)])


def _of_columns(data: Catalogue, settings: DataSettings) -> list[Finding]:
    if not (settings.inputs or settings.targets):
        return []
    try:
        inputs = clinical.understand(settings.inputs, data.taught)
        clinical.of_records(inputs, data.records)  # Refuses a bad number now, not after training.
        further = targets.understand(settings.targets, data.taught)
    except InputError as error:
        raise InputError(f"{settings.source.path or data.root}: {error}") from None
    return [
        *clinical.described(inputs, data.taught),
        *giveaways.giveaways(inputs, data.taught),
        *targets.described(further, data.taught),
    ]


def _account(reading: Reading, records: Sequence[Record]) -> Account:
    """Completes the reader's account with what the pixels showed."""
    used, passed_over = set(reading.sources), dict(reading.passed_over)
    readable = {record.path for record in records}
    boxed = {row.image for row in reading.annotations if row.box}
    for row in reading.annotations:
        if row.image not in readable:
            present = filter(os.path.lexists, (row.image, *row.masks))
            passed_over |= dict.fromkeys(present, Reason.UNREADABLE)
        elif row.image in boxed:
            passed_over |= dict.fromkeys(row.masks, Reason.BOXED_MASK)
        else:
            used.update(row.masks)
    return Account.of(used | readable, passed_over, Folder(reading.root).name)


def _full_masks(names: list[str]) -> list[Finding]:
    message = (
        f"Masks that cover nearly their whole image: {len(names)}. "
        "A mask must be black where there is no lesion."
    )
    return [Finding("full_masks", "warning", message, tuple(names))] if names else []


def _refusal(root: Path, finding: Finding, mend: str = "") -> InputError:
    details = "".join(f"\n  {line}" for line in finding.details or finding.images[:5])
    return InputError(
        f"{root}: {finding.message} {mend or _MENDS.get(finding.kind, '')}".strip() + details
    )


def _check_splits_and_groups(by_image: dict[Path, list[Annotation]]) -> None:
    for rows in by_image.values():
        for field in ("split", "group"):
            values = {fold(value) for row in rows if (value := getattr(row, field))}
            if len(values) > 1:
                raise InputError(
                    f"{rows[-1].source}: {rows[0].image.name} is in the {field}s "
                    f"{some(sorted(values))}. Keep it in one."
                )
    unplaced = [rows[0] for rows in by_image.values() if not any(row.split for row in rows)]
    if 0 < len(unplaced) < len(by_image):
        raise InputError(
            f"{unplaced[0].source}: {unplaced[0].image.name} is in no split, though others are "
            f"({len(unplaced)} such images). Give every image a split, or none."
        )


def _in_chunks(
    pool: ThreadPoolExecutor, store: ImageStore, images: list[list[Annotation]]
) -> Iterator[_Inspected]:
    # A chunk at a time, so that an error or Ctrl-C does not wait for the whole set.
    for start in range(0, len(images), 64):
        yield from pool.map(lambda rows: _inspect(store, rows), images[start : start + 64])


def _inspect(store: ImageStore, rows: list[Annotation]) -> _Inspected:
    """What an image is, with the digests of the masks that it uses; or why it cannot be read."""
    if rows[0].fault:
        return rows[0].fault
    subject, used = "" if rows[0].image.exists() else f" ({rows[0].source})", {}
    try:
        inspection = store.inspect(rows[0].image)
        for mask in dict.fromkeys(mask for row in rows for mask in row.masks):
            subject = f" (its mask, {mask})"
            limits.check_file_size(mask)
            if not any(row.box for row in rows) and (pixels := decode_mask(mask)).any():
                rescaling(
                    (pixels.shape[1], pixels.shape[0]),
                    (inspection.width, inspection.height),
                    str(mask),
                )
                used[mask] = _Mask(file_digest(mask), pixels.mean())
    except limits.UnreadableError as error:
        return f"{error}{subject}"
    return inspection, used


def _record(
    rows: list[Annotation],
    name: str,
    label: str,
    image: Inspection,
    masks: dict[Path, _Mask],
    cleaner: BoxCleaner,
) -> Record:
    boxes = cleaner.boxes(rows, name, (image.width, image.height))
    group = next((row.group for row in rows if row.group), None)
    split = _named_split(rows)
    digests = sorted(mask.digest for mask in masks.values())
    content = (image.digest, fold(label), sorted(boxes), digests, group, split)
    return Record(
        path=rows[0].image,
        name=name,
        digest=image.digest,
        identity=hashlib.sha256(ascii(content).encode()).hexdigest()[:32],
        width=image.width,
        height=image.height,
        label=label,
        boxes=boxes,
        masks=tuple(masks),
        group=group,
        metadata={k: v for row in reversed(rows) for k, v in row.metadata.items() if v},
    )


def _named_split(rows: list[Annotation]) -> str | None:
    return next((row.split for row in rows if row.split), None)


def _unreadable(causes: dict[str, str], config: Source) -> list[Finding]:
    if not causes:
        return []
    details = tuple(f"{name}: {cause}" for name, cause in causes.items())
    if config.skip_unreadable:
        message = f"Images left out as missing or unreadable: {len(causes)}."
        return [Finding("unreadable", "warning", message, tuple(causes), details)]
    return [
        Finding(
            "unreadable",
            "error",
            f"Missing or unreadable images: {len(causes)}.",
            tuple(causes),
            details,
        )
    ]


def _with_clusters(records: list[Record], near: np.ndarray) -> tuple[Record, ...]:
    leaders: dict[str, int] = {}
    first = [leaders.setdefault(fold(r.group), i) if r.group else i for i, r in enumerate(records)]
    clusters = duplicates.join(near, np.array(first), np.arange(len(records)))
    # Numbered by content, so that resampling does not depend on the order of the files.
    numbers: dict[int, int] = {}
    for index in sorted(range(len(records)), key=lambda index: records[index].digest):
        numbers.setdefault(clusters[index], len(numbers))
    return tuple(
        dataclasses.replace(record, cluster=numbers[cluster])
        for record, cluster in zip(records, clusters, strict=True)
    )
