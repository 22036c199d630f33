"""Which files form an exam, and in what order."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from attnjax.data.files.tree import casefold
from attnjax.data.images import pixel_size
from attnjax.data.records import Annotation
from attnjax.errors import InputError, flag, some

NO_EXAMS = flag("data.columns.exam", "")


class Exam(NamedTuple):
    """The files that one label belongs to, in order, each with its rows."""

    name: str  # Empty for a file that stands alone.
    files: dict[Path, list[Annotation]]

    @property
    def rows(self) -> list[Annotation]:
        return [row for rows in self.files.values() for row in rows]

    def stated(self, field: str) -> str | None:
        return next(filter(None, (getattr(row, field) for row in self.rows)), None)

    def cells(self) -> dict[Path, dict[str, str]]:
        """For each file, the exam's first filled cell of each column, and its own pixel size."""
        shared = _filled(self.rows)
        shared.pop(pixel_size.COLUMN, None)
        sizes = {file: _filled(rows).get(pixel_size.COLUMN) for file, rows in self.files.items()}
        return {
            file: shared | {pixel_size.COLUMN: size} if size else shared
            for file, size in sizes.items()
        }


def gathered(annotations: Iterable[Annotation]) -> list[Exam]:
    """In the order of their first rows. One file stands for a series."""
    by_file = defaultdict(list)
    for row in annotations:
        by_file[row.series or row.image].append(row)
    members: dict[str | Path, list[Path]] = defaultdict(list)
    names: dict[str | Path, str] = {}
    for file, rows in by_file.items():
        named = {casefold(row.exam): row.exam for row in rows if row.exam}
        if len(named) > 1:
            raise InputError(
                f"{rows[-1].source}: {file.name} is in the exams {some(sorted(named.values()))}. "
                f"Keep it in one or, if these are no exams, add {NO_EXAMS}"
            )
        key = next(iter(named), None) or file
        members[key].append(file)
        names.setdefault(key, next(iter(named.values()), ""))

    def in_order(files: list[Path]) -> dict[Path, list[Annotation]]:
        files.sort(key=lambda file: (by_file[file][0].view, _natural(file)))
        return {file: by_file[file] for file in files}

    return [Exam(names[key], in_order(files)) for key, files in members.items()]


def check_agreement(exams: list[Exam], labels: Mapping[Path, str]) -> None:
    """Raises unless each exam has one label, one group and one split."""
    for exam in exams:
        rows = exam.rows
        stated = {
            "labels": {labels[file] for file in exam.files if file in labels},
            "splits": {row.split for row in rows if row.split},
            "groups": {casefold(row.group) for row in rows if row.group},
        }
        for what, values in stated.items():
            if len(values) > 1 and exam.name:
                raise InputError(
                    f"{rows[-1].source}: the exam {exam.name} has the {what} "
                    f"{some(sorted(values))}, and an exam has only one. If each image stands "
                    f"alone, add {NO_EXAMS}"
                )
            if len(values) > 1:
                raise InputError(
                    f"{rows[-1].source}: {rows[0].image.name} is in the {what} "
                    f"{some(sorted(values))}. Keep it in one."
                )
    unplaced = [exam.rows[0] for exam in exams if not exam.stated("split")]
    if 0 < len(unplaced) < len(exams):
        raise InputError(
            f"{unplaced[0].source}: {unplaced[0].image.name} is in no split, though others are "
            f"({len(unplaced)} such images). Give every image a split, or none."
        )


def _filled(rows: list[Annotation]) -> dict[str, str]:
    return {key: value for row in reversed(rows) for key, value in row.metadata.items() if value}


def _natural(file: Path) -> list[str | int]:
    """slice2 comes before slice10."""
    parts = re.split(r"(\d+)", casefold(file.as_posix()))
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]
