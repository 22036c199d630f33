"""Turns files into text, and remembers where it had to assume an encoding."""

import math
from collections.abc import Collection
from pathlib import Path

import charset_normalizer

from attnjax.data.records import Notice
from attnjax.errors import InputError, flag

MAX_TEXT_BYTES = 256 * 2**20
_MEND = f"name it, for example {flag('data.encoding', 'cp1251')}"


class UndecodableError(InputError):
    """The file is not text in the encoding that was named, or in any that is recognised."""


class TextReader:
    def __init__(self, encoding: str) -> None:
        self._encoding = encoding
        self._assumed: list[Path] = []

    def read(self, file: Path, declared: str = "") -> str:
        """`declared` is the encoding that the file itself names."""
        content = read_bytes(file)
        if encoding := declared or self._encoding:
            try:
                return content.decode(encoding).removeprefix("\ufeff")
            except LookupError:
                raise InputError(f"{file}: {encoding} is no known encoding.") from None
            except UnicodeError as error:
                raise UndecodableError(
                    f"{file} is not in the encoding {encoding}: {error}."
                ) from None
        # With one byte to judge by, the first encoding that fits all bytes wins. Judging how
        # natural a few rows look takes good UTF-8 for Windows-1252, and refuses good Windows-1252.
        match = charset_normalizer.from_bytes(
            content,
            cp_isolation=["utf_8", "utf_16", "cp1252"],
            steps=1,
            chunk_size=1,
            threshold=math.inf,
            preemptive_behaviour=False,
        ).best()
        if match is None or "\0" in str(match)[:2]:
            raise UndecodableError(
                f"{file} is not text in UTF-8, Windows-1252 or UTF-16 with a byte order mark. If "
                f"its encoding is another, {_MEND} or {flag('data.encoding', 'utf-16-le')}"
            )
        if match.encoding == "cp1252":
            self._assumed.append(file)
        return str(match)

    def notices(self, used: Collection[Path]) -> list[Notice]:
        names = tuple(dict.fromkeys(file.name for file in self._assumed if file in used))
        message = f"The encoding Windows-1252 (cp1252) was assumed. If letters look wrong, {_MEND}"
        return [Notice("encoding", "warning", message, names)] if names else []


def read_bytes(file: Path) -> bytes:
    try:
        if file.stat().st_size > MAX_TEXT_BYTES:
            raise InputError(f"{file} is larger than the limit of {MAX_TEXT_BYTES >> 20} MB.")
        return file.read_bytes()
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}.") from None
