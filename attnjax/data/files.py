"""Finding files below a folder, and what their names say."""

import codecs
import functools
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from attnjax.data.images.decode import is_image
from attnjax.errors import InputError, some
from attnjax.runtime.storage import OUTPUT_MARKER

MAX_TEXT_BYTES = 256 * 2**20

_SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_MASK_FOLDER = re.compile(
    r"(.*[ _-])?masks?|annotations?|labels?|gt|ground[ _-]?truths?"
    r"|segs?|segmentations?(class|object)?"
)
_MASK_SUFFIX = re.compile(r"[ _.-](mask|seg|segmentation|gt)([ _-]?\d+)?$")


def fold(text: str) -> str:
    """What two spellings share if they differ only in case, spacing or Unicode form."""
    return " ".join(unicodedata.normalize("NFC", text).split()).casefold()


def split_named(word: str) -> str | None:
    """The split that a whole word, such as `Valid`, `train2017` or `test_set`, stands for."""
    match = re.fullmatch(r"([a-z]+?)[ _-]?(\d{4}|set|data|images)?", fold(word))
    return _SPLIT_WORDS.get(match[1]) if match else None


def split_within(stem: str) -> str | None:
    """The split that one word of a file's name, such as `instances_val2017`, stands for."""
    splits = {split_named(word) for word in re.split(r"[ _.-]+", stem)} - {None}
    return splits.pop() if len(splits) == 1 else None


def read_text(file: Path) -> str:
    """UTF-8, UTF-16 or Windows-1252."""
    content = read_bytes(file)
    if content[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
        return content.decode("utf-16", "replace")
    if 0 in content[:2]:
        return content.decode("utf-16-le" if content[0] else "utf-16-be", "replace")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        return content.decode("cp1252", "replace")


def read_bytes(file: Path) -> bytes:
    try:
        if file.stat().st_size > MAX_TEXT_BYTES:
            raise InputError(f"{file} is larger than the limit of {MAX_TEXT_BYTES >> 20} MB.")
        return file.read_bytes()
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}.") from None


def walk(root: Path) -> Iterator[Path]:
    """Every file in a fixed order, less hidden ones, archive litter and attnjax's own results."""

    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename}: {error.strerror}.")

    for parent, folders, names in os.walk(root, onerror=refuse, followlinks=True):
        here = Path(parent)
        loops = here.is_symlink() and here.resolve() in {p.resolve() for p in here.parents}
        if loops or (OUTPUT_MARKER in names and here != root):
            folders.clear()
            continue
        folders[:] = sorted(name for name in folders if name[0] != "." and name != "__MACOSX")
        yield from (here / name for name in sorted(names) if not name.startswith((".", "~$")))


class Folder:
    """The files below a root, listed when first needed."""

    def __init__(self, root: Path) -> None:
        self.root = root

    @functools.cached_property
    def files(self) -> list[Path]:
        return list(walk(self.root))

    @functools.cached_property
    def pictures(self) -> list[Path]:
        """Images and masks."""
        return [file for file in self.files if is_image(file)]

    def with_suffix(self, *suffixes: str) -> list[Path]:
        return [file for file in self.files if file.suffix.lower() in suffixes]

    def name(self, file: Path) -> str:
        inside = file.is_relative_to(self.root)
        return file.relative_to(self.root).as_posix() if inside else file.as_posix()

    def parents(self, file: Path) -> tuple[str, ...]:
        """The folders between the root and a file."""
        return file.parts[len(self.root.parts) : -1] if file.is_relative_to(self.root) else ()

    def split_of(self, file: Path) -> str | None:
        return next(filter(None, map(split_named, reversed(self.parents(file)))), None)

    def is_mask(self, file: Path) -> bool:
        return bool(_MASK_SUFFIX.search(fold(file.stem))) or any(
            map(is_mask_folder, self.parents(file))
        )

    def find(
        self,
        written: str,
        beside: Path,
        source: str,
        *,
        mask: bool = False,
        split: str | None = None,
    ) -> Path:
        """The file that an annotation in the folder `beside` means.

        If there is none, the path as written, to be reported with the other missing ones.
        """
        text = written.strip().replace("\\", "/")
        direct = Path(os.path.normpath(beside / text))
        if os.path.isfile(direct):
            return direct
        parts = [fold(part) for part in PurePosixPath(text).parts if part not in ("/", "..")]
        matches = self._by_name.get(parts[-1], []) if parts else []
        # A path from another machine need only end like ours. A relative one must fit whole:
        # benign/1.jpg, if missing, must not turn into malignant/1.jpg.
        absolute = re.match(r"/|[A-Za-z]:/", text)
        matches = [file for file in matches if self._fits(file, parts[:-1], bool(absolute))]
        matches = [file for file in matches if self.is_mask(file) == mask] or matches * mask
        return self._nearest(matches, beside, split, f"{source}: {written}") or direct

    def named_like(self, annotation_file: Path) -> Path | None:
        """The image that has an annotation file's stem."""
        matches = [
            f for f in self._by_name.get(fold(annotation_file.stem), []) if not self.is_mask(f)
        ]
        return self._nearest(matches, annotation_file.parent, None, str(annotation_file))

    def _nearest(
        self, matches: list[Path], beside: Path, split: str | None, subject: str
    ) -> Path | None:
        """The match in the annotation's own split and folders. A tie is an error."""
        if len(matches) < 2:
            return matches[0] if matches else None

        def shared(file: Path) -> tuple[bool, int]:
            folders = set(self.parents(file)) & set(self.parents(beside / "_"))
            return bool(split) and self.split_of(file) == split, len(folders)

        best = [file for file in matches if shared(file) == max(map(shared, matches))]
        if len(best) > 1:
            raise InputError(
                f"{subject} matches {len(best)} files: {some(map(self.name, best))}. "
                "Write the path with its folders, or rename the files."
            )
        return best[0]

    def _fits(self, file: Path, written: list[str], absolute: bool) -> bool:
        actual = [fold(part) for part in file.parts[:-1]]
        depth = min(len(self.parents(file)), len(written)) if absolute else len(written)
        return not depth or actual[-depth:] == written[-depth:]

    @functools.cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        index = defaultdict(list)
        for file in self.pictures:
            for key in {fold(file.name), fold(file.stem)}:
                index[key].append(file)
        return index


def is_mask_folder(name: str) -> bool:
    return bool(_MASK_FOLDER.fullmatch(fold(name)))


def masked_stem(mask: Path) -> str:
    """The stem of the image that a mask such as `x_mask_1.png` belongs to."""
    return _MASK_SUFFIX.sub("", fold(mask.stem))
