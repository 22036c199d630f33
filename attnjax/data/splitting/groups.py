"""Which images are of one patient, going by a column, DICOM's tags, the folders or the names."""

import dataclasses
import itertools
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from attnjax.config.settings import Source
from attnjax.data import findings
from attnjax.data.audit.duplicates import join
from attnjax.data.audit.leaks import NO_GROUPS
from attnjax.data.columns import headers
from attnjax.data.columns.cells import cell
from attnjax.data.files import tree
from attnjax.data.files.given import GivenFiles, folder_of
from attnjax.data.files.tree import Folder, casefold
from attnjax.data.images import dicom, formats
from attnjax.data.readers import class_folders
from attnjax.data.records import Notice, Record, first_images
from attnjax.errors import InputError

_ROBOFLOW = re.compile(r"(.+?)(_[a-z]{3,4})?\.rf\.[0-9a-z]{16,}", re.IGNORECASE)
_WORDS = r"patient|paciente|pat|pt(?=[ _-]?\d\d)|pid|subject|subj|sub|participant|person"
_PATIENT = re.compile(rf"(?<![a-z])({_WORDS})[ _-]?(id|no|nr)?[ _.#-]?(?P<number>\d+)")
_CASE = re.compile(r"(?<![a-z0-9])(p|case|video|vid|study|exam)[ _-]?\d+")
_UP_TO_A_NUMBER = re.compile(r"\D*\d[^\W_]*(?=[\W_])")
_BEFORE_A_COUNTER = re.compile(r".+?(?=[ _.-]+\(?\d+\)?$)")
# What anonymisers write for every patient alike.
_PLACEHOLDER = re.compile(r"(anon\D*|unknown|none|removed|no.?id|patient.?id|id|test|0+|x+|\W+)?")
_MOSTLY = 0.8
_FEWEST_PREFIXES = 5


class Grouping(NamedTuple):
    source: str  # In words.
    names: list[str | None]  # For each record.


def grouped(records: Sequence[Record], config: Source) -> tuple[list[Record], list[Notice]]:
    """The records with their groups, and a notice that says where those came from."""
    firsts, notices = _grouped(first_images(records), config)
    names = {record.exam_name: record.group for record in firsts}
    return [dataclasses.replace(r, group=names[r.exam_name]) for r in records], notices


def _grouped(records: Sequence[Record], config: Source) -> tuple[list[Record], list[Notice]]:
    names = [record.group for record in records]
    named = config.columns.get("group")
    if named and not any(names):
        raise InputError(
            f"config.data.columns.group is {named}, and no image has a value in such a column. "
            "To take the groups from names or folders, use config.data.group_pattern."
        )
    if config.group_pattern or "group" in config.columns:
        return list(records), []
    found = [each for each in _sure(records) if _tells_patients_apart(each.names, records)]
    if not any(names) and not any(_covers(each.names) for each in found):
        found += itertools.islice(_likely(records), 1)
    copies = list(map(_roboflow_original, records))
    if _count(copies) < len(records):
        found.append(Grouping("the names of Roboflow's copies", copies))
    # A patient ranks above a study, so what joins more images than the data does counts too.
    sources = []
    for each in found:
        merged = _merged(names, each.names)
        if _count(merged) < _count(names) or not any(names):
            names = merged
            sources.append(each.source)
    if not sources:
        return list(records), []
    message = (
        f"The groups (patients or videos) are taken from {' and '.join(sources)}: "
        f"{len(set(names) - {None})} groups. If that is wrong, name them with "
        f"config.data.group_pattern, or switch this off with {NO_GROUPS}"
    )
    records = [dataclasses.replace(r, group=name) for r, name in zip(records, names, strict=True)]
    example = next(f"{r.exam_name} is in the group {r.group}" for r in records if r.group)
    return records, [Notice("groups", "info", message, details=(example,))]


def clusters(records: Sequence[Record], near: np.ndarray) -> list[int]:
    """A number that each image shares with its group and its near-duplicates."""
    sets = _joined([record.group for record in records], near)
    # Numbered by content, so that resampling does not depend on the order of the files.
    by_content = sets[np.argsort([record.digest for record in records], kind="stable")]
    numbers = {each: number for number, each in enumerate(dict.fromkeys(by_content))}
    return [numbers[each] for each in sets]


def of_given_files(sources: GivenFiles, *, guess: bool = False) -> dict[Path, str]:
    """The groups of images and clips that have no labels. A clip of no known patient is its own.

    Without `guess`, only what is sure counts: a wrong guess would give two patients one answer.
    """
    files = [Path(os.path.abspath(file)) for file in sources.files]
    if not files:
        return {}
    folder = Folder(folder_of(files))
    blank: Any = {"digest": "", "identity": "", "width": 0, "height": 0, "label": ""}
    records = [
        Record(path=file, name=folder.name(file), metadata=sources.cells.get(given, {}), **blank)
        for file, given in zip(files, sources.files, strict=True)
    ]
    columns = list(dict.fromkeys(column for record in records for column in record.metadata))
    roles = headers.roles(columns, {})
    if "group" in roles:
        names = _cells(records, columns[roles["group"]])
    else:
        found = itertools.chain(_sure(records), _likely(records) if guess else ())
        names = next((each.names for each in found if any(each.names)), [None] * len(files))
    if any(names) and not all(names):  # What a table leaves out still has its PatientID.
        tags = list(map(_patient_id, records))
        of_tag = {tag: name for tag, name in zip(tags, names, strict=True) if tag and name}
        names = [
            name or (tag and of_tag.get(tag, tag)) for tag, name in zip(tags, names, strict=True)
        ]
    named = {file: name for file, name in zip(sources.files, names, strict=True) if name}
    of_exams = {sources.exams[file]: name for file, name in named.items() if file in sources.exams}
    named |= {file: of_exams[exam] for file, exam in sources.exams.items() if exam in of_exams}
    return {file: str(file) for file in sources.clips} | named


def _sure(records: Sequence[Record]) -> Iterator[Grouping]:
    """What says in so many words that images belong together."""
    for column in sorted({name for record in records for name in record.metadata}):
        if headers.is_patient(column):
            yield Grouping(f"the column {column}", _cells(records, column))
    yield Grouping("DICOM's PatientID", list(map(_patient_id, records)))
    yield Grouping("the patients' numbers in the paths", list(map(_patient_number, records)))


def _tells_patients_apart(names: Sequence[str | None], records: Sequence[Record]) -> bool:
    """One id on all images of several classes, or one for each class, stands for no patient."""
    if len({record.label for record in records}) == 1 or not all(names):
        return any(names)
    return len(set(names)) > 1 and not _are_the_classes(names, records)


def _likely(records: Sequence[Record]) -> Iterator[Grouping]:
    """What looks like an id, the likeliest first. Keeping such images together never flatters."""
    folders = list(map(_id_folder, records))
    if _covers(folders) and not _are_the_classes(folders, records):
        yield Grouping("the folders' names", folders)
    stems = list(map(_stem, records))
    classes = len({name for record in records for name in findings.strata(record.label)})
    patterns: list[tuple[Callable[[str], re.Match[str] | None], int]] = [
        (_CASE.search, 2),
        (_UP_TO_A_NUMBER.match, max(_FEWEST_PREFIXES, 2 * classes + 1)),
        (_BEFORE_A_COUNTER.match, max(2 * _FEWEST_PREFIXES, 2 * classes + 1)),
    ]
    for find, fewest in patterns:
        names = [match[0] if match else None for match in map(find, stems)]
        sizes = Counter(filter(None, names))
        # Equal names in several folders only show that the numbering starts again.
        is_shared = len({s for s, name in zip(stems, names, strict=True) if name}) > len(sizes)
        is_spread = find == _CASE.search or 3 * max(sizes.values(), default=0) <= len(names)
        is_id = _covers(names) and len(sizes) >= fewest and not _are_the_classes(names, records)
        if is_id and is_shared and is_spread:
            yield Grouping("the start of the files' names", names)


def _cells(records: Sequence[Record], column: str) -> list[str | None]:
    return [cell(record.metadata, column) or None for record in records]


def _patient_id(record: Record) -> str | None:
    if record.path.suffix.lower() in (".jpg", ".png"):
        return None
    try:
        if not formats.is_dicom(formats.head(record.path)):
            return None
        tag = dicom.patient_id(record.path)
    except Exception:  # Decoding the file says what is wrong with it.
        return None
    return None if _PLACEHOLDER.fullmatch(casefold(tag)) else tag


def _patient_number(record: Record) -> str | None:
    match = _PATIENT.search(casefold("/".join((*_folders(record), _stem(record)))))
    return f"patient {int(match['number'])}" if match else None


def _roboflow_original(record: Record) -> str | None:
    match = _ROBOFLOW.fullmatch(record.path.stem)
    return "/".join((*_folders(record), match[1])) if match else None


def _id_folder(record: Record) -> str | None:
    names = (name for name in _folders(record) if casefold(name) != casefold(record.label))
    return next(filter(class_folders.is_id, names), None)


def _stem(record: Record) -> str:
    match = _ROBOFLOW.fullmatch(record.path.stem)
    return casefold(match[1]) if match else tree.stem_of(record.path)


def _folders(record: Record) -> list[str]:
    # For an image outside the data's folder, the name is its whole path: the last ones count.
    folders = record.name.split("/")[-3 if record.name.startswith("/") else 0 : -1]
    return [name for name in folders if not tree.is_container(name)]


def _covers(names: Sequence[str | None]) -> bool:
    return len(set(names) - {None}) > 1 and sum(map(bool, names)) >= _MOSTLY * len(names)


def _are_the_classes(names: Sequence[str | None], records: Sequence[Record]) -> bool:
    pairs = {(name, record.label) for name, record in zip(names, records, strict=True) if name}
    return len(pairs) == len(dict(pairs)) == len({label for _, label in pairs})


def _count(names: Sequence[str | None]) -> int:
    """Of independent units: an image with no group is one by itself."""
    return len({casefold(name) for name in names if name}) + sum(not name for name in names)


def _merged(first: Sequence[str | None], second: Sequence[str | None]) -> list[str | None]:
    """Groups that hold both groupings whole, under the names of the coarser one."""
    sets = _joined(second, _joined(first, np.arange(len(first))))
    coarser, finer = sorted((first, second), key=lambda names: (not any(names), _count(names)))
    chosen: dict[int, str] = {}
    for names in (coarser, finer):
        for name, number in sorted((n, k) for n, k in zip(names, sets, strict=True) if n):
            chosen.setdefault(number, name)
    return [chosen.get(number) for number in sets]


def _joined(groups: Sequence[str | None], sets: np.ndarray) -> np.ndarray:
    """The numbers of the images' sets, after joining those that share a group."""
    leaders: dict[str, int] = {}
    first = [leaders.setdefault(casefold(name), i) if name else i for i, name in enumerate(groups)]
    return join(sets, enumerate(first))
