"""The images and videos among the files and folders that are given for prediction."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from PIL import Image

from attnjax.data.files import kinds
from attnjax.data.files.accounting import Account, Reason
from attnjax.data.files.kinds import Kind
from attnjax.data.files.tree import Folder
from attnjax.data.images import decode, video
from attnjax.errors import InputError, some
from attnjax.runtime.paths import common_folder


class GivenFiles(NamedTuple):
    files: list[Path]
    clips: list[Path]  # Those that are videos, cine loops or animations.
    account: Account
    cells: Mapping[Path, Mapping[str, str]]  # The rows of those files that a table lists.
    volumes: Collection[Path] = ()  # Those that `volumes.read` takes. One file stands for a series.
    # The name of the exam of each volume, clip or file that shares one. Its files are neighbours.
    exams: Mapping[Path, str] = MappingProxyType({})


def gather(given: Sequence[str], tables: Iterable[Path] = ()) -> GivenFiles:
    """A file that is named is always tried. In a folder, all but images and clips is passed over.

    `tables` are those in the folders that the caller reads.
    """
    found: dict[Path, None] = {}
    passed_over: dict[Path, Reason] = {}
    for path in (Path(text).expanduser() for text in given):
        if not path.is_dir():
            found[path] = None
            continue
        folder = Folder(path)
        wanted = [file for file in folder.files if _is_wanted(folder, file)]
        unused = folder.why_unused(set(wanted))
        if not wanted:
            names = [folder.name(file) for file, reason in unused.items() if reason.warning]
            rest = f" Passed over: {some(names)}." if names else ""
            raise InputError(f"{path} holds no images or videos that attnjax reads.{rest}")
        found |= dict.fromkeys(wanted)
        passed_over |= unused
    present = [file for file in found if file.exists()]
    if not present:
        raise InputError(f"{next(iter(found))}: no such file or folder.")
    account = Account.of([*present, *tables], passed_over, str)
    return GivenFiles(list(found), list(filter(is_clip, found)), account, {})


def folder_of(given: Iterable[str | Path]) -> Path:
    """The deepest that holds these files and folders."""
    places = (Path(os.path.abspath(Path(path).expanduser())) for path in given)
    return common_folder([place if place.is_dir() else place.parent for place in places])


def frames(file: Path, decoding: int) -> Iterator[tuple[float, Image.Image]]:
    """Seconds from the start of a clip, and each frame. Raises `UnreadableError`."""
    is_image = kinds.kind_of(file) is Kind.IMAGE
    return decode.frames(file, decoding) if is_image else video.frames(file)


def _is_wanted(folder: Folder, file: Path) -> bool:
    if folder.files[file] is Kind.IMAGE:
        return not folder.is_mask(file)
    return is_clip(file)


def is_clip(file: Path) -> bool:
    kind = kinds.kind_of(file)
    if kind is Kind.IMAGE:
        return decode.is_clip(file)
    return kind is Kind.VIDEO or (kind is Kind.OTHER and file.is_file() and video.holds_video(file))
