"""The door: whatever the format, a list of records comes out, inspected, split and audited."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import numpy as np

from attnjax.config.settings import DataSettings, Source
from attnjax.data import findings, readers, synthetic
from attnjax.data.audit import duplicates, exam_copies, giveaways, leaks
from attnjax.data.audit.shortcuts import Cues
from attnjax.data.columns import clinical, labels, severity, targets
from attnjax.data.files.accounting import Account
from attnjax.data.files.tree import Folder, casefold
from attnjax.data.images import pixel_size
from attnjax.data.readers import exams, inspection, regions
from attnjax.data.readers.reading import Reading
from attnjax.data.readers.regions import BoxCleaner
from attnjax.data.records import UNUSED, Box, Catalogue, Notice, Record, Split, first_images
from attnjax.data.splitting import folds, groups, splits
from attnjax.data.store import ImageStore
from attnjax.errors import InputError, flag, some
from attnjax.runtime import console, cores
from attnjax.runtime.cache import DiskCache, digest

_MOST_CLASSES = 200
UNREAD_REGIONS = (
    "unread_masks",
    "unpaired_masks",
    "unread_boxes",
    "unread_shapes",
    "unread_annotations",
)
_SKIP_UNREADABLE = "Mend them, or leave them out with --config.data.skip_unreadable=true"


@dataclass(frozen=True)
class Dataset(Catalogue):
    thumbnails: np.ndarray
    likeness: duplicates.Likeness
    account: Account
    conflicting: frozenset[str]  # The names of the pictures that have two labels.
    field_of_view: str = "full"
    # These are settled only for training, but for several findings.
    negative_classes: tuple[str, ...] = ()
    kind: Literal["classes", "grades", "findings"] = "classes"

    def with_split(self, split: Split, allow_shared_groups: bool) -> Self:
        """In this split, less the copies that would leak between its parts or disagree."""
        usable = {**split, **dict.fromkeys(self.conflicting, UNUSED)}
        cleaned, copies = leaks.without_copies(self.records, usable, self.likeness)
        shared = leaks.shared_groups(self.records, split, allow_shared_groups)
        return dataclasses.replace(self, split=cleaned).with_notices([*copies, *shared])

    def refuse(self) -> None:
        """Raises if the audit found an error."""
        for notice in self.notices:
            if notice.severity == "error":
                mend = _SKIP_UNREADABLE if notice.kind == "unreadable" else ""
                raise _refusal(self.root, notice, mend)

    def shortcuts(self, disk: DiskCache) -> list[Notice]:
        """The slow part of the audit."""
        cues = Cues(self.records, self.thumbnails, self.likeness.near, disk)
        return cues.notices(self.field_of_view)


def read_dataset(config: Source, store: ImageStore, classes: Sequence[str] = ()) -> Dataset:
    """The records as the data has them. `classes` gives a run's spelling of its labels."""
    reading = readers.read(config.path or str(synthetic.manifest()), config, classes)
    return from_reading(reading, config, store, classes)


def from_reading(
    reading: Reading, config: Source, store: ImageStore, classes: Sequence[str] = ()
) -> Dataset:
    stated = exams.gathered(reading.annotations)
    # What needs no pixels comes first, so that a wrong row is refused at once.
    labeller = labels.Labeller(reading.annotations, config, classes)
    names = {
        file: labeller.label(rows)
        for exam in stated
        for file, rows in exam.files.items()
        if not rows[0].fault
    }
    found = sorted(set(names.values()))
    if labeller.is_multilabel:
        found = sorted({labeller.no_finding}.union(*map(findings.named, found)))
    if len(found) > _MOST_CLASSES:
        raise InputError(
            f"{reading.root} has {len(found)} classes, over the limit of {_MOST_CLASSES}: "
            f"{some(found)}. Are these really the labels?"
        )
    exams.check_agreement(stated, names)

    opened, unreadable, account, of_masks = inspection.inspect(reading, stated, store)
    cleaner = BoxCleaner()
    folder = Folder(reading.root)
    records: list[Record] = []
    split: dict[str, str] = {}
    readable = [exam for exam in stated if next(iter(exam.files)) in opened]
    for exam in readable:
        images = list(_records(exam, opened, names, folder, cleaner, labeller))
        records += images
        if named := exam.stated("split"):
            split |= {record.name: named for record in images}
    notices = [*account.notices(), *reading.notices, *cleaner.notices(), *of_masks]
    notices += _unreadable(unreadable, config)
    if not records:
        raise _refusal(reading.root, notices[-1], "No image is left.")
    notices += labeller.notices()
    notices += pixel_size.notices({r.name: pixel_size.of_record(r) for r in records if not r.frame})

    records, of_groups = groups.grouped(records, config)
    is_synthetic = all(synthetic.is_drawn(record.path) for record in records)
    catalogue = Catalogue(
        root=reading.root,
        layout=synthetic.LAYOUT if is_synthetic else reading.layout,
        classes=tuple(classes or (found if labeller.is_multilabel else _classes(records))),
        records=tuple(records),
        split=split,
        notices=(*notices, *of_groups),
    )
    thumbnails = np.stack(
        [each.image.thumbnail for exam in readable for file in exam.files for each in opened[file]]
    )
    data = _audited(catalogue, thumbnails, account, store)
    if labeller.is_multilabel:
        return dataclasses.replace(data, kind="findings", negative_classes=(labeller.no_finding,))
    return data


def from_records(data: Catalogue, store: ImageStore) -> Dataset:
    """Records that were read before, and whose labels or marks may have changed since."""
    read = cores.mapped(store.thumbnail, data.records)
    thumbnails = np.stack(list(console.track(read, len(data.records), "Reading")))
    account = Account.of([record.path for record in data.records], {}, Folder(data.root).name)
    audited = _audited(dataclasses.replace(data, notices=()), thumbnails, account, store)
    # An image that is left out stays in its cluster, or else gets a number that none has.
    clusters = {
        old.cluster: new.cluster for old, new in zip(data.records, audited.records, strict=True)
    }
    unused = len(data.records)
    left_out = tuple(
        dataclasses.replace(record, cluster=clusters.get(record.cluster, unused + record.cluster))
        for record in data.left_out
    )
    return dataclasses.replace(audited, left_out=left_out)


def _audited(
    data: Catalogue, thumbnails: np.ndarray, account: Account, store: ImageStore
) -> Dataset:
    """With each picture's copies found."""
    likeness = exam_copies.likeness(data.records, thumbnails, store)
    conflicting, of_labels = leaks.conflicts(data.records, likeness)
    clusters = groups.clusters(data.records, likeness.near)
    records = tuple(
        dataclasses.replace(record, picture=digest("", thumbnail), cluster=cluster)
        for record, thumbnail, cluster in zip(data.records, thumbnails, clusters, strict=True)
    )
    return Dataset(
        root=data.root,
        layout=data.layout,
        classes=data.classes,
        records=records,
        split=data.split,
        notices=(*data.notices, *of_labels),
        thumbnails=thumbnails,
        likeness=likeness,
        account=account,
        conflicting=frozenset(conflicting),
    )


def training_dataset(
    settings: DataSettings, store: ImageStore, earlier_classes: Sequence[str] = ()
) -> Dataset:
    """`earlier_classes` are those of a run that is resumed."""
    data = read_dataset(settings.source, store, earlier_classes)
    return for_training(data, settings, store, is_settled=bool(earlier_classes))


def for_training(
    data: Dataset, settings: DataSettings, store: ImageStore, *, is_settled: bool = False
) -> Dataset:
    """With the split that training uses, and the notices of the cheap checks.

    Nothing is asked about labels that an earlier run has settled.
    """
    source = settings.source
    splitting = settings.splitting
    usable = [record for record in data.records if record.name not in data.conflicting]
    named = {r.name: data.split[r.name] for r in usable if r.name in data.split}
    made, notices = splits.complete(usable, named, splitting)
    data = data.with_split({**data.split, **made}, splitting.allow_shared_groups)

    of_labels = _with_findings if source.multilabel or data.kind == "findings" else _with_classes
    data, about_labels = of_labels(data, settings)
    classes = data.classes
    negative = data.negative_classes
    cues = Cues(data.records, data.thumbnails, data.likeness.near, store.disk)
    field_of_view, of_border = cues.field_of_view(settings)
    data = dataclasses.replace(
        data,
        records=splits.thin_boxes(data.records, data.split, splitting.box_fraction),
        field_of_view=field_of_view,
    )
    optional = negative if data.kind == "findings" else ()
    holds_out = bool(splitting.test_fraction)
    questions = [] if is_settled else severity.questions(classes, negative, source)
    notices = [
        *(data.notices if source.skip_unread_regions else map(_if_unread_region, data.notices)),
        *notices,
        *about_labels,
        *(questions or severity.notices(classes, negative, source)),
        *leaks.coverage(data.records, data.split, classes, optional, holds_out=holds_out),
        *leaks.ungrouped(data.records),
        *folds.shared_between_folds(data, splitting),
        *of_border,
        *_of_columns(data, settings),
    ]
    return dataclasses.replace(data, notices=tuple(notices))


def _with_classes(data: Dataset, settings: DataSettings) -> tuple[Dataset, list[Notice]]:
    source = settings.source
    classes = _classes(data.records)
    grades = severity.grades(classes, source)
    classes = grades or classes
    marked = labels.marked_classes(data.records)
    data = dataclasses.replace(
        data,
        classes=classes,
        negative_classes=labels.negative_classes(classes, source, marked),
        kind="grades" if grades else "classes",
    )
    guessed = labels.guess_notices(classes, source, marked)
    return data, [*guessed, *severity.grade_notices(classes, source)]


def _with_findings(data: Dataset, settings: DataSettings) -> tuple[Dataset, list[Notice]]:
    if settings.source.ordinal or settings.inputs:
        field = "ordinal" if settings.source.ordinal else "inputs"
        raise InputError(f"config.data.{field} does not go with several findings. Leave it out.")
    # Records that are read again bring no such class, and then their run's config names it.
    negative = data.negative_classes or settings.source.negative_classes
    data = dataclasses.replace(data, kind="findings", negative_classes=negative)
    names = [name for name in data.classes if name not in negative]
    return data, leaks.unknown_findings(data.records, data.split, names)


def _classes(records: Sequence[Record]) -> tuple[str, ...]:
    return tuple(sorted({record.label for record in records}))


def _if_unread_region(notice: Notice) -> Notice:
    """Training must not go on without masks or boxes that it saw."""
    if notice.kind not in UNREAD_REGIONS:
        return notice
    mend = f"Mend that, or train without them: {flag('data.skip_unread_regions', 'true')}"
    return dataclasses.replace(notice, severity="error", message=f"{notice.message} {mend}")


def _of_columns(data: Catalogue, settings: DataSettings) -> list[Notice]:
    if not (settings.inputs or settings.targets):
        return []
    development = first_images(data.development)
    try:
        inputs = clinical.understand(settings.inputs, development)
        clinical.of_records(inputs, data.records)  # Refuses a bad number now, not after training.
        further = targets.understand(settings.targets, development)
    except InputError as error:
        raise InputError(f"{settings.source.path or data.root}: {error}") from None
    return [
        *clinical.described(inputs, development),
        *giveaways.giveaways(inputs, development, settings.allow_leaky_inputs),
        *targets.described(further, development),
    ]


def _refusal(root: Path, notice: Notice, mend: str) -> InputError:
    details = "".join(f"\n  {line}" for line in notice.details or notice.images[:5])
    return InputError(f"{root}: {notice.message} {mend}".strip() + details)


def _records(
    exam: exams.Exam,
    opened: Mapping[Path, list[inspection.Opened]],
    names: Mapping[Path, str],
    folder: Folder,
    cleaner: BoxCleaner,
    labeller: labels.Labeller,
) -> Iterator[Record]:
    """`names` are the files' labels."""
    group = exam.stated("group")
    split = exam.stated("split")
    cells = exam.cells()
    images = [(file, each) for file in exam.files for each in opened[file]]
    # A blank slice is in many exams, and is another image in each.
    whole = digest("".join(each.image.digest for _, each in images))
    for place, (file, each) in enumerate(images):
        size = each.image.width, each.image.height
        boxes = cleaner.boxes(each.marks, each.name, size)
        outlines = regions.outlines(each.marks, size) if boxes else ()
        digests = sorted(mask.digest for mask in each.masks.values())
        marks = sorted(boxes), [] if any(row.box for row in each.marks) else digests
        named = _finding_boxes(each, names[file], labeller) if labeller.is_multilabel else {}
        content = each.image.digest, casefold(names[file]), *marks, group, split, *named.items()
        yield Record(
            path=file,
            name=each.name,
            digest=each.image.digest,
            identity=digest(ascii((*content, whole, place) if len(images) > 1 else content)),
            width=each.image.width,
            height=each.image.height,
            label=names[file],
            boxes=boxes,
            finding_boxes=named,
            masks=tuple(each.masks),
            outlines=outlines,
            outline_digest=digest(ascii((digests, sorted(outlines)))),
            exam=exam.name or ("" if each.frame is None else folder.name(file)),
            place=place,
            frame=each.frame,
            pixel_mm=each.pixel_mm,
            group=group,
            metadata=cells[file],
        )


def _finding_boxes(
    image: inspection.Opened, label: str, labeller: labels.Labeller
) -> dict[str, tuple[Box, ...]]:
    """Of an image with several findings: the boxes whose rows name just one."""
    present = findings.present(label)
    size = image.image.width, image.image.height
    found = {}
    for name in present if len(present) > 1 else ():
        rows = [row for row in image.marks if labeller.findings_of(row)[0] == {name}]
        if boxes := BoxCleaner().boxes(rows, image.name, size):
            found[name] = boxes
    return found


def _unreadable(causes: dict[str, str], config: Source) -> list[Notice]:
    if not causes:
        return []
    details = tuple(f"{name}: {cause}" for name, cause in causes.items())
    if config.skip_unreadable:
        message = f"Images left out as missing or unreadable: {len(causes)}."
        return [Notice("unreadable", "warning", message, tuple(causes), details)]
    message = f"Missing or unreadable images: {len(causes)}."
    return [Notice("unreadable", "error", message, tuple(causes), details)]
