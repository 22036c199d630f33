"""corrections.jsonl: a line for each correction, only ever appended to."""

import dataclasses
import datetime
import hashlib
import json
import os
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from attnjax.data.records import Box, Outline, Record
from attnjax.errors import InputError
from attnjax.runtime import storage
from attnjax.runtime.cache import digest

FORMAT_VERSION = 3  # Version 1 has no outlines, and version 2 no exams.


class Marks(NamedTuple):
    """They replace all that one of an exam's images came with."""

    place: int
    boxes: tuple[Box, ...] = ()
    outlines: tuple[Outline, ...] = ()


class Verdict(NamedTuple):
    """All that a reviewer says of an image or exam. Marks are in pixels of the upright original."""

    label: str  # Empty only for a new image that is left out.
    boxes: tuple[Box, ...] = ()
    left_out: bool = False
    outlines: tuple[Outline, ...] = ()
    images: tuple[Marks, ...] = ()  # An exam has its marks here, for the images that were edited.

    def as_json(self) -> dict[str, Any]:
        content = self._asdict()
        images = [marks._asdict() for marks in content.pop("images")]
        return content | {"images": images} if images else content


class Correction(NamedTuple):
    verdict: Verdict | None  # None takes back all that was said.
    reviewer: str = ""
    time: str = ""
    edit: str = ""  # The sender's name for it, so that sending it again does no harm.
    revision: int = 0  # How many lines the image and its copies have, with this one.
    image: str = ""  # Its name.
    line: int = 0  # In the journal.

    def as_json(self) -> dict[str, Any]:
        return self._asdict() | {"verdict": self.verdict.as_json() if self.verdict else None}


UNTOUCHED = Correction(None)


class ConflictError(Exception):
    """The image was corrected again since the reviewer saw it."""


def as_one(exam: Sequence[Record]) -> Record:
    """The record under which an exam is queued and corrected. A single image is its own.

    Its digest is of all the exam's images, since two exams may share one, such as a blank slice.
    """
    if len(exam) == 1:
        return exam[0]
    marked = next((record for record in exam if record.is_localized), exam[0])
    whole = digest("".join(record.digest for record in exam))
    return dataclasses.replace(marked, name=marked.exam_name, digest=whole)


def of_exam(exam: Sequence[Record], corrections: Mapping[str, Correction]) -> Correction:
    return corrections.get(as_one(exam).digest, UNTOUCHED)


def image_id(record: Record) -> str:
    """It survives a move of the data, and tells copies of one file apart."""
    return hashlib.sha256(ascii((record.name, record.digest)).encode()).hexdigest()[:24]


class Journal:
    """Threads and processes may share the file. Nothing is created before the first correction."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self._latest: dict[str, Correction] = {}
        self._bytes = 0
        self._lines = 0
        self._lock = threading.RLock()

    def latest(self) -> Mapping[str, Correction]:
        """By the file's digest, so for all its copies. The mapping never changes afterwards."""
        with self._lock:
            if self.file.is_file() and self.file.stat().st_size > self._bytes:
                self._read_on()
            return self._latest

    def of(self, record: Record) -> Correction:
        return self.latest().get(record.digest, UNTOUCHED)

    def append(
        self, record: Record, verdict: Verdict | None, *, reviewer: str, edit: str, seen: int
    ) -> Correction:
        """Returns once the line is on disk. `seen` is the revision that the reviewer saw."""
        content = {
            "format_version": FORMAT_VERSION,
            "image": record.name,
            "digest": record.digest,
            "verdict": verdict.as_json() if verdict else None,
            "reviewer": reviewer,
            "time": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
            "edit": edit,
        }
        storage.mark_output(self.file.parent)
        with self._lock, storage.lock(self.file.parent):
            known = self.of(record)
            if known.edit == edit:
                return known
            if known.revision != seen:
                raise ConflictError
            self._write(json.dumps(content, allow_nan=False).encode() + b"\n")
            return self.of(record)

    def _write(self, line: bytes) -> None:
        with open(self.file, "a+b", opener=storage.private_opener) as stream:
            stream.truncate(self._bytes)  # What follows was cut short, and never called saved.
            stream.seek(max(self._bytes - 1, 0))
            stream.write(line if stream.read(1) in (b"", b"\n") else b"\n" + line)
            stream.flush()
            os.fsync(stream.fileno())

    def _read_on(self) -> None:
        with self.file.open("rb") as stream:
            stream.seek(self._bytes)
            lines = stream.readlines()
        if lines and _is_torn(lines[-1]):
            lines.pop()
        latest = dict(self._latest)
        for number, line in enumerate(lines, start=self._lines + 1):
            if line.strip():
                key, correction = self._parsed(line, number)
                latest[key] = correction._replace(revision=latest.get(key, UNTOUCHED).revision + 1)
        self._latest = latest
        self._lines += len(lines)
        self._bytes += sum(map(len, lines))

    def _parsed(self, line: bytes, number: int) -> tuple[str, Correction]:
        try:
            content = json.loads(line)
            storage.check_version(self.file, int(content["format_version"]), FORMAT_VERSION)
            verdict = content["verdict"] and read_verdict(content["verdict"])
            correction = Correction(verdict, content["reviewer"], content["time"], content["edit"])
            return str(content["digest"]), correction._replace(image=content["image"], line=number)
        except storage.NewerFormatError:
            raise
        except (ValueError, KeyError, TypeError):
            raise InputError(
                f"{self.file}, line {number} is damaged. Mend or delete that line: the others "
                "are whole."
            ) from None


def read_verdict(content: Mapping[str, Any]) -> Verdict:
    """From JSON. Raises `ValueError`, `KeyError` or `TypeError` for anything else."""
    if not (isinstance(content["label"], str) and isinstance(content["left_out"], bool)):
        raise TypeError
    _, boxes, outlines = _read_marks(0, content)
    images = tuple(_read_marks(int(each["place"]), each) for each in content.get("images", ()))
    return Verdict(content["label"], boxes, content["left_out"], outlines, images)


def _read_marks(place: int, content: Mapping[str, Any]) -> Marks:
    boxes = tuple((float(a), float(b), float(c), float(d)) for a, b, c, d in content["boxes"])
    drawn = content.get("outlines", ())
    outlines = tuple(tuple(tuple(map(float, ring)) for ring in outline) for outline in drawn)
    if not all(each and all(len(r) >= 6 and len(r) % 2 == 0 for r in each) for each in outlines):
        raise ValueError
    return Marks(place, boxes, outlines)


def _is_torn(line: bytes) -> bool:
    """Whether its writing was cut short. A whole line may have lost its newline to an editor."""
    try:
        json.loads(line)
    except ValueError:
        return not line.endswith(b"\n")
    return False
