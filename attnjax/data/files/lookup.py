"""Finds the image that a table or an annotation means, in constant time for each name."""

import functools
import os
import re
import urllib.parse
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from attnjax.data.files import kinds, uploads
from attnjax.data.files.tree import Folder, casefold, is_container, stem_of
from attnjax.errors import InputError, some

Ending = tuple[str, ...]  # The last parts of a path, case-folded.

_FOREIGN = re.compile(r"/|~|\.\./|[A-Za-z][\w+]*:/")
_URL = re.compile(r"(https?|file)://|/data/local-files/")
_WHOLE_NUMBER = re.compile(r"0*(\d+)(?:[.,]0+)?")
_NUMBER = re.compile(r"\d+")
_SCIENTIFIC = re.compile(r"\d([.,]\d+)?e\+\d+", re.IGNORECASE)


class Index:
    """A folder's pictures, by each ending of their paths."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self._groups: dict[tuple[Ending, bool], Namesakes] = {}

    def namesakes(self, ending: Ending, *, mask: bool = False) -> "Namesakes":
        """A mask may have any name, but no image is taken from among the masks."""
        if (ending, mask) not in self._groups:
            found = self._by_ending.get(ending, [])
            fitting = [file for file in found if self.folder.is_mask(file) == mask]
            # x means x.png, and not the video or the volume that it was taken from.
            fitting = [file for file in fitting if not kinds.is_stack(file)] or fitting
            self._groups[ending, mask] = Namesakes(self.folder, fitting or found * mask)
        return self._groups[ending, mask]

    def named(self, name: str, *, mask: bool = False) -> list[Path]:
        """The pictures with this name or stem, in whatever folder."""
        return self.namesakes((casefold(name),), mask=mask).files

    def meant_by(self, file: Path, names: Iterable[str]) -> set[Path]:
        """Of the images with each of these names, those that share the most folders with a file."""
        groups = (self.namesakes((casefold(name),)) for name in names)
        return {image for namesakes in groups for image in namesakes.closest(file)}

    def names_image(self, written: str) -> bool:
        """Whether some image has this name or number, in whatever folder."""
        name = "".join(_parts(_as_path(written))[-1:])
        return bool(self.named(_number_key(name) or name))

    def scan_folders(self, written: str) -> list[Path]:
        """The folders with series, volumes or videos in or below them that end like this path."""
        parts = _parts(_as_path(written))
        return sorted(self._scan_folders.get(parts[-1:] if _FOREIGN.match(written) else parts, ()))

    def named_like(self, file: Path) -> Path | None:
        """The image that has an annotation file's stem."""
        stem = casefold(file.stem)
        names = [stem, *uploads.originals(stem)]
        found = (self.namesakes((name,)).nearest(file, None, str(file)) for name in names)
        image = next(filter(None, found), None)
        return None if image is None or self.lie_apart(file, image) else image

    def lie_apart(self, annotation: Path, image: Path) -> bool:
        """Whether each is in a folder of images that the other is not in, such as a patient's."""
        ours, theirs = (
            {casefold(name) for name in self.folder.parents(file) if not is_container(name)}
            for file in (annotation, image)
        )
        return bool(theirs - ours) and not self.folder_names.isdisjoint(ours - theirs)

    def has_sibling(self, name: str, namesakes: "Namesakes") -> bool:
        """Whether they lie in a folder whose name differs from this one only by its number."""
        folders = (casefold(part) for part in self.folder.parents(namesakes.files[0]))
        pattern = _NUMBER.sub("#", name)
        return pattern != "#" and any(_NUMBER.sub("#", part) == pattern for part in folders)

    @functools.cached_property
    def folder_names(self) -> set[str]:
        return {casefold(name) for file in self.folder.images for name in self.folder.parents(file)}

    @functools.cached_property
    def _scan_folders(self) -> dict[Ending, set[Path]]:
        index = defaultdict(set)
        firsts = (series.files[0] for series in self.folder.series.series)
        for file in (*firsts, *filter(kinds.is_stack, self.folder.images)):
            names = self.folder.parents(file)
            for end in range(1, len(names) + 1):
                for start in range(end):
                    ending = tuple(map(casefold, names[start:end]))
                    index[ending].add(self.folder.root.joinpath(*names[:end]))
        return index

    @functools.cached_property
    def _by_ending(self) -> dict[Ending, list[Path]]:
        index: dict[Ending, list[Path]] = defaultdict(list)
        for file in self.folder.pictures:
            folders = tuple(map(casefold, self.folder.parents(file)))
            names = {casefold(file.name), stem_of(file)}
            if number := _number_key(stem_of(file)):
                names.add(number)
            for name in {uploads.key(file.name), uploads.key(file.stem)}:
                index[name,].append(file)
            for depth in range(len(folders) + 1):
                for name in names:
                    index[*folders[depth:], name].append(file)
        return index


class Finder:
    """Follows the paths that one file writes, and never lets two of them lead to one image."""

    def __init__(self, index: Index, file: Path, split: str | None = None) -> None:
        self._index = index
        self._file = file
        self._split = split
        self._claims: dict[Path, tuple[Ending, str]] = {}

    def find(self, written: str, source: str, *, mask: bool = False) -> Path:
        """If there is no such file, the path as written, to be reported with the missing ones."""
        text = _as_path(written)
        subject = f"{source}: {written}"
        direct = Path(os.path.normpath(self._file.parent / text))
        if os.path.isfile(direct):
            return self._claim(direct, _parts(self._index.folder.name(direct)), subject)
        parts = _parts(text)
        if not parts:
            return direct
        number = _number_key(parts[-1])
        endings = [parts, (*parts[:-1], number)] if number else [parts]
        if uploads.is_stored(parts):
            endings = uploads.endings(parts)
        elif self._index.folder_names.isdisjoint(n for n in parts[:-1] if not is_container(n)):
            endings += uploads.endings(parts)
        for ending in endings:
            if found := self._by_longest_ending(ending, text, subject, mask):
                name = casefold(found.name) if ending[-1] == parts[-1] else parts[-1]
                return self._claim(found, (*parts[:-1], name), subject)
        if not mask and not direct.is_dir() and (places := self._index.scan_folders(text)):
            return (
                Namesakes(self._index.folder, places).nearest(self._file, None, subject) or direct
            )
        refuse_rounded(parts[-1], source)
        return direct

    def find_own(self, written: str) -> Path:
        """For a file about one image, which cannot be another patient's by a mere likeness."""
        image = self.find(written, str(self._file))
        direct = Path(os.path.normpath(self._file.parent / _as_path(written)))
        is_bare = len(_parts(_as_path(written))) == 1
        return direct if is_bare and self._index.lie_apart(self._file, image) else image

    def _by_longest_ending(self, parts: Ending, text: str, subject: str, mask: bool) -> Path | None:
        for start in range(len(parts)):
            namesakes = self._index.namesakes(parts[start:], mask=mask)
            if not namesakes.files:
                continue
            if start == 0:
                return namesakes.nearest(self._file, self._split, subject)
            # benign/1.jpg, if missing, must not turn into malignant/1.jpg.
            unmatched = parts[start - 1]
            if unmatched in self._index.folder_names:
                return namesakes.only_within(unmatched, subject)
            if self._index.has_sibling(unmatched, namesakes):  # Nor p2/1.jpg into p1/1.jpg.
                return None
            if _FOREIGN.match(text):
                return namesakes.nearest(self._file, self._split, subject)
            # A relative path may have folders above ours, but all of ours must be in it.
            file, *others = namesakes.files
            is_whole = len(self._index.folder.parents(file)) == len(parts) - start - 1
            return file if is_whole and not others else None
        return None

    def _claim(self, file: Path, parts: Ending, subject: str) -> Path:
        known, other = self._claims.setdefault(file, (parts, subject))
        length = min(len(known), len(parts))
        if known[-length:] != parts[-length:]:
            raise InputError(
                f"{other} and {subject.removeprefix(f'{self._file}, ')} name different files, but "
                f"both lead to {self._index.folder.name(file)}. Put each image in folders that end "
                "like its path or, if they are one image, write its path one way."
            )
        if len(parts) > len(known):
            self._claims[file] = parts, subject
        return file


class Namesakes:
    """Pictures whose paths end alike."""

    def __init__(self, folder: Folder, files: list[Path]) -> None:
        self._folder = folder
        self.files = files

    def nearest(self, annotation: Path, split: str | None, subject: str) -> Path | None:
        """The one in the annotation's own split and folders. A tie is an error."""
        if len(self.files) < 2:
            return self.files[0] if self.files else None
        if split in self._by_split:
            return self._by_split[split].nearest(annotation, None, subject)
        return self._only(self.closest(annotation), subject)

    def closest(self, annotation: Path) -> list[Path]:
        """Those that share the most folders with it."""
        names = {casefold(name) for name in self._folder.parents(annotation)}
        groups = sorted((self._by_folder.get(name, set()) for name in names), key=len)
        shared: dict[Path, int] = {}
        # The rarest folder first: it mostly decides, and the common ones need not be gone through.
        for done, group in enumerate(groups, start=1):
            shared |= {file: sum(file in other for other in groups) for file in group}
            if max(shared.values(), default=0) > len(groups) - done:
                break
        most = max(shared.values(), default=0)
        return sorted(file for file in shared if shared[file] == most) or self.files

    def only_within(self, name: str, subject: str) -> Path | None:
        inside = sorted(self._by_folder.get(name, ()))
        return self._only(inside, subject) if inside else None

    def _only(self, files: list[Path], subject: str) -> Path:
        if len(files) > 1:
            raise InputError(
                f"{subject} matches {len(files)} files: {some(map(self._folder.name, files))}. "
                "Write the path with its folders, or rename the files."
            )
        return files[0]

    @functools.cached_property
    def _by_folder(self) -> dict[str, set[Path]]:
        index = defaultdict(set)
        for file in self.files:
            for name in self._folder.parents(file):
                index[casefold(name)].add(file)
        return index

    @functools.cached_property
    def _by_split(self) -> dict[str | None, "Namesakes"]:
        index = defaultdict(list)
        for file in self.files:
            index[self._folder.split_of(file)].append(file)
        return {split: Namesakes(self._folder, files) for split, files in index.items() if split}


def refuse_rounded(identifier: str, source: str) -> None:
    if _SCIENTIFIC.fullmatch(identifier):
        raise InputError(
            f"{source}: a spreadsheet turned an id into the number {identifier.upper()}, and "
            "lost digits. Format the column as text, and fill it in again."
        )


def _as_path(written: str) -> str:
    text = written.strip().replace("\\", "/")
    if not _URL.match(text):
        return text
    url = urllib.parse.urlsplit(text)
    served = urllib.parse.parse_qs(url.query).get("d")  # Label Studio's local files.
    return "/" + (served[0] if served else urllib.parse.unquote(url.path)).lstrip("/")


def _parts(path: str) -> Ending:
    return tuple(casefold(part) for part in path.split("/") if part not in ("", ".", ".."))


def _number_key(name: str) -> str | None:
    """What 007 shares with 7.0. The slash keeps it apart from every file's name."""
    number = _WHOLE_NUMBER.fullmatch(name)
    return f"/{number[1]}" if number else None
