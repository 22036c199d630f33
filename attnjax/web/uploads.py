"""Uploads on the disk, and which of the files that were dropped together form a DICOM series."""

import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple

from attnjax.data import volumes
from attnjax.data.images import decode, limits
from attnjax.data.store import file_digest
from attnjax.errors import InputError
from attnjax.runtime import storage
from attnjax.runtime.cache import digest

_MOST_HELD_BYTES = 4 * limits.MAX_BYTES
_SUFFIX = re.compile(r"(\.nii)?\.[a-z0-9]{1,10}\Z", re.IGNORECASE | re.ASCII)


class Upload(NamedTuple):
    """One file or one series, alone in a folder."""

    name: str
    folder: Path
    names: dict[Path, str]  # What the user calls each file.
    size: int  # In bytes.
    tickets: tuple[str, ...] = ()  # By which the tab that sent the files knows them.
    notes: tuple[str, ...] = ()

    @classmethod
    def received(cls, name: str, ticket: str, body: IO[bytes], within: Path) -> "Upload":
        suffix = _SUFFIX.search(name)  # All that a name may decide.
        folder = Path(tempfile.mkdtemp(dir=within))
        file = folder / f"upload{suffix[0] if suffix else ''}"
        try:
            with open(file, "wb", opener=storage.private_opener) as stream:
                shutil.copyfileobj(body, stream)
        except OSError:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        return cls(name, folder, {file: name}, file.stat().st_size, (ticket,))

    def identity(self) -> str:
        """Of its name and its bytes, so no restart can give it to another patient."""
        return digest(ascii((self.name, sorted(map(file_digest, self.names)))))[:16]

    @property
    def may_be_a_slice(self) -> bool:
        (file,) = self.names
        return decode.is_dicom(file) and not decode.is_clip(file)

    def renamed(self, text: str) -> str:
        """With the user's names in place of those on the disk."""
        names = {file.name: name for file, name in self.names.items()}
        either = "|".join(map(re.escape, names))
        pattern = f"(?:{re.escape(str(self.folder))}.)?({either})"
        return re.sub(pattern, lambda found: names[found[1]], text)

    def delete(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)


class Drop:
    """Holds the DICOM files of one drop until all have come."""

    def __init__(self, within: Path) -> None:
        self._folder = Path(tempfile.mkdtemp(dir=within))
        self._held: dict[Path, tuple[str, str]] = {}  # Each file's ticket and name.
        self._bytes = 0

    def hold(self, upload: Upload) -> None:
        (file,) = upload.names
        self._bytes += upload.size
        if self._bytes <= _MOST_HELD_BYTES:
            held = file.rename(self._folder / f"upload-{len(self._held)}.dcm")
            self._held[held] = upload.tickets[0], upload.name
        upload.delete()

    def delete(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def uploads(self) -> Iterator[Upload]:
        if self._bytes > _MOST_HELD_BYTES:  # A part of a series must not stand for the whole.
            raise InputError(
                f"Together they are over the limit of {_MOST_HELD_BYTES >> 20} MB. "
                "Drop fewer at a time, or use attnjax predict."
            )
        found = volumes.find_series(self._held)
        spare = {
            "Localizers that were dropped with it are passed over": found.localizers,
            "Second copies of slices are passed over": found.copies,
        }
        notes = tuple(f"{what}: {len(files)}." for what, files in spare.items() if files)
        for series in found.series:
            _, first = self._held[series.files[0]]
            yield self._taken(f"{first} ({series.description})", series.files, notes)
        passed_over = {*found.localizers, *found.copies}
        for file in [file for file in self._held if file not in passed_over]:
            yield self._taken(self._held[file][1], (file,), ())

    def _taken(self, name: str, files: tuple[Path, ...], notes: tuple[str, ...]) -> Upload:
        folder = Path(tempfile.mkdtemp(dir=self._folder.parent))
        tickets, names = zip(*map(self._held.pop, files), strict=True)
        moved = [file.rename(folder / file.name) for file in files]
        size = sum(file.stat().st_size for file in moved)
        return Upload(name, folder, dict(zip(moved, names, strict=True)), size, tickets, notes)
