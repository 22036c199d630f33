"""Paths that may lie on several of Windows' drives, which have no folder in common."""

from collections.abc import Sequence
from pathlib import PurePath
from typing import TypeVar

AnyPath = TypeVar("AnyPath", bound=PurePath)


def common_folder(folders: Sequence[AnyPath]) -> AnyPath:
    """The deepest folder that holds the first one, and all others on its drive."""
    first = folders[0]
    on_its_drive = {folder for folder in folders if folder.is_relative_to(first.anchor)}
    candidates = (first, *first.parents)
    return next(top for top in candidates if all(f.is_relative_to(top) for f in on_its_drive))
