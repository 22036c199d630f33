"""A folder of results that is written again: earlier ones move aside, and nothing else is touched.

A hidden list in the folder names the files that attnjax wrote there.
"""

import contextlib
import filecmp
import itertools
import json
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from attnjax.errors import InputError, some
from attnjax.runtime import console, storage

_LIST = ".attnjax-files"


class Output:
    """Hands out the paths of one command's results, and lists each before it is written."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.names: list[str] = []

    def is_free(self, name: str) -> bool:
        file = self.folder / name
        return not (file.exists() or file.is_symlink())

    def claim(self, name: str) -> Path:
        if not self.is_free(name):
            raise _in_the_way(self.folder, [name])
        self.names.append(name)
        listing = self.folder / _LIST
        with open(listing, "a", encoding="ascii", opener=storage.private_opener) as stream:
            stream.write(json.dumps(name) + "\n")
        storage.make_folder((self.folder / name).parent)
        return self.folder / name


@contextlib.contextmanager
def renewed(folder: Path, names: Iterable[str], *, apart: bool = False) -> Iterator[Output]:
    """Clears a folder of earlier results, and keeps them unless the new ones prove the same.

    If the work fails, its files are removed and the earlier results come back.

    Args:
        names: The files that will surely be written.
        apart: Keep earlier results beside the folder, and not within it.
    """
    refuse_strangers(folder, names)
    storage.mark_output(folder)
    earlier = own_files(folder)
    aside = _set_aside(folder, earlier, apart) if earlier else None
    (folder / _LIST).unlink(missing_ok=True)
    output = Output(folder)
    try:
        yield output
    except BaseException:
        for name in [*output.names, _LIST]:
            (folder / name).unlink(missing_ok=True)
        _remove_emptied(folder, output.names)
        if aside:
            _bring_back(aside, folder, earlier)
        raise
    if aside and filecmp.cmpfiles(aside, folder, earlier, shallow=False)[0] == earlier:
        shutil.rmtree(aside)
    elif aside:
        console.say(f"The earlier results are now in {aside}")


def publish(draft: Path, folder: Path, *, apart: bool = False) -> None:
    """Copies finished results into their folder."""
    names = _files_below(draft)
    with renewed(folder, names, apart=apart) as output:
        for name in names:
            with storage.whole(output.claim(name)) as partial:
                shutil.copyfile(draft / name, partial)


def refuse_strangers(folder: Path, names: Iterable[str]) -> None:
    """Raises if a file that attnjax did not write has one of these names."""
    own = set(own_files(folder))
    if taken := [name for name in names if name not in own and (folder / name).exists()]:
        raise _in_the_way(folder, taken)


def strangers(folder: Path) -> list[str]:
    """The files that attnjax did not write."""
    return sorted(set(_files_below(folder)) - set(own_files(folder)))


def own_files(folder: Path) -> list[str]:
    names = set[str]()
    with contextlib.suppress(FileNotFoundError, ValueError):  # A damaged list claims less.
        names.update(map(json.loads, (folder / _LIST).read_text("ascii").splitlines()))
    inside = folder.resolve()
    return sorted(
        name
        for name in names
        if (folder / name).is_file() and (folder / name).resolve() == inside / name
    )


def _set_aside(folder: Path, names: list[str], apart: bool) -> Path:
    stem = f"{folder.resolve()}-earlier" if apart else str(folder / "earlier")
    places = (Path(f"{stem}-{number}") for number in itertools.count(1))
    aside = next(place for place in places if not place.exists())
    try:  # All that needs room comes before the first move.
        storage.mark_output(aside)
        output = Output(aside)
        for name in names:
            output.claim(name)
    except OSError:
        shutil.rmtree(aside, ignore_errors=True)
        raise
    for name in names:
        shutil.move(folder / name, aside / name)
    _remove_emptied(folder, names)
    return aside


def _bring_back(aside: Path, folder: Path, names: list[str]) -> None:
    for name in [*names, _LIST]:
        storage.make_folder((folder / name).parent)
        shutil.move(aside / name, folder / name)
    shutil.rmtree(aside)


def _remove_emptied(folder: Path, names: list[str]) -> None:
    for parent in {(folder / name).parent for name in names} - {folder}:
        with contextlib.suppress(OSError):  # It holds other files.
            parent.rmdir()


def _files_below(folder: Path) -> list[str]:
    found = (file for file in folder.rglob("*") if file.is_file())
    own = (_LIST, storage.OUTPUT_MARKER)
    return sorted(file.relative_to(folder).as_posix() for file in found if file.name not in own)


def _in_the_way(folder: Path, names: list[str]) -> InputError:
    return InputError(
        f"{folder} holds {some(names)}, which attnjax did not write and will not replace. "
        "Choose another --out."
    )
